/* Reading one token's query, key and decay, as the step and the chunks both need them. */
#ifndef RABBET_KERNELS_GDN_TOKEN_H
#define RABBET_KERNELS_GDN_TOKEN_H

#include "kernels/gdn/variants.h"
#include "kernels/vector.h"

#include <math.h>

typedef struct token_view {
    /** The multiplier of every channel, unless `per_channel`. */
    vector head_decay;
    const float *query, *key, *log_decays;
    size_t key_size;
    bool per_channel;
    /** The norms and the scale. */
    float query_factor, key_factor;
} token_view;

/** LANES channels of a token, ready for use. Past the key's end, `query` and `key` are zero. */
typedef struct channels {
    vector query, key, decay;
} channels;

static NEVER_INLINE float inverse_norm_in_double(const float *head, size_t size, double epsilon) {
    double sum = epsilon;
    for (size_t channel = 0; channel < size; channel++)
        sum += (double)head[channel] * head[channel];
    return sum == 0 ? 0 : (float)(1 / sqrt(sum));
}

/* Squares leave the range of a float long before the values do. `sum` is good only where none that matters has. */
TARGET static ALWAYS_INLINE float inverse_norm(float sum, const float *head, size_t size, float epsilon) {
    if (__builtin_expect(sum > 0x1p-90F && sum < INFINITY, 1))
        return 1 / sqrtf(sum);
    return inverse_norm_in_double(head, size, epsilon);
}

TARGET static ALWAYS_INLINE void normalize_view(token_view *view, float epsilon) {
    vector query_squares = {0}, key_squares = {0};
    for (size_t channel = 0; channel < view->key_size; channel += LANES) {
        vector queries = load_up_to(view->query + channel, view->key_size - channel);
        vector keys = load_up_to(view->key + channel, view->key_size - channel);
        query_squares += queries * queries;
        key_squares += keys * keys;
    }
    quad sums = sum_each(query_squares, key_squares, query_squares, key_squares) + epsilon;
    view->query_factor *= inverse_norm(sums[0], view->query, view->key_size, epsilon);
    view->key_factor *= inverse_norm(sums[1], view->key, view->key_size, epsilon);
}

/** `per_channel` repeats what the call says, so that a caller can make it a constant. */
TARGET static ALWAYS_INLINE token_view view_token(const gdn_head *head, size_t token, size_t query, bool per_channel) {
    const rabbet_gdn_call *call = head->call;
    token_view view = {.query = gdn_row(head->query, token) + query * call->key_size,
                       .key = gdn_row(head->key, token),
                       .log_decays = gdn_row(head->decay, token),
                       .key_size = call->key_size,
                       .per_channel = per_channel,
                       .query_factor = call->scale,
                       .key_factor = 1};
    if (!per_channel)
        view.head_decay = exponential(splat(*view.log_decays));
    if (call->normalize)
        normalize_view(&view, call->epsilon);
    return view;
}

TARGET static ALWAYS_INLINE channels load_channels(const token_view *view, size_t first) {
    size_t left = view->key_size - first;
    return (channels){
        .query = load_up_to(view->query + first, left) * view->query_factor,
        .key = load_up_to(view->key + first, left) * view->key_factor,
        .decay = view->per_channel ? exponential(load_up_to(view->log_decays + first, left)) : view->head_decay,
    };
}

#endif
