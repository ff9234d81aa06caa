/* Attention of the queries that share one head of keys and values, in float32 and with no matrix of scores. */
#ifndef RABBET_KERNELS_ATTENTION_ATTENTION_H
#define RABBET_KERNELS_ATTENTION_ATTENTION_H

#include "kernels/isa.h"

#include <stddef.h>
#include <stdint.h>

enum {
    /** The queries that attend_block takes at once. */
    BLOCK_QUERIES = 64,
    /** It reads them in whole multiples of at most this. */
    TILE_OF_QUERIES = 32,
    /** The most keys that attend_span takes at once. */
    SPAN_KEYS = 128,
    MOST_SCORE_TERMS = 3
};

/** A mask or a bias. That of query i and key j is values[i * stride + j]. */
typedef struct score_term {
    const float *values;
    size_t stride;
    /** A value other than 0 takes the score's place. Otherwise it is added. */
    bool replaces;
} score_term;

/** One head of a cache, and what happens to its scores. */
typedef struct attention_head {
    /** Both are [positions, size]. */
    const float *keys;
    const float *values;
    size_t size;
    /** Unless it is 0, a score s becomes softcap * tanh(s / softcap). */
    float softcap;
    /** They apply after that, in order. Their query 0 is the first of a block or a span. */
    score_term terms[MOST_SCORE_TERMS];
    size_t term_count;
    /** Unless it is NULL, the final score of query i and key j is also stored at scores[i * score_stride + j]. */
    float *scores;
    size_t score_stride;
} attention_head;

/** Many queries, each in a column, so that vectors run across queries and a key is read once for all of them. */
typedef struct query_block {
    /** [size, BLOCK_QUERIES], already scaled. The columns from `count` to the end of its tile are finite. */
    const float *queries;
    /** [size, BLOCK_QUERIES] */
    float *results;
    size_t count;
    /** [BLOCK_QUERIES], or NULL. It gets the sum of each query's weights, which is 0 if all its scores are -infinity.
     */
    float *totals;
    /** Query i sees the keys from first[i] up to end[i]. One that sees none gives zeros. Neither falls as i rises. */
    int32_t first[BLOCK_QUERIES];
    int32_t end[BLOCK_QUERIES];
} query_block;

/* Between `count` rows of `size`, which lie `stride` floats apart, and the columns of a query_block. */
void queries_to_columns(const float *rows, size_t stride, size_t count, size_t size, float *columns);
void results_to_rows(const float *columns, size_t count, size_t size, float *rows, size_t stride);

/** What attend_span gives for each query: its weighted sum of values, then the highest score and the sum of weights. */
static inline size_t span_result_size(size_t head_size) {
    return head_size + 2;
}

typedef struct attention_variant {
    isa_level isa;
    void (*attend_block)(const attention_head *head, const query_block *block);
    /** For a few queries, [count, size] and already scaled, and from 1 to SPAN_KEYS keys from `first` on. */
    void (*attend_span)(const attention_head *head, const float *queries, size_t count, size_t first, size_t keys,
                        float *results);
    /** Turns one query's stored scores into its weights. They are NaN if all the scores are minus infinity. */
    void (*softmax)(float *scores, size_t keys);
} attention_variant;

extern const attention_variant attention_plain, attention_avx2, attention_avx512, attention_neon;

/** Those built for this architecture, best first, then NULL. */
extern const attention_variant *const attention_variants[];
const attention_variant *attention_best_variant(void);

/** Joins one query's results for `count` spans, which lie `stride` floats apart. Returns the sum of the weights. */
float attention_join_spans(const float *results, size_t count, size_t stride, size_t head_size, float *output);

/** What is done to a head of a query or a key before it attends. */
typedef struct head_transform {
    size_t size;
    /** The weights of an RMS norm, or NULL for none. */
    const float *norm_weights;
    float epsilon;
    /** A position's row of each rotary table. The first 2 * `pairs` elements of the head are rotated. */
    const float *cosines;
    const float *sines;
    size_t pairs;
    /** A pair is two neighbours, and not an element from each half. */
    bool is_interleaved;
    float scale;
} head_transform;

void transform_head(const head_transform *how, const float *input, float *output);

#endif
