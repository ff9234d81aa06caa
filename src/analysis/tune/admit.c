/* Thinking up candidates, and checking that each agrees. */
#include "analysis/generate.h"
#include "analysis/tune/tuning.h"
#include "backends/devices.h"
#include "backends/extensions.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "compile/artefact.h"
#include "compile/refusal.h"
#include "tensor/tensor.h"

#include <string.h>

/** The rest of the budget is for the race. */
#define ADMISSION_SHARE 0.6

rabbet_status candidate_start(const tuning *state, candidate *entrant, rabbet_error *error) {
    json_t *changes = json_copy(entrant->choice);
    if (json_object_set_new(changes, "quiet", json_true()) != 0) {
        json_decref(changes);
        return fail_memory(error);
    }
    return study_start(state->work, &entrant->run, state->work->settings, changes, (mapping){0}, error);
}

typedef struct reference_run {
    study *work;
    tensor_set *outputs;
} reference_run;

static rabbet_status run_reference(void *user, const tensor_set *inputs, rabbet_error *error) {
    const reference_run *run = user;
    return study_run_reference(run->work, inputs, run->outputs, error);
}

/* An application gets every output from the choice, so the reference gives those that the sample lacks. */
static rabbet_status load_sample(tuning *state, size_t index, const trial *opened, sample *item, rabbet_error *error) {
    study *work = state->work;
    TRY(study_load_sample(work, index, opened, item, error));
    if (item->expected.count == opened->ports.outputs.count)
        return RABBET_OK;
    tensor_set_auto outputs = {0};
    state->used_reference = true;
    state->is_generated |= item->is_generated;
    reference_run run = {work, &outputs};
    rabbet_status status = item->is_generated ? generate_sample(work, opened, index, run_reference, &run, item, error)
                                              : run_reference(&run, &item->inputs, error);
    if (status != RABBET_OK && status != SAMPLE_SKIPPED)
        return fail_within(error, status, "the model cannot be checked without an expected value for every output");
    for (size_t i = 0; status == RABBET_OK && i < outputs.count; i++)
        if (!tensor_set_find(&item->expected, outputs.items[i].name))
            TRY(tensor_set_copy(&item->expected, outputs.items[i].name, outputs.items[i].tensor, error));
    return status;
}

static rabbet_status load_samples(tuning *state, const trial *opened, rabbet_error *error) {
    size_t most = study_sample_count(state->work);
    state->samples = arena_array(&state->work->memory, most + 1, sizeof *state->samples);
    state->noises = arena_array(&state->work->memory, most + 1, sizeof *state->noises);
    if (!state->samples || !state->noises)
        return fail_memory(error);
    for (size_t i = 0; i < most; i++) {
        sample *item = &state->samples[state->sample_count];
        rabbet_status status = load_sample(state, i, opened, item, error);
        state->sample_count += status == RABBET_OK;
        if (status != RABBET_OK)
            sample_clear(item);
        if (status != SAMPLE_SKIPPED)
            TRY(status);
    }
    return state->sample_count ? RABBET_OK : fail(error, RABBET_RUN_FAILED, "%s", error->message);
}

/* What it computes in, unless that is a lower precision that nobody asked for, by name or by naming the device. */
static const char *precision_held_to(const tuning *state, const candidate *entrant) {
    bool is_wanted = state->options.allow_lower_precision || state->work->task.device_name ||
                     strcmp(json_text_at(entrant->choice, "precision"), "f32") != 0;
    return is_wanted ? json_text_at(entrant->run.info, "precision") : "f32";
}

/* A candidate's own failure is its reason, and no error. */
static rabbet_status check_sample(tuning *state, candidate *entrant, size_t index, rabbet_error *error) {
    const sample *item = &state->samples[index];
    const port_list *ports = &entrant->run.ports.outputs;
    tensor_set_auto outputs = {0};
    rabbet_status status = trial_run(&entrant->run, &item->inputs, &outputs, NULL, error);
    if (status != RABBET_OK)
        text_append(entrant->reason, sizeof entrant->reason, "%s", error->message);
    standard rule = {
        .check = &state->work->check, .precision = precision_held_to(state, entrant), .forgives_batch = true};
    for (size_t i = 0; i < ports->count && !entrant->reason[0]; i++) {
        const char *name = ports->ports[i]->name;
        finding result;
        if (!tensor_set_find(&item->expected, name) || !tensor_set_find(&outputs, name))
            continue;
        TRY(judge_output(&rule, ports->ports[i], tensor_set_find(&outputs, name),
                         tensor_set_find(&item->expected, name), &result, error));
        if (!result.passed)
            TRY(weigh_against_noise(state->work, &item->inputs, name, &state->noises[index], &result, error));
        state->is_random |= result.is_random;
        if (!result.passed)
            text_append(entrant->reason, sizeof entrant->reason, "'%s' %s%s%s", name, result.verdict,
                        item->name[0] ? ", on " : "", item->name);
    }
    return RABBET_OK;
}

static bool any_agrees(const tuning *state) {
    for (size_t i = 0; i < state->count; i++)
        if (state->candidates[i].agrees)
            return true;
    return false;
}

static rabbet_status examine(tuning *state, candidate *entrant, rabbet_error *error) {
    const char *precision = json_text_at(entrant->choice, "precision");
    if (tuning_share_spent(state) > ADMISSION_SHARE && any_agrees(state)) {
        text_append(entrant->reason, sizeof entrant->reason, "not tried, for lack of time");
        return RABBET_OK;
    }
    rabbet_status status = candidate_start(state, entrant, error);
    if (status != RABBET_OK) {
        text_append(entrant->reason, sizeof entrant->reason, "%s", error->message);
        return failure_is_refusal(status) || state->usual ? RABBET_OK : status;
    }
    if (!state->usual)
        TRY(load_samples(state, &entrant->run, error));
    state->usual = state->usual ? state->usual : entrant;
    if (strcmp(json_text_at(entrant->run.info, "precision"), precision) != 0 &&
        strcmp(json_text_at(state->work->settings, "precision"), precision) != 0)
        text_append(entrant->reason, sizeof entrant->reason, "this device does not compute in %s", precision);
    /* The first sample goes last, to stay bound for the race. */
    for (size_t i = state->sample_count; i-- > 0 && !entrant->reason[0];)
        TRY(check_sample(state, entrant, i, error));
    entrant->agrees = !entrant->reason[0];
    return RABBET_OK;
}

/* Tries `base` with the keys of `changes`, which it takes. It sets NULL if there is no room, or that has been tried. */
static rabbet_status admit(tuning *state, json_t *base, json_t *changes, candidate **out_entrant, rabbet_error *error) {
    json_auto_t *choice = json_copy(base);
    *out_entrant = NULL;
    if (json_object_update_new(choice, changes) != 0)
        return fail_memory(error);
    for (size_t i = 0; i < state->count; i++)
        if (json_equal(choice, state->candidates[i].choice))
            return RABBET_OK;
    if (state->count == MOST_CANDIDATES)
        return RABBET_OK;
    candidate *entrant = *out_entrant = &state->candidates[state->count++];
    entrant->choice = json_incref(choice);
    entrant->is_barred =
        (!state->options.allow_fixed_shapes || state->is_generated) &&
        !json_equal(json_object_get(choice, "shapes"), json_object_get(state->work->settings, "shapes"));
    TRY(examine(state, entrant, error));
    if (!entrant->agrees)
        trial_end(&entrant->run);
    return RABBET_OK;
}

/* Of the inputs whose shape is open, if every sample has the same. Otherwise it is as the caller has it. */
static json_t *fixed_shapes(const tuning *state, const trial *opened) {
    json_t *given = json_object_get(state->work->settings, "shapes");
    json_auto_t *shapes = json_copy(given);
    for (size_t i = 0; i < opened->ports.inputs.count; i++) {
        const rabbet_port *input = opened->ports.inputs.ports[i];
        const rabbet_tensor *first = tensor_set_find(&state->samples[0].inputs, input->name);
        for (size_t j = 0; j < state->sample_count; j++) {
            const rabbet_tensor *other = tensor_set_find(&state->samples[j].inputs, input->name);
            if (!first || !other || !tensors_alike(first, other) || json_object_size(opened->optional_inputs))
                return json_incref(given);
        }
        if (first && !shapes_equal(input->rank, input->shape, first->rank, first->shape) &&
            json_object_set_new(shapes, input->name, json_sizes(first->shape, first->rank)) != 0)
            return NULL;
    }
    return json_incref(shapes);
}

static rabbet_status admit_changes(tuning *state, const backend *vendor, const candidate *base, rabbet_error *error) {
    const rabbet_option *switches = backend_extension(&vendor->table, TUNING_EXTENSION);
    const opening *task = &state->work->task;
    candidate *unused;
    for (uint32_t threads = 1; !task->has_own_threads && threads < task->threads; threads *= 2)
        TRY(admit(state, base->choice, json_pack("{s:i}", "threads", (int)threads), &unused, error));
    for (size_t i = 0; state->options.allow_lower_precision && i < 2; i++)
        TRY(admit(state, base->choice, json_pack("{s:s}", "precision", i ? "bf16" : "f16"), &unused, error));
    for (; switches && switches->key; switches++) {
        json_t *options = json_pack("{s:s}", switches->key, switches->value);
        json_object_update(options, json_object_get(base->choice, "options"));
        TRY(admit(state, base->choice, json_pack("{s:o}", "options", options), &unused, error));
    }
    return admit(state, base->choice, json_pack("{s:o}", "shapes", fixed_shapes(state, &base->run)), &unused, error);
}

/* Sets the first of the optimised and the unoptimised that agrees, or NULL. */
static rabbet_status admit_device(tuning *state, const backend *vendor, const char *device, candidate **out_base,
                                  rabbet_error *error) {
    json_t *settings = state->work->settings;
    const opening *task = &state->work->task;
    json_auto_t *choice =
        json_pack("{s:s, s:s, s:i, s:b, s:O, s:O, s:O}", "backend", vendor->table.name, "device", device, "threads",
                  (int)task->threads, "optimize", task->optimize || !vendor->table.optimizer_is_optional, "precision",
                  json_object_get(settings, "precision"), "options", json_object_get(settings, "options"), "shapes",
                  json_object_get(settings, "shapes"));
    *out_base = NULL;
    for (int round = 0; round < 1 + vendor->table.optimizer_is_optional; round++) {
        candidate *entrant;
        TRY(admit(state, choice, round ? json_pack("{s:b}", "optimize", false) : json_object(), &entrant, error));
        *out_base = !*out_base && entrant && entrant->agrees ? entrant : *out_base;
    }
    return RABBET_OK;
}

typedef struct family {
    const backend *vendor;
    candidate *base;
} family;

static rabbet_status admit_backend(tuning *state, backend *vendor, family *families, size_t *count,
                                   rabbet_error *error) {
    static const char *const kinds[] = {"cpu", "gpu", "npu", NULL};
    const opening *task = &state->work->task;
    const char *only = task->device_name ? task->device_name : task->target.device;
    if (json_array_append_new(state->tried, json_string(vendor->table.name)) != 0)
        return fail_memory(error);
    for (const char *const *kind = only ? (const char *const[]){only, NULL} : kinds; *kind && *count < MOST_CANDIDATES;
         kind++) {
        rabbet_backend_device device;
        if (backend_find_device(vendor, *kind, &device, NULL) != RABBET_OK)
            continue;
        families[*count].vendor = vendor;
        TRY(admit_device(state, vendor, *kind, &families[*count].base, error));
        *count += families[*count].base != NULL;
    }
    return RABBET_OK;
}

rabbet_status tuning_admit_all(tuning *state, rabbet_error *error) {
    const opening *task = &state->work->task;
    const registry *known = &task->context->backends;
    family families[MOST_CANDIDATES];
    size_t count = 0;
    for (backend *vendor = known->backends; vendor < known->backends + known->count; vendor++)
        if (text_in_list(task->target.format, vendor->table.formats) &&
            (!task->named_backend || task->named_backend == vendor) && backend_start(vendor, error) == RABBET_OK)
            TRY(admit_backend(state, vendor, families, &count, error));
    if (!state->count)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "no backend that is here takes this model on this device");
    if (!state->usual)
        return fail(error, RABBET_COMPILE_FAILED, "%s", state->candidates[0].reason);
    for (size_t i = 0; i < count; i++)
        TRY(admit_changes(state, families[i].vendor, families[i].base, error));
    return RABBET_OK;
}

static bool same_value(const candidate *a, const candidate *b, const char *key) {
    return json_equal(json_object_get(a->choice, key), json_object_get(b->choice, key));
}

rabbet_status tuning_admit_combined(tuning *state, rabbet_error *error) {
    const candidate *best = NULL;
    const candidate *base = NULL;
    candidate *const end = state->candidates + state->count;
    for (const candidate *other = state->candidates; other < end; other++)
        best = other->agrees && !other->is_barred && (!best || other->ms < best->ms) ? other : best;
    json_t *changes = json_object();
    for (const candidate *other = state->candidates; best && other < end; other++) {
        const char *key;
        json_t *value;
        if (!other->agrees || other->is_barred || !same_value(other, best, "backend") ||
            !same_value(other, best, "device"))
            continue;
        base = base ? base : other;
        json_object_foreach (other->choice, key, value)
            if (other->ms < base->ms && !same_value(other, base, key) && (other == best || same_value(best, base, key)))
                json_object_set(changes, key, value);
    }
    candidate *unused;
    if (base)
        return admit(state, base->choice, changes, &unused, error);
    json_decref(changes);
    return RABBET_OK;
}
