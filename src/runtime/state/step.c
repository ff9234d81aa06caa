/* What happens to the state around one run. */
#include "runtime/state/state.h"

#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>

rabbet_status state_check_usable(const rabbet_session *session, rabbet_error *error) {
    return session->state_lost
               ? fail(error, RABBET_STATE_LOST, "%s; reset the session, or restore a saved state", session->state_lost)
               : RABBET_OK;
}

/* A vendor would broadcast some of these mistakes rather than refuse them. */
static rabbet_status check_against_position(const rabbet_session *session, const state_slot *slot,
                                            rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    bool started = slot_is_started(session, slot);
    bool out_of_step = slot->role == ROLE_CACHE ? slot_length(session, slot) != decoding->position
                       : decoding->position     ? !started
                                                : slot->role == ROLE_RECURRENT && slot->from_run;
    if (out_of_step)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the session is at position %" PRId64
                    ", but state '%s' is not; set all of a decoder's state, or none",
                    decoding->position, slot->names.input);
    /* Only a whole cache tells by its length how many positions it holds. */
    if (slot->role == ROLE_WINDOW && started && !decoding->position && !state_has_role(session->state, ROLE_CACHE) &&
        !tensor_is_all_zero(&session->inputs[slot->input].value.tensor))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "state '%s' is a sliding window, which does not tell its position; restore a saved state instead",
                    slot->names.input);
    if (slot->role == ROLE_RECURRENT && decoding->hidden && session->ports->sums_mask)
        return fail(error, RABBET_UNSUPPORTED,
                    "state '%s' has taken in the last run's padding, so the sequence cannot go on; reset the session",
                    slot->names.input);
    const rabbet_port *info = session->ports->inputs.ports[slot->input];
    const char *batch_symbol = port_shared_symbol(session->ports->inputs.ports[decoding->tokens], 0);
    const int64_t *shape = session->inputs[slot->input].value.shape;
    if (started && info->rank && info->rank != RABBET_UNKNOWN_RANK && text_equal(batch_symbol, info->symbols[0]) &&
        shape[0] != decoding->batch)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the batch is %" PRId64 ", but the state's is %" PRId64 "; reset the session first",
                    decoding->batch, shape[0]);
    return RABBET_OK;
}

static rabbet_status prepare_decoder(rabbet_session *session, rabbet_error *error) {
    session_state *state = session->state;
    decoder *decoding = &state->decoding;
    if (decoding->static_length)
        return static_cache_prepare(decoding, session, error);
    TRY(decoder_prepare(decoding, session, error));
    for (size_t i = 0; i < state->count; i++)
        TRY(check_against_position(session, &state->slots[i], error));
    TRY(encoder_inputs_check(session, error));
    if (decoding->position && decoding->takes_long_tables != decoding->long_tables)
        TRY(state_recompute(session, decoding->position, decoding->takes_long_tables,
                            "the model changes its rotary tables at this length", error));
    const rabbet_tensor *tokens = &session->inputs[decoding->tokens].value.tensor;
    return decoding->keeps_history ? history_write(&decoding->history, decoding->position, tokens, error) : RABBET_OK;
}

rabbet_status state_prepare(rabbet_session *session, rabbet_error *error) {
    session_state *state = session->state;
    if (is_decoder(&state->decoding))
        TRY(prepare_decoder(session, error));
    for (size_t i = 0; !state->decoding.is_chunked && i < state->count; i++) {
        state_slot *slot = &state->slots[i];
        if (!slot_is_started(session, slot)) {
            TRY(state_start_at_zero(session, slot, error));
            slot->provisional = true;
        }
        TRY(slot_bind_output(session, slot, state->decoding.count, error));
    }
    return RABBET_OK;
}

/* Later runs of a decoder give placeholders for the encoder's state. */
static bool takes_result(const session_state *state, const state_slot *slot) {
    return slot->role != ROLE_ENCODER || state->decoding.position == 0;
}

static rabbet_status check_result(const rabbet_session *session, const state_slot *slot, rabbet_error *error) {
    const rabbet_tensor *before = &session->inputs[slot->input].value.tensor;
    const rabbet_tensor *after = &session->outputs[slot->output].result;
    /* A runtime that does not know of windows takes the unused rows for earlier tokens, and appends to them. */
    if (slot->role == ROLE_WINDOW && !tensors_alike(before, after))
        return fail(error, RABBET_UNSUPPORTED, "%s does not keep state '%s' as a sliding window",
                    session->model->info.backend, slot->names.input);
    if (slot->guessed_axis == NO_AXIS ||
        (after->rank == before->rank && after->shape[slot->guessed_axis] == before->shape[slot->guessed_axis]))
        return RABBET_OK;
    return fail(error, RABBET_TENSOR_MISMATCH,
                "state '%s' was started as %s, but came back as %s, so that guess was wrong; give it a first value",
                slot->names.input, tensor_format(before).text, tensor_format(after).text);
}

/* The run itself was sound, so its outputs stand. It is the next one that cannot be made. */
static bool can_go_on(const rabbet_session *session, const state_slot *slot) {
    const rabbet_tensor *result = &session->outputs[slot->output].result;
    const decoder *decoding = &session->state->decoding;
    if (slot->method == METHOD_IN_PLACE)
        return true;
    return slot_check(session, slot, result, NULL) == RABBET_OK &&
           (slot->role != ROLE_CACHE || result->shape[slot->axis] == decoding->position + decoding->count);
}

rabbet_status state_commit(rabbet_session *session, rabbet_error *error) {
    session_state *state = session->state;
    for (size_t i = 0; i < state->count; i++) {
        if (takes_result(state, &state->slots[i])) {
            TRY(check_result(session, &state->slots[i], error));
            TRY(slot_reserve(session, &state->slots[i], error));
        }
    }
    for (size_t i = 0; i < state->count; i++) {
        state_slot *slot = &state->slots[i];
        slot->provisional = false;
        if (!takes_result(state, slot))
            continue;
        if (!can_go_on(session, slot))
            session->state_lost = "the last run gave state in a shape that cannot be fed back";
        slot_commit(session, slot, state->decoding.count);
    }
    if (is_decoder(&state->decoding))
        decoder_commit(&state->decoding);
    encoder_inputs_commit(state);
    return RABBET_OK;
}

void state_abort(rabbet_session *session, bool backend_ran) {
    static const char overwritten[] = "a run failed after it may have changed the state";
    if (backend_ran && session->ports->has_variables)
        session->state_lost = overwritten;
    for (size_t i = 0; session->state && i < session->state->count; i++) {
        state_slot *slot = &session->state->slots[i];
        /* A cache in place is only written past its end. */
        bool appends = slot->role == ROLE_CACHE ||
                       (slot->is_static && session->inputs[session->state->decoding.inputs[DECODER_POSITIONS]].filled);
        bool at_risk = slot->method == METHOD_BORROW || (slot->method == METHOD_IN_PLACE && !appends);
        if (slot->provisional)
            slot_clear(session, slot);
        else if (backend_ran && at_risk)
            session->state_lost = overwritten;
    }
}
