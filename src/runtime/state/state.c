/* Keeping, setting, resetting and rewinding state. */
#include "runtime/state/state.h"

#include "base/error.h"
#include "base/sized.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const method_names[] = {
    [METHOD_IN_PLACE] = "in place",
    [METHOD_ADOPT] = "by taking the vendor's buffer",
    [METHOD_SWAP] = "by swapping two buffers",
    [METHOD_BORROW] = "in the vendor's two buffers",
    [METHOD_COPY] = "by copying",
};

static rabbet_status check_unbound(const rabbet_session *session, const session_state *state, rabbet_error *error) {
    for (size_t i = 0; i < state->count; i++) {
        const state_slot *slot = &state->slots[i];
        const session_output *output = &session->outputs[slot->output];
        bool input_bound = input_is_set(&session->inputs[slot->input]);
        if (input_bound || output->target.bound || output->as_floats)
            return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is bound already; ask for state before binding it",
                        input_bound ? slot->names.input : slot->names.output);
    }
    return RABBET_OK;
}

static void attach(rabbet_session *session, session_state *state) {
    session->state = state;
    session_drop_results(session);
    for (size_t i = 0; i < state->count; i++) {
        state_slot *slot = &state->slots[i];
        session->inputs[slot->input].slot = session->outputs[slot->output].slot = slot;
        session->inputs[slot->input].optional = true;
        observer_log(&session->model->context->sink, RABBET_LOG_INFO, "'%s' is fed back to '%s' %s", slot->names.output,
                     slot->names.input, method_names[slot->method]);
    }
    for (size_t i = 0; i < DECODER_INPUT_COUNT; i++)
        if (state->decoding.inputs[i] != PORT_NOT_FOUND)
            session->inputs[state->decoding.inputs[i]].optional = true;
}

rabbet_status rabbet_session_keep_state(rabbet_session *session, const rabbet_state_options *given,
                                        rabbet_error *error) {
    if (!session || session->state)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s",
                    session ? "the session keeps state already" : "the session is NULL");
    rabbet_state_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_state_options", error));

    TRY(list_check(options.pairs, options.pair_count, "pairs", error));
    session_state *state = calloc(1, sizeof *state);
    if (!state)
        return fail_memory(error);
    rabbet_status status = state_plan(session, &options, state, error);
    if (status == RABBET_OK)
        status = check_unbound(session, state, error);
    if (status == RABBET_OK) {
        attach(session, state);
    } else {
        arena_free(&state->memory);
        free(state);
    }
    return status;
}

void state_destroy(rabbet_session *session) {
    session_state *state = session->state;
    if (!state)
        return;
    for (size_t i = 0; i < state->count; i++)
        slot_destroy(session, &state->slots[i]);
    decoder_destroy(&state->decoding);
    arena_free(&state->memory);
    free(state);
}

const rabbet_state_pair *rabbet_session_state_pair(const rabbet_session *session, size_t index) {
    return session && session->state && index < session->state->count ? &session->state->slots[index].names : NULL;
}

bool rabbet_session_fills_input(const rabbet_session *session, const char *name) {
    size_t index = session ? port_list_find(&session->ports->inputs, name) : PORT_NOT_FOUND;
    return index != PORT_NOT_FOUND && session->inputs[index].optional;
}

uint64_t rabbet_session_position(const rabbet_session *session) {
    return session && session->state ? (uint64_t)session->state->decoding.position : 0;
}

rabbet_status state_set(rabbet_session *session, state_slot *slot, const rabbet_tensor *value, rabbet_error *error) {
    if (value)
        TRY(slot_start(session, slot, value, error));
    else
        slot_clear(session, slot);
    slot->from_run = false;
    if (slot->role == ROLE_CACHE)
        decoder_follow_cache(&session->state->decoding, slot_length(session, slot));
    return RABBET_OK;
}

rabbet_status rabbet_session_reset(rabbet_session *session, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const rabbet_model *model = session->model;
    if (session->ports->has_variables && !model->extras.reset_variables)
        return fail(error, RABBET_UNSUPPORTED, "%s cannot reset a model's own variables", model->info.backend);
    for (size_t i = 0; session->state && i < session->state->count; i++)
        slot_clear(session, &session->state->slots[i]);
    if (session->state)
        decoder_jump(&session->state->decoding, 0, NULL, 0);
    session->state_lost = NULL;
    if (!session->ports->has_variables)
        return RABBET_OK;
    session_forget_backend(session);
    rabbet_error cause = {0};
    rabbet_status status = model->extras.reset_variables(session->vendor, &cause);
    if (status != RABBET_OK)
        session->state_lost = "a reset failed";
    return error_forward(error, status, &cause);
}

static rabbet_status check_rewindable(const rabbet_session *session, rabbet_error *error) {
    const session_state *state = session->state;
    if (!state || !is_decoder(&state->decoding) || session->ports->has_variables)
        return fail(error, RABBET_UNSUPPORTED, "only a decoder whose state the session keeps can be rewound");
    for (size_t i = 0; i < state->count; i++)
        if (state->slots[i].role == ROLE_RECURRENT)
            return fail(error, RABBET_UNSUPPORTED,
                        "state '%s' is not a key/value cache, so it cannot be rewound; save and restore it instead",
                        state->slots[i].names.input);
    return state_check_usable(session, error);
}

rabbet_status rabbet_session_rewind(rabbet_session *session, uint64_t position, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    TRY(check_rewindable(session, error));
    session_state *state = session->state;
    if (position > (uint64_t)state->decoding.position)
        return fail(error, RABBET_INVALID_ARGUMENT, "cannot rewind to position %" PRIu64 ": the session is at %" PRId64,
                    position, state->decoding.position);
    if (position == 0)
        return rabbet_session_reset(session, error);
    for (size_t i = 0; i < state->count; i++) {
        state_slot *slot = &state->slots[i];
        bool longer = slot->role == ROLE_CACHE && slot_length(session, slot) > (int64_t)position;
        rabbet_status status = longer ? slot_truncate(session, slot, (int64_t)position, error) : RABBET_OK;
        if (status != RABBET_OK) {
            session->state_lost = "a rewind failed half way";
            return status;
        }
    }
    decoder_rewind(&state->decoding, (int64_t)position);
    return RABBET_OK;
}
