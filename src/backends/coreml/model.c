/* Loading a compiled model. */
#include "backends/coreml/coreml.h"

#include "base/error.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static rabbet_status check_system(const objc_api *api, const ml_record *record, rabbet_error *error) {
    if (record->function.name && !SEND(api, api->MLModelConfiguration, instances_respond, api->set_function.selector))
        return fail(error, RABBET_UNSUPPORTED, "a model with functions needs macOS 15");
    if (record->stateful && !SEND(api, api->MLModel, instances_respond, api->new_state.selector))
        return fail(error, RABBET_UNSUPPORTED, "a model with state needs macOS 15");
    return RABBET_OK;
}

static objc_id configure(const objc_api *api, long units, const char *function) {
    objc_id configuration = ml_new(api, api->MLModelConfiguration);
    objc_id name = function ? ml_string(api, function) : NULL;
    SEND(api, configuration, set_compute_units, units);
    if (name)
        SEND(api, configuration, set_function, name);
    return function && !name ? NULL : configuration;
}

static rabbet_status note_placement(rabbet_backend_model *model, rabbet_error *error) {
    size_t on_cpu = 0;
    for (size_t i = 0; i < model->operator_count; i++)
        on_cpu += strcmp(model->operators[i].device, "cpu") == 0;
    if (model->operator_count && !on_cpu)
        return RABBET_OK;
    model->left_on_cpu = on_cpu ? arena_format(&model->memory, "%zu of %zu operations", on_cpu, model->operator_count)
                                : "a part that it does not disclose";
    return model->left_on_cpu ? RABBET_OK : fail_memory(error);
}

static rabbet_status open_compiled(rabbet_backend_model *model, const rabbet_backend_request *request,
                                   rabbet_error *error) {
    const objc_api *api = &model->runtime->api;
    long units = ml_compute_units(request->device);
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", request->artefact_dir, model->record.folder));
    objc_id url = ml_url(api, path.text);
    objc_id configuration = configure(api, units, model->record.function.name);
    objc_id problem = NULL;
    model->loaded =
        url && configuration ? api->objc_retain(SEND(api, api->MLModel, load, url, configuration, &problem)) : NULL;
    if (!model->loaded)
        return ml_fail(api, problem, RABBET_CORRUPT_MODEL, "load the compiled model", error);
    /* A plan loads the model a second time. */
    if (!request->profile && (units == ML_CPU_ONLY || !request->require_device))
        return RABBET_OK;
    rabbet_status status = ml_read_plan(model, url, configuration, error);
    if (status != RABBET_OK && (request->profile || status == RABBET_OUT_OF_MEMORY || status == RABBET_TIMED_OUT))
        return status;
    if (status != RABBET_OK)
        model->operator_count = 0;
    return units == ML_CPU_ONLY ? RABBET_OK : note_placement(model, error);
}

static rabbet_status load(rabbet_backend_model *model, const rabbet_backend_request *request, const char *name,
                          rabbet_error *error) {
    const objc_api *api = &model->runtime->api;
    TRY(ml_record_read(request->artefact_dir, name, &model->memory, &model->record, error));
    TRY(check_system(api, &model->record, error));
    /* The system compiles again at a load, and keeps the result under the path. It must never see staging's. */
    if (request->check_only)
        return RABBET_OK;
    void *pool = api->objc_autoreleasePoolPush();
    rabbet_status status = open_compiled(model, request, error);
    api->objc_autoreleasePoolPop(pool);
    return status;
}

rabbet_status ml_load_blob(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, const char *name,
                           rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (rabbet_backend_model){.runtime = runtime, .profiles = request->profile};
    pthread_mutex_init(&model->lock, NULL);
    model->forks = (fork_watch){.lock = &model->lock};
    fork_watch_start(&model->forks);
    rabbet_status status = load(model, request, name, error);
    if (status != RABBET_OK) {
        ml_destroy_model(model);
        return status;
    }
    coreml_precision precision = model->record.precision;
    bool on_cpu = ml_compute_units(request->device) == ML_CPU_ONLY;
    *out_precision = precision == COREML_SINGLE || (precision == COREML_BY_DEVICE && on_cpu) ? "f32" : "f16";
    *out_model = model;
    return RABBET_OK;
}

static rabbet_status check_record(const ml_record *record, const rabbet_backend_request *request, rabbet_error *error) {
    const coreml_function *function = &record->function;
    if (function->inputs.count != request->input_count ||
        function->outputs.count - record->watched_count != request->output_count)
        return fail(error, RABBET_CORRUPT_METADATA,
                    "the record of the compiled model has other inputs or outputs than the model");
    for (size_t i = 0; i < request->watch_count; i++)
        if (!coreml_find_feature(&function->outputs, request->watch[i]))
            return fail(error, RABBET_NOT_FOUND, "the model has no tensor '%.200s' to watch", request->watch[i]);
    return RABBET_OK;
}

rabbet_status ml_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                            rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_backend_model *model;
    TRY(ml_load_blob(runtime, request, BARE_BLOB_NAME, &model, out_precision, error));
    rabbet_status status = check_record(&model->record, request, error);
    if (status == RABBET_OK)
        *out_model = model;
    else
        ml_destroy_model(model);
    return status;
}

void ml_destroy_model(rabbet_backend_model *model) {
    const objc_api *api = &model->runtime->api;
    void *pool = api->objc_autoreleasePoolPush();
    api->objc_release(model->loaded);
    api->objc_autoreleasePoolPop(pool);
    fork_watch_stop(&model->forks);
    pthread_mutex_destroy(&model->lock);
    arena_free(&model->memory);
    free(model);
}
