/* Finding a model's state, and deciding how each piece is kept. */
#include "runtime/state/state.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

typedef struct planner {
    const rabbet_session *session;
    const signature *ports;
    session_state *state;
    genai_config config;
    bool *input_taken;
    bool *output_taken;
} planner;

/* An output's name is an input's with `from` replaced. Where `from` is "", `to` goes first or last. */
static const struct {
    const char *from;
    const char *to;
    bool goes_last;
} usual_names[] = {
    {"past_key_values", "present", false},
    {"past", "present", false},
    {"", "new_", false},
    {"", "next_", false},
    {"", "N", true},
    {"", "n", true},
    {"", "_out", true},
    {"_in", "_out", false},
    /* In a format whose outputs have names of their own. */
    {"", "", false},
};

static bool sounds_like_state(const char *name) {
    return strcasestr(name, "state") || strcasestr(name, "cache") || strstr(name, "past") || strcmp(name, "h") == 0 ||
           strcmp(name, "c") == 0;
}

static bool sounds_like_attention(const char *name) {
    return strstr(name, "past") && (strstr(name, "key") || strstr(name, "value")) && !strstr(name, "conv") &&
           !strstr(name, "recurrent") && !strstr(name, "ssm");
}

static bool can_feed(const rabbet_port *output, const rabbet_port *input) {
    if (output->dtype && output->dtype != input->dtype)
        return false;
    if (output->rank != input->rank || input->rank == RABBET_UNKNOWN_RANK)
        return output->rank == RABBET_UNKNOWN_RANK || input->rank == RABBET_UNKNOWN_RANK;
    for (size_t axis = 0; axis < input->rank; axis++)
        if (output->shape[axis] != input->shape[axis] && output->shape[axis] != RABBET_DYNAMIC &&
            input->shape[axis] != RABBET_DYNAMIC)
            return false;
    return true;
}

static size_t growing_axis(const rabbet_port *input, const rabbet_port *output, bool is_attention) {
    size_t rank = input->rank == RABBET_UNKNOWN_RANK || rabbet_dtype_bits(input->dtype) % 8 ? 0 : input->rank;
    for (size_t axis = 0; axis < rank; axis++)
        if (input->shape[axis] == RABBET_DYNAMIC && input->symbols[axis] && strstr(input->symbols[axis], "past"))
            return axis;
    if (is_attention && rank >= 3 && input->shape[rank - 2] == RABBET_DYNAMIC)
        return rank - 2;
    /* Otherwise, a length that the output names differently. */
    for (size_t axis = 0; axis < rank && output->rank == rank; axis++) {
        const char *before = input->symbols[axis];
        const char *after = output->symbols[axis];
        if (input->shape[axis] == RABBET_DYNAMIC && before && after && strcmp(before, after) != 0 &&
            (strstr(before, "len") || strstr(before, "seq") || strstr(after, "total") || strchr(after, '+')))
            return axis;
    }
    return NO_AXIS;
}

static void add_slot(planner *plan, size_t output, size_t input, bool is_attention) {
    const rabbet_port *from = plan->ports->outputs.ports[output];
    const rabbet_port *to = plan->ports->inputs.ports[input];
    const port *described = port_at(&plan->ports->inputs, input);
    int64_t window = to->rank == 4 ? described->window : 0;
    is_attention |= sounds_like_attention(to->name) || described->shared == SHARING_APPENDS || window;
    size_t axis = window ? 2 : growing_axis(to, from, is_attention);
    bool is_cache = axis != NO_AXIS && (is_attention || strstr(to->name, "past"));
    bool is_encoder = (is_cache || is_attention) && (strstr(to->name, "encoder") || strstr(to->name, "cross"));
    plan->state->slots[plan->state->count++] = (state_slot){
        .names = {from->name, to->name},
        .input = input,
        .output = output,
        .role = is_encoder ? ROLE_ENCODER
                : window   ? ROLE_WINDOW
                : is_cache ? ROLE_CACHE
                           : ROLE_RECURRENT,
        .axis = axis,
        .window = window,
        .head_size = is_attention ? plan->config.head_size : 0,
        .guessed_axis = NO_AXIS,
    };
    plan->input_taken[input] = plan->output_taken[output] = true;
}

static rabbet_status add_named_pair(planner *plan, const rabbet_state_pair *pair, rabbet_error *error) {
    size_t output;
    size_t input;
    TRY(port_list_require(&plan->ports->outputs, "output", pair->output, &output, error));
    TRY(port_list_require(&plan->ports->inputs, "input", pair->input, &input, error));
    if (plan->input_taken[input] || plan->output_taken[output])
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is in two state pairs",
                    plan->input_taken[input] ? pair->input : pair->output);
    if (plan->session->outputs[output].echoed_input != PORT_NOT_FOUND)
        return fail(error, RABBET_UNSUPPORTED, "output '%s' is also an input, so it cannot be state", pair->output);
    const rabbet_port *from = plan->ports->outputs.ports[output];
    const rabbet_port *to = plan->ports->inputs.ports[input];
    if (!can_feed(from, to))
        return fail(error, RABBET_TENSOR_MISMATCH, "output '%s' is %s, which cannot feed input '%s', %s", from->name,
                    port_format(from).text, to->name, port_format(to).text);
    add_slot(plan, output, input, false);
    return RABBET_OK;
}

static bool add_if_fitting(planner *plan, const char *output_name, size_t input, bool is_attention) {
    size_t output = port_list_find(&plan->ports->outputs, output_name);
    if (output == PORT_NOT_FOUND || plan->output_taken[output] ||
        plan->session->outputs[output].echoed_input != PORT_NOT_FOUND ||
        !can_feed(plan->ports->outputs.ports[output], plan->ports->inputs.ports[input]))
        return false;
    add_slot(plan, output, input, is_attention);
    return true;
}

static rabbet_status find_pair(planner *plan, size_t input, arena *scratch, rabbet_error *error) {
    const char *name = plan->ports->inputs.ports[input]->name;
    bool is_cache = false;
    const char *configured = genai_config_present_for(&plan->config, name, scratch, &is_cache);
    if (add_if_fitting(plan, configured, input, is_cache) || !sounds_like_state(name))
        return RABBET_OK;
    for (size_t i = 0; i < COUNT_OF(usual_names); i++) {
        const char *place = usual_names[i].goes_last ? name + strlen(name) : strstr(name, usual_names[i].from);
        if (!place)
            continue;
        const char *candidate = arena_format(scratch, "%.*s%s%s", (int)(place - name), name, usual_names[i].to,
                                             place + strlen(usual_names[i].from));
        if (!candidate)
            return fail_memory(error);
        if (add_if_fitting(plan, candidate, input, false))
            break;
    }
    return RABBET_OK;
}

static sharing sharing_of(const planner *plan, const state_slot *slot) {
    const port *input = port_at(&plan->ports->inputs, slot->input);
    bool paired = input->shared && strcmp(input->shared_with, slot->names.output) == 0;
    return paired && plan->session->model->shares_state_buffers ? input->shared : SHARING_NONE;
}

/* An attention operator needs its keys and its values in place together, and its length from the mask. */
static bool caches_can_stay_in_place(const planner *plan) {
    const decoder *decoding = &plan->state->decoding;
    size_t unpaired = 0;
    for (size_t i = 0; i < plan->ports->inputs.count; i++)
        unpaired += port_at(&plan->ports->inputs, i)->shared == SHARING_APPENDS;
    for (size_t i = 0; i < plan->state->count; i++) {
        const state_slot *slot = &plan->state->slots[i];
        unpaired -= slot->role == ROLE_CACHE && slot->axis == 2 && sharing_of(plan, slot) == SHARING_APPENDS;
    }
    return !unpaired && decoding->max_length && decoding->inputs[DECODER_MASK] != PORT_NOT_FOUND;
}

static slot_method choose_method(const planner *plan, const state_slot *slot, bool caches_in_place) {
    const rabbet_model *model = plan->session->model;
    const rabbet_port *output = plan->ports->outputs.ports[slot->output];
    sharing shared = sharing_of(plan, slot);
    size_t size;
    if ((shared == SHARING_OVERWRITES && (slot->role == ROLE_RECURRENT || slot->role == ROLE_WINDOW)) ||
        (shared == SHARING_APPENDS && caches_in_place))
        return METHOD_IN_PLACE;
    if (shared == SHARING_GROWS && slot->role == ROLE_CACHE && slot->axis == 2)
        return METHOD_GROW;
    if (model->table->detach_output)
        return METHOD_ADOPT;
    if (slot->role == ROLE_ENCODER)
        return METHOD_COPY;
    if (output->rank != RABBET_UNKNOWN_RANK && shape_byte_size(output->dtype, output->rank, output->shape, &size))
        return METHOD_SWAP;
    /* A cache is always a new tensor. Other state may be a mere view, which the vendor leaves in its input's memory. */
    bool lendable = slot->role == ROLE_CACHE && model->extras.result_can_feed_back;
    return lendable && model->extras.result_can_feed_back(model->loaded, slot->output) ? METHOD_BORROW : METHOD_COPY;
}

/* Exporters trace the later runs of an encoder's decoder, and the cached branch of a merged one, by themselves. */
static bool may_be_traced_for_one_token(const planner *plan) {
    const port_list *inputs = &plan->ports->inputs;
    bool suspected = plan->state->decoding.inputs[DECODER_CACHE_SWITCH] != PORT_NOT_FOUND;
    for (size_t i = 0; i < inputs->count; i++)
        suspected |= strstr(inputs->ports[i]->name, "past") && strstr(inputs->ports[i]->name, "encoder");
    /* The steps are run by another session, which would have other variables. */
    return suspected && !plan->ports->has_variables;
}

static bool plan_static_decoder(planner *plan, uint64_t max_length) {
    session_state *state = plan->state;
    const port_list *inputs = &plan->ports->inputs;
    static_entry entry;
    if (!state->count || !static_entry_find(plan->ports, &entry) || plan->input_taken[entry.tokens] ||
        plan->input_taken[entry.positions] || (entry.mask != PORT_NOT_FOUND && plan->input_taken[entry.mask]))
        return false;
    state->decoding =
        (decoder){.tokens = entry.tokens,
                  .inputs = {[DECODER_MASK] = entry.mask,
                             [DECODER_POSITIONS] = entry.positions,
                             [DECODER_CACHE_POSITIONS] = PORT_NOT_FOUND,
                             [DECODER_CACHE_SWITCH] = PORT_NOT_FOUND},
                  .max_length = (int64_t)size_min(max_length ? max_length : SIZE_MAX, (size_t)entry.length),
                  .static_length = entry.length};
    for (state_slot *slot = state->slots; slot < state->slots + state->count; slot++) {
        slot->role = ROLE_RECURRENT;
        slot->is_static = static_cache_is_port(inputs->ports[slot->input], entry.length);
    }
    return true;
}

static rabbet_status plan_decoder(planner *plan, uint64_t max_length, rabbet_error *error) {
    if (plan_static_decoder(plan, max_length))
        return RABBET_OK;
    session_state *state = plan->state;
    decoder *decoding = &state->decoding;
    bool has_window = state_has_role(state, ROLE_WINDOW);
    decoder_init(decoding, &plan->ports->inputs, &plan->config, has_window || state_has_role(state, ROLE_CACHE));
    if (!state->count || (is_decoder(decoding) && plan->input_taken[decoding->tokens]))
        decoding->tokens = PORT_NOT_FOUND;
    for (size_t i = 0; i < DECODER_INPUT_COUNT; i++)
        if (!is_decoder(decoding) || (decoding->inputs[i] != PORT_NOT_FOUND && plan->input_taken[decoding->inputs[i]]))
            decoding->inputs[i] = PORT_NOT_FOUND;
    if (is_decoder(decoding)) {
        decoding->max_length = (int64_t)size_min(max_length ? max_length : plan->config.context_length, INT64_MAX);
        decoding->rotary_switch = plan->ports->rotary_switch;
        decoding->keeps_history = has_window || decoding->rotary_switch;
        decoding->steps_singly = may_be_traced_for_one_token(plan);
        return RABBET_OK;
    }
    for (size_t i = 0; i < state->count; i++)
        state->slots[i].role = ROLE_RECURRENT;
    return max_length ? fail(error, RABBET_INVALID_ARGUMENT,
                             "a maximum length needs a decoder: a model with state, and input_ids or inputs_embeds")
                      : RABBET_OK;
}

static rabbet_status make_plan(planner *plan, const rabbet_state_options *options, arena *scratch,
                               rabbet_error *error) {
    session_state *state = plan->state;
    state->slots = arena_array(&state->memory, size_min(plan->ports->inputs.count, plan->ports->outputs.count),
                               sizeof *state->slots);
    plan->input_taken = arena_array(scratch, plan->ports->inputs.count, sizeof(bool));
    plan->output_taken = arena_array(scratch, plan->ports->outputs.count, sizeof(bool));
    if (!state->slots || !plan->input_taken || !plan->output_taken)
        return fail_memory(error);
    if (!options->no_find && plan->session->model->source_path)
        TRY(genai_config_read(plan->session->model->source_path, &plan->config, error));
    for (size_t i = 0; i < options->pair_count; i++)
        TRY(add_named_pair(plan, &options->pairs[i], error));
    for (size_t i = 0; !options->no_find && i < plan->ports->inputs.count; i++)
        if (!plan->input_taken[i])
            TRY(find_pair(plan, i, scratch, error));
    TRY(plan_decoder(plan, options->max_length, error));
    bool caches_in_place = caches_can_stay_in_place(plan);
    for (size_t i = 0; i < state->count; i++) {
        state->slots[i].method = choose_method(plan, &state->slots[i], caches_in_place);
        state->slots[i].capacity = state->decoding.max_length;
        TRY(slot_plan_rescaling(&state->slots[i], plan->ports, &state->memory, error));
    }
    return RABBET_OK;
}

rabbet_status state_plan(const rabbet_session *session, const rabbet_state_options *options, session_state *out_state,
                         rabbet_error *error) {
    planner plan = {.session = session, .ports = session->ports, .state = out_state};
    arena scratch = {0};
    rabbet_status status = make_plan(&plan, options, &scratch, error);
    if (status == RABBET_OK && state_has_role(out_state, ROLE_ENCODER)) {
        out_state->encoder_inputs = arena_array(&out_state->memory, plan.ports->inputs.count, sizeof(digest));
        out_state->next_encoder_inputs = arena_array(&out_state->memory, plan.ports->inputs.count, sizeof(digest));
        status = out_state->encoder_inputs && out_state->next_encoder_inputs ? RABBET_OK : fail_memory(error);
    }
    genai_config_free(&plan.config);
    arena_free(&scratch);
    return status;
}
