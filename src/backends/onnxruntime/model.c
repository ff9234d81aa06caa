/* Compiling and loading with ONNX Runtime.
 *
 * For the CPU, the artefact is the optimised graph that a session saves, with its weights in a second file, which the
 * vendor maps. The compile API is not used there: up to 1.27 it keeps only the basic optimisations.
 *
 * For another provider it is what the compile API writes: EPContext nodes for what the provider compiled, and the rest
 * with only those optimisations that suit any provider. The others depend on who takes each node, and run at load.
 *
 * The plain form is a copy of the source, which the vendor optimises at each load.
 */
#include "backends/onnxruntime/onnxruntime.h"

#include "backends/onnxruntime/settings.h"
#include "backends/source_files.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/folder.h"
#include "platform/pool.h"
#include "rewrite/saved_model.h"
#include "tensor/signature.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALLEST_EXTERNAL_BYTES = 1024
};
static const char weights_name[] = "weights.bin";

static bool is_ort_format(const rabbet_backend_request *request) {
    return strcmp(request->format, "ort") == 0;
}

static rabbet_status artefact_path(const rabbet_backend_request *request, path_buffer *out_path, rabbet_error *error) {
    if (request->plain_form)
        return source_copy_path(request, out_path, error);
    return path_format(out_path, error, "%s/model.%s", request->artefact_dir, request->format);
}

static void fix_dimensions(settings *config, const rabbet_backend_request *request) {
    for (size_t i = 0; i < request->input_count; i++) {
        const rabbet_port *input = request->inputs[i];
        for (size_t axis = 0; input->rank != RABBET_UNKNOWN_RANK && axis < input->rank; axis++)
            if (input->symbols[axis] && input->shape[axis] != RABBET_DYNAMIC)
                settings_note(config, config->api->AddFreeDimensionOverrideByName(config->options, input->symbols[axis],
                                                                                  input->shape[axis]));
    }
}

/* Unless the vendor finds all the files of a model that is in memory, it is handed them all. It may read them in place,
 * so `files` must stay mapped until its session is released. */
static rabbet_status lend_files(settings *config, mapping *files, rabbet_error *error) {
    const rabbet_backend_request *request = config->request;
    if (request->source_dir)
        settings_set(config, "session.model_external_initializers_file_folder_path", request->source_dir);
    settings_set(config, "session.use_external_initializer_file_buffers_directly", "1");
    bool in_folder = source_files_are_in_folder(request);
    for (size_t i = 0; !in_folder && i < request->source_file_count; i++) {
        mapping lent;
        TRY(source_file_map(request, i, &files[i], &lent, error));
        settings_note(config,
                      config->api->AddExternalInitializersFromFilesInMemory(
                          config->options, &request->source_files[i].name, (char *const *)&lent.bytes, &lent.size, 1));
    }
    return RABBET_OK;
}

static rabbet_status optimize_and_save(settings *config, const char *path, rabbet_error *error) {
    settings_note(config, config->api->SetOptimizedModelFilePath(config->options, path));
    settings_set(config, "session.optimized_model_external_initializers_file_name", weights_name);
    settings_set(config, "session.optimized_model_external_initializers_min_size_in_bytes", "1024");
    settings_set(config, "session.disable_prepacking", "1");
    OrtSession *session = NULL;
    TRY(settings_open(config, config->request->source_path, &session, error));
    config->api->ReleaseSession(session);
    return saved_model_mend(path, config->request->artefact_dir, error);
}

static rabbet_status call_compile_api(settings *config, const char *path, rabbet_error *error) {
    const ortc_api *api = config->api;
    const rabbet_backend_request *request = config->request;
    OrtModelCompilationOptions *job;
    TRY(settings_complete(config, error));
    TRY(ort_check(api, api->CreateModelCompilationOptionsFromSessionOptions(config->environment, config->options, &job),
                  RABBET_COMPILE_FAILED, error));
    settings_note(
        config, request->source_path
                    ? api->ModelCompilationOptions_SetInputModelPath(job, request->source_path)
                    : api->ModelCompilationOptions_SetInputModelFromBuffer(job, request->source, request->source_size));
    settings_note(config, api->ModelCompilationOptions_SetOutputModelPath(job, path));
    settings_note(config, api->ModelCompilationOptions_SetOutputModelExternalInitializersFile(job, weights_name,
                                                                                              SMALLEST_EXTERNAL_BYTES));
    settings_note(config, api->ModelCompilationOptions_SetGraphOptimizationLevel(
                              job, request->optimize ? ORTC_OPTIMIZE_BASIC : ORTC_OPTIMIZE_NONE));
    if (!config->failure)
        settings_note(config, api->CompileModel(config->environment, job));
    api->ReleaseModelCompilationOptions(job);
    return settings_check(config, RABBET_COMPILE_FAILED, error);
}

static rabbet_status compile_for_device(const rabbet_backend_runtime *runtime, settings *config, const char *path,
                                        rabbet_error *error) {
    const ort_device *device = config->device;
    OrtSession *holder = NULL;
    ort_turn_begin(device->turn);
    rabbet_status status =
        device->compile_needs_session ? ort_open_hardware(runtime, device, &holder, error) : RABBET_OK;
    if (status == RABBET_OK)
        status = call_compile_api(config, path, error);
    config->api->ReleaseSession(holder);
    ort_turn_end(device->turn);
    return status;
}

static rabbet_status compile_onnx(const rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                  const ort_device *device, const char *path, mapping *files, rabbet_error *error) {
    settings config;
    TRY(settings_begin(&config, runtime, request, device, request->optimize, error));
    fix_dimensions(&config, request);
    rabbet_status status = request->source_path ? RABBET_OK : lend_files(&config, files, error);
    if (status == RABBET_OK)
        status = device ? compile_for_device(runtime, &config, path, error) : optimize_and_save(&config, path, error);
    settings_end(&config);
    return status;
}

rabbet_status ort_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error) {
    if (strcmp(request->precision, "f32") != 0)
        return fail(error, RABBET_UNSUPPORTED, "it computes in the model's own types, and has no %s mode",
                    request->precision);
    path_buffer path;
    TRY(artefact_path(request, &path, error));
    const ort_device *device;
    TRY(ort_device_named(runtime, request->device, &device, error));
    if (device && is_ort_format(request))
        return fail(error, RABBET_UNSUPPORTED, "an ORT-format model is optimised for the CPU; give %s the ONNX file",
                    request->device);
    /* A model in the vendor's own format is optimised already. */
    if (is_ort_format(request))
        return file_create(path.text, request->source, request->source_size, error);
    if (request->plain_form)
        return source_copy(request, &path, error);

    mapping *files = calloc(request->source_file_count + 1, sizeof *files);
    rabbet_status status = files ? compile_onnx(runtime, request, device, path.text, files, error) : fail_memory(error);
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
    const ort_device *device;
    TRY(ort_device_named(runtime, request->device, &device, error));
    bool is_source = request->plain_form || request->loads_source;
    bool optimized_already = !device && !is_ort_format(request) && !is_source;
    model->files = arena_array(&model->memory, request->source_file_count, sizeof *model->files);
    if (!model->files)
        return fail_memory(error);
    model->file_count = request->source_file_count;
    TRY(settings_begin(&config, runtime, request, device, request->optimize && !optimized_already, error));
    if (is_source)
        fix_dimensions(&config, request);
    if (device)
        settings_set(&config, "session.record_ep_graph_assignment_info", "1");
    /* Packing floats does not pay for the few runs of a reference. Quantised weights would be widened at each. */
    if (request->check_only || (request->loads_source && !signature_of(request->entries[request->entry])->rounding))
        settings_set(&config, "session.disable_prepacking", "1");
    if (!request->check_only && !device && runtime->library->allocator_registered)
        settings_set(&config, "session.use_env_allocators", "1");
    /* Helpers spin between the operators of a run and sleep when it ends. Only a session's own pool can do that; one
     * that never spins makes short models 13 to 38% slower. */
    if (!request->spin)
        settings_set(&config, "session.force_spinning_stop", "1");
    model->turn = device ? device->turn : NULL;
    const char *file = request->loads_source ? request->source_path : path.text;
    rabbet_status status = file ? RABBET_OK : lend_files(&config, model->files, error);
    ort_turn_begin(model->turn);
    if (status == RABBET_OK)
        status = settings_open(&config, file, &model->session, error);
    ort_turn_end(model->turn);
    settings_end(&config);
    return status == RABBET_OK && device ? ort_read_placement(model, device, path.text, error) : status;
}

rabbet_status ort_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (rabbet_backend_model){.library = runtime->library,
                                    .profiles = request->profile,
                                    .input_count = request->input_count,
                                    .output_count = request->output_count};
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
    ort_turn_begin(model->turn);
    model->library->api.ReleaseSession(model->session);
    ort_turn_end(model->turn);
    for (size_t i = 0; i < model->file_count; i++)
        file_unmap(&model->files[i]);
    pool_trim();
    arena_free(&model->memory);
    free(model);
}
