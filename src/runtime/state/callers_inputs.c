/* A decoder's inputs that the session does not know, such as token_type_ids or the encoder's output. Only their ports
 * tell which follow the tokens and which are the encoder's.
 */
#include "base/error.h"
#include "base/text.h"
#include "runtime/state/state.h"

#include <stdio.h>
#include <string.h>

enum {
    /** It replaces the first character of a digest while the input has had the size to be following the tokens. */
    IN_DOUBT = '?'
};

bool state_input_is_callers(const rabbet_session *session, size_t index) {
    const session_input *input = &session->inputs[index];
    return !input->optional && !input->slot && index != session->state->decoding.tokens;
}

static const char *symbol_at(const rabbet_port *info, size_t axis) {
    return info->rank != RABBET_UNKNOWN_RANK && axis < info->rank ? port_shared_symbol(info, axis) : NULL;
}

/* Whether state of that role has the symbol on the axis of its positions, going in or coming out. */
static bool is_length_of_state(const rabbet_session *session, slot_role role, const char *symbol) {
    const session_state *state = session->state;
    for (const state_slot *slot = state->slots; symbol && slot < state->slots + state->count; slot++)
        if (slot->role == role &&
            (text_equal(symbol, symbol_at(session->ports->inputs.ports[slot->input], slot->axis)) ||
             text_equal(symbol, symbol_at(session->ports->outputs.ports[slot->output], slot->axis))))
            return true;
    return false;
}

static bool is_declared_encoders(const rabbet_session *session, const rabbet_port *info) {
    const rabbet_port *tokens = session->ports->inputs.ports[session->state->decoding.tokens];
    if (strstr(info->name, "encoder") || strstr(info->name, "cross"))
        return true;
    for (size_t axis = 0; info->rank != RABBET_UNKNOWN_RANK && axis < info->rank; axis++) {
        const char *symbol = symbol_at(info, axis);
        if (symbol && !text_equal(symbol, symbol_at(tokens, 1)) &&
            (strstr(symbol, "encoder") || is_length_of_state(session, ROLE_ENCODER, symbol)))
            return true;
    }
    /* Beside decoder_input_ids, the plain names are the encoder's. */
    return strstr(tokens->name, "decoder") && !strstr(info->name, "decoder");
}

/* An input that did not follow the tokens in an earlier run does not start to when their count happens to match. */
static bool has_proved_encoders(const session_state *state, size_t index) {
    const char *hex = state->encoder_inputs && state->decoding.position ? state->encoder_inputs[index].hex : "";
    return hex[0] && hex[0] != IN_DOUBT;
}

input_extent state_input_extent(const rabbet_session *session, size_t index, size_t *out_axis) {
    const decoder *decoding = &session->state->decoding;
    const rabbet_port *const *ports = session->ports->inputs.ports;
    const rabbet_port *info = ports[index];
    const rabbet_tensor *value = &session->inputs[index].value.tensor;
    size_t mask = decoding->inputs[DECODER_MASK];
    input_extent extent = EXTENT_OTHER;
    *out_axis = NO_AXIS;
    if (is_declared_encoders(session, info) || has_proved_encoders(session->state, index))
        return extent;
    for (size_t axis = 0; axis < value->rank; axis++) {
        const char *symbol = symbol_at(info, axis);
        int64_t size = value->shape[axis];
        bool is_fixed = info->rank == value->rank && info->shape[axis] != RABBET_DYNAMIC;
        bool is_tokens = symbol && text_equal(symbol, symbol_at(ports[decoding->tokens], 1));
        bool is_batch = (symbol && text_equal(symbol, symbol_at(ports[decoding->tokens], 0))) ||
                        (axis == 0 && value->rank > 1 && size == decoding->batch && !is_tokens);
        if (is_fixed || is_batch || (size != decoding->count && size != decoding->position + decoding->count))
            continue;
        bool is_masks = symbol && mask != PORT_NOT_FOUND && text_equal(symbol, symbol_at(ports[mask], 1));
        /* With two such axes, as in a square mask, one token's part could refer to the tokens after it. */
        if (extent != EXTENT_OTHER || !(is_tokens || is_masks || is_length_of_state(session, ROLE_CACHE, symbol)))
            return EXTENT_UNCLEAR;
        extent = size == decoding->count ? EXTENT_NEW_TOKENS : EXTENT_ALL_TOKENS;
        *out_axis = axis;
    }
    return extent;
}

/* A single number, such as a temperature or the past's length, is a setting of each run. */
static bool may_be_encoders(const rabbet_session *session, size_t index) {
    const rabbet_port *info = session->ports->inputs.ports[index];
    bool is_one_number = info->rank == 0 || (info->rank == 1 && info->shape[0] == 1);
    return state_input_is_callers(session, index) && !session->inputs[index].is_for_adapters &&
           (is_declared_encoders(session, info) || !(is_one_number || strstr(info->name, "decoder")));
}

/* The encoder's state is computed by the first run alone, so later runs would take no notice of another input. An empty
 * tensor stands for the same one, as callers who feed the state by hand pass it. */
rabbet_status encoder_inputs_check(rabbet_session *session, rabbet_error *error) {
    session_state *state = session->state;
    bool is_first_run = state->decoding.position == 0;
    for (size_t i = 0; state->encoder_inputs && i < session->ports->inputs.count; i++) {
        const rabbet_tensor *value = &session->inputs[i].value.tensor;
        const digest *known = &state->encoder_inputs[i];
        digest *next = &state->next_encoder_inputs[i];
        *next = *known;
        if (!may_be_encoders(session, i))
            continue;
        size_t axis;
        bool may_follow_tokens = state_input_extent(session, i, &axis) != EXTENT_OTHER;
        if (!is_first_run && (may_follow_tokens || !value->byte_size))
            continue;
        digest_state sums;
        digest_begin(&sums);
        digest_add(&sums, value->shape, value->rank * sizeof *value->shape);
        digest_add_text(&sums, checksum_of(value->data, value->byte_size).hex);
        *next = digest_end(&sums);
        if (may_follow_tokens)
            next->hex[0] = IN_DOUBT;
        if (!is_first_run && known->hex[0] && strcmp(next->hex + 1, known->hex + 1) != 0)
            return fail(
                error, RABBET_TENSOR_MISMATCH,
                "the encoder's input '%s' is not the one that this sequence began with; reset the session first",
                session->ports->inputs.ports[i]->name);
    }
    return RABBET_OK;
}

void encoder_inputs_commit(session_state *state) {
    digest *former = state->encoder_inputs;
    state->encoder_inputs = state->next_encoder_inputs;
    state->next_encoder_inputs = former;
}

const char *encoder_inputs_to_text(const rabbet_session *session, arena *memory) {
    const digest *digests = session->state->encoder_inputs;
    const char *text = "";
    for (size_t i = 0; text && digests && i < session->ports->inputs.count; i++)
        if (state_input_is_callers(session, i))
            text = arena_format(memory, "%s%s,", text, digests[i].hex);
    return text;
}

void encoder_inputs_from_text(rabbet_session *session, const char *text) {
    digest *digests = session->state->encoder_inputs;
    for (size_t i = 0; digests && i < session->ports->inputs.count; i++) {
        const char *end = state_input_is_callers(session, i) ? strchr(text, ',') : NULL;
        snprintf(digests[i].hex, sizeof digests[i].hex, "%.*s", end ? (int)(end - text) : 0, text);
        text = end ? end + 1 : text;
    }
}
