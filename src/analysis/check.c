/* Running a compiled model beside the reference, which is the plainest form of its source on the same vendor.
 *
 * The two are loaded one after the other, so that the check takes no more memory than the larger. Only a disagreement
 * brings the reference back, to measure its noise.
 */
#include "analysis/check.h"

#include "analysis/generate.h"
#include "analysis/judge.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "compile/recipe.h"
#include "compile/refusal.h"
#include "formats/format.h"
#include "onnx/infer.h"
#include "runtime/session.h"
#include "runtime/state/state.h"
#include "tensor/element.h"

#include <math.h>
#include <string.h>

/** Ends the name of an output of the run that follows the first, on its state. */
#define SECOND_STEP " in the second step"

enum {
    /** The room in a decoder's cache, beyond what the caller's inputs need. */
    SPARE_POSITIONS = 40
};

typedef struct checker {
    task_run *task;
    json_t *recipe;
    rabbet_context *context;
    arena memory;
    /** The source, if it is ONNX. */
    onnx_model *onnx;
    /** The form that is loaded now. */
    rabbet_session *session;
    /** The reference runs a second step, so the compiled model must too. */
    bool takes_second_step;
    rabbet_state_options state;
    standard rule;
    tensor_set inputs;
    tensor_set expected;
} checker;

static void unload(checker *self) {
    rabbet_session_release(self->session);
    self->session = NULL;
}

/* `source` is NULL for the artefacts. */
static rabbet_status load(checker *self, json_t *recipe, json_t *facts, const rabbet_backend_request *source,
                          rabbet_error *error) {
    const task_run *task = self->task;
    artefact compiled = {.entry = {.facts = facts, .hold = -1}, .outcome = "off"};
    model_plan plan = {.threads = self->context->threads,
                       .vendor = task->vendor,
                       .recipe = recipe,
                       .adapters = &(adapting){0},
                       .source = &(model_source){.name = "the model",
                                                 .path = task->paths.model_path,
                                                 .format = format_named(json_text_at(recipe, "format"))},
                       .in_place_of_artefacts = source};
    rabbet_model *model;
    TRY(path_format(&compiled.entry.folder, error, "%s", task->paths.artefact_dir));
    TRY(model_load(self->context, &plan, &compiled, &model, error));
    rabbet_status status = rabbet_session_create(model, &self->session, error);
    rabbet_model_release(model);
    /* A model whose state cannot be kept is still run once, on inputs that are made up for its state too. */
    bool has_own_length = status == RABBET_OK && static_entry_find(self->session->ports, &(static_entry){0});
    if (status == RABBET_OK)
        (void)rabbet_session_keep_state(self->session, has_own_length ? NULL : &self->state, NULL);
    return status;
}

/* The request borrows from the checker's memory, and the loaded model may too. */
static rabbet_status load_reference(checker *self, mapping source, rabbet_error *error) {
    const forms_extension *forms = backend_extension(&self->task->vendor->table, FORMS_EXTENSION);
    json_auto_t *recipe = json_copy(self->recipe);
    prepared_source prepared;
    unload(self);
    worker_announce_reference(true);
    if (json_object_set(recipe, "rewrite", json_false()) ||
        (forms->reference_is_unoptimized && json_object_set(recipe, "optimize", json_false())))
        return fail_memory(error);
    TRY(task_prepare(self->task, recipe, source, &self->memory, &prepared, error));
    json_auto_t *facts = task_facts(&prepared, NULL);
    return facts ? load(self, recipe, facts, &prepared.request, error) : fail_memory(error);
}

/* State is left out, since a sliding cache has rows that mean nothing. The second step shows whether it is right. */
static rabbet_status run_once(checker *self, const char *suffix, tensor_set *outputs, rabbet_error *error) {
    rabbet_session *session = self->session;
    const port_list *ports = &session->ports->outputs;
    bool has_only_state = session->state && session->state->count == ports->count;
    TRY(rabbet_session_run(session, error));
    for (size_t i = 0; i < ports->count; i++) {
        if (session->outputs[i].slot && !has_only_state)
            continue;
        const char *name = arena_format(&self->memory, "'%s'%s", ports->ports[i]->name, suffix);
        const rabbet_tensor *result = rabbet_session_output(session, ports->ports[i]->name);
        TRY(name && result ? tensor_set_copy(outputs, name, result, error) : fail_memory(error));
    }
    return RABBET_OK;
}

/* A decoder gets one more token in each row, and any other model the same inputs again. */
static rabbet_status run_second_step(checker *self, const tensor_set *inputs, tensor_set *outputs,
                                     rabbet_error *error) {
    rabbet_session *session = self->session;
    const decoder *decoding = session->state ? &session->state->decoding : NULL;
    if (decoding && is_decoder(decoding)) {
        const char *name = session->ports->inputs.ports[decoding->tokens]->name;
        const rabbet_tensor *given = tensor_set_find(inputs, name);
        int64_t shape[RABBET_MAX_RANK];
        if (!given || given->rank < 2 || given->shape[1] < 1)
            return fail(error, RABBET_RUN_FAILED, "there are no tokens");
        rabbet_tensor token = *given;
        token.shape = memcpy(shape, given->shape, given->rank * sizeof *shape);
        token.byte_size /= (size_t)shape[1];
        shape[1] = 1;
        TRY(rabbet_session_set_input(session, name, &token, error));
    }
    return run_once(self, SECOND_STEP, outputs, error);
}

static rabbet_status run_first_step(checker *self, const tensor_set *inputs, tensor_set *outputs, rabbet_error *error) {
    rabbet_session *session = self->session;
    tensor_set_clear(outputs);
    if (session->state || session->ports->has_variables)
        TRY(rabbet_session_reset(session, error));
    for (size_t i = 0; i < inputs->count; i++)
        TRY(rabbet_session_set_input(session, inputs->items[i].name, inputs->items[i].tensor, error));
    return run_once(self, "", outputs, error);
}

static rabbet_status run_steps(checker *self, const tensor_set *inputs, tensor_set *outputs, rabbet_error *error) {
    TRY(run_first_step(self, inputs, outputs, error));
    return self->takes_second_step ? run_second_step(self, inputs, outputs, error) : RABBET_OK;
}

/* An input_test. */
static rabbet_status try_on_reference(void *user, const tensor_set *inputs, rabbet_error *error) {
    checker *self = user;
    const rabbet_session *session = self->session;
    TRY(run_first_step(self, inputs, &self->expected, error));
    self->takes_second_step = ((session->state && session->state->count) || session->ports->has_variables) &&
                              run_second_step(self, inputs, &self->expected, &(rabbet_error){0}) == RABBET_OK;
    return RABBET_OK;
}

static bool has_nan(const tensor_set *tensors) {
    for (size_t i = 0; i < tensors->count; i++) {
        rabbet_dtype dtype;
        for (size_t j = element_view(tensors->items[i].tensor, &dtype); j-- > 0;)
            if (isnan(element_load(dtype, tensors->items[i].tensor->data, j).real))
                return true;
    }
    return false;
}

/* Forms that are both right may treat a NaN differently, so inputs that lead to one prove nothing. */
static rabbet_status find_inputs(checker *self, const tensor_set *given, rabbet_error *error) {
    static const size_t sets[] = {SET_MILD, SET_POSITIVE};
    const port_list *ports = &self->session->ports->inputs;
    name_map optional = {0};
    for (size_t i = 0; i < ports->count; i++)
        if ((i >= ports->count - ports->hidden || rabbet_session_fills_input(self->session, ports->ports[i]->name)) &&
            !name_map_add(&optional, &self->memory, ports->ports[i]->name))
            return fail_memory(error);
    input_maker maker = {.ports = ports, .optional_inputs = &optional, .onnx = self->onnx};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        tensor_set_clear(&self->inputs);
        TRY(tensor_set_copy_all(&self->inputs, given, error));
        rabbet_status status = generate_inputs(&maker, sets[i], try_on_reference, self, &self->inputs, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "no input runs");
        if (!has_nan(&self->expected))
            return RABBET_OK;
    }
    return fail(error, RABBET_RUN_FAILED, "every input that was tried gives NaN");
}

/* For a noise_source. Each round's model is the source with its weights moved a little. */
static rabbet_status rerun_reference(void *user, int round, const tensor_set *inputs, tensor_set *outputs,
                                     rabbet_error *error) {
    checker *self = user;
    mapping source = self->task->source;
    onnx_model *model;
    if (round != NO_JITTER && self->onnx) {
        TRY(onnx_read(source, &self->memory, &model, error));
        TRY(jitter_model(model, self->task->paths.source_dir, round, &source, error));
    }
    if (!self->session || source.bytes != self->task->source.bytes)
        TRY(load_reference(self, source, error));
    return run_steps(self, inputs, outputs, error);
}

static const rabbet_port *port_of(const signature *ports, const char *label) {
    for (size_t i = 0; i < ports->outputs.count; i++) {
        size_t length = strlen(ports->outputs.ports[i]->name);
        if (strncmp(label + 1, ports->outputs.ports[i]->name, length) == 0 && label[1 + length] == '\'')
            return ports->outputs.ports[i];
    }
    return NULL;
}

/* A difference counts only where the reference is steadier than that. Otherwise it leaves the model unchecked. */
static rabbet_status compare(checker *self, const signature *ports, const tensor_set *outputs, bool *out_differs,
                             rabbet_error *error) {
    self_noise_auto noise = {0};
    noise_source reference = {rerun_reference, self, self->rule.check};
    const char *unsteady = NULL;
    for (size_t i = 0; i < self->expected.count; i++) {
        const char *name = self->expected.items[i].name;
        const rabbet_tensor *actual = tensor_set_find(outputs, name);
        finding result = {.passed = true};
        if (actual)
            TRY(judge_output(&self->rule, port_of(ports, name), actual, self->expected.items[i].tensor, &result,
                             error));
        if (!result.passed)
            TRY(weigh_against_noise(&reference, &self->inputs, name, &noise, &result, error));
        if (result.passed)
            continue;
        if (!noise.is_complete)
            return fail(error, RABBET_RUN_FAILED, "the reference's own noise cannot be measured");
        *out_differs = !result.is_random && !result.is_unsteady;
        if (*out_differs)
            return fail(error, RABBET_RUN_FAILED, "its output %s differs%s", name, result.verdict + strlen("DIFFERS"));
        unsteady = name;
    }
    if (unsteady)
        return fail(error, RABBET_RUN_FAILED, "the reference differs as much from itself in the output %s", unsteady);
    return RABBET_OK;
}

/* A failure leaves the model unchecked. If it differs instead, the error says how. */
static rabbet_status check(checker *self, json_t *facts, const tensor_set *given, bool *out_differs,
                           rabbet_error *error) {
    task_run *task = self->task;
    rabbet_context_options options = {.struct_size = sizeof options, .threads = task->threads, .no_cache = true};
    TRY(rabbet_context_create(&options, &self->context, error));
    if (strcmp(json_text_at(self->recipe, "format"), onnx_format.name) == 0) {
        TRY(onnx_read(task->source, &self->memory, &self->onnx, error));
        onnx_infer(self->onnx);
        ONNX_EACH_NODE (node, self->onnx)
            if (draws_random_numbers(node))
                return fail(error, RABBET_UNSUPPORTED, "its %s draws random numbers", node->op_type);
    }
    /* A vendor's attention may touch the whole of a cache, and a model's own limit can make that gigabytes. */
    self->state = (rabbet_state_options){.struct_size = sizeof self->state, .max_length = SPARE_POSITIONS};
    for (size_t i = 0; i < given->count; i++)
        if (given->items[i].tensor->rank > 1)
            self->state.max_length =
                size_max(self->state.max_length, (size_t)given->items[i].tensor->shape[1] + SPARE_POSITIONS);
    rabbet_status status = load_reference(self, task->source, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "the reference does not load");
    unsigned rounding = self->session->ports->rounding;
    bool rounds_activations =
        rounding & ROUNDS_ACTIVATIONS || (rounding & ROUNDS_WEIGHTS && recipe_allows_int8(self->recipe));
    self->rule = (standard){.check = &(rabbet_check_options){0},
                            .precision = precision_of_results(self->session->model->info.precision, rounding),
                            .quantisation = rounds_activations ? QUANTISED_FINELY : NOT_QUANTISED};
    TRY(find_inputs(self, given, error));
    unload(self);

    tensor_set_auto outputs = {0};
    entry_list entries;
    worker_announce_reference(false);
    TRY(entry_list_from_json(json_object_get(facts, "entries"), &self->memory, &entries, error));
    TRY(load(self, self->recipe, facts, NULL, error));
    status = run_steps(self, &self->inputs, &outputs, error);
    unload(self);
    *out_differs =
        status == RABBET_RUN_FAILED && !failure_blames_machine(error->message) && !failure_may_pass(error->message);
    if (status != RABBET_OK)
        return fail_within(error, status, "it fails to run");
    return compare(self, chosen_entry(&entries), &outputs, out_differs, error);
}

/* Leaves the process to free what it holds, as the worker is about to end. */
check_outcome check_compile(task_run *task, json_t *facts, const tensor_set *given) {
    static checker self;
    self = (checker){.task = task, .recipe = json_object_get(task->task, "recipe")};
    rabbet_error error = {0};
    bool differs = false;
    rabbet_status status = check(&self, facts, given, &differs, &error);
    check_outcome outcome = {.outcome = differs ? CHECK_DIFFERS : status == RABBET_OK ? CHECK_AGREES : CHECK_UNCHECKED};
    if (status != RABBET_OK)
        text_append(outcome.detail, sizeof outcome.detail, "%s", error.message);
    else
        text_append(outcome.detail, sizeof outcome.detail, "it agrees with the unoptimised model on %s inputs%s",
                    given->count ? "the prewarm" : "generated", self.takes_second_step ? ", for two steps" : "");
    return outcome;
}
