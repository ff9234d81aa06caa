/* The inside of a context. */
#ifndef RABBET_RUNTIME_CONTEXT_H
#define RABBET_RUNTIME_CONTEXT_H

#include "backends/registry.h"
#include "base/references.h"
#include "cache/read_ahead.h"
#include "compile/turns.h"
#include "platform/fork.h"
#include "runtime/thread_budget.h"

struct rabbet_context {
    reference_count references;
    arena memory;
    observer sink;
    registry backends;
    /** The budget, which is also what an open takes by default. */
    uint32_t threads;
    /** What an open may ask for by number. It is above a default budget where a CPU quota has lowered that. */
    uint32_t most_threads;
    bool spin;
    thread_budget budget;
    compile_turns turns;
    bool no_cache;
    /** NULL when the cache is off or has no folder. */
    const char *cache_dir;
    uint64_t cache_max_bytes;
    read_ahead prewarming;
    const char *worker_path;

    pthread_mutex_t models_lock;
    struct rabbet_model *models;
    fork_watch forks;
};

/** RABBET_CACHE_UNAVAILABLE says why the context has no cache that it may use now. */
rabbet_status context_check_cache(const rabbet_context *context, rabbet_error *error);

#endif
