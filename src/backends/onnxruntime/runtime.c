/* Starting ONNX Runtime: its function table, environment, log and allocator. */
#include "backends/onnxruntime/onnxruntime.h"

#include "base/checked.h"
#include "base/error.h"
#include "platform/fork.h"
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

static void unlock_libraries(void *unused) {
    (void)unused;
    for (ort_library *library = libraries; library; library = library->next) {
        pthread_mutex_init(&library->search_lock, NULL);
        pthread_mutex_init(&library->turn_lock, NULL);
    }
}

__attribute__((constructor)) static void watch_for_forks(void) {
    static fork_watch watch = {.lock = &libraries_lock, .in_child = unlock_libraries};
    fork_watch_start(&watch);
}

rabbet_status ort_check(const ortc_api *api, OrtStatus *result, rabbet_status status, rabbet_error *error) {
    if (!result)
        return RABBET_OK;
    const char *message = api->GetErrorMessage(result);
    status = strstr(message, ORT_BAD_ALLOC) ? RABBET_OUT_OF_MEMORY : status;
    error_set(error, status, "%s", message);
    api->ReleaseStatus(result);
    return never_ok(status);
}

static bool is_idle_warning(const char *message) {
    static const char *const phrases[] = {
        /* That a saved model suits only this hardware, which the cache's key sees to. */
        "Serializing optimized model",
        /* rabbet reports placement itself. */
        "Some nodes were not assigned",
        "Rerunning with verbose output",
        /* It repeats what the user set. */
        "ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1",
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(message, phrases[i]))
            return true;
    return false;
}

void ort_log(void *user, unsigned severity, const char *category, const char *id, const char *place,
             const char *message) {
    (void)category;
    (void)id;
    (void)place;
    /* An error is also returned, so logging it as one would say it twice. */
    rabbet_log_level level = RABBET_LOG_DEBUG;
    if (severity >= ORTC_LOG_ERROR)
        level = severity == ORTC_LOG_FATAL ? RABBET_LOG_ERROR : RABBET_LOG_INFO;
    else if (severity == ORTC_LOG_WARNING && !is_idle_warning(message))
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

bool ort_stop_telemetry(void *handle) {
    return library_redirect_import(handle, "getenv", (ortc_function)getenv_without_telemetry);
}

void ort_turn_begin(pthread_mutex_t *turn) {
    if (turn)
        pthread_mutex_lock(turn);
}

void ort_turn_end(pthread_mutex_t *turn) {
    if (turn)
        pthread_mutex_unlock(turn);
}

/* The vendor uses the result unchecked, since its own allocator throws. So this one throws too. */
static void *allocate(OrtAllocator *self, size_t size) {
    void *memory = ort_this_run.only_reserves ? pool_reserve(size) : pool_allocate(size);
    if (!memory)
        ((const ort_library *)self)->throw_bad_alloc();
    return memory;
}

static void deallocate(OrtAllocator *self, void *memory) {
    (void)self;
    pool_free(memory);
}

static const OrtMemoryInfo *allocator_info(const OrtAllocator *self) {
    return ((const ort_library *)self)->cpu;
}

/* An older library prints when it is asked for a table that it lacks, so its version is read first. */
static const ortc_function *get_table(const ortc_base *base, uint32_t wanted) {
    const char *version = base->GetVersionString();
    return strncmp(version, "1.", 2) == 0 && strtol(version + 2, NULL, 10) < wanted ? NULL : base->GetApi(wanted);
}

#define ORTC_COPY_SLOT(slot, result, name, ...) memcpy(&api->name, &slots[slot], sizeof api->name);
static void copy_functions(ortc_api *api, const ortc_base *base) {
    const ortc_function *slots = base->GetApi(ORTC_API_VERSION);
    ORTC_FUNCTIONS(ORTC_COPY_SLOT)
    slots = get_table(base, ORTC_PROFILE_API_VERSION);
    if (slots) {
        ORTC_PROFILE_FUNCTIONS(ORTC_COPY_SLOT)
    }
    slots = get_table(base, ORTC_DEVICE_API_VERSION);
    if (!slots)
        return;
    ORTC_DEVICE_FUNCTIONS(ORTC_COPY_SLOT)
    slots = (const ortc_function *)api->GetCompileApi();
    if (!slots)
        return;
    ORTC_COMPILE_FUNCTIONS(ORTC_COPY_SLOT)
}

static rabbet_status find_library(const rabbet_backend_host *host, const ortc_base *base, ort_library **out_library,
                                  rabbet_error *error) {
    for (*out_library = libraries; *out_library; *out_library = (*out_library)->next)
        if ((*out_library)->handle == host->library)
            return RABBET_OK;
    ort_library *library = calloc(1, sizeof *library);
    if (!library)
        return fail_memory(error);
    copy_functions(&library->api, base);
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
    if (!ort_stop_telemetry(host->library))
        vendor_log(host, RABBET_LOG_WARNING, vendor_name, "telemetry may be on; set ORT_DISABLE_TELEMETRY=1");
    library->allocator = (ortc_allocator){ORTC_API_VERSION, allocate, deallocate, allocator_info, allocate};
    library->throw_bad_alloc = (ortc_function)dlsym(host->library, "_ZSt17__throw_bad_allocv");
    library->handle = host->library;
    pthread_mutex_init(&library->search_lock, NULL);
    pthread_mutex_init(&library->turn_lock, NULL);
    library->next = libraries;
    *out_library = libraries = library;
    return RABBET_OK;
}

static void register_allocator(ort_library *library, const rabbet_backend_host *host) {
    const ortc_api *api = &library->api;
    OrtStatus *refusal = api->RegisterAllocator(library->environment, (OrtAllocator *)&library->allocator);
    library->allocator_registered = !refusal;
    if (refusal)
        vendor_log(host, RABBET_LOG_INFO, vendor_name, api->GetErrorMessage(refusal));
    api->ReleaseStatus(refusal);
}

static rabbet_status use_library(ort_library *library, const rabbet_backend_host *host, rabbet_error *error) {
    const ortc_api *api = &library->api;
    if (!library->environment) {
        TRY(ort_check(
            api, api->CreateEnvWithCustomLogger(ort_log, NULL, ort_log_severity(host), "rabbet", &library->environment),
            RABBET_BACKEND_UNAVAILABLE, error));
        api->ReleaseStatus(api->DisableTelemetryEvents(library->environment));
        if (library->throw_bad_alloc)
            register_allocator(library, host);
    }
    library->users++;
    return RABBET_OK;
}

static rabbet_status open_interface(void *handle, const ortc_base **out_base, rabbet_error *error) {
    const ortc_base *(*get_base)(void) = (const ortc_base *(*)(void))dlsym(handle, "OrtGetApiBase");
    if (!get_base)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is not ONNX Runtime: OrtGetApiBase is missing");
    *out_base = get_base();
    if (!get_table(*out_base, ORTC_API_VERSION))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "it is version %s; rabbet needs 1.%d or later",
                    (*out_base)->GetVersionString(), ORTC_API_VERSION);
    return RABBET_OK;
}

rabbet_status ort_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                 const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    const ortc_base *base;
    TRY(open_interface(host->library, &base, error));
    const char *version = base->GetVersionString();
    rabbet_backend_runtime *runtime = calloc(1, sizeof *runtime);
    if (!runtime)
        return fail_memory(error);
    runtime->listener = (log_listener){.host = host, .vendor = vendor_name};
    vendor_log_attach(&runtime->listener);

    pthread_mutex_lock(&libraries_lock);
    rabbet_status status = find_library(host, base, &runtime->library, error);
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
        library->plugins = NULL;
        library->plugin_count = 0;
        arena_free(&library->plugin_memory);
    }
    pthread_mutex_unlock(&libraries_lock);
    vendor_log_detach(&runtime->listener);
    arena_free(&runtime->memory);
    free(runtime);
}
