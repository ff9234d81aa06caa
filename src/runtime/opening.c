/* One open: its arguments, the choice of a backend, and the way from source to model. */
#include "runtime/opening.h"

#include "backends/devices.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/sized.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "platform/machine.h"
#include "runtime/session.h"
#include "runtime/tuned.h"

#include <string.h>
#include <strings.h>

enum {
    DEFAULT_TIMEOUT_MS = 10 * 60 * 1000
};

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
    if (options->prewarm_input_count && !options->prewarm_inputs)
        return fail(error, RABBET_INVALID_ARGUMENT, "a list in the options has a count, but is NULL");
    task->prewarm = options->prewarm;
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
    if (options->threads > context->threads)
        return fail(error, RABBET_INVALID_ARGUMENT, "%u threads were asked for; the context's budget is %u",
                    options->threads, context->threads);
    if ((unsigned)options->sandbox > RABBET_SANDBOX_OFF)
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not a sandbox setting", (int)options->sandbox);
    if (options->backend && strcmp(options->backend, "auto") != 0)
        TRY(registry_find(&context->backends, options->backend, &task->named_backend, error));
    task->threads = options->threads ? options->threads : context->threads;
    task->optimize = !options->no_optimize;
    task->has_own_threads = options->threads != 0;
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
        .worker.timeout_ms = options->compile_timeout_ms ? options->compile_timeout_ms : DEFAULT_TIMEOUT_MS,
        .worker.memory_bytes =
            options->compile_memory_bytes ? options->compile_memory_bytes : machine_memory_bytes() / 4 * 3,
        .worker.output_bytes = options->compile_output_bytes,
    };
    TRY(recipe_from_options(options, &task->choices, error));
    TRY(adapting_init(&task->adapters, options, &task->memory, error));
    return copy_prewarm(task, options, error);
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

static rabbet_status find_device(opening *task, backend *vendor, rabbet_error *error) {
    const char *asked = task->device_name;
    const char *needed = task->target.device;
    if (!needed)
        return backend_find_device(vendor, asked ? asked : "cpu", &task->device, error);
    rabbet_status status = backend_find_device(vendor, needed, &task->device, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "it was compiled for %s", needed);
    if (asked && strcasecmp(asked, task->device.name) != 0 && strcasecmp(asked, task->device.kind) != 0)
        return fail(error, RABBET_INVALID_ARGUMENT, "it was compiled for %s, and cannot run on '%.200s'", needed,
                    asked);
    return RABBET_OK;
}

static rabbet_status start_backend(opening *task, backend *vendor, rabbet_error *error) {
    const char *format = task->target.format;
    if (!text_in_list(format, vendor->table.formats))
        return fail(error, RABBET_UNSUPPORTED, "%s does not take the %s format", vendor->table.name, format);
    uint64_t start_ns = clock_ns();
    progress_begin(&task->work, RABBET_STAGE_RUNTIME);
    rabbet_status status = backend_start(vendor, error);
    if (status == RABBET_OK)
        status = find_device(task, vendor, error);
    progress_end(&task->work, vendor->table.name);
    task->runtime_load_ns += clock_ns() - start_ns;
    TRY(status);
    return progress_check(&task->work, error);
}

static rabbet_status open_with(opening *task, backend *vendor, bool optimize, rabbet_model **out_model,
                               rabbet_error *error) {
    json_auto_t *recipe = recipe_for_backend(task->choices, task->source.format->name, vendor, &task->device, optimize);
    if (!recipe)
        return fail_memory(error);
    artefact compiled;
    rabbet_status status =
        artefact_obtain(&task->source, &task->environment, vendor, recipe, !task->named_backend, &compiled, error);
    if (status == RABBET_OK)
        status = progress_check(&task->work, error);
    if (status == RABBET_OK) {
        progress_begin(&task->work, RABBET_STAGE_LOAD);
        model_plan plan = {.id = task->work.model_id,
                           .threads = task->threads,
                           .vendor = vendor,
                           .recipe = recipe,
                           .require_device = task->require_device,
                           .profile = task->profile,
                           .adapters = &task->adapters,
                           .source = &task->source};
        status = model_load(task->context, &plan, &compiled, out_model, error);
        progress_end(&task->work, vendor->table.name);
    }
    artefact_close(&compiled);
    if (failure_is_refusal(status))
        error_prefix(error, status, "%s%s", vendor->table.name,
                     optimize == task->optimize || optimize ? "" : ", unoptimised");
    return status;
}

/* What the backends that were tried had to say. */
typedef struct refusals {
    rabbet_status status;
    char reasons[sizeof(((rabbet_error *)NULL)->message)];
} refusals;

static bool note_refusal(refusals *so_far, rabbet_status status, const rabbet_error *error) {
    if (!failure_is_refusal(status))
        return false;
    if (so_far->status == RABBET_OK || so_far->status == RABBET_BACKEND_UNAVAILABLE)
        so_far->status = status;
    text_append(so_far->reasons, sizeof so_far->reasons, "%s%.900s", so_far->reasons[0] ? "; " : "", error->message);
    return true;
}

static rabbet_status try_backend(opening *task, backend *vendor, refusals *so_far, rabbet_model **out_model,
                                 rabbet_error *error) {
    rabbet_status status = start_backend(task, vendor, error);
    if (status != RABBET_OK) {
        note_refusal(so_far, status, error);
        return status;
    }
    bool optional = vendor->table.optimizer_is_optional;
    if (!task->optimize && !optional)
        observer_log(task->work.sink, RABBET_LOG_WARNING, "%s cannot turn its optimiser off", vendor->table.name);
    status = open_with(task, vendor, task->optimize || !optional, out_model, error);
    if (!note_refusal(so_far, status, error) || task->named_backend || !task->optimize || !optional ||
        status == RABBET_UNSUPPORTED)
        return status;
    rabbet_status first = status;
    status = open_with(task, vendor, false, out_model, error);
    /* The same refusal twice is told once. */
    if (status != first || status != RABBET_COMPILE_FAILED)
        note_refusal(so_far, status, error);
    return status;
}

static rabbet_status choose_and_open(opening *task, rabbet_model **out_model, rabbet_error *error) {
    refusals so_far = {0};
    if (task->named_backend)
        return try_backend(task, task->named_backend, &so_far, out_model, error);
    const registry *known = &task->context->backends;
    for (size_t i = 0; i < known->count; i++) {
        backend *vendor = &known->backends[i];
        if (!text_in_list(task->target.format, vendor->table.formats))
            continue;
        rabbet_status status = try_backend(task, vendor, &so_far, out_model, error);
        if (status == RABBET_OK && so_far.status != RABBET_OK)
            observer_log(task->work.sink,
                         so_far.status == RABBET_BACKEND_UNAVAILABLE ? RABBET_LOG_INFO : RABBET_LOG_WARNING,
                         "'%s' falls back to %s%s: %s", task->source.name, vendor->table.name,
                         (*out_model)->info.optimized ? "" : ", unoptimised", so_far.reasons);
        if (status == RABBET_OK && json_object_size(json_object_get(task->choices, "options")))
            observer_log(task->work.sink, RABBET_LOG_WARNING,
                         "the vendor options went to %s, which may ignore another vendor's; name the backend",
                         vendor->table.name);
        if (status != RABBET_OK && status != RABBET_CANCELLED && !failure_is_refusal(status) && so_far.reasons[0])
            return fail_within(error, status, "%s; %s", so_far.reasons, vendor->table.name);
        if (!failure_is_refusal(status))
            return status;
    }
    return never_ok(fail(error, so_far.status, "%s", so_far.reasons));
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
    if (model->entries.count == 1 || entry_is_usual(model->ports) ||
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

/* The task's own settings are put back, for the usual choice to fall back on. */
static rabbet_status open_tuned(opening *task, json_t *choice, rabbet_model **out_model, rabbet_error *error) {
    backend *vendor;
    json_auto_t *choices = json_copy(task->choices);
    TRY(registry_find(&task->context->backends, json_text_at(choice, "backend"), &vendor, error));
    if (json_object_update_existing(choices, choice) != 0)
        return fail_memory(error);
    json_t *own_choices = task->choices;
    const char *own_device = task->device_name;
    uint32_t own_threads = task->threads;
    json_int_t threads = json_integer_value(json_object_get(choice, "threads"));
    task->choices = choices;
    task->device_name = json_text_at(choice, "device");
    task->threads = !task->has_own_threads && threads >= 1 && threads < own_threads ? (uint32_t)threads : own_threads;
    rabbet_status status = start_backend(task, vendor, error);
    if (status == RABBET_OK)
        status = open_with(task, vendor, json_is_true(json_object_get(choice, "optimize")), out_model, error);
    if (status == RABBET_OK)
        (*out_model)->info.tuned = true;
    task->choices = own_choices;
    task->device_name = own_device;
    task->threads = own_threads;
    return status;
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
    json_auto_t *choice = task->named_backend || task->ignores_tuning ? NULL : tuned_recall(task);
    rabbet_status status = choice ? open_tuned(task, choice, out_model, error) : RABBET_NOT_FOUND;
    if (choice && status != RABBET_OK && status != RABBET_CANCELLED)
        observer_log(task->work.sink, RABBET_LOG_WARNING, "the tuned choice for '%s' is not used: %s",
                     task->source.name, error->message);
    if (status != RABBET_OK)
        TRY(status == RABBET_CANCELLED ? status : choose_and_open(task, out_model, error));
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

rabbet_status rabbet_model_open_source(rabbet_context *context, const rabbet_source *source,
                                       const rabbet_open_options *options, rabbet_model **out_model,
                                       rabbet_error *error) {
    if (!out_model)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_model is NULL");
    *out_model = NULL;
    opening task;
    rabbet_error cause = {0};
    rabbet_status status = opening_init(&task, context, source, options, &cause);
    if (status == RABBET_OK)
        status = opening_run(&task, out_model, &cause);
    if (status == RABBET_OK)
        model_publish(*out_model);
    opening_destroy(&task);
    return error_forward(error, status, &cause);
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
