/* Reading one token's query, key and decay, as the step and the chunks both need them. */
#ifndef RABBET_KERNELS_GDN_TOKEN_H
#define RABBET_KERNELS_GDN_TOKEN_H

#include "kernels/gdn/variants.h"
#include "kernels/gdn/vector.h"

#include <math.h>

typedef struct token_view {
    const float *query, *key;
    /** NULL if `head_decay` is the multiplier of every channel. */
    const float *log_decays;
    vector head_decay;
    size_t key_size;
    /** The norms and the scale. */
    float query_factor, key_factor;
    /** The dot product of the query and the key, with their factors. */
    float overlap;
} token_view;

/** LANES channels of a token, ready for use. Past the key's end, `query` and `key` are zero. */
typedef struct channels {
    vector query, key, decay;
} channels;

TARGET static ALWAYS_INLINE float norm_factor(const rabbet_gdn_call *call, float sum_of_squares) {
    if (!call->normalize)
        return 1;
    float sum = sum_of_squares + call->epsilon;
    return sum == 0 ? 0 : 1 / sqrtf(sum);
}

TARGET static ALWAYS_INLINE token_view view_token(const gdn_head *head, size_t token, size_t query) {
    const rabbet_gdn_call *call = head->call;
    token_view view = {.query = gdn_row(head->query, token) + query * call->key_size,
                       .key = gdn_row(head->key, token),
                       .key_size = call->key_size};
    if (call->decay_per_channel)
        view.log_decays = gdn_row(head->decay, token);
    else
        view.head_decay = exponential(splat(*gdn_row(head->decay, token)));

    vector query_squares = {0}, key_squares = {0}, products = {0};
    for (size_t channel = 0; channel < view.key_size; channel += LANES) {
        vector queries = load_up_to(view.query + channel, view.key_size - channel);
        vector keys = load_up_to(view.key + channel, view.key_size - channel);
        query_squares += queries * queries;
        key_squares += keys * keys;
        products += queries * keys;
    }
    quad sums = sum_each(query_squares, key_squares, products, products);
    view.query_factor = call->scale * norm_factor(call, sums[0]);
    view.key_factor = norm_factor(call, sums[1]);
    view.overlap = sums[2] * view.query_factor * view.key_factor;
    return view;
}

TARGET static ALWAYS_INLINE channels load_channels(const token_view *view, size_t first) {
    size_t left = view->key_size - first;
    return (channels){
        .query = load_up_to(view->query + first, left) * view->query_factor,
        .key = load_up_to(view->key + first, left) * view->key_factor,
        .decay = view->log_decays ? exponential(load_up_to(view->log_decays + first, left)) : view->head_decay,
    };
}

#endif
