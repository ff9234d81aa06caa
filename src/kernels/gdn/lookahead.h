/*
 * Fetching the next chunk's tokens while this one is computed. A head's rows are short and pages apart, so the CPU's
 * own prefetchers do not find them.
 */
#ifndef RABBET_KERNELS_GDN_LOOKAHEAD_H
#define RABBET_KERNELS_GDN_LOOKAHEAD_H

#include "kernels/gdn/variants.h"
#include "kernels/prefetch.h"

enum {
    LOOKAHEAD_TENSORS = 5
};

typedef struct lookahead {
    struct {
        gdn_rows rows;
        size_t size;
    } tensors[LOOKAHEAD_TENSORS];
    gdn_rows beta;
    /** The next row to fetch, and the token to stop before. */
    size_t tensor, token, end;
} lookahead;

static inline lookahead lookahead_start(const gdn_head *head) {
    const rabbet_gdn_call *call = head->call;
    return (lookahead){.tensors = {{head->query, head->queries * call->key_size},
                                   {head->key, call->key_size},
                                   {head->decay, call->decay_per_channel ? call->key_size : 1},
                                   {head->value, call->value_size},
                                   {{head->output, head->output_stride}, head->queries * call->value_size}},
                       .beta = head->beta};
}

static inline void lookahead_aim(lookahead *ahead, size_t first_token, size_t end) {
    ahead->tensor = 0;
    ahead->token = first_token;
    ahead->end = end;
}

/** Fetches one row. More at once would fill the queue of misses, and stall the arithmetic. */
static ALWAYS_INLINE void lookahead_advance(lookahead *ahead) {
    if (ahead->token >= ahead->end)
        return;
    const float *row = gdn_row(ahead->tensors[ahead->tensor].rows, ahead->token);
    size_t size = ahead->tensors[ahead->tensor].size * sizeof(float);
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        prefetch(row, offset);
    prefetch(row, size - 1);
    if (++ahead->tensor == LOOKAHEAD_TENSORS) {
        prefetch(gdn_row(ahead->beta, ahead->token++), 0);
        ahead->tensor = 0;
    }
}

#endif
