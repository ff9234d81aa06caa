/* Saving and restoring state. */
#include "runtime/state/state.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/saved_state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static rabbet_status check_saveable(const rabbet_session *session, rabbet_error *error) {
    if (session && session->ports->has_variables)
        return fail(error, RABBET_UNSUPPORTED, "the model has variables of its own, which %s can only reset",
                    session->model->info.backend);
    if (!session || !session->state)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session keeps no state");
    return RABBET_OK;
}

static rabbet_status save(rabbet_session *session, arena *memory, rabbet_tensor **out_saved, rabbet_error *error) {
    const session_state *state = session->state;
    saved_state saved = {
        .model = session->model->content.hex,
        .position = (uint64_t)state->decoding.position,
        .needs_mask = state->decoding.unfillable & 1U << DECODER_MASK,
        .needs_positions = state->decoding.unfillable & 1U << DECODER_POSITIONS,
        .pairs = arena_array(memory, state->count, sizeof *saved.pairs),
        .count = state->count,
        .hidden = state->decoding.hidden,
    };
    if (!saved.pairs)
        return fail_memory(error);
    for (size_t i = 0; i < state->count; i++) {
        saved.pairs[i] = (saved_pair){.input = state->slots[i].names.input, .output = state->slots[i].names.output};
        TRY(slot_view(session, &state->slots[i], &saved.pairs[i].tensor, error));
    }
    return saved_state_write(&saved, out_saved, error);
}

rabbet_status rabbet_session_save_state(rabbet_session *session, rabbet_tensor **out_saved, rabbet_error *error) {
    if (!out_saved)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_saved is NULL");
    *out_saved = NULL;
    TRY(check_saveable(session, error));
    TRY(state_check_usable(session, error));
    arena memory = {0};
    rabbet_status status = save(session, &memory, out_saved, error);
    arena_free(&memory);
    return status;
}

static const saved_pair *find_saved(const saved_state *saved, const state_slot *slot) {
    return bsearch(&slot->names.input, saved->pairs, saved->count, sizeof *saved->pairs, text_compare);
}

static rabbet_status check_fit(const rabbet_session *session, const saved_state *saved, rabbet_error *error) {
    const session_state *state = session->state;
    if (strcmp(saved->model, session->model->content.hex) != 0)
        return fail(error, RABBET_TENSOR_MISMATCH, "the state was saved from another model");
    if (saved->count != state->count)
        return fail(error, RABBET_TENSOR_MISMATCH, "the state was saved with %zu pairs, but the session keeps %zu",
                    saved->count, state->count);
    if (state->decoding.max_length && saved->position > (uint64_t)state->decoding.max_length)
        return fail(error, RABBET_LIMIT_EXCEEDED,
                    "the state was saved at position %" PRIu64 "; the maximum length is %" PRId64, saved->position,
                    state->decoding.max_length);
    const rabbet_tensor *hidden = saved->hidden;
    if (hidden && (hidden->dtype != RABBET_UINT8 || hidden->rank != 2 || (uint64_t)hidden->shape[0] != saved->position))
        return fail(error, RABBET_CORRUPT_METADATA, "the saved mask does not fit the saved position");
    for (size_t i = 0; i < state->count; i++) {
        const saved_pair *found = find_saved(saved, &state->slots[i]);
        if (!found || !text_equal(found->output, state->slots[i].names.output))
            return fail(error, RABBET_TENSOR_MISMATCH, "the saved state does not feed '%s' to '%s'",
                        state->slots[i].names.output, state->slots[i].names.input);
        if (found->tensor)
            TRY(slot_check(session, &state->slots[i], found->tensor, error));
    }
    return RABBET_OK;
}

static rabbet_status restore(rabbet_session *session, mapping bytes, arena *memory, rabbet_error *error) {
    session_state *state = session->state;
    saved_state saved;
    TRY(saved_state_read(bytes, memory, &saved, error));
    qsort(saved.pairs, saved.count, sizeof *saved.pairs, text_compare);
    TRY(check_fit(session, &saved, error));

    session->state_lost = "a restore failed half way";
    for (size_t i = 0; i < state->count; i++)
        TRY(state_set(session, &state->slots[i], find_saved(&saved, &state->slots[i])->tensor, error));
    rabbet_tensor *hidden = NULL;
    if (saved.hidden)
        TRY(tensor_clone(saved.hidden, &hidden, error));
    decoder_jump(&state->decoding, (int64_t)saved.position, hidden,
                 (unsigned)saved.needs_mask << DECODER_MASK | (unsigned)saved.needs_positions << DECODER_POSITIONS);
    session->state_lost = NULL;
    return RABBET_OK;
}

rabbet_status rabbet_session_restore_state(rabbet_session *session, const void *bytes, size_t byte_size,
                                           rabbet_error *error) {
    TRY(check_saveable(session, error));
    arena memory = {0};
    rabbet_status status = restore(session, (mapping){bytes, bytes ? byte_size : 0}, &memory, error);
    arena_free(&memory);
    return status;
}
