/* Starting OpenVINO, and speaking its errors and types. */
#include "backends/openvino/openvino.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/library.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char vendor_name[] = "openvino";

/* Element types were numbered differently before it. */
enum {
    OLDEST_YEAR = 2025,
    OLDEST_RELEASE = 1
};

#define TYPE_ROW(dtype, name, number) {dtype, number},
static const struct {
    rabbet_dtype dtype;
    unsigned type;
} types[] = {OVC_TYPES(TYPE_ROW)};

unsigned vino_type_of(rabbet_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].dtype == dtype)
            return types[i].type;
    return 0;
}

rabbet_dtype vino_dtype_of(unsigned type) {
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (types[i].type == type)
            return types[i].dtype;
    return RABBET_DTYPE_UNKNOWN;
}

rabbet_status vino_check(const ovc_api *api, int result, rabbet_status status, rabbet_error *error) {
    if (result == 0)
        return RABBET_OK;
    /* The message is a line for each frame that it passed through, then the cause. Only the cause is kept. */
    static const char frame[] = "Exception from ";
    char cause[sizeof error->message] = "";
    /* This status comes without a message, and an older one would be taken for it. */
    const char *message = result == OVC_INVALID_PARAMETER ? NULL : api->get_last_err_msg();
    for (const char *line = message ? message : ""; *line; line += strspn(line, "\n")) {
        int length = (int)strcspn(line, "\n");
        if (length && strncmp(line, frame, strlen(frame)) != 0)
            text_append(cause, sizeof cause, "%s%.*s", cause[0] ? " " : "", length, line);
        line += length;
    }
    if (message)
        api->free(message);
    if (!cause[0])
        snprintf(cause, sizeof cause, "status %d", result);
    status = strstr(cause, "std::bad_alloc") ? RABBET_OUT_OF_MEMORY : status;
    return never_ok(fail(error, status, "%s", cause));
}

static void log_message(const char *message) {
    vendor_log_broadcast(RABBET_LOG_INFO, vendor_name, message);
}

#define FUNCTION_ROW(result, name, ...) {"ov_" #name, offsetof(ovc_api, name), true},
#define OPTIONAL_FUNCTION_ROW(result, name, ...) {"ov_" #name, offsetof(ovc_api, name), false},
static const library_function functions[] = {OVC_FUNCTIONS(FUNCTION_ROW) OVC_OPTIONAL_FUNCTIONS(OPTIONAL_FUNCTION_ROW)};

static rabbet_status load_functions(void *library, ovc_api *api, rabbet_error *error) {
    const char *missing = library_load_functions(library, functions, COUNT_OF(functions), api);
    if (missing)
        return fail(error, RABBET_BACKEND_UNAVAILABLE,
                    "it is not the C library of OpenVINO %d.%d or later: %s is missing", OLDEST_YEAR, OLDEST_RELEASE,
                    missing);
    return RABBET_OK;
}

static rabbet_status read_version(rabbet_backend_runtime *runtime, rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    ovc_version version;
    TRY(vino_check(api, api->get_openvino_version(&version), RABBET_BACKEND_UNAVAILABLE, error));
    snprintf(runtime->build, sizeof runtime->build, "%s", version.build);
    snprintf(runtime->version, sizeof runtime->version, "%.*s", (int)strcspn(version.build, "-"), version.build);
    api->version_free(&version);
    char *rest;
    long year = strtol(runtime->version, &rest, 10);
    long release = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    if (year < OLDEST_YEAR || (year == OLDEST_YEAR && release < OLDEST_RELEASE))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is version %s; rabbet needs %d.%d or later",
                    runtime->version, OLDEST_YEAR, OLDEST_RELEASE);
    return RABBET_OK;
}

/* These limit the instruction set that a blob is compiled for and marked with. */
static void add_limits_to_build(rabbet_backend_runtime *runtime) {
    static const char *const variables[] = {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && value[0])
            text_append(runtime->build, sizeof runtime->build, " %s=%s", variables[i], value);
    }
}

static char *getenv_with_small_cache(const char *name) {
    static char capacity[] = VINO_KERNELS_KEPT;
    char *value = getenv(name);
    /* oneDNN asks under its older prefix last, so a value under either prefix wins over this one. */
    return value || strcmp(name, "DNNL_PRIMITIVE_CACHE_CAPACITY") != 0 ? value : capacity;
}

/* Behind each model's cache of kernels, the CPU plugin's oneDNN keeps 1,024 more for the whole process, which a decoder
 * fills with 400 MB that it never uses again. The only switch is a variable, so that one library is shown it. */
static void shrink_onednn_cache(void) {
    void *plugin = library_find_loaded("libopenvino_intel_cpu_plugin.so");
    if (!plugin)
        return;
    library_redirect_import(plugin, "getenv", (void (*)(void))getenv_with_small_cache);
    dlclose(plugin);
}

static rabbet_status start(rabbet_backend_runtime *runtime, void *library, rabbet_error *error) {
    const ovc_api *api = &runtime->api;
    TRY(load_functions(library, &runtime->api, error));
    TRY(read_version(runtime, error));
    add_limits_to_build(runtime);
    if (api->util_set_log_callback)
        api->util_set_log_callback(log_message);
    TRY(vino_check(api, api->core_create(&runtime->core), RABBET_BACKEND_UNAVAILABLE, error));
    /* This loads the plugin, which reads /sys and /proc now. In the sandbox it would spin for ever. */
    TRY(vino_wake_device(api, runtime->core, VINO_CPU, error));
    shrink_onednn_cache();
    return RABBET_OK;
}

rabbet_status vino_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                  const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->listener = (log_listener){.host = host, .vendor = vendor_name};
    vendor_log_attach(&runtime->listener);
    rabbet_status status = start(runtime, host->library, error);
    if (status != RABBET_OK) {
        vino_destroy_runtime(runtime);
        return status;
    }
    runtime->identity = (rabbet_backend_identity){sizeof runtime->identity, runtime->version, runtime->build, devices};
    *out_runtime = runtime;
    *out_identity = &runtime->identity;
    return RABBET_OK;
}

void vino_destroy_runtime(rabbet_backend_runtime *runtime) {
    if (runtime->core)
        runtime->api.core_free(runtime->core);
    vendor_log_detach(&runtime->listener);
    arena_free(&runtime->memory);
    free(runtime);
}
