/* Contexts. */
#include "runtime/context.h"

#include "backends/devices.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/sized.h"
#include "base/text.h"
#include "cache/eviction.h"
#include "kernels/isa.h"
#include "platform/machine.h"
#include "runtime/model.h"

#include <stdlib.h>

/* Absolute, so that the host may change its working directory. */
static rabbet_status keep_path(rabbet_context *context, const char *path, const char **out_path, rabbet_error *error) {
    path_buffer absolute;
    if (!path || !path[0])
        return RABBET_OK;
    TRY(path_make_absolute(&absolute, path, error));
    *out_path = arena_string(&context->memory, absolute.text);
    return *out_path ? RABBET_OK : fail_memory(error);
}

static rabbet_status choose_cache_limit(rabbet_context *context, uint64_t given, rabbet_error *error) {
    const char *named = secure_getenv("RABBET_CACHE_MAX_SIZE");
    context->cache_max_bytes = given ? given : CACHE_DEFAULT_MAX_BYTES;
    if (given || context->no_cache || !named || !named[0])
        return RABBET_OK;
    if (!text_to_size(named, &context->cache_max_bytes))
        return fail(error, RABBET_INVALID_ARGUMENT, "RABBET_CACHE_MAX_SIZE is '%.200s'; it must be a size such as 2G",
                    named);
    /* Wherever the limit is passed on, 0 would mean the default. */
    context->cache_max_bytes += !context->cache_max_bytes;
    return RABBET_OK;
}

rabbet_status context_check_cache(const rabbet_context *context, rabbet_error *error) {
    if (context->cache_dir)
        return cache_check_trust(context->cache_dir, error);
    return fail(error, RABBET_CACHE_UNAVAILABLE, "%s",
                context->no_cache ? "the cache is turned off"
                                  : "there is no cache folder; set HOME or RABBET_CACHE_DIR");
}

static void start_prewarming(rabbet_context *context) {
    rabbet_error error;
    if (context_check_cache(context, NULL) == RABBET_OK &&
        read_ahead_start(&context->prewarming, context->cache_dir, &context->sink, &error) != RABBET_OK)
        observer_log(&context->sink, RABBET_LOG_WARNING, "the cache is not prewarmed: %s", error.message);
}

static rabbet_status set_up(rabbet_context *context, const rabbet_context_options *options, rabbet_error *error) {
    path_buffer default_dir;
    const char *cache_dir = options->cache_dir;
    if ((!cache_dir || !cache_dir[0]) && cache_default_dir(&default_dir, NULL) == RABBET_OK)
        cache_dir = default_dir.text;
    if (!options->no_cache)
        TRY(keep_path(context, cache_dir, &context->cache_dir, error));
    TRY(keep_path(context, options->worker_path, &context->worker_path, error));
    TRY(choose_cache_limit(context, options->cache_max_bytes, error));
    TRY(registry_create(&context->backends, options, error));
    if (options->prewarm_cache)
        start_prewarming(context);
    return RABBET_OK;
}

/* The runs and opens of the parent's other threads never end in a forked child, so their shares are taken back. The
 * child also keeps the context and its models for good: a vendor that frees them waits for threads that are gone. */
static void recover_in_child(void *argument) {
    rabbet_context *context = argument;
    budget_init(&context->budget, context->threads);
    context->turns.taken = 0;
    reference_add(&context->references);
    for (rabbet_model *model = context->models; model; model = model->next) {
        model->claim.runs = 0;
        reference_add(&model->references);
        const fork_extension *forks = backend_extension(model->table, FORK_EXTENSION);
        if (forks)
            forks->inherit(model->loaded);
    }
}

rabbet_status rabbet_context_create(const rabbet_context_options *given, rabbet_context **out_context,
                                    rabbet_error *error) {
    if (!out_context)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_context is NULL");
    *out_context = NULL;
    if (!isa_cap_is_valid())
        return fail(error, RABBET_INVALID_ARGUMENT,
                    ISA_CAP_VARIABLE " is '%.200s'; it must name an instruction set, such as AVX2 or plain",
                    getenv(ISA_CAP_VARIABLE));
    rabbet_context_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_context_options", error));
    if (options.threads > LIMIT_THREADS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "%u threads were asked for; the limit is %d", options.threads,
                    LIMIT_THREADS);
    rabbet_context *context = calloc(1, sizeof *context);
    if (!context)
        return fail_memory(error);
    context->references = 1;
    context->sink = (observer){options.log_level, options.log, options.event, options.user};
    context->threads = options.threads ? options.threads : machine_core_count();
    context->most_threads = options.threads ? options.threads : machine_core_count_without_quota();
    context->spin = options.spin;
    context->turns.limit = options.max_compiles;
    context->no_cache = options.no_cache;
    budget_init(&context->budget, context->threads);
    pthread_mutex_init(&context->models_lock, NULL);
    context->forks = (fork_watch){
        .lock = &context->models_lock, .fork_takes_lock = true, .in_child = recover_in_child, .user = context};
    fork_watch_start(&context->forks);
    rabbet_status status = set_up(context, &options, error);
    if (status == RABBET_OK)
        *out_context = context;
    else
        rabbet_context_release(context);
    return status;
}

void rabbet_context_release(rabbet_context *context) {
    if (!context || !reference_drop(&context->references))
        return;
    fork_watch_stop(&context->forks);
    read_ahead_stop(&context->prewarming);
    registry_destroy(&context->backends);
    budget_destroy(&context->budget);
    pthread_mutex_destroy(&context->models_lock);
    arena_free(&context->memory);
    free(context);
}

const char *rabbet_context_backend_name(const rabbet_context *context, size_t index) {
    return context && index < context->backends.count ? context->backends.backends[index].table.name : NULL;
}

rabbet_status rabbet_context_probe_backend(rabbet_context *context, const char *name,
                                           const rabbet_backend_info **out_info, rabbet_error *error) {
    if (out_info)
        *out_info = NULL;
    if (!context || !name)
        return fail(error, RABBET_INVALID_ARGUMENT, "the context or the name is NULL");
    backend *vendor;
    TRY(registry_find(&context->backends, name, &vendor, error));
    TRY(backend_start(vendor, error));
    return out_info ? backend_describe(vendor, out_info, error) : RABBET_OK;
}
