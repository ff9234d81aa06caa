/* Starting ONNX Runtime: its function table, environment, log and allocator. */
#include "backends/onnxruntime/onnxruntime.h"

#include "base/error.h"
#include "platform/library.h"
#include "platform/pool.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char vendor_name[] = "onnxruntime";

static pthread_mutex_t libraries_lock = PTHREAD_MUTEX_INITIALIZER;
/* Never freed: the host may hold the environment, and through it our allocator, for longer than we do. */
static ort_library *libraries;

rabbet_status ort_check(const ortc_api *api, OrtStatus *result, rabbet_status status, rabbet_error *error) {
    if (!result)
        return RABBET_OK;
    error_set(error, status, "%s", api->GetErrorMessage(result));
    api->ReleaseStatus(result);
    return never_ok(status);
}

void ort_log(void *user, unsigned severity, const char *category, const char *id, const char *place,
             const char *message) {
    (void)category;
    (void)id;
    (void)place;
    /* An error is also returned, so logging it as one would say it twice. The warning that a saved model suits only
     * this hardware is met by the cache's key. */
    rabbet_log_level level = RABBET_LOG_DEBUG;
    if (severity >= ORTC_LOG_ERROR)
        level = severity == ORTC_LOG_FATAL ? RABBET_LOG_ERROR : RABBET_LOG_INFO;
    else if (severity == ORTC_LOG_WARNING && !strstr(message, "Serializing optimized model"))
        level = RABBET_LOG_WARNING;
    if (user)
        vendor_log(user, level, vendor_name, message);
    else
        vendor_log_broadcast(level, vendor_name, message);
}

unsigned ort_log_severity(const rabbet_backend_host *host) {
    return host->log_level >= RABBET_LOG_DEBUG ? ORTC_LOG_INFO : ORTC_LOG_WARNING;
}

/* From 1.29, making the environment writes a device id under $HOME and starts an uploader, before any call could
 * stop it. The only switch is a variable, and the host's environment is not ours to change. So this one library is
 * shown an environment that has the variable set. */
static char *getenv_without_telemetry(const char *name) {
    static char on[] = "1";
    return strcmp(name, "ORT_DISABLE_TELEMETRY") == 0 ? on : getenv(name);
}

static void *allocate(OrtAllocator *self, size_t size) {
    (void)self;
    return pool_allocate(size);
}

static void deallocate(OrtAllocator *self, void *memory) {
    (void)self;
    pool_free(memory);
}

static const OrtMemoryInfo *allocator_info(const OrtAllocator *self) {
    return ((const ort_library *)self)->cpu;
}

#define ORTC_COPY_SLOT(slot, result, name, ...) memcpy(&api->name, &slots[slot], sizeof api->name);
static void copy_functions(ortc_api *api, const ortc_function *slots) {
    ORTC_FUNCTIONS(ORTC_COPY_SLOT)
}

static rabbet_status find_library(const rabbet_backend_host *host, const ortc_function *slots,
                                  ort_library **out_library, rabbet_error *error) {
    for (*out_library = libraries; *out_library; *out_library = (*out_library)->next)
        if ((*out_library)->handle == host->library)
            return RABBET_OK;
    ort_library *library = calloc(1, sizeof *library);
    if (!library)
        return fail_memory(error);
    copy_functions(&library->api, slots);
    const ortc_api *api = &library->api;
    rabbet_status status =
        ort_check(api, api->CreateCpuMemoryInfo(ORTC_DEVICE_ALLOCATOR, ORTC_DEFAULT_MEMORY, &library->cpu),
                  RABBET_BACKEND_UNAVAILABLE, error);
    if (status == RABBET_OK)
        status = ort_create_operators(library, error);
    if (status != RABBET_OK) {
        free(library->operators);
        free(library);
        return status;
    }
    if (!library_redirect_import(host->library, "getenv", (ortc_function)getenv_without_telemetry))
        vendor_log(host, RABBET_LOG_WARNING, vendor_name, "telemetry may be on; set ORT_DISABLE_TELEMETRY=1");
    library->allocator = (ortc_allocator){ORTC_API_VERSION, allocate, deallocate, allocator_info, allocate};
    library->handle = host->library;
    library->next = libraries;
    *out_library = libraries = library;
    return RABBET_OK;
}

static rabbet_status use_library(ort_library *library, const rabbet_backend_host *host, rabbet_error *error) {
    const ortc_api *api = &library->api;
    if (!library->environment) {
        TRY(ort_check(
            api, api->CreateEnvWithCustomLogger(ort_log, NULL, ort_log_severity(host), "rabbet", &library->environment),
            RABBET_BACKEND_UNAVAILABLE, error));
        api->ReleaseStatus(api->DisableTelemetryEvents(library->environment));
        OrtStatus *refusal = api->RegisterAllocator(library->environment, (OrtAllocator *)&library->allocator);
        library->allocator_registered = !refusal;
        if (refusal)
            vendor_log(host, RABBET_LOG_INFO, vendor_name, api->GetErrorMessage(refusal));
        api->ReleaseStatus(refusal);
    }
    library->users++;
    return RABBET_OK;
}

static rabbet_status open_interface(void *handle, const char **out_version, const ortc_function **out_slots,
                                    rabbet_error *error) {
    const ortc_base *(*get_base)(void) = (const ortc_base *(*)(void))dlsym(handle, "OrtGetApiBase");
    if (!get_base)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not ONNX Runtime: OrtGetApiBase is missing");
    /* An older library prints when it is asked for a table that it lacks, so its version is read first. */
    *out_version = get_base()->GetVersionString();
    bool too_old = strncmp(*out_version, "1.", 2) == 0 && strtol(*out_version + 2, NULL, 10) < ORTC_API_VERSION;
    *out_slots = too_old ? NULL : get_base()->GetApi(ORTC_API_VERSION);
    if (!*out_slots)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is version %s; rabbet needs 1.%d or later", *out_version,
                    ORTC_API_VERSION);
    return RABBET_OK;
}

rabbet_status ort_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                 const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    const char *version;
    const ortc_function *slots;
    TRY(open_interface(host->library, &version, &slots, error));
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->listener = (log_listener){.host = host, .vendor = vendor_name};
    vendor_log_attach(&runtime->listener);

    pthread_mutex_lock(&libraries_lock);
    rabbet_status status = find_library(host, slots, &runtime->library, error);
    if (status == RABBET_OK)
        status = use_library(runtime->library, host, error);
    pthread_mutex_unlock(&libraries_lock);
    if (status != RABBET_OK) {
        vendor_log_detach(&runtime->listener);
        free(runtime);
        return status;
    }
    snprintf(runtime->build, sizeof runtime->build, "%s %s", version, runtime->library->api.GetBuildInfoString());
    runtime->identity = (rabbet_backend_identity){sizeof runtime->identity, version, runtime->build, devices};
    *out_runtime = runtime;
    *out_identity = &runtime->identity;
    return RABBET_OK;
}

void ort_destroy_runtime(rabbet_backend_runtime *runtime) {
    ort_library *library = runtime->library;
    pthread_mutex_lock(&libraries_lock);
    if (--library->users == 0) {
        library->api.ReleaseEnv(library->environment);
        library->environment = NULL;
    }
    pthread_mutex_unlock(&libraries_lock);
    vendor_log_detach(&runtime->listener);
    free(runtime);
}
