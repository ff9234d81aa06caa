/* Computing a decoder's caches again from its tokens.
 *
 * Two things call for that. A long-context model such as Phi-3 changes its rotary tables at a length, which makes every
 * cached key stale. And a sliding window has dropped the positions that a rewind goes back to.
 */
#include "base/checked.h"
#include "base/error.h"
#include "runtime/state/state.h"
#include "tensor/element.h"

#include <inttypes.h>
#include <string.h>

enum {
    /** Each run's logits are thrown away, and those of a long run can take more memory than the model. */
    TOKENS_IN_A_RUN = 256
};

/** The first positions of the history, laid out as one run takes them. */
typedef struct replay {
    rabbet_tensor *tokens;
    /** NULL if the model has no mask. */
    rabbet_tensor *mask;
} replay;

/* `length` is that of the replay, with its padding. NULL if nothing stands in its way. */
static const char *find_obstacle(const rabbet_session *session, int64_t position, int64_t length) {
    const decoder *decoding = &session->state->decoding;
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        if (state_input_is_callers(session, i))
            return "the model has other inputs than its tokens";
    if (state_has_role(session->state, ROLE_RECURRENT))
        return "not all of the state is a key/value cache";
    for (size_t i = 0; i < session->state->count; i++)
        if (length > position && session->state->slots[i].window && session->state->slots[i].window < length)
            return "the sliding window is shorter than the length at which the tables change";
    if (decoding->history.length < position)
        return "the session has not seen the earlier tokens";
    return decoding->unfillable ? "the session has lost track of the mask or the positions" : NULL;
}

static bool was_hidden(const decoder *decoding, int64_t position, int64_t row) {
    return decoding->hidden && ((const uint8_t *)decoding->hidden->data)[position * decoding->hidden->shape[1] + row];
}

/* The shortest run from the start for which the model takes its long tables. */
static int64_t shortest_long_run(const rabbet_session *session, int64_t position) {
    const decoder *decoding = &session->state->decoding;
    int64_t fewest_hidden = session->ports->switch_counts_positions && decoding->hidden ? position : 0;
    for (int64_t row = 0; fewest_hidden && row < decoding->hidden->shape[1]; row++) {
        int64_t hidden = 0;
        for (int64_t i = 0; i < position; i++)
            hidden += was_hidden(decoding, i, row);
        fewest_hidden = hidden < fewest_hidden ? hidden : fewest_hidden;
    }
    return session->ports->rotary_switch + 1 + fewest_hidden;
}

/* What follows a row's tokens is padding, which no earlier position attends to and which is cut off afterwards. */
static void lay_out_row(const rabbet_session *session, const replay *run, int64_t position, int64_t row) {
    const decoder *decoding = &session->state->decoding;
    int64_t length = run->tokens->shape[1];
    size_t size = history_token_size(&decoding->history);
    size_t next = (size_t)(row * length);
    for (int64_t i = 0; i < position; i++) {
        bool hidden = was_hidden(decoding, i, row);
        /* Attention that only counts the mask's ones keeps a row's real tokens together. */
        if (hidden && session->ports->sums_mask)
            continue;
        memcpy((char *)run->tokens->data + next * size, history_token(&decoding->history, i, row), size);
        if (run->mask)
            element_store(run->mask->dtype, run->mask->data, next, number_from_integer(!hidden));
        next++;
    }
    for (; run->mask && next < (size_t)((row + 1) * length); next++)
        element_store(run->mask->dtype, run->mask->data, next, number_from_integer(1));
}

static rabbet_status lay_out(const rabbet_session *session, int64_t position, int64_t length, replay *run,
                             rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    const rabbet_tensor *history = decoding->history.tokens;
    int64_t shape[] = {history->shape[1], length, history->rank == 3 ? history->shape[2] : 1};
    size_t mask = decoding->inputs[DECODER_MASK];
    TRY(tensor_create(history->dtype, history->rank, shape, &run->tokens, error));
    if (mask != PORT_NOT_FOUND)
        TRY(tensor_create(session->ports->inputs.ports[mask]->dtype, 2, shape, &run->mask, error));
    for (int64_t row = 0; row < shape[0]; row++)
        lay_out_row(session, run, position, row);
    return RABBET_OK;
}

/* `first_count` is the least that the first run may take. */
static rabbet_status feed(rabbet_session *session, const replay *run, int64_t first_count, rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    int64_t length = run->tokens->shape[1];
    /* GroupQueryAttention takes a batch, and padding, only in the first run. */
    if (run->tokens->shape[0] > 1 || decoding->hidden || first_count >= length) {
        TRY(helper_set_input(session, decoding->tokens, run->tokens, error));
        if (run->mask)
            TRY(helper_set_input(session, decoding->inputs[DECODER_MASK], run->mask, error));
        return rabbet_session_run(session->helper, error);
    }
    size_t size = history_token_size(&decoding->history);
    for (int64_t start = 0, count = first_count; start < length; start += count, count = TOKENS_IN_A_RUN) {
        int64_t shape[] = {1, count < length - start ? count : length - start,
                           run->tokens->shape[run->tokens->rank - 1]};
        rabbet_tensor piece = {sizeof piece,
                               run->tokens->dtype,
                               (char *)run->tokens->data + (size_t)start * size,
                               (size_t)shape[1] * size,
                               run->tokens->rank,
                               shape};
        TRY(helper_set_input(session, decoding->tokens, &piece, error));
        TRY(rabbet_session_run(session->helper, error));
    }
    return RABBET_OK;
}

static rabbet_status recompute(rabbet_session *session, int64_t position, int64_t length, int64_t first_count,
                               replay *run, rabbet_error *error) {
    TRY(lay_out(session, position, length, run, error));
    TRY(helper_begin(session, error));
    TRY(feed(session, run, first_count, error));
    TRY(helper_hand_back(session, position, error));
    session->state->decoding.long_tables = session->helper->state->decoding.long_tables;
    return RABBET_OK;
}

rabbet_status state_recompute(rabbet_session *session, int64_t position, bool long_tables, const char *reason,
                              rabbet_error *error) {
    int64_t first_count = long_tables ? shortest_long_run(session, position) : TOKENS_IN_A_RUN;
    int64_t length = long_tables && first_count > position ? first_count : position;
    const char *obstacle = find_obstacle(session, position, length);
    if (obstacle)
        return fail(error, RABBET_UNSUPPORTED,
                    "%s, and the caches cannot be computed again, since %s; reset the session and give it the whole "
                    "sequence",
                    reason, obstacle);
    observer_log(&session->model->context->sink, RABBET_LOG_INFO,
                 "%s, so the caches of %" PRId64 " positions are computed again", reason, position);
    replay run = {0};
    rabbet_status status = recompute(session, position, length, first_count, &run, error);
    helper_end(session);
    rabbet_tensor_release(run.tokens);
    rabbet_tensor_release(run.mask);
    return status;
}
