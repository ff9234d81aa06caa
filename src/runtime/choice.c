/* The choice of a backend: the named one, the tuned one, or the first that accepts the model. */
#include "runtime/choice.h"

#include "backends/devices.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "compile/refusal.h"
#include "runtime/tuned.h"

#include <strings.h>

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

static rabbet_status obtain_and_load(opening *task, backend *vendor, json_t *recipe, rabbet_model **out_model,
                                     bool *out_entry_deleted, rabbet_error *error) {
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
        *out_entry_deleted = status != RABBET_OK && artefact_was_deleted(&compiled, task->environment.cache_dir);
    }
    artefact_close(&compiled);
    return status;
}

static rabbet_status open_with(opening *task, backend *vendor, bool optimize, rabbet_model **out_model,
                               rabbet_error *error) {
    json_auto_t *recipe = recipe_for_backend(task->choices, task->source.format->name, vendor, &task->device, optimize);
    if (!recipe)
        return fail_memory(error);
    bool entry_deleted = false;
    rabbet_status status = obtain_and_load(task, vendor, recipe, out_model, &entry_deleted, error);
    if (entry_deleted)
        status = obtain_and_load(task, vendor, recipe, out_model, &entry_deleted, error);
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

/* The task's own settings are put back, for the usual choice to fall back on. */
static rabbet_status open_tuned(opening *task, json_t *choice, rabbet_model **out_model, rabbet_error *error) {
    backend *vendor;
    const char *precision = json_text_at(choice, "precision");
    if (task->has_own_precision && !text_equal(precision, json_text_at(task->choices, "precision")))
        return fail(error, RABBET_UNSUPPORTED, "it computes in %.20s, and another precision was named", precision);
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

rabbet_status open_on_best_backend(opening *task, rabbet_model **out_model, rabbet_error *error) {
    json_auto_t *choice = task->named_backend || task->ignores_tuning ? NULL : tuned_recall(task);
    rabbet_status status = choice ? open_tuned(task, choice, out_model, error) : RABBET_NOT_FOUND;
    if (choice && status != RABBET_OK && status != RABBET_CANCELLED)
        observer_log(task->work.sink, RABBET_LOG_WARNING, "the tuned choice for '%s' is not used: %s",
                     task->source.name, error->message);
    return status == RABBET_OK || status == RABBET_CANCELLED ? status : choose_and_open(task, out_model, error);
}
