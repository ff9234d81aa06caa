/* Thinking up candidates, and checking that each agrees. */
#include "analysis/generate.h"
#include "analysis/tune/tuning.h"
#include "backends/devices.h"
#include "backends/extensions.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "compile/artefact.h"
#include "compile/recipe.h"
#include "compile/refusal.h"
#include "tensor/tensor.h"

#include <string.h>

/** The rest of the budget is for the race. */
#define ADMISSION_SHARE 0.6

rabbet_status candidate_start(const tuning *state, candidate *entrant, rabbet_error *error) {
    trial_settings settings = state->work->settings;
    settings.open = entrant->options;
    settings.is_quiet = true;
    tuning_show_progress(state, "opening", entrant);
    return trial_start(&entrant->run, &settings, error);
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
    bool is_wanted = state->options.allow_lower_precision || state->work->settings.open.device ||
                     strcmp(entrant->options.precision, "f32") != 0;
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
    noise_source reference = study_noise_source(state->work);
    for (size_t i = 0; i < ports->count && !entrant->reason[0]; i++) {
        const char *name = ports->ports[i]->name;
        finding result;
        if (!tensor_set_find(&item->expected, name) || !tensor_set_find(&outputs, name))
            continue;
        TRY(judge_output(&rule, ports->ports[i], tensor_set_find(&outputs, name),
                         tensor_set_find(&item->expected, name), &result, error));
        if (!result.passed)
            TRY(weigh_against_noise(&reference, &item->inputs, name, &state->noises[index], &result, error));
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

static const char *asked_precision(const tuning *state) {
    return state->work->settings.open.precision ? state->work->settings.open.precision : "f32";
}

static rabbet_status examine(tuning *state, candidate *entrant, rabbet_error *error) {
    const char *precision = entrant->options.precision;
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
        strcmp(asked_precision(state), precision) != 0)
        text_append(entrant->reason, sizeof entrant->reason, "this device does not compute in %s", precision);
    /* The first sample goes last, to stay bound for the race. */
    for (size_t i = state->sample_count; i-- > 0 && !entrant->reason[0];)
        TRY(check_sample(state, entrant, i, error));
    entrant->agrees = !entrant->reason[0];
    return RABBET_OK;
}

/* Sets NULL if there is no room for another candidate, or if the same one has been tried. */
static rabbet_status admit(tuning *state, const rabbet_open_options *options, candidate **out_entrant,
                           rabbet_error *error) {
    json_auto_t *recipe = NULL;
    *out_entrant = NULL;
    TRY(recipe_from_options(options, &recipe, error));
    json_auto_t *choice =
        json_pack("{s:s, s:s, s:i, s:b, s:s, s:O, s:O}", "backend", options->backend, "device", options->device,
                  "threads", (int)options->threads, "optimize", !options->no_optimize, "precision", options->precision,
                  "options", json_object_get(recipe, "options"), "shapes", json_object_get(recipe, "shapes"));
    if (!choice)
        return fail_memory(error);
    for (size_t i = 0; i < state->count; i++)
        if (json_equal(choice, state->candidates[i].choice))
            return RABBET_OK;
    if (state->count == MOST_CANDIDATES)
        return RABBET_OK;
    candidate *entrant = *out_entrant = &state->candidates[state->count++];
    entrant->options = *options;
    entrant->choice = json_incref(choice);
    entrant->is_barred = (!state->options.allow_fixed_shapes || state->is_generated) &&
                         options->shape_count != state->work->settings.open.shape_count;
    TRY(examine(state, entrant, error));
    if (!entrant->agrees)
        trial_end(&entrant->run);
    return RABBET_OK;
}

/* Also fixes the inputs whose shape is open, provided that every sample has the same shapes. */
static rabbet_status fix_shapes(tuning *state, const trial *opened, rabbet_open_options *options, rabbet_error *error) {
    const port_list *inputs = &opened->ports.inputs;
    size_t count = options->shape_count;
    rabbet_fixed_shape *shapes = arena_array(&state->work->memory, count + inputs->count, sizeof *shapes);
    if (!shapes)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        shapes[i] = options->shapes[i];
    for (size_t i = 0; i < inputs->count; i++) {
        const rabbet_port *input = inputs->ports[i];
        const rabbet_tensor *first = tensor_set_find(&state->samples[0].inputs, input->name);
        for (size_t j = 0; j < state->sample_count; j++) {
            const rabbet_tensor *other = tensor_set_find(&state->samples[j].inputs, input->name);
            if (!first || !other || !tensors_alike(first, other) || opened->optional_inputs.count)
                return RABBET_OK;
        }
        if (!first || shapes_equal(input->rank, input->shape, first->rank, first->shape))
            continue;
        /* The name is copied because the trial that has the port may end before the tuning does. */
        shapes[count] =
            (rabbet_fixed_shape){arena_string(&state->work->memory, input->name), first->rank, first->shape};
        if (!shapes[count++].name)
            return fail_memory(error);
    }
    options->shapes = shapes;
    options->shape_count = count;
    return RABBET_OK;
}

/* Tries each change of one setting of `base`. */
static rabbet_status admit_changes(tuning *state, const backend *vendor, const candidate *base, rabbet_error *error) {
    const rabbet_option *switches = backend_extension(&vendor->table, TUNING_EXTENSION);
    candidate *unused;
    rabbet_open_options changed = base->options;
    for (changed.threads = 1; !state->work->settings.open.threads && changed.threads < base->options.threads;
         changed.threads *= 2)
        TRY(admit(state, &changed, &unused, error));
    changed = base->options;
    for (size_t i = 0; state->options.allow_lower_precision && i < 2; i++) {
        changed.precision = i ? "bf16" : "f16";
        TRY(admit(state, &changed, &unused, error));
    }
    for (; switches && switches->key; switches++) {
        changed = base->options;
        rabbet_option *list = arena_array(&state->work->memory, ++changed.vendor_option_count, sizeof *list);
        if (!list)
            return fail_memory(error);
        /* The switch goes first, so that the caller's own value for the same key replaces it. */
        for (size_t i = 0; i < changed.vendor_option_count; i++)
            list[i] = i ? base->options.vendor_options[i - 1] : *switches;
        changed.vendor_options = list;
        TRY(admit(state, &changed, &unused, error));
    }
    changed = base->options;
    TRY(fix_shapes(state, &base->run, &changed, error));
    return admit(state, &changed, &unused, error);
}

/* Sets the first of the optimised and the unoptimised that agrees, or NULL. */
static rabbet_status admit_device(tuning *state, const backend *vendor, const char *device, candidate **out_base,
                                  rabbet_error *error) {
    rabbet_open_options options = state->work->settings.open;
    options.backend = vendor->table.name;
    options.device = device;
    options.threads = options.threads ? options.threads : state->work->context->threads;
    options.precision = asked_precision(state);
    options.no_optimize &= vendor->table.optimizer_is_optional;
    *out_base = NULL;
    for (int round = 0; round < 1 + vendor->table.optimizer_is_optional; round++) {
        candidate *entrant;
        options.no_optimize |= round == 1;
        TRY(admit(state, &options, &entrant, error));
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
    const char *named = state->work->settings.open.device;
    const char *only = named ? named : opening_target(state->work->open)->device;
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
    study *work = state->work;
    const registry *known = &work->context->backends;
    const backend *named = opening_named_backend(work->open);
    family families[MOST_CANDIDATES];
    size_t count = 0;
    const backend **next_tried = state->tried = arena_array(&work->memory, known->count + 1, sizeof(const backend *));
    if (!next_tried)
        return fail_memory(error);
    for (backend *vendor = known->backends; vendor < known->backends + known->count; vendor++) {
        if (!text_in_list(opening_target(work->open)->format, vendor->table.formats) || (named && named != vendor) ||
            backend_start(vendor, error) != RABBET_OK)
            continue;
        *next_tried++ = vendor;
        TRY(admit_backend(state, vendor, families, &count, error));
    }
    if (!state->count)
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "no backend that is here takes this model on this device");
    if (!state->usual)
        return fail(error, RABBET_COMPILE_FAILED, "%s", state->candidates[0].reason);
    for (size_t i = 0; i < count; i++)
        TRY(admit_changes(state, families[i].vendor, families[i].base, error));
    return RABBET_OK;
}

/* Copies into `options` each setting in which `changed` differs from `base`. */
static void take_changes(rabbet_open_options *options, const rabbet_open_options *changed,
                         const rabbet_open_options *base) {
    if (changed->threads != base->threads)
        options->threads = changed->threads;
    if (changed->no_optimize != base->no_optimize)
        options->no_optimize = changed->no_optimize;
    if (!text_equal(changed->precision, base->precision))
        options->precision = changed->precision;
    if (changed->vendor_option_count != base->vendor_option_count) {
        options->vendor_options = changed->vendor_options;
        options->vendor_option_count = changed->vendor_option_count;
    }
    if (changed->shape_count != base->shape_count) {
        options->shapes = changed->shapes;
        options->shape_count = changed->shape_count;
    }
}

rabbet_status tuning_admit_combined(tuning *state, rabbet_error *error) {
    const candidate *best = NULL;
    const candidate *base = NULL;
    candidate *const end = state->candidates + state->count;
    for (const candidate *other = state->candidates; other < end; other++)
        best = other->agrees && !other->is_barred && (!best || other->ms < best->ms) ? other : best;
    if (!best)
        return RABBET_OK;
    rabbet_open_options combined = best->options;
    for (const candidate *other = state->candidates; other < end; other++) {
        if (!other->agrees || other->is_barred || !text_equal(other->options.backend, best->options.backend) ||
            !text_equal(other->options.device, best->options.device))
            continue;
        base = base ? base : other;
        if (other->ms >= base->ms)
            continue;
        take_changes(&combined, &other->options, &base->options);
        /* Where two candidates change the same setting, the fastest one's value stands. */
        take_changes(&combined, &best->options, &base->options);
    }
    candidate *unused;
    return admit(state, &combined, &unused, error);
}
