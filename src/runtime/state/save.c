/* Saving and restoring state. */
#include "runtime/state/state.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/tensors/saved_state.h"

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
    const token_history *history = &state->decoding.history;
    digest adapter = session_adapter_digest(session);
    saved_state saved = {
        .model = session->model->content.hex,
        .adapter = adapter.hex,
        .encoder_inputs = encoder_inputs_to_text(session, memory),
        .long_tables = state->decoding.long_tables,
        .position = (uint64_t)state->decoding.position,
        .needs_mask = state->decoding.unfillable & 1U << DECODER_MASK,
        .needs_positions = state->decoding.unfillable & 1U << DECODER_POSITIONS,
        .pairs = arena_array(memory, state->count, sizeof *saved.pairs),
        .count = state->count,
        .hidden = state->decoding.hidden,
    };
    if (!saved.pairs || !saved.encoder_inputs)
        return fail_memory(error);
    rabbet_tensor tokens;
    int64_t shape[RABBET_MAX_RANK];
    if (saved.position && history->length >= state->decoding.position) {
        tensor_hold(&tokens, shape, history->tokens);
        shape[0] = state->decoding.position;
        tokens.byte_size = (size_t)(shape[0] * shape[1]) * history_token_size(history);
        saved.tokens = &tokens;
    }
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

static bool has_started(const saved_state *saved) {
    bool started = false;
    for (size_t i = 0; i < saved->count; i++)
        started |= saved->pairs[i].tensor != NULL;
    return started;
}

static rabbet_status check_adapter(const rabbet_session *session, const saved_state *saved, rabbet_error *error) {
    digest own = session_adapter_digest(session);
    if (!saved->adapter || !has_started(saved) || strcmp(saved->adapter, own.hex) == 0)
        return RABBET_OK;
    return fail(error, RABBET_ADAPTER_MISMATCH, "the state was saved %s; set the same before restoring it",
                !saved->adapter[0] ? "with no adapter, but the session has one"
                : own.hex[0]       ? "under another adapter, or another scale"
                                   : "under an adapter, but the session has none");
}

static bool tokens_fit(const rabbet_session *session, const saved_state *saved) {
    const decoder *decoding = &session->state->decoding;
    const rabbet_tensor *tokens = saved->tokens;
    const rabbet_port *info = is_decoder(decoding) ? session->ports->inputs.ports[decoding->tokens] : NULL;
    return info && tokens->dtype == info->dtype && tokens->rank == info->rank &&
           (uint64_t)tokens->shape[0] == saved->position &&
           (!saved->hidden || saved->hidden->shape[1] == tokens->shape[1]);
}

static rabbet_status check_fit(const rabbet_session *session, const saved_state *saved, rabbet_error *error) {
    const session_state *state = session->state;
    if (strcmp(saved->model, session->model->content.hex) != 0)
        return fail(error, RABBET_TENSOR_MISMATCH, "the state was saved from another model");
    TRY(check_adapter(session, saved, error));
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
    if (saved->tokens && !tokens_fit(session, saved))
        return fail(error, RABBET_CORRUPT_METADATA, "the saved tokens do not fit the model or the saved position");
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
    /* Version 1 does not say which tables, so they are taken to be the right ones for the position. */
    if (saved.adapter)
        state->decoding.long_tables = saved.long_tables;
    if (saved.tokens) {
        rabbet_tensor_release(state->decoding.history.tokens);
        state->decoding.history = (token_history){0};
        TRY(tensor_clone(saved.tokens, &state->decoding.history.tokens, error));
        state->decoding.history.length = (int64_t)saved.position;
    }
    encoder_inputs_from_text(session, saved.encoder_inputs);
    session->has_run = has_started(&saved);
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
