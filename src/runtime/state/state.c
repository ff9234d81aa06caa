/* Keeping, setting, resetting and rewinding state. */
#include "runtime/state/state.h"

#include "base/error.h"
#include "base/sized.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const method_names[] = {
    [METHOD_IN_PLACE] = "in place",
    [METHOD_GROW] = "in place",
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
    }
    for (size_t i = 0; i < DECODER_INPUT_COUNT; i++)
        if (state->decoding.inputs[i] != PORT_NOT_FOUND)
            session->inputs[state->decoding.inputs[i]].optional = true;
}

rabbet_status state_keep(rabbet_session *session, const rabbet_state_options *options, rabbet_error *error) {
    session_state *state = calloc(1, sizeof *state);
    if (!state)
        return fail_memory(error);
    rabbet_status status = state_plan(session, options, state, error);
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

rabbet_status rabbet_session_keep_state(rabbet_session *session, const rabbet_state_options *given,
                                        rabbet_error *error) {
    if (!session || session->state)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s",
                    session ? "the session keeps state already" : "the session is NULL");
    rabbet_state_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_state_options", error));
    TRY(list_check(options.pairs, options.pair_count, "pairs", error));
    TRY(state_keep(session, &options, error));
    const session_state *state = session->state;
    for (size_t i = 0; state && i < state->count; i++)
        observer_log(&session->model->context->sink, RABBET_LOG_INFO, "'%s' is fed back to '%s' %s",
                     state->slots[i].names.output, state->slots[i].names.input, method_names[state->slots[i].method]);
    return RABBET_OK;
}

rabbet_status state_copy_plan(const rabbet_session *session, rabbet_session *other, rabbet_error *error) {
    const session_state *model = session->state;
    session_state *state = calloc(1, sizeof *state);
    state_slot *slots = state ? arena_array(&state->memory, model->count, sizeof *slots) : NULL;
    if (!slots) {
        free(state);
        return fail_memory(error);
    }
    for (size_t i = 0; i < model->count; i++) {
        const state_slot *slot = &model->slots[i];
        slots[i] = (state_slot){.names = slot->names,
                                .input = slot->input,
                                .output = slot->output,
                                .role = slot->role,
                                .method = slot->method,
                                .axis = slot->axis,
                                .head_size = slot->head_size,
                                .window = slot->window,
                                .capacity = slot->capacity,
                                .guessed_axis = NO_AXIS,
                                .rescaling = slot->rescaling};
        /* The caller may have had to give the first value, for want of a head size. */
        if (slot_is_started(session, slot) && slot->role != ROLE_RECURRENT)
            slots[i].head_size =
                session->inputs[slot->input].value.shape[session->inputs[slot->input].value.tensor.rank - 1];
    }
    state->slots = slots;
    state->count = model->count;
    state->decoding = (decoder){.tokens = model->decoding.tokens,
                                .mask_has_past = model->decoding.mask_has_past,
                                .max_length = model->decoding.max_length,
                                .rotary_switch = model->decoding.rotary_switch};
    memcpy(state->decoding.inputs, model->decoding.inputs, sizeof state->decoding.inputs);
    attach(other, state);
    return RABBET_OK;
}

bool state_has_role(const session_state *state, slot_role role) {
    for (size_t i = 0; i < state->count; i++)
        if (state->slots[i].role == role)
            return true;
    return false;
}

const state_slot *state_recurrent_slot(const session_state *state) {
    for (const state_slot *slot = state->slots; slot < state->slots + state->count; slot++)
        if (slot->role == ROLE_RECURRENT && !slot->is_static)
            return slot;
    return NULL;
}

bool state_is_in_use(const rabbet_session *session) {
    const session_state *state = session->state;
    if (session->has_run && session->ports->has_variables)
        return true;
    if (state && is_decoder(&state->decoding))
        return state->decoding.position > 0;
    for (size_t i = 0; state && session->has_run && i < state->count; i++)
        if (slot_is_started(session, &state->slots[i]))
            return true;
    return false;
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

/* Static caches do not tell how many positions they hold, unless they are all still at their start. */
static void follow_static_cache(rabbet_session *session, const rabbet_tensor *value) {
    session_state *state = session->state;
    bool is_empty = true;
    for (size_t i = 0; i < state->count; i++)
        is_empty &= !slot_is_started(session, &state->slots[i]);
    if (is_empty)
        decoder_jump(&state->decoding, 0, NULL, 0);
    else if (state->decoding.position || (value && !tensor_is_all_zero(value)))
        state->decoding.unfillable = 1U << DECODER_POSITIONS;
}

rabbet_status state_set(rabbet_session *session, state_slot *slot, const rabbet_tensor *value, rabbet_error *error) {
    if (value)
        TRY(slot_start(session, slot, value, error));
    else
        slot_clear(session, slot);
    slot->from_run = false;
    if (slot->role == ROLE_CACHE)
        decoder_follow_cache(&session->state->decoding, slot_length(session, slot));
    /* The caller may have reordered the rows, as a beam search does. */
    if (slot->role == ROLE_WINDOW)
        decoder_follow_cache(&session->state->decoding, value ? session->state->decoding.position : 0);
    if (session->state->decoding.static_length)
        follow_static_cache(session, value);
    if (slot->role == ROLE_ENCODER)
        encoder_inputs_from_text(session, "");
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
    session->has_run = false;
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
    if (state_recurrent_slot(state))
        return fail(error, RABBET_UNSUPPORTED,
                    "state '%s' is not a key/value cache, so it cannot be rewound; save and restore it instead",
                    state_recurrent_slot(state)->names.input);
    return state_check_usable(session, error);
}

/* A window that has never been full has its positions where an ordinary cache would, and ignores the rows past them. */
static bool window_has_moved(const rabbet_session *session) {
    const session_state *state = session->state;
    for (const state_slot *slot = state->slots; slot < state->slots + state->count; slot++)
        if (slot->role == ROLE_WINDOW && state->decoding.position > slot_length(session, slot))
            return true;
    return false;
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
    bool is_long = state->decoding.rotary_switch && (int64_t)position > state->decoding.rotary_switch;
    if ((int64_t)position < state->decoding.position && window_has_moved(session))
        TRY(state_recompute(session, (int64_t)position, is_long, "a sliding window has moved past that position",
                            error));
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
