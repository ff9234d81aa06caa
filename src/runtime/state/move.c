/* Carrying state over to another entry, without copying it. */
#include "base/error.h"
#include "runtime/state/state.h"

#include <stdlib.h>

static rabbet_status keep_same_pairs(const session_state *state, rabbet_session *next, rabbet_error *error) {
    /* A static cache's own length is no limit of the caller's, and the next entry may not be a decoder. */
    int64_t limit = state->decoding.max_length == state->decoding.static_length ? 0 : state->decoding.max_length;
    rabbet_state_pair *pairs = calloc(state->count + 1, sizeof *pairs);
    if (!pairs)
        return fail_memory(error);
    for (size_t i = 0; i < state->count; i++)
        pairs[i] = state->slots[i].names;
    rabbet_state_options options = {.struct_size = sizeof options,
                                    .no_find = true,
                                    .pairs = pairs,
                                    .pair_count = state->count,
                                    .max_length = (uint64_t)limit};
    rabbet_status status = state_keep(next, &options, error);
    free(pairs);
    return status == RABBET_OK ? status : fail_within(error, status, "it cannot take the session's state");
}

rabbet_status state_plan_like(const rabbet_session *session, rabbet_session *next, rabbet_error *error) {
    const session_state *state = session->state;
    TRY(keep_same_pairs(state, next, error));
    for (size_t i = 0; i < state->count; i++) {
        const state_slot *slot = &state->slots[i];
        if (slot->role != next->state->slots[i].role || slot->method == METHOD_BORROW ||
            slot_has_room_to_grow(slot) != slot_has_room_to_grow(&next->state->slots[i]))
            return fail(error, RABBET_UNSUPPORTED, "it keeps state '%s' in another way", slot->names.input);
        if (slot_is_started(session, slot))
            TRY(slot_check(next, &next->state->slots[i], &session->inputs[slot->input].value.tensor, error));
    }
    return RABBET_OK;
}

void state_move(rabbet_session *session, rabbet_session *next) {
    for (size_t i = 0; i < session->state->count; i++) {
        state_slot *from = &session->state->slots[i];
        state_slot *to = &next->state->slots[i];
        binding_set(&next->inputs[to->input].value,
                    slot_is_started(session, from) ? &session->inputs[from->input].value.tensor : NULL);
        to->current = from->current;
        to->spare = from->spare;
        to->adopted = from->adopted;
        to->length = from->length;
        to->from_run = from->from_run;
        from->current = from->spare = from->adopted = NULL;
    }
    decoder *decoding = &session->state->decoding;
    decoder_jump(&next->state->decoding, decoding->position, decoding->hidden, decoding->unfillable);
    decoding->hidden = NULL;
    for (size_t i = 0; session->state->encoder_inputs && i < session->ports->inputs.count; i++) {
        size_t index = port_list_find(&next->ports->inputs, session->ports->inputs.ports[i]->name);
        if (index != PORT_NOT_FOUND)
            next->state->encoder_inputs[index] = session->state->encoder_inputs[i];
    }
}
