/* The tokens that a decoder has taken. */
#include "runtime/state/history.h"

#include "base/error.h"

#include <string.h>

size_t history_token_size(const token_history *history) {
    const rabbet_tensor *all = history->tokens;
    return rabbet_dtype_bits(all->dtype) / 8 * (all->rank == 3 ? (size_t)all->shape[2] : 1);
}

const void *history_token(const token_history *history, int64_t position, int64_t row) {
    return (const char *)history->tokens->data +
           (size_t)(position * history->tokens->shape[1] + row) * history_token_size(history);
}

rabbet_status history_write(token_history *history, int64_t position, const rabbet_tensor *tokens,
                            rabbet_error *error) {
    int64_t batch = tokens->shape[0];
    int64_t count = tokens->shape[1];
    int64_t shape[] = {2 * (position + count), batch, tokens->rank == 3 ? tokens->shape[2] : 1};
    const rabbet_tensor *all = history->tokens;
    bool fits =
        all && all->dtype == tokens->dtype && shapes_equal(all->rank - 1, all->shape + 1, tokens->rank - 1, shape + 1);
    if (position > history->length || (position && !fits)) {
        history->length = 0;
        return RABBET_OK;
    }
    if (!fits || all->shape[0] < position + count) {
        rabbet_tensor *larger;
        TRY(tensor_create(tokens->dtype, tokens->rank, shape, &larger, error));
        if (position)
            memcpy(larger->data, all->data, (size_t)(position * batch) * history_token_size(history));
        rabbet_tensor_release(history->tokens);
        history->tokens = larger;
    }
    size_t size = history_token_size(history);
    for (int64_t row = 0; row < batch; row++)
        for (int64_t i = 0; i < count; i++)
            memcpy((void *)history_token(history, position + i, row),
                   (const char *)tokens->data + (size_t)(row * count + i) * size, size);
    history->length = position + count;
    return RABBET_OK;
}
