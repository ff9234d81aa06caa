/* Masks and biases on a tile of scores, and telling when a tile need not be computed. A part of template.h. */
#ifndef RABBET_KERNELS_ATTENTION_TERMS_H
#define RABBET_KERNELS_ATTENTION_TERMS_H

/* Masks hide a key with -10,000 at the least. This only picks the tiles that are worth testing. */
#define HIDDEN_SCORE (-1000.0F)

typedef struct score_tile {
    size_t first_query;
    size_t queries;
    size_t first_key;
    size_t keys;
} score_tile;

typedef struct term_survey {
    bool is_zero;
    /** Infinity if there is a NaN. */
    float highest;
} term_survey;

static inline const float *term_row(const score_term *term, const score_tile *tile, size_t query) {
    return term->values + (tile->first_query + size_min(query, tile->queries - 1)) * term->stride + tile->first_key;
}

TARGET static term_survey survey_term(const score_term *term, const score_tile *tile) {
    vector highest = splat(-__builtin_inff());
    vector sizes = {0};
    for (size_t query = 0; query < (term->stride ? tile->queries : 1); query++) {
        const float *row = term_row(term, tile, query);
        vector row_sizes = {0};
        for (size_t key = 0; key < tile->keys; key += LANES) {
            /* The last vector overlaps the one before it. A row that is shorter than one counts as ending in zeros. */
            vector values =
                tile->keys < LANES ? load_up_to(row, tile->keys) : load(row + size_min(key, tile->keys - LANES));
            highest = higher(highest, values);
            row_sizes += magnitude(values);
        }
        sizes += row_sizes;
    }
    float size = sum_of(sizes);
    return (term_survey){size == 0, __builtin_isnan(size) ? __builtin_inff() : highest_lane(highest)};
}

/** The most that the terms can leave of a score of at most `score`. */
static inline float highest_score(const attention_head *head, const term_survey *surveys, float score) {
    for (size_t i = 0; i < head->term_count; i++)
        if (!head->terms[i].replaces)
            score += surveys[i].highest;
        else if (surveys[i].highest < 0 || surveys[i].highest > score)
            score = surveys[i].highest;
    return score;
}

TARGET static float sum_of_squares(const float *values, size_t count) {
    vector sums[2] = {0};
    size_t i = 0;
    for (; i + 2 * (size_t)LANES <= count; i += 2 * (size_t)LANES) {
        sums[0] += load(values + i) * load(values + i);
        sums[1] += load(values + i + LANES) * load(values + i + LANES);
    }
    for (; i < count; i += LANES)
        sums[0] += load_up_to(values + i, count - i) * load_up_to(values + i, count - i);
    return sum_of(sums[0] + sums[1]);
}

/* Whether every weight in the tile is sure to come out as 0. No score exceeds the product of the lengths of its query
 * and its key. Whatever is not finite spoils a result even at a weight of 0, and so fails the test. */
TARGET static bool is_weightless(const attention_head *head, const query_block *block, const score_tile *tile,
                                 const term_survey *surveys, const running *states) {
    vector lengths[2] = {0};
    for (size_t i = 0; i < 2 * head->size; i++) {
        vector elements = load(block->queries + i / 2 * BLOCK_QUERIES + tile->first_query + i % 2 * LANES);
        lengths[i % 2] += elements * elements;
    }
    size_t start = tile->first_key * head->size;
    float squares = sum_of(lengths[0] + lengths[1]) * sum_of_squares(head->keys + start, tile->keys * head->size);
    float bound = __builtin_sqrtf(squares) + 0 * sum_of_squares(head->values + start, tile->keys * head->size);
    float highest = highest_score(head, surveys, 1.01F * bound);
    bool is_below = __builtin_isfinite(bound);
    for (size_t i = 0; i < tile->queries; i++)
        is_below &= highest - states[i / LANES].highest[i % LANES] < -EXP_RANGE;
    return is_below;
}

TARGET static ALWAYS_INLINE vector with_term(bool replaces, vector scores, vector values) {
    return replaces ? choose((vector_bits)(values == 0), scores, values) : scores + values;
}

TARGET static ALWAYS_INLINE void transpose_quads(quad *rows) {
    UNROLLED
    for (size_t round = 0; round < 2; round++) {
        quad zipped[] = {SHUFFLE(rows[0], rows[2], 0, 4, 1, 5), SHUFFLE(rows[0], rows[2], 2, 6, 3, 7),
                         SHUFFLE(rows[1], rows[3], 0, 4, 1, 5), SHUFFLE(rows[1], rows[3], 2, 6, 3, 7)};
        memcpy(rows, zipped, sizeof zipped);
    }
}

/* A term has a row for each query, and the scores have one for each key. */
TARGET static void transpose_term(const score_term *term, const score_tile *tile, float *out) {
    for (size_t query = 0; query < TILE_QUERIES; query += 4) {
        size_t key = 0;
        for (; key + 4 <= tile->keys; key += 4) {
            quad rows[4];
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                memcpy(&rows[i], term_row(term, tile, query + i) + key, sizeof(quad));
            transpose_quads(rows);
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                memcpy(out + (key + i) * TILE_QUERIES + query, &rows[i], sizeof(quad));
        }
        for (size_t i = 4 * key; i < 4 * tile->keys; i++)
            out[i / 4 * TILE_QUERIES + query + i % 4] = term_row(term, tile, query + i % 4)[i / 4];
    }
}

TARGET static void apply_term(const score_term *term, const score_tile *tile, float *scores) {
    float values[BLOCK_KEYS * TILE_QUERIES] __attribute__((aligned(CACHE_LINE)));
    const float *shared = term->stride ? NULL : term_row(term, tile, 0);
    bool replaces = term->replaces;
    if (!shared)
        transpose_term(term, tile, values);
    for (size_t i = 0, end = tile->keys * TILE_QUERIES; i < end; i += LANES)
        store(scores + i,
              with_term(replaces, load(scores + i), shared ? splat(shared[i / TILE_QUERIES]) : load(values + i)));
}

/* The way back, for a caller that wants the scores. */
TARGET static void store_scores(const attention_head *head, const score_tile *tile, const float *scores) {
    size_t stride = head->score_stride;
    for (size_t query = 0; query < tile->queries; query += 4) {
        float *out = head->scores + (tile->first_query + query) * stride + tile->first_key;
        size_t height = size_min(4, tile->queries - query);
        size_t key = 0;
        for (; height == 4 && key + 4 <= tile->keys; key += 4) {
            quad rows[4];
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                memcpy(&rows[i], scores + (key + i) * TILE_QUERIES + query, sizeof(quad));
            transpose_quads(rows);
            UNROLLED
            for (size_t i = 0; i < 4; i++)
                memcpy(out + i * stride + key, &rows[i], sizeof(quad));
        }
        for (; key < tile->keys; key++)
            for (size_t i = 0; i < height; i++)
                out[i * stride + key] = scores[key * TILE_QUERIES + query + i];
    }
}

#endif
