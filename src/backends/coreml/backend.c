/* Core ML's table, and starting it. */
#include "backends/coreml/coreml.h"

#include "backends/registry.h"
#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Core ML is a part of the system, so the system's version and build are its own. */
static rabbet_status start(rabbet_backend_runtime *runtime, rabbet_error *error) {
    const objc_api *api = &runtime->api;
    TRY(ml_load_api(runtime->host->library, &runtime->api, error));
    void *pool = api->objc_autoreleasePoolPush();
    objc_id process = SEND(api, api->NSProcessInfo, process_info);
    snprintf(runtime->version, sizeof runtime->version, "%s", ml_text(api, SEND(api, process, system_version)));
    api->objc_autoreleasePoolPop(pool);
    return runtime->version[0] ? RABBET_OK
                               : fail(error, RABBET_BACKEND_UNAVAILABLE, "the system does not give its version");
}

static rabbet_status create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->host = host;
    rabbet_status status = start(runtime, error);
    if (status != RABBET_OK) {
        free(runtime);
        return status;
    }
    runtime->identity =
        (rabbet_backend_identity){sizeof runtime->identity, runtime->version, runtime->version, devices};
    *out_runtime = runtime;
    *out_identity = &runtime->identity;
    return RABBET_OK;
}

static void destroy_runtime(rabbet_backend_runtime *runtime) {
    free(runtime);
}

static const char *left_on_cpu(const rabbet_backend_model *model) {
    return model->left_on_cpu;
}

static const void *extension(const char *name) {
    /* Core ML prepares a model again for a new shape, or after the system has dropped what it had prepared. */
    static const backend_capabilities capabilities = {.reads_artefacts_after_load = true, .watches_tensors = true};
    static const state_extension state = {.reset_variables = ml_reset_variables};
    static const profile_extension profile = {.report = ml_report};
    static const blob_extension blobs = {.unpack = ml_unpack_blob, .load = ml_load_blob};
    if (strcmp(name, STATE_EXTENSION) == 0)
        return &state;
    if (strcmp(name, PROFILE_EXTENSION) == 0)
        return &profile;
    if (strcmp(name, CAPABILITIES_EXTENSION) == 0)
        return &capabilities;
    return strcmp(name, BLOB_EXTENSION) == 0 ? &blobs : NULL;
}

const rabbet_backend coreml_backend = {
    .struct_size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = "coreml",
    .formats = (const char *const[]){"mlpackage", "mlmodel", "mlmodelc", "coreml-blob", NULL},
    .library_name = "/System/Library/Frameworks/CoreML.framework/CoreML",
    .create_runtime = create_runtime,
    .destroy_runtime = destroy_runtime,
    .compile = ml_compile,
    .load_model = ml_load_model,
    .destroy_model = ml_destroy_model,
    .create_session = ml_create_session,
    .destroy_session = ml_destroy_session,
    .bind_input = ml_bind_input,
    .bind_output = ml_bind_output,
    .run = ml_run,
    .get_output = ml_get_output,
    .trim = ml_trim,
    .find_devices = ml_find_devices,
    .left_on_cpu = left_on_cpu,
    .extension = extension,
};
