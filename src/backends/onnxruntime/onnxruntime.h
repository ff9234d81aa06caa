/* What the files of the ONNX Runtime backend share. */
#ifndef RABBET_BACKENDS_ONNXRUNTIME_ONNXRUNTIME_H
#define RABBET_BACKENDS_ONNXRUNTIME_ONNXRUNTIME_H

#include "backends/onnxruntime/abi.h"
#include "backends/vendor_log.h"
#include "base/arena.h"
#include "platform/file.h"
#include "platform/scratch.h"

#include <pthread.h>

/** The vendor has no status for a lack of memory, which shows only as these words in a message. */
#define ORT_BAD_ALLOC "std::bad_alloc"
#define ORT_CPU_PROVIDER "CPUExecutionProvider"

/** One loaded copy of the vendor's library. Its environment is one for the process, so contexts share this. */
typedef struct ort_library {
    /** First, so that the allocator's callbacks can find the rest. */
    ortc_allocator allocator;
    /** From the C++ library that the vendor's uses. Without it, the vendor keeps its own allocator. */
    ortc_function throw_bad_alloc;
    void *handle;
    ortc_api api;
    OrtMemoryInfo *cpu;
    OrtCustomOpDomain *domain;
    struct ort_operator *operators;
    /** NULL while no runtime uses the library. */
    OrtEnv *environment;
    size_t users;
    bool allocator_registered;
    /** Held while plugins are registered and their devices listed, since the one moves the other's list. */
    pthread_mutex_t search_lock;
    /** The names under which the environment has plugins. They live in `plugin_memory`. */
    const char **plugins;
    size_t plugin_count;
    arena plugin_memory;
    /** Held around each use of a provider that takes turns. */
    pthread_mutex_t turn_lock;
    /** A model had such a provider's command queue when this process was forked, so nothing drains the queue. */
    bool queue_is_lost;
    struct ort_library *next;
} ort_library;

/** One execution provider on one piece of hardware. */
typedef struct ort_device {
    /** First, so that the runtime's list leads back here. */
    rabbet_backend_device info;
    const char *provider;
    /** NULL for a built-in provider that the vendor does not list, which is asked for by name. */
    const OrtEpDevice *listed;
    /** An option of the provider that the caller may override, or a NULL key. */
    rabbet_option preset;
    /** To hold while the provider is in use, if all its sessions share one command queue; else NULL. */
    pthread_mutex_t *turn;
    /** The compile API aborts unless a session has the hardware open, as with WebGPU's plugin 0.4.0. */
    bool compile_needs_session;
} ort_device;

struct rabbet_backend_runtime {
    ort_library *library;
    log_listener listener;
    rabbet_backend_identity identity;
    char build[1024];
    /** Set once by ort_find_devices; ends with NULL. Each is an ort_device. */
    const rabbet_backend_device **devices;
    arena memory;
};

/** rabbet reads this option itself. Older releases ignore it, and newer ones would optimise the artefact at each load.
 */
#define ORT_LEVEL_KEY "session.graph_optimization_level"

struct rabbet_backend_model {
    ort_library *library;
    OrtSession *session;
    /** The device's, or NULL. */
    pthread_mutex_t *turn;
    /** Empty if nothing is. */
    char left_on_cpu[256];
    bool profiles;
    /** The external files of a source that was loaded directly. */
    mapping *files;
    size_t file_count;
    arena memory;
    const char **input_names;
    size_t input_count;
    const char **output_names;
    size_t output_count;
};

/** Takes the vendor's `result`. If that is a failure, returns `status` with the vendor's words. */
rabbet_status ort_check(const ortc_api *api, OrtStatus *result, rabbet_status status, rabbet_error *error);

/** With a host as `user`, logs to it; with NULL, to every runtime. */
ortc_logger ort_log;
unsigned ort_log_severity(const rabbet_backend_host *host);

rabbet_status ort_create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                 const rabbet_backend_identity **out_identity, rabbet_error *error);
void ort_destroy_runtime(rabbet_backend_runtime *runtime);

/** Keeps a library of the vendor's from reporting home. False if that cannot be done. */
bool ort_stop_telemetry(void *handle);

rabbet_status ort_find_devices(rabbet_backend_runtime *runtime, const rabbet_backend_device *const **out_devices,
                               rabbet_error *error);
/** Sets NULL for the vendor's own CPU provider. */
rabbet_status ort_device_named(const rabbet_backend_runtime *runtime, const char *name, const ort_device **out_device,
                               rabbet_error *error);

/** Opens a session with nothing to compute, for which the provider must open its hardware. Hold the device's turn. */
rabbet_status ort_open_hardware(const rabbet_backend_runtime *runtime, const ort_device *device,
                                OrtSession **out_session, rabbet_error *error);

/** Both do nothing with NULL. */
void ort_turn_begin(pthread_mutex_t *turn);
void ort_turn_end(pthread_mutex_t *turn);

/** Fills in `left_on_cpu` for a model that was loaded from `path`. A device that took nothing is an error. */
rabbet_status ort_read_placement(rabbet_backend_model *model, const ort_device *device, const char *path,
                                 rabbet_error *error);

struct profile_sink;
/** Has each run write into a new temporary folder, which the caller removes. */
rabbet_status ort_start_profile(const ortc_api *api, OrtRunOptions *options, scratch_folder *out_folder,
                                rabbet_error *error);
rabbet_status ort_report_profile(const char *folder, struct profile_sink *sink, rabbet_error *error);

typedef struct ort_run_state {
    /** For each output of the model, whether the caller has no use for it. */
    const bool *skipped;
    size_t output_count;
    /** What the vendor allocates now is such an output. */
    bool only_reserves;
} ort_run_state;

/** How a run reaches its operators, which the vendor calls on the run's own thread. On any other they skip nothing. */
extern _Thread_local ort_run_state ort_this_run;

rabbet_status ort_create_operators(ort_library *library, rabbet_error *error);

rabbet_status ort_compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request, rabbet_error *error);
rabbet_status ort_load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error);
void ort_destroy_model(rabbet_backend_model *model);

extern const struct workaround_table ort_workarounds;

#endif
