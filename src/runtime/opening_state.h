/* The inside of one open, for runtime/ alone. A blocking open runs it on the caller's thread, a job on its own. */
#ifndef RABBET_RUNTIME_OPENING_STATE_H
#define RABBET_RUNTIME_OPENING_STATE_H

#include "runtime/model.h"
#include "runtime/opening.h"

struct opening {
    rabbet_context *context;
    arena memory;
    progress work;
    model_source source;
    compile_environment environment;
    /** Why the environment has no cache, if it has none. */
    rabbet_error cache_objection;
    /** The part of every recipe that comes from the options and the adapters. */
    json_t *choices;
    adapting adapters;
    source_target target;
    /** NULL for "auto". */
    backend *named_backend;
    uint32_t threads;
    /** The caller named a number of threads, which a tuned choice must not change. */
    bool has_own_threads;
    /** The caller named a precision, so a tuned choice in another one is not used. */
    bool has_own_precision;
    bool ignores_tuning;
    bool optimize;
    /** The device that the caller named, or NULL. */
    const char *device_name;
    /** The device that was found on the backend that is being tried. */
    rabbet_backend_device device;
    bool require_device;
    bool profile;
    uint64_t runtime_load_ns;

    bool prewarm;
    rabbet_named_tensor *prewarm_inputs;
    size_t prewarm_input_count;
    /** Lets another thread cancel the prewarming run. */
    pthread_mutex_t prewarm_lock;
    rabbet_session *prewarm_session;
};

/** Checks and copies the arguments. `task` must not move afterwards. Destroy it even after a failure. */
rabbet_status opening_init(opening *task, rabbet_context *context, const rabbet_source *source,
                           const rabbet_open_options *options, rabbet_error *error);
void opening_destroy(opening *task);

/** The model is not yet published. `error` must not be NULL. */
rabbet_status opening_run(opening *task, rabbet_model **out_model, rabbet_error *error);

/** Callable from any thread. */
void opening_cancel(opening *task);

#endif
