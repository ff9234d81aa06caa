/* Comparing a model's outputs with expected ones, with another backend's, or with another model's. */
#include "analysis/verify.h"

#include "analysis/bridge.h"
#include "analysis/generate.h"
#include "analysis/growth.h"
#include "analysis/locate.h"
#include "analysis/onnx_test.h"
#include "analysis/tally.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"
#include "base/sized.h"
#include "base/text.h"
#include "tensor/dtype.h"

#include <string.h>

typedef struct verification {
    study *work;
    const rabbet_verify_options *options;
    trial subject;
    /** The subject; or the reference, if the subject crashed before it had ports. */
    const trial *opened;
    bridge sides;
    standard rule;
    /** One for each output. */
    output_tally *tallies;
    size_t samples_run;
    bool used_expected;
    bool used_reference;
    bool used_generated;
    /** A crash, a hang or a failed run of the subject; its status is RABBET_OK if there was none. */
    rabbet_error failure;
    /** Of the first sample that differs. */
    fault_case fault;
    bool has_fault;
    /** Against another model: the first sample that differs, or else the last, as each side takes it. */
    tensor_set own_inputs;
    tensor_set other_inputs;
    /** From an input's name to the shape that was generated for it, or NULL. */
    json_t *generated_shapes;
} verification;

static rabbet_status choose_reference(verification *check, rabbet_error *error) {
    study *work = check->work;
    const char *name = text_equal(check->options->against, "reference") ? NULL : check->options->against;
    backend *vendor;
    if (name) {
        TRY(registry_find(&work->context->backends, name, &vendor, error));
        study_choose_reference(work, name);
    }
    if (!check->options->against_model)
        return RABBET_OK;
    if (!name)
        study_choose_reference(work, NULL);
    /* What names the parts of the subject's model means nothing to another one. */
    trial_settings *settings = &work->reference_settings;
    rabbet_open_options *open = &settings->open;
    path_buffer path;
    TRY(path_make_absolute(&path, check->options->against_model, error));
    settings->other_path = arena_string(&work->memory, path.text);
    settings->ignores_tuning = true;
    open->backend = name;
    open->format = open->entry = open->adapter_slots = NULL;
    open->shape_count = open->size_count = open->watch_count = open->adapter_count = 0;
    open->merge_adapter = false;
    return settings->other_path ? study_start_reference(work, error) : fail_memory(error);
}

static quantisation quantisation_of(const signature *ports) {
    const port_list *lists[] = {&ports->inputs, &ports->outputs};
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < lists[side]->count; i++)
            if (lists[side]->ports[i]->channel_count)
                return QUANTISED_FINELY;
    if (ports->rounding & (ROUNDS_ACTIVATIONS | ROUNDS_WEIGHTS_BELOW_BYTES))
        return QUANTISED_COARSELY;
    return ports->rounding & ROUNDS_WEIGHTS ? QUANTISED_FINELY : NOT_QUANTISED;
}

/* Without a subject there is nothing to compare, but locating still needs inputs, and so ports. */
static rabbet_status start(verification *check, rabbet_error *error) {
    study *work = check->work;
    TRY(choose_reference(check, error));
    rabbet_status status = trial_start(&check->subject, &work->settings, &check->failure);
    check->failure.status = status;
    if (status != RABBET_OK && !status_is_finding(status))
        return error_forward(error, status, &check->failure);
    check->opened = &check->subject;
    if (status != RABBET_OK)
        check->opened =
            check->options->locate && study_start_reference(work, error) == RABBET_OK ? &work->reference : NULL;
    if (!check->opened)
        return RABBET_OK;
    check->sides = (bridge){check->options, &check->opened->ports, &work->reference.ports};
    check->rule = (standard){.check = &work->check};
    if (check->options->against_model)
        check->rule.quantisation = size_max(quantisation_of(check->sides.own), quantisation_of(check->sides.other));
    check->tallies = arena_array(&work->memory, check->opened->ports.outputs.count, sizeof *check->tallies);
    return check->tallies ? RABBET_OK : fail_memory(error);
}

typedef struct reference_run {
    verification *check;
    tensor_set inputs;
    tensor_set outputs;
} reference_run;

static void reference_run_clear(reference_run *run) {
    tensor_set_clear(&run->inputs);
    tensor_set_clear(&run->outputs);
}

static rabbet_status run_reference(void *user, const tensor_set *raw, rabbet_error *error) {
    reference_run *run = user;
    verification *check = run->check;
    TRY(study_start_reference(check->work, error));
    TRY(bridge_inputs(&(bridge){check->options, check->sides.own,
                                check->options->against_model ? check->sides.other : check->sides.own},
                      check->options->against_model != NULL, raw, &run->inputs, error));
    return study_run_reference(check->work, &run->inputs, &run->outputs, error);
}

static rabbet_status note_fault(verification *check, const tensor_set *inputs, rabbet_error *error) {
    bool is_first = !check->has_fault;
    check->has_fault = true;
    return is_first ? tensor_set_copy_all(&check->fault.inputs, inputs, error) : RABBET_OK;
}

static rabbet_status judge_sample(verification *check, const char *name, const tensor_set *inputs,
                                  const tensor_set *outputs, const tensor_set *expected, rabbet_error *error) {
    const port_list *ports = &check->subject.ports.outputs;
    self_noise_auto noise = {0};
    noise_source reference = study_noise_source(check->work);
    for (size_t i = 0; i < ports->count; i++) {
        const rabbet_port *info = ports->ports[i];
        const rabbet_tensor *actual = tensor_set_find(outputs, info->name);
        finding result;
        if (!actual || !tensor_set_find(expected, info->name))
            continue;
        TRY(judge_output(&check->rule, info, actual, tensor_set_find(expected, info->name), &result, error));
        if (!result.passed && !check->options->against_model)
            TRY(weigh_against_noise(&reference, inputs, info->name, &noise, &result, error));
        if (!result.passed && !check->has_fault &&
            !name_map_add(&check->fault.outputs, &check->work->memory, info->name))
            return fail_memory(error);
        TRY(tally_add(&check->tallies[i], &result, name, &check->work->memory, error));
    }
    return check->fault.outputs.count ? note_fault(check, inputs, error) : RABBET_OK;
}

static json_t *shapes_to_json(const tensor_set *tensors) {
    json_t *shapes = json_object();
    for (size_t i = 0; i < tensors->count; i++)
        json_object_set_new(shapes, tensors->items[i].name,
                            json_sizes(tensors->items[i].tensor->shape, tensors->items[i].tensor->rank));
    return shapes;
}

static rabbet_status check_sample(verification *check, size_t index, rabbet_error *error) {
    sample_auto item = {0};
    tensor_set_auto inputs = {0};
    tensor_set_auto outputs = {0};
    reference_run other __attribute__((cleanup(reference_run_clear))) = {.check = check};
    TRY(study_load_sample(check->work, index, check->opened, &item, error));
    /* A quantiser chose its scales for ordinary values, so extreme ones would condemn a sound conversion. */
    if (item.is_generated && check->rule.quantisation && (index == SET_TIES || index == SET_LARGE))
        return RABBET_OK;
    bool is_stored = item.expected.count && !check->options->against && !check->options->against_model;
    if (item.is_generated)
        TRY(generate_sample(check->work, check->opened, index, run_reference, &other, &item, error));
    else if (!is_stored)
        TRY(run_reference(&other, &item.inputs, error));
    TRY(bridge_inputs(&check->sides, false, &item.inputs, &inputs, error));
    if (item.is_generated && !check->generated_shapes)
        check->generated_shapes = shapes_to_json(&item.inputs);
    if (check->options->locate && check->options->against_model && !check->has_fault) {
        TRY(tensor_set_copy_all(&check->own_inputs, &inputs, error));
        TRY(tensor_set_copy_all(&check->other_inputs, &other.inputs, error));
    }
    check->samples_run++;
    check->used_expected |= is_stored;
    check->used_reference |= !is_stored;
    check->used_generated |= item.is_generated;
    rabbet_status status = check->failure.status;
    if (status == RABBET_OK)
        status = check->failure.status = trial_run(&check->subject, &inputs, &outputs, NULL, &check->failure);
    /* A run that fails is a finding only if the reference shows that the inputs are sound. */
    if (status != RABBET_OK)
        return status_is_finding(status) || (status == RABBET_RUN_FAILED && !is_stored)
                   ? note_fault(check, &inputs, error)
                   : error_forward(error, status, &check->failure);
    if (check->options->against_model)
        TRY(bridge_outputs(&check->sides, &outputs, &other.outputs, &item.expected, error));
    check->rule.precision = lower_precision(&check->subject, &check->work->reference);
    check->rule.forgives_batch = is_stored;
    return judge_sample(check, item.name, &inputs, &outputs,
                        is_stored || check->options->against_model ? &item.expected : &other.outputs, error);
}

static rabbet_status check_samples(verification *check, rabbet_error *error) {
    for (size_t i = 0; i < study_sample_count(check->work) && !(check->has_fault && check->failure.status != RABBET_OK);
         i++) {
        rabbet_status status = check_sample(check, i, error);
        if (status != SAMPLE_SKIPPED)
            TRY(status);
    }
    return check->samples_run ? RABBET_OK : fail(error, RABBET_RUN_FAILED, "%s", error->message);
}

/* `auto` may choose otherwise for a part, so the subject's own choice is named. */
static rabbet_status add_location(verification *check, json_t *report, rabbet_error *error) {
    json_auto_t *found = NULL;
    trial_settings settings = check->work->settings;
    const json_t *info = check->subject.info;
    if (info) {
        settings.open.backend = json_text_at(info, "backend");
        settings.open.device = json_text_at(info, "device_name");
        settings.open.precision = json_text_at(info, "precision");
        settings.open.no_optimize = !json_is_true(json_object_get(info, "optimized"));
    }
    check->rule.precision = check->rule.precision ? check->rule.precision : "f32";
    bool is_converted = check->options->against_model;
    rabbet_status status = is_converted ? find_error_growth(check->work, &settings, &check->own_inputs,
                                                            &check->other_inputs, &found, error)
                                        : locate_divergence(check->work, &settings, &check->rule, &check->fault,
                                                            check->options->repro_dir, &found, error);
    if (status == RABBET_NOT_FOUND && !check->used_reference)
        error_prefix(error, status, "expected outputs have no inner tensors, so the reference stood in");
    if (status == RABBET_NOT_FOUND)
        return json_object_set_new(report, "not_located", json_readable(error->message)) == 0 ? RABBET_OK
                                                                                              : fail_memory(error);
    TRY(status);
    return json_object_set(report, is_converted ? "error_growth" : "first_divergence", found) == 0 ? RABBET_OK
                                                                                                   : fail_memory(error);
}

/* Without an optimiser to turn off, the reference may be the very thing that is being checked. */
static bool is_own_reference(const verification *check) {
    static const char *const keys[] = {"backend", "device_name", "precision", "optimized", "rewrites", NULL};
    bool same =
        check->used_reference && !check->options->against_model && !check->work->settings.open.vendor_option_count;
    for (size_t i = 0; same && keys[i]; i++)
        same = json_equal(json_object_get(check->subject.info, keys[i]),
                          json_object_get(check->work->reference.info, keys[i]));
    return same;
}

static json_t *summarize(const verification *check, size_t differing, bool is_random) {
    char text[sizeof check->failure.message + 256] = "";
    const json_t *other = check->work->reference.info;
    if (check->failure.status != RABBET_OK)
        text_append(text, sizeof text, "it fails: %s", check->failure.message);
    else
        text_append(text, sizeof text, "%s",
                    is_random   ? "it is random, so it cannot be checked against"
                    : differing ? "it differs from"
                                : "it agrees with");
    if (check->failure.status == RABBET_OK && check->used_reference)
        text_append(text, sizeof text, " %s%s%s%s%s", check->options->against_model ? "the other model on " : "",
                    json_text_at(other, "backend"),
                    json_is_true(json_object_get(other, "optimized")) ? "" : ", unoptimised",
                    is_own_reference(check) ? ", which is only itself" : "", check->used_expected ? " or" : "");
    if (check->failure.status == RABBET_OK)
        text_append(text, sizeof text, "%s, on %zu %s%s", check->used_expected ? " the expected outputs" : "",
                    check->samples_run, check->used_generated ? "generated set" : "sample",
                    check->samples_run == 1 ? "" : "s");
    return json_readable(text);
}

static void warn_if_unchecked(const verification *check, const output_tally *tally, const char *name) {
    const observer *sink = &check->work->context->sink;
    if (check->failure.status != RABBET_OK || name_map_get(&check->subject.state_outputs, name))
        return;
    if (!tally->count && !check->options->output_map_count)
        observer_log(sink, RABBET_LOG_WARNING, "output '%s' is not checked: nothing is expected of it", name);
    if (tally->worst.passed && !tally->has_values && check->used_reference)
        observer_log(sink, RABBET_LOG_WARNING,
                     "output '%s' is hardly checked: it is empty, zero or not finite on all these inputs", name);
}

static rabbet_status make_report(verification *check, json_t **out_report, rabbet_error *error) {
    const port_list *ports = &check->subject.ports.outputs;
    json_t *outputs = json_array();
    json_t *unchecked = json_array();
    size_t differing = 0;
    bool is_random = false;
    for (size_t i = 0; i < ports->count; i++) {
        const char *name = ports->ports[i]->name;
        output_tally *tally = &check->tallies[i];
        outputs = tally->count ? json_push(outputs, tally_to_json(tally, name)) : outputs;
        unchecked = tally->count ? unchecked : json_push(unchecked, json_string(name));
        differing += tally->count && !tally->worst.passed;
        is_random |= tally->is_random;
        warn_if_unchecked(check, tally, name);
    }
    bool failed = check->failure.status != RABBET_OK;
    *out_report = check->subject.info ? json_copy(check->subject.info) : json_object();
    json_t *fields =
        json_pack("{s:b, s:o, s:o, s:o, s:I, s:b, s:O?, s:o, s:o, s:n, s:O?}", "passed", !failed && !differing,
                  "summary", summarize(check, differing, is_random), "outputs", outputs, "unchecked", unchecked,
                  "samples", (json_int_t)check->samples_run, "generated", check->used_generated, "against",
                  check->used_reference ? check->work->reference.info : NULL, "failure",
                  failed ? json_readable(check->failure.message) : json_null(), "random_nodes",
                  is_random ? list_random_nodes(check->work) : json_array(), "first_divergence", "generated_shapes",
                  check->generated_shapes);
    if (json_object_update_new(*out_report, fields) != 0)
        return fail_memory(error);
    bool can_locate = check->has_fault || (check->options->against_model && !failed);
    return check->options->locate && can_locate && !is_random ? add_location(check, *out_report, error) : RABBET_OK;
}

rabbet_status verify_study(study *work, const rabbet_verify_options *given, json_t **out_report, rabbet_error *error) {
    rabbet_verify_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_verify_options", error));
    rabbet_preprocessing sides[2];
    TRY(sized_copy(&sides[0], sizeof sides[0], options.preprocessing, "rabbet_preprocessing", error));
    TRY(sized_copy(&sides[1], sizeof sides[1], options.against_preprocessing, "rabbet_preprocessing", error));
    options.preprocessing = &sides[0];
    options.against_preprocessing = &sides[1];
    TRY(bridge_check(&options, error));
    options.locate |= options.repro_dir != NULL;
    if (options.repro_dir && options.against_model)
        return fail(error, RABBET_INVALID_ARGUMENT, "a part can be saved only against the same model");
    if (options.repro_dir && work->settings.open.adapter_count)
        return fail(error, RABBET_INVALID_ARGUMENT, "a part cannot be saved with an adapter");
    if (options.repro_dir)
        TRY(onnx_check_test_folder(options.repro_dir, error));
    verification check = {.work = work, .options = &options};
    rabbet_status status = start(&check, error);
    if (status == RABBET_OK && check.opened)
        status = check_samples(&check, error);
    if (status == RABBET_OK)
        status = make_report(&check, out_report, error);
    trial_end(&check.subject);
    tensor_set_clear(&check.fault.inputs);
    tensor_set_clear(&check.own_inputs);
    tensor_set_clear(&check.other_inputs);
    json_decref(check.generated_shapes);
    return status;
}
