/* The tokens that a decoder has taken, for the models whose caches may have to be computed again. */
#ifndef RABBET_RUNTIME_STATE_HISTORY_H
#define RABBET_RUNTIME_STATE_HISTORY_H

#include "tensor/tensor.h"

/** Zero is an empty history. */
typedef struct token_history {
    /** Ids as [room, batch], or embeddings as [room, batch, width]. Positions come first, so that it grows at the end.
     */
    rabbet_tensor *tokens;
    /** The positions that are known, from the first on. */
    int64_t length;
} token_history;

/** Puts a run's tokens, which are [batch, count] or [batch, count, width], at `position`, unless there is a gap. */
rabbet_status history_write(token_history *history, int64_t position, const rabbet_tensor *tokens, rabbet_error *error);

/** The bytes of one token of one row. */
size_t history_token_size(const token_history *history);
const void *history_token(const token_history *history, int64_t position, int64_t row);

#endif
