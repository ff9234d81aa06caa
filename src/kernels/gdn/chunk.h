/*
 * Preparing a chunk of tokens: all that depends on queries, keys and decays, but not on the state. Decays are only
 * ever multiplied together, never divided, so a product may safely reach zero.
 */
#ifndef RABBET_KERNELS_GDN_CHUNK_H
#define RABBET_KERNELS_GDN_CHUNK_H

#include "kernels/gdn/token.h"
#include "kernels/prefetch.h"

enum {
    CHUNK_TOKENS = 12,
    /* The extra line keeps the rows from meeting in a few sets of the cache. */
    CHUNK_STRIDE = GDN_MAX_CHUNKED_KEY_SIZE + CACHE_LINE / sizeof(float),
    /* Earlier keys are taken a quad at a time. */
    KEY_GROUP = 4,
};
_Static_assert(CHUNK_TOKENS % KEY_GROUP == 0 && CHUNK_TOKENS % TILE_ROWS == 0, "a chunk is whole groups and tiles");

/** How the keys, or the queries, of a chunk read the state as it is at their own token. */
typedef struct readers {
    /** Their weights for the state before the chunk: themselves, times the decay up to their token. */
    _Alignas(CACHE_LINE) float of_state[CHUNK_TOKENS][CHUNK_STRIDE];
    /** Their weights for earlier tokens' updates: dot products with those tokens' decayed keys. */
    float of_updates[CHUNK_TOKENS][CHUNK_TOKENS];
} readers;

typedef struct chunk {
    readers keys, queries;
    /** Each key, times the decay from its token to the latest one. */
    float decayed_keys[CHUNK_TOKENS][CHUNK_STRIDE];
    /** From before the chunk to the latest token. */
    float decay[CHUNK_STRIDE];
    /** One decay for a whole head is a factor of any dot product, so it is kept here until the chunk is complete. */
    quad owed_decay[CHUNK_TOKENS / KEY_GROUP];
    size_t first_token, tokens;
    /** Which of the state's queries this is for. */
    size_t query;
} chunk;

/* A group may reach past the earlier keys. What it makes of the rows there is never used. */
TARGET static ALWAYS_INLINE void meet_earlier_keys(chunk *work, size_t token, size_t first_key, const token_view *view,
                                                   const channels *latest) {
    vector with_key[KEY_GROUP] = {0}, with_query[KEY_GROUP] = {0};
    for (size_t channel = 0; channel < view->key_size; channel += LANES) {
        channels next = latest[channel / LANES];
        UNROLLED
        for (size_t index = 0; index < KEY_GROUP; index++) {
            float *place = &work->decayed_keys[first_key + index][channel];
            vector earlier = load(place);
            if (view->per_channel) {
                earlier *= next.decay;
                store(place, earlier);
            }
            with_key[index] += earlier * next.key;
            with_query[index] += earlier * next.query;
        }
    }
    quad key_sums = sum_each(with_key[0], with_key[1], with_key[2], with_key[3]);
    quad query_sums = sum_each(with_query[0], with_query[1], with_query[2], with_query[3]);
    if (!view->per_channel) {
        quad owed = work->owed_decay[first_key / KEY_GROUP] *= view->head_decay[0];
        key_sums *= owed;
        query_sums *= owed;
    }
    memcpy(&work->keys.of_updates[token][first_key], &key_sums, sizeof key_sums);
    memcpy(&work->queries.of_updates[token][first_key], &query_sums, sizeof query_sums);
}

TARGET static ALWAYS_INLINE void add_token(const gdn_head *head, chunk *work, size_t token, bool per_channel) {
    token_view view = view_token(head, work->first_token + token, work->query, per_channel);
    channels latest[GDN_MAX_CHUNKED_KEY_SIZE / LANES];
    vector overlap = {0};
    for (size_t channel = 0; channel < view.key_size; channel += LANES) {
        channels next = load_channels(&view, channel);
        vector decay = token ? load(work->decay + channel) * next.decay : next.decay;
        store(work->decay + channel, decay);
        store(work->keys.of_state[token] + channel, next.key * decay);
        store(work->queries.of_state[token] + channel, next.query * decay);
        latest[channel / LANES] = next;
        overlap += next.query * next.key;
    }
    for (size_t first_key = 0; first_key < token; first_key += KEY_GROUP)
        meet_earlier_keys(work, token, first_key, &view, latest);
    for (size_t channel = 0; channel < view.key_size; channel += LANES)
        store(work->decayed_keys[token] + channel, latest[channel / LANES].key);
    work->owed_decay[token / KEY_GROUP][token % KEY_GROUP] = 1;
    work->queries.of_updates[token][token] = sum_of(overlap);
}

TARGET static ALWAYS_INLINE void settle_decay(chunk *work, size_t key_size) {
    for (size_t token = 0; token < work->tokens; token++) {
        float owed = work->owed_decay[token / KEY_GROUP][token % KEY_GROUP], *key = work->decayed_keys[token];
        for (size_t channel = 0; channel < key_size; channel += LANES)
            store(key + channel, load(key + channel) * owed);
    }
}

TARGET static NEVER_INLINE void chunk_prepare(const gdn_head *head, chunk *work) {
    if (head->call->decay_per_channel) {
        for (size_t token = 0; token < work->tokens; token++)
            add_token(head, work, token, true);
    } else {
        for (size_t token = 0; token < work->tokens; token++)
            add_token(head, work, token, false);
        settle_decay(work, head->call->key_size);
    }
}

#endif
