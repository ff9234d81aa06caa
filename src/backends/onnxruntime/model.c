/* Compiling and loading with ONNX Runtime.
 *
 * The artefact is the optimised graph that a session saves, with its weights in a second file, which the vendor maps.
 * The compile API is not used: up to 1.27 it keeps only the basic optimisations.
 */
#include "backends/onnxruntime/onnxruntime.h"

#include "backends/source_links.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/pool.h"

#include <stdlib.h>
#include <string.h>

/** Options being built. The first failure sticks, and later calls are harmless. */
typedef struct settings {
    const ortc_api *api;
    const rabbet_backend_request *request;
    OrtSessionOptions *options;
    OrtStatus *failure;
} settings;

static void note(settings *config, OrtStatus *result) {
    if (config->failure)
        config->api->ReleaseStatus(result);
    else
        config->failure = result;
}

/* One of our own entries, which gives way to the caller's. */
static void set_entry(settings *config, const char *key, const char *value) {
    for (size_t i = 0; i < config->request->option_count; i++)
        if (strcmp(config->request->options[i].key, key) == 0)
            return;
    note(config, config->api->AddSessionConfigEntry(config->options, key, value));
}

static bool is_ort_format(const rabbet_backend_request *request) {
    return strcmp(request->format, "ort") == 0;
}

static rabbet_status artefact_path(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error) {
    return path_format(out_path, error, "%s/model.%s", request->artefact_dir, request->format);
}

static rabbet_status settings_begin(settings *config, const rabbet_backend_runtime *runtime,
                                    const rabbet_backend_request *request, bool optimize, rabbet_error *error) {
    const ortc_api *api = &runtime->library->api;
    const rabbet_backend_host *host = runtime->listener.host;
    *config = (settings){.api = api, .request = request};
    TRY(ort_check(api, api->CreateSessionOptions(&config->options), RABBET_OUT_OF_MEMORY, error));
    note(config, api->SetUserLoggingFunction(config->options, ort_log, (void *)host));
    note(config, api->SetSessionLogSeverityLevel(config->options, (int)ort_log_severity(host)));
    note(config,
         api->SetSessionGraphOptimizationLevel(config->options, optimize ? ORTC_OPTIMIZE_ALL : ORTC_OPTIMIZE_NONE));
    /* An explicit count also keeps the vendor from pinning its threads. */
    note(config, api->SetIntraOpNumThreads(config->options, (int)request->threads));
    if (request->rewritten)
        note(config, api->AddCustomOpDomain(config->options, runtime->library->domain));
    set_entry(config, "session.load_model_format", is_ort_format(request) ? "ORT" : "ONNX");
    return RABBET_OK;
}

/* Opens `path`, or the request's source if that is NULL. */
static rabbet_status settings_open(settings *config, const OrtEnv *environment, const char *path,
                                   OrtSession **out_session, rabbet_error *error) {
    const ortc_api *api = config->api;
    const rabbet_backend_request *request = config->request;
    for (size_t i = 0; i < request->option_count; i++)
        note(config, api->AddSessionConfigEntry(config->options, request->options[i].key, request->options[i].value));
    rabbet_status status = ort_check(api, config->failure, RABBET_INVALID_ARGUMENT, error);
    if (status == RABBET_OK) {
        OrtStatus *result = path ? api->CreateSession(environment, path, config->options, out_session)
                                 : api->CreateSessionFromArray(environment, request->source, request->source_size,
                                                               config->options, out_session);
        status = ort_check(api, result, RABBET_COMPILE_FAILED, error);
    }
    api->ReleaseSessionOptions(config->options);
    return status;
}

static void fix_dimensions(settings *config, const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->input_count; i++) {
        const rabbet_port *input = request->inputs[i];
        for (size_t axis = 0; input->rank != RABBET_UNKNOWN_RANK && axis < input->rank; axis++)
            if (input->symbols[axis] && input->shape[axis] != RABBET_DYNAMIC)
                note(config, config->api->AddFreeDimensionOverrideByName(config->options, input->symbols[axis],
                                                                         input->shape[axis]));
    }
}

/* For a model in memory, the vendor follows no link out of the folder. So it is handed those files mapped, to copy. */
static rabbet_status lend_files(settings *config, mapping *files, rabbet_error *error) {
    const rabbet_backend_request *request = config->request;
    set_entry(config, "session.model_external_initializers_file_folder_path", request->source_dir);
    bool linked = source_links_leave_folder(request);
    for (size_t i = 0; linked && i < request->source_file_count; i++) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%s", request->source_dir, request->source_files[i]));
        TRY(file_map_path(path.text, &files[i], error));
        note(config,
             config->api->AddExternalInitializersFromFilesInMemory(config->options, &request->source_files[i],
                                                                   (char *const *)&files[i].bytes, &files[i].size, 1));
    }
    return RABBET_OK;
}

static rabbet_status optimize_and_save(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                       const char *path, mapping *files, rabbet_error *error) {
    settings config;
    TRY(settings_begin(&config, runtime, request, request->optimize, error));
    note(&config, config.api->SetOptimizedModelFilePath(config.options, path));
    set_entry(&config, "session.optimized_model_external_initializers_file_name", "weights.bin");
    set_entry(&config, "session.optimized_model_external_initializers_min_size_in_bytes", "1024");
    set_entry(&config, "session.disable_prepacking", "1");
    if (!request->source_path && request->source_dir && lend_files(&config, files, error) != RABBET_OK)
        note(&config, config.api->CreateStatus(ORTC_FAIL, error->message));
    fix_dimensions(&config, request);
    OrtSession *session = NULL;
    TRY(settings_open(&config, runtime->library->environment, request->source_path, &session, error));
    config.api->ReleaseSession(session);
    return RABBET_OK;
}

rabbet_status ort_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error) {
    if (strcmp(request->precision, "f32") != 0)
        return fail(error, RABBET_UNSUPPORTED, "it computes in the model's own types, and has no %s mode",
                    request->precision);
    path_buffer path;
    TRY(artefact_path(request, &path, error));
    /* A model in the vendor's own format is optimised already. */
    if (is_ort_format(request))
        return file_create(path.text, request->source, request->source_size, error);

    mapping *files = calloc(request->source_file_count + 1, sizeof *files);
    rabbet_status status = files ? optimize_and_save(runtime, request, path.text, files, error) : fail_memory(error);
    for (size_t i = 0; files && i < request->source_file_count; i++)
        file_unmap(&files[i]);
    free(files);
    return status;
}

static const char **copy_names(arena *memory, const rabbet_port *const *ports, size_t count) {
    const char **names = arena_array(memory, count, sizeof *names);
    for (size_t i = 0; names && i < count; i++) {
        names[i] = arena_string(memory, ports[i]->name);
        if (!names[i])
            return NULL;
    }
    return names;
}

static rabbet_status load(rabbet_backend_model *model, const rabbet_backend_runtime *runtime,
                          const rabbet_backend_request *request, rabbet_error *error) {
    model->input_names = copy_names(&model->memory, request->inputs, request->input_count);
    model->output_names = copy_names(&model->memory, request->outputs, request->output_count);
    if (!model->input_names || !model->output_names)
        return fail_memory(error);
    path_buffer path;
    settings config;
    TRY(artefact_path(request, &path, error));
    TRY(settings_begin(&config, runtime, request, is_ort_format(request) && request->optimize, error));
    if (request->check_only)
        set_entry(&config, "session.disable_prepacking", "1");
    else if (runtime->library->allocator_registered)
        set_entry(&config, "session.use_env_allocators", "1");
    /* Helpers spin between the operators of a run and sleep when it ends. Only a session's own pool can do that; one
     * that never spins makes short models 13 to 38% slower. */
    if (!request->spin)
        set_entry(&config, "session.force_spinning_stop", "1");
    return settings_open(&config, runtime->library->environment, path.text, &model->session, error);
}

rabbet_status ort_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (rabbet_backend_model){
        .library = runtime->library, .input_count = request->input_count, .output_count = request->output_count};
    rabbet_status status = load(model, runtime, request, error);
    if (status != RABBET_OK) {
        ort_destroy_model(model);
        return status;
    }
    *out_model = model;
    *out_precision = "f32";
    return RABBET_OK;
}

void ort_destroy_model(rabbet_backend_model *model) {
    model->library->api.ReleaseSession(model->session);
    pool_trim();
    arena_free(&model->memory);
    free(model);
}
