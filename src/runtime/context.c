/* Contexts. */
#include "runtime/context.h"

#include "backends/devices.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/sized.h"
#include "cache/store.h"
#include "platform/machine.h"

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

static rabbet_status set_up(rabbet_context *context, const rabbet_context_options *options, rabbet_error *error) {
    path_buffer default_dir;
    const char *cache_dir = options->cache_dir;
    if ((!cache_dir || !cache_dir[0]) && cache_default_dir(&default_dir, NULL) == RABBET_OK)
        cache_dir = default_dir.text;
    if (!options->no_cache)
        TRY(keep_path(context, cache_dir, &context->cache_dir, error));
    TRY(keep_path(context, options->worker_path, &context->worker_path, error));
    return registry_create(&context->backends, options, error);
}

rabbet_status rabbet_context_create(const rabbet_context_options *given, rabbet_context **out_context,
                                    rabbet_error *error) {
    if (!out_context)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_context is NULL");
    *out_context = NULL;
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
    context->spin = options.spin;
    context->no_cache = options.no_cache;
    budget_init(&context->budget, context->threads);
    pthread_mutex_init(&context->models_lock, NULL);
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
