/* One open: its arguments, and the way from source to model. */
#include "runtime/opening_state.h"

#include "base/error.h"
#include "base/json.h"
#include "base/sized.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "platform/machine.h"
#include "runtime/choice.h"
#include "runtime/session.h"

#include <stdlib.h>
#include <string.h>

static rabbet_status copy_prewarm_input(opening *task, const rabbet_named_tensor *given, rabbet_named_tensor *copy,
                                        rabbet_error *error) {
    if (!given->name || !given->tensor)
        return fail(error, RABBET_INVALID_ARGUMENT, "a prewarm input needs a name and a tensor");
    rabbet_tensor tensor;
    TRY(tensor_accept(given->tensor, &tensor, error));
    tensor.shape = arena_copy(&task->memory, tensor.shape, tensor.rank * sizeof *tensor.shape);
    *copy = (rabbet_named_tensor){arena_string(&task->memory, given->name),
                                  arena_copy(&task->memory, &tensor, sizeof tensor)};
    return tensor.shape && copy->name && copy->tensor ? RABBET_OK : fail_memory(error);
}

static rabbet_status copy_prewarm(opening *task, const rabbet_open_options *options, rabbet_error *error) {
    TRY(list_check(options->prewarm_inputs, options->prewarm_input_count, "prewarm_inputs", error));
    task->prewarm = options->prewarm || options->prewarm_input_count;
    task->prewarm_input_count = options->prewarm_input_count;
    task->prewarm_inputs = arena_array(&task->memory, task->prewarm_input_count, sizeof *task->prewarm_inputs);
    if (!task->prewarm_inputs)
        return fail_memory(error);
    for (size_t i = 0; i < task->prewarm_input_count; i++)
        TRY(copy_prewarm_input(task, &options->prewarm_inputs[i], &task->prewarm_inputs[i], error));
    return RABBET_OK;
}

static rabbet_status take_options(opening *task, const rabbet_open_options *options, rabbet_error *error) {
    const rabbet_context *context = task->context;
    if (options->threads > context->most_threads)
        return fail(error, RABBET_INVALID_ARGUMENT, "%u threads were asked for; the context's budget is %u",
                    options->threads, context->most_threads);
    if ((unsigned)options->sandbox > RABBET_SANDBOX_OFF)
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not a sandbox setting", (int)options->sandbox);
    if (options->backend && strcmp(options->backend, "auto") != 0)
        TRY(registry_find(&context->backends, options->backend, &task->named_backend, error));
    task->threads = options->threads ? options->threads : context->threads;
    task->optimize = !options->no_optimize;
    task->has_own_threads = options->threads != 0;
    task->has_own_precision = options->precision != NULL;
    task->require_device = options->require_device;
    task->profile = options->profile;
    task->device_name = options->device ? arena_string(&task->memory, options->device) : NULL;
    if (options->device && !task->device_name)
        return fail_memory(error);
    task->environment = (compile_environment){
        .cache_dir = context_check_cache(context, &task->cache_objection) == RABBET_OK ? context->cache_dir : NULL,
        .cache_max_bytes = context->cache_max_bytes,
        .require_cache = options->require_cache,
        .threads = task->threads,
        .work = &task->work,
        .turns = &task->context->turns,
        .retry = options->retry_compile,
        .worker.path = context->worker_path,
        .worker.sandbox = options->sandbox,
        .worker.timeout_ms = options->compile_timeout_ms ? options->compile_timeout_ms : DEFAULT_COMPILE_TIMEOUT_MS,
        .worker.memory_bytes =
            options->compile_memory_bytes ? options->compile_memory_bytes : machine_memory_bytes() / 4 * 3,
        .worker.output_bytes = options->compile_output_bytes,
    };
    TRY(recipe_from_options(options, &task->choices, error));
    TRY(adapting_init(&task->adapters, options, &task->memory, error));
    TRY(copy_prewarm(task, options, error));
    task->environment.check_inputs = task->prewarm_inputs;
    task->environment.check_input_count = task->prewarm_input_count;
    return RABBET_OK;
}

rabbet_status opening_init(opening *task, rabbet_context *context, const rabbet_source *source,
                           const rabbet_open_options *given, rabbet_error *error) {
    static _Atomic uint64_t last_id;
    *task = (opening){.context = context, .source.file = -1};
    pthread_mutex_init(&task->prewarm_lock, NULL);
    if (!context)
        return fail(error, RABBET_INVALID_ARGUMENT, "the context is NULL");
    reference_add(&context->references);
    task->work.sink = &context->sink;
    task->work.model_id = ++last_id;
    rabbet_open_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_open_options", error));
    TRY(take_options(task, &options, error));
    TRY(source_open(&task->source, source, error));
    return options.format ? format_require(options.format, &task->source.format, error) : RABBET_OK;
}

void opening_destroy(opening *task) {
    source_close(&task->source);
    json_decref(task->choices);
    adapting_destroy(&task->adapters);
    arena_free(&task->memory);
    pthread_mutex_destroy(&task->prewarm_lock);
    rabbet_context_release(task->context);
}

rabbet_status opening_create(rabbet_context *context, const rabbet_source *source, const rabbet_open_options *options,
                             opening **out_task, rabbet_error *error) {
    *out_task = malloc(sizeof **out_task);
    return *out_task ? opening_init(*out_task, context, source, options, error) : fail_memory(error);
}

void opening_release(opening *task) {
    if (task)
        opening_destroy(task);
    free(task);
}

const model_source *opening_source(const opening *task) {
    return &task->source;
}

const source_target *opening_target(const opening *task) {
    return &task->target;
}

const backend *opening_named_backend(const opening *task) {
    return task->named_backend;
}

static void set_prewarm_session(opening *task, rabbet_session *session) {
    pthread_mutex_lock(&task->prewarm_lock);
    task->prewarm_session = session;
    if (session)
        session->abandoned = &task->work.cancelled;
    pthread_mutex_unlock(&task->prewarm_lock);
}

static void prewarm(opening *task, rabbet_model *model) {
    progress_begin(&task->work, RABBET_STAGE_PREWARM);
    rabbet_error error;
    rabbet_session *session;
    rabbet_status status = rabbet_session_create(model, &session, &error);
    set_prewarm_session(task, session);
    if (status == RABBET_OK)
        status = model_prewarm(session, task->prewarm_inputs, task->prewarm_input_count, &error);
    set_prewarm_session(task, NULL);
    rabbet_session_release(session);
    if (status != RABBET_OK && status != RABBET_CANCELLED)
        observer_log(task->work.sink, RABBET_LOG_WARNING, "prewarming '%s' failed: %s", task->source.name,
                     error.message);
}

static void warn_of_guessed_entry(const opening *task, const rabbet_model *model) {
    if (model->entries.count == 1 || entry_is_usual(task->source.format, model->ports) ||
        json_is_string(json_object_get(task->choices, "entry")))
        return;
    char names[512] = "";
    for (size_t i = 0; i < model->entries.count; i++)
        text_append_item(names, sizeof names, model->entries.items[i].info.name);
    observer_log(task->work.sink, RABBET_LOG_WARNING,
                 "'%s' has the entries %s; none was named, so it opens with the first", task->source.name, names);
}

rabbet_status opening_identify(opening *task, rabbet_error *error) {
    TRY(source_identify(&task->source, &task->environment, error));
    TRY(target_choose(&task->source, task->choices, &task->target, error));
    return adapting_plan(&task->adapters, &task->source, &task->environment, task->choices, error);
}

static rabbet_status open_model(opening *task, rabbet_model **out_model, rabbet_error *error) {
    if (!task->environment.cache_dir) {
        const char *reason = task->cache_objection.message;
        if (task->environment.require_cache)
            return fail(error, RABBET_CACHE_UNAVAILABLE, "%s", reason);
        if (!task->context->no_cache)
            observer_log(task->work.sink, RABBET_LOG_WARNING, "'%s' will not be cached: %s", task->source.name, reason);
    }
    TRY(opening_identify(task, error));
    TRY(open_on_best_backend(task, out_model, error));
    (*out_model)->info.runtime_load_ns = task->runtime_load_ns;
    warn_of_guessed_entry(task, *out_model);
    if (task->prewarm)
        prewarm(task, *out_model);
    return RABBET_OK;
}

rabbet_status opening_run(opening *task, rabbet_model **out_model, rabbet_error *error) {
    *out_model = NULL;
    rabbet_status status = open_model(task, out_model, error);
    progress_end(&task->work, "");
    return status == RABBET_OK ? status : fail_within(error, status, "%s", task->source.name);
}

void opening_cancel(opening *task) {
    task->work.cancelled = true;
    pthread_mutex_lock(&task->prewarm_lock);
    rabbet_session_cancel(task->prewarm_session);
    pthread_mutex_unlock(&task->prewarm_lock);
}

static rabbet_status open_blocking(rabbet_context *context, const rabbet_source *source,
                                   const rabbet_open_options *options, bool ignores_tuning, rabbet_model **out_model,
                                   rabbet_error *error) {
    if (!out_model)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_model is NULL");
    *out_model = NULL;
    opening task;
    rabbet_error cause = {0};
    rabbet_status status = opening_init(&task, context, source, options, &cause);
    task.ignores_tuning = ignores_tuning;
    if (status == RABBET_OK)
        status = opening_run(&task, out_model, &cause);
    if (status == RABBET_OK)
        model_publish(*out_model);
    opening_destroy(&task);
    return error_forward(error, status, &cause);
}

rabbet_status rabbet_model_open_source(rabbet_context *context, const rabbet_source *source,
                                       const rabbet_open_options *options, rabbet_model **out_model,
                                       rabbet_error *error) {
    return open_blocking(context, source, options, false, out_model, error);
}

rabbet_status model_open_untuned(rabbet_context *context, const rabbet_source *source,
                                 const rabbet_open_options *options, rabbet_model **out_model, rabbet_error *error) {
    return open_blocking(context, source, options, true, out_model, error);
}

rabbet_status rabbet_model_open(rabbet_context *context, const char *path, const rabbet_open_options *options,
                                rabbet_model **out_model, rabbet_error *error) {
    rabbet_source source = {.struct_size = sizeof source, .path = path};
    return rabbet_model_open_source(context, &source, options, out_model, error);
}

rabbet_status rabbet_model_open_graph(rabbet_context *context, const rabbet_graph *graph,
                                      const rabbet_open_options *options, rabbet_model **out_model,
                                      rabbet_error *error) {
    rabbet_source source = {.struct_size = sizeof source, .kind = RABBET_SOURCE_GRAPH, .graph = graph};
    return rabbet_model_open_source(context, &source, options, out_model, error);
}
