/* The context: backends, the cache, a thread budget and the callbacks. Any thread may use one. */
#ifndef RABBET_CONTEXT_H
#define RABBET_CONTEXT_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_context rabbet_context;

typedef struct rabbet_option {
    const char *key;
    const char *value;
} rabbet_option;

typedef enum rabbet_log_level {
    RABBET_LOG_ERROR = -1,
    RABBET_LOG_WARNING = 0,
    RABBET_LOG_INFO = 1,
    RABBET_LOG_DEBUG = 2,
} rabbet_log_level;

/** What an open or a run is doing. */
typedef enum rabbet_stage {
    /** Not begun, or waiting for a turn under `max_compiles`. */
    RABBET_STAGE_QUEUED,
    /** Loading a vendor's library, in the application or in the worker. */
    RABBET_STAGE_RUNTIME,
    RABBET_STAGE_HASH,
    /** Finding a cache entry and verifying its checksums. */
    RABBET_STAGE_LOOKUP,
    /** Waiting for another thread or process that is compiling the same model. */
    RABBET_STAGE_WAIT,
    RABBET_STAGE_READ,
    RABBET_STAGE_REWRITE,
    RABBET_STAGE_COMPILE,
    /** Loading the result back and checking it, in the worker. */
    RABBET_STAGE_CHECK,
    RABBET_STAGE_STORE,
    RABBET_STAGE_LOAD,
    RABBET_STAGE_PREWARM,
    /** A job's last event, which comes once however it ends. The detail is the name of its status. */
    RABBET_STAGE_DONE,
    RABBET_STAGE_RUN,
    /** Converting an input from float32, or an output to it. */
    RABBET_STAGE_CONVERT,
    /** One operator of a run of a model that was opened with `profile`. The detail is its name. */
    RABBET_STAGE_OPERATOR,
    /** A tensor that the model was opened to `watch`, after each run. The detail is its name. */
    RABBET_STAGE_TENSOR,
} rabbet_stage;

/** A stage that has just ended. Stages may nest. */
typedef struct rabbet_event {
    uint32_t struct_size;
    rabbet_stage stage;
    /** The id that the model has, or will have if it opens. */
    uint64_t model_id;
    /** On CLOCK_MONOTONIC. Operators for which the vendor gives no start follow one another. */
    uint64_t start_ns;
    uint64_t duration_ns;
    /** The file that was hashed, "hit" or "miss", or the like. Never NULL. */
    const char *detail;
    /** For an operator, in the vendor's words; otherwise NULL. */
    const char *operator_type;
    const char *device;
    /** For an operator that the vendor does not time: its estimate of the operator's share of the run. Otherwise 0. */
    double estimated_share;
    /** For a watched tensor; otherwise NULL. */
    const rabbet_tensor *tensor;
} rabbet_event;

/*
 * Callbacks run on the thread that does the work: the caller's, a job's or a vendor's, and on several at once. They
 * must not open, run or release anything. Their arguments last only for the call.
 */
typedef void rabbet_log_callback(void *user, rabbet_log_level level, const char *message);
typedef void rabbet_event_callback(void *user, const rabbet_event *event);

/**
 * A log callback that writes a line to stderr. Without a callback nothing is printed, not even the warning that a model
 * cannot be cached and is compiled at every open.
 */
RABBET_API void rabbet_log_to_stderr(void *user, rabbet_log_level level, const char *message);

typedef struct rabbet_context_options {
    uint32_t struct_size;
    /**
     * The thread budget: the caller's thread and `threads - 1` helpers, which all models of the context share. A run
     * waits while other models hold the helpers that it needs. The default is one thread for each usable core, within
     * a container's CPU quota.
     */
    uint32_t threads;
    /** Let helpers spin between runs, which trades idle CPU time for latency. */
    bool spin;
    /** How many opens may parse or compile a model at once. The default is one for each core, from 2 to 4. */
    uint32_t max_compiles;

    /** The default is RABBET_CACHE_DIR, else rabbet/ in the user's cache folder. */
    const char *cache_dir;
    /**
     * Storing an entry evicts the least recently used ones past this size, but none in use. The default is
     * RABBET_CACHE_MAX_SIZE, such as "512M", else 10 GiB.
     */
    uint64_t cache_max_bytes;
    /** Compile into a temporary folder at every open. */
    bool no_cache;
    /** Read the most recently used entry from disk in the background, so that opening it next waits less. */
    bool prewarm_cache;

    /** The most detailed level that reaches `log`. */
    rabbet_log_level log_level;
    rabbet_log_callback *log;
    rabbet_event_callback *event;
    /** Passed to the callbacks until the context and all of its children are released. */
    void *user;

    /** The default is RABBET_WORKER, else rabbet/rabbet-worker beside the library. */
    const char *worker_path;
    /** A backend's name, and the path of its vendor's library or of the folder that holds it. */
    const rabbet_option *runtimes;
    size_t runtime_count;
    /** Paths of shared libraries that each add a backend; see backend.h. */
    const char *const *backend_paths;
    size_t backend_path_count;
} rabbet_context_options;

/** What was found of a backend's runtime. It lives as long as the context. */
typedef struct rabbet_backend_info {
    uint32_t struct_size;
    const char *version;
    /** The vendor's library; "" for a backend that needs none. */
    const char *path;
    /** Each name that `device` can take: the kinds, then the vendor's own names. */
    const char *const *devices;
    size_t device_count;
} rabbet_backend_info;

/** Loads no runtime, and touches no cache yet unless it is to prewarm it. `options` may be NULL. */
RABBET_API rabbet_status rabbet_context_create(const rabbet_context_options *options, rabbet_context **out_context,
                                               rabbet_error *error);

RABBET_API void rabbet_context_release(rabbet_context *context);

/** The name of each known backend, available or not; NULL past the last. */
RABBET_API const char *rabbet_context_backend_name(const rabbet_context *context, size_t index);

/**
 * Loads the backend's runtime if that has not been tried. RABBET_BACKEND_UNAVAILABLE says why it cannot be used.
 * `out_info` may be NULL, which saves the time of looking for devices.
 */
RABBET_API rabbet_status rabbet_context_probe_backend(rabbet_context *context, const char *name,
                                                      const rabbet_backend_info **out_info, rabbet_error *error);

/** Whether a model of this context has this id and is still held, by the caller or by a child. */
RABBET_API bool rabbet_context_model_is_live(rabbet_context *context, uint64_t model_id);

/** A fixed name such as "compile". */
RABBET_API const char *rabbet_stage_name(rabbet_stage stage);

#ifdef __cplusplus
}
#endif

#endif
