/* Attention, written once for every instruction set. The including file defines LANES and TARGET. */
#include "base/checked.h"
#include "kernels/attention/attention.h"
#include "kernels/gating/activations.h"
#include "kernels/prefetch.h"

enum {
    /** A tile is this many keys, or elements of a head, by two vectors of queries. */
    TILE_HEIGHT = 6,
    TILE_QUERIES = 2 * LANES,
    /** The keys whose scores exist at one time. With their values they stay in the first-level cache. */
    BLOCK_KEYS = 8 * TILE_HEIGHT,
    /** In a span: the queries that share the loads of keys and values, and the vectors of a value that they sum. */
    SPAN_QUERIES = 3,
    SPAN_VECTORS = 4
};

typedef int32_t vector_ints __attribute__((vector_size(sizeof(vector)), aligned(sizeof(int32_t))));

/* The lowest score stands in for minus infinity as a running maximum, so that no difference is infinity less itself. */
#define LOWEST_SCORE (-__FLT_MAX__)

/* exp(x) for x up to 0, within 3e-7 + 5e-8 |x| of its value: a weight that matters has a small |x|. That takes a third
 * fewer steps than exponential(). It gives 0 below -EXP_RANGE, and NaN for NaN. */
TARGET static ALWAYS_INLINE vector weight_of(vector x) {
    const float log2_e = 0x1.715476p0F;
    return zero_where((vector_bits)(x < -EXP_RANGE), power_of_two(x, log2_e));
}

/* Near 0 the formula with exponentials would cancel, and a series takes its place. */
TARGET static ALWAYS_INLINE vector cap(vector scores, float softcap) {
    vector x = scores * (1 / softcap);
    vector square = x * x;
    vector series = ((square * (62.0F / 2835) - 17.0F / 315) * square + 2.0F / 15) * square - 1.0F / 3;
    vector far = 1.0F - 2.0F / (exponential(x + x) + 1.0F);
    return choose((vector_bits)(square < 0.09F), x + x * square * series, far) * softcap;
}

/** For each i below `height`: out[i] = factors * out[i] + the sum over k of scalars[i * across + k * along] * rows[k].
 * Without `factors`, `out` is only written. */
TARGET static ALWAYS_INLINE void multiply_tile(size_t height, const float *scalars, size_t across, size_t along,
                                               const float *rows, size_t row_stride, size_t depth,
                                               const vector *factors, float *out, size_t out_stride) {
    vector sums[TILE_HEIGHT][2] = {0};
    for (size_t k = 0; k < depth; k++) {
        vector left = load(rows + k * row_stride);
        vector right = load(rows + k * row_stride + LANES);
        UNROLLED
        for (size_t i = 0; i < height; i++) {
            sums[i][0] += left * scalars[i * across + k * along];
            sums[i][1] += right * scalars[i * across + k * along];
        }
    }
    UNROLLED
    for (size_t i = 0; i < 2 * height; i++) {
        float *target = out + i / 2 * out_stride + i % 2 * LANES;
        store(target, factors ? factors[i % 2] * load(target) + sums[i / 2][i % 2] : sums[i / 2][i % 2]);
    }
}

/** The same for any height. */
TARGET static ALWAYS_INLINE void multiply_tiles(size_t height, const float *scalars, size_t across, size_t along,
                                                const float *rows, size_t row_stride, size_t depth,
                                                const vector *factors, float *out, size_t out_stride) {
    size_t i = 0;
    for (; i + TILE_HEIGHT <= height; i += TILE_HEIGHT)
        multiply_tile(TILE_HEIGHT, scalars + i * across, across, along, rows, row_stride, depth, factors,
                      out + i * out_stride, out_stride);
    for (; i + 4 <= height; i += 4)
        multiply_tile(4, scalars + i * across, across, along, rows, row_stride, depth, factors, out + i * out_stride,
                      out_stride);
    for (; i < height; i++)
        multiply_tile(1, scalars + i * across, across, along, rows, row_stride, depth, factors, out + i * out_stride,
                      out_stride);
}

/** The running softmax of one vector of queries. */
typedef struct running {
    vector highest;
    vector total;
} running;

/* Turns one vector's scores for `count` keys into weights, and returns the factor for all that was summed before. */
TARGET static ALWAYS_INLINE vector weigh(float *scores, size_t count, running *state) {
    vector highest = state->highest;
    vector other = highest;
    for (size_t key = 0; key < count; key += 2) {
        highest = higher(highest, load(scores + key * TILE_QUERIES));
        other = higher(other, load(scores + size_min(key + 1, count - 1) * TILE_QUERIES));
    }
    highest = higher(highest, other);
    vector factor = weight_of(state->highest - highest);
    /* Added one by one to a large total, the many small weights would be rounded away. */
    vector total = {0};
    for (size_t key = 0; key < count; key++) {
        vector weights = weight_of(load(scores + key * TILE_QUERIES) - highest);
        store(scores + key * TILE_QUERIES, weights);
        total += weights;
    }
    *state = (running){highest, state->total * factor + total};
    return factor;
}

#include "kernels/attention/terms.h"

/* Brings the keys from `first` up to `end` to bear on the tile of queries that starts at `column`.
 *
 * Keys that the terms seem to hide are left for a second round, and it returns whether these are such. By then the
 * queries' highest scores are known, which tell whether the keys could have any weight. */
TARGET static NEVER_INLINE bool attend_tile(const attention_head *head, const query_block *block, size_t column,
                                            size_t first, size_t end, bool is_second_round, running *states) {
    size_t last_column = size_min(column + TILE_QUERIES, block->count) - 1;
    first = size_max(first, (size_t)block->first[column]);
    end = size_min(end, (size_t)block->end[last_column]);
    if (first >= end)
        return false;
    size_t count = end - first;
    score_tile tile = {column, last_column + 1 - column, first, count};
    term_survey surveys[MOST_SCORE_TERMS];
    for (size_t i = 0; i < head->term_count; i++)
        surveys[i] = survey_term(&head->terms[i], &tile);
    bool seems_hidden = !head->scores && highest_score(head, surveys, 0) < HIDDEN_SCORE;
    if (seems_hidden != is_second_round || (seems_hidden && is_weightless(head, block, &tile, surveys, states)))
        return seems_hidden;
    float scores[BLOCK_KEYS * TILE_QUERIES] __attribute__((aligned(CACHE_LINE)));
    multiply_tiles(count, head->keys + first * head->size, head->size, 1, block->queries + column, BLOCK_QUERIES,
                   head->size, NULL, scores, TILE_QUERIES);
    for (size_t i = 0; head->softcap != 0 && i < count * TILE_QUERIES; i += LANES)
        store(scores + i, cap(load(scores + i), head->softcap));
    for (size_t i = 0; i < head->term_count; i++)
        if (!surveys[i].is_zero)
            apply_term(&head->terms[i], &tile, scores);
    bool hides_some = first < (size_t)block->first[last_column] || end > (size_t)block->end[column];
    for (size_t i = 0; hides_some && i < count * TILE_QUERIES; i += LANES) {
        int32_t key = (int32_t)(first + i / TILE_QUERIES);
        size_t lane = column + i % TILE_QUERIES;
        vector_ints is_seen =
            (*(const vector_ints *)&block->first[lane] <= key) & (*(const vector_ints *)&block->end[lane] > key);
        store(scores + i, choose((vector_bits)is_seen, load(scores + i), splat(-__builtin_inff())));
    }
    if (head->scores)
        store_scores(head, &tile, scores);
    vector factors[] = {weigh(scores, count, &states[0]), weigh(scores + LANES, count, &states[1])};
    multiply_tiles(head->size, head->values + first * head->size, 1, head->size, scores, TILE_QUERIES, count, factors,
                   block->results + column, BLOCK_QUERIES);
    return seems_hidden;
}

TARGET static void attend_block(const attention_head *head, const query_block *block) {
    running states[BLOCK_QUERIES / LANES];
    for (size_t i = 0; i < COUNT_OF(states); i++)
        states[i] = (running){splat(LOWEST_SCORE), splat(0)};
    for (size_t column = 0; column < round_up(block->count, TILE_QUERIES); column += LANES)
        for (size_t row = 0; row < head->size; row++)
            store(block->results + row * BLOCK_QUERIES + column, splat(0));
    size_t end = (size_t)block->end[block->count - 1];
    size_t first_hidden = end;
    for (size_t first = (size_t)block->first[0]; first < end; first += BLOCK_KEYS)
        for (size_t column = 0; column < block->count; column += TILE_QUERIES)
            if (attend_tile(head, block, column, first, first + BLOCK_KEYS, false, &states[column / LANES]))
                first_hidden = size_min(first_hidden, first);
    for (size_t first = first_hidden; first < end; first += BLOCK_KEYS)
        for (size_t column = 0; column < block->count; column += TILE_QUERIES)
            attend_tile(head, block, column, first, first + BLOCK_KEYS, true, &states[column / LANES]);
    for (size_t column = 0; column < block->count; column += LANES) {
        vector total = states[column / LANES].total;
        if (block->totals)
            store(block->totals + column, total);
        vector inverse = zero_where((vector_bits)(total == 0), 1.0F / total);
        for (float *result = block->results + column; result < block->results + head->size * BLOCK_QUERIES;
             result += BLOCK_QUERIES)
            store(result, load(result) * inverse);
    }
}

/* Scores four keys at a time, repeating the last where there are fewer, and asks for their values meanwhile. */
TARGET static ALWAYS_INLINE void score_span(size_t count, const attention_head *head, const float *queries,
                                            size_t first, size_t keys, float scores[][SPAN_KEYS]) {
    size_t size = head->size;
    size_t whole = size - size % LANES;
    for (size_t key = 0; key < keys; key += 4) {
        const float *rows[4];
        vector sums[SPAN_QUERIES][4] = {0};
        UNROLLED
        for (size_t k = 0; k < 4; k++)
            rows[k] = head->keys + (first + size_min(key + k, keys - 1)) * size;
        for (size_t offset = 0; offset < 4 * size * sizeof(float); offset += CACHE_LINE) {
            prefetch_far(rows[0], offset + 16 * size * sizeof(float));
            prefetch_far(head->values + (first + key) * size, offset);
        }
        for (size_t i = 0; i < whole; i += LANES) {
            UNROLLED
            for (size_t j = 0; j < 4 * count; j++)
                sums[j % count][j / count] += load(queries + j % count * size + i) * load(rows[j / count] + i);
        }
        UNROLLED
        for (size_t query = 0; query < count; query++) {
            quad dots = sum_each(sums[query][0], sums[query][1], sums[query][2], sums[query][3]);
            for (size_t i = whole; i < size; i++)
                dots += (quad){rows[0][i], rows[1][i], rows[2][i], rows[3][i]} * queries[query * size + i];
            memcpy(&scores[query][key], &dots, sizeof dots);
        }
    }
}

/* Turns one query's scores into weights, and stores the highest score and the sum of the weights. */
TARGET static void weigh_span(const attention_head *head, size_t query, size_t first, float *scores, size_t keys,
                              float *out_summary) {
    float softcap = head->softcap;
    for (size_t i = keys; i < round_up(keys, LANES); i++)
        scores[i] = 0;
    for (size_t i = 0; softcap != 0 && i < keys; i += LANES)
        store(scores + i, cap(load(scores + i), softcap));
    for (const score_term *term = head->terms; term < head->terms + head->term_count; term++)
        for (size_t i = 0; i < keys; i += LANES)
            store(scores + i, with_term(term->replaces, load(scores + i),
                                        load_up_to(term->values + query * term->stride + first + i, keys - i)));
    if (head->scores)
        memcpy(head->scores + query * head->score_stride + first, scores, keys * sizeof *scores);
    for (size_t i = keys; i < round_up(keys, LANES); i++)
        scores[i] = -__builtin_inff();
    vector lanes = splat(LOWEST_SCORE);
    for (size_t i = 0; i < keys; i += LANES)
        lanes = higher(lanes, load(scores + i));
    float highest = highest_lane(lanes);
    vector total = {0};
    for (size_t i = 0; i < keys; i += LANES) {
        store(scores + i, weight_of(load(scores + i) - highest));
        total += load(scores + i);
    }
    out_summary[0] = highest;
    out_summary[1] = sum_of(total);
}

/** Sums `width` elements of the values, which is `vectors` whole vectors or else less than one. It asks meanwhile for
 * the same elements of the next span's keys, so that memory is never idle. */
TARGET static ALWAYS_INLINE void sum_values(size_t count, size_t vectors, const float *values, const float *next_keys,
                                            size_t size, size_t width, size_t keys, float weights[][SPAN_KEYS],
                                            float *results) {
    vector sums[SPAN_QUERIES][SPAN_VECTORS] = {0};
    for (size_t key = 0; key < keys; key++) {
        UNROLLED
        for (size_t offset = 0; offset < vectors * sizeof(vector); offset += CACHE_LINE)
            prefetch_far(next_keys, key * size * sizeof(float) + offset);
        UNROLLED
        for (size_t j = 0; j < count * vectors; j++)
            sums[j % count][j / count] +=
                load_up_to(values + key * size + j / count * LANES, width) * weights[j % count][key];
    }
    UNROLLED
    for (size_t j = 0; j < count * vectors; j++)
        store_up_to(results + j % count * span_result_size(size) + j / count * LANES, sums[j % count][j / count],
                    width);
}

TARGET static ALWAYS_INLINE void attend_few(size_t count, const attention_head *head, const float *queries,
                                            size_t first_query, size_t first, size_t keys, float *results) {
    float scores[SPAN_QUERIES][SPAN_KEYS];
    size_t size = head->size;
    size_t wide = (size_t)SPAN_VECTORS * LANES;
    const float *values = head->values + first * size;
    const float *next_keys = head->keys + (keys == SPAN_KEYS ? first + keys : first) * size;
    score_span(count, head, queries, first, keys, scores);
    for (size_t query = 0; query < count; query++)
        weigh_span(head, first_query + query, first, scores[query], keys,
                   results + query * span_result_size(size) + size);
    size_t i = 0;
    for (; i + wide <= size; i += wide)
        sum_values(count, SPAN_VECTORS, values + i, next_keys + i, size, wide, keys, scores, results + i);
    for (; i < size; i += LANES)
        sum_values(count, 1, values + i, next_keys + i, size, size - i, keys, scores, results + i);
}

TARGET static void attend_span(const attention_head *head, const float *queries, size_t count, size_t first,
                               size_t keys, float *results) {
    for (size_t done = 0; done < count;) {
        const float *next = queries + done * head->size;
        float *result = results + done * span_result_size(head->size);
        size_t now = size_min(count - done == 4 ? 2 : SPAN_QUERIES, count - done);
        if (now == SPAN_QUERIES)
            attend_few(SPAN_QUERIES, head, next, done, first, keys, result);
        else if (now == 2)
            attend_few(2, head, next, done, first, keys, result);
        else
            attend_few(1, head, next, done, first, keys, result);
        done += now;
    }
}

TARGET static void softmax(float *scores, size_t keys) {
    size_t whole = keys - keys % LANES;
    float last[LANES];
    for (size_t i = 0; i < LANES; i++)
        last[i] = whole + i < keys ? scores[whole + i] : -__builtin_inff();
    vector lanes = higher(splat(LOWEST_SCORE), load(last));
    for (size_t i = 0; i < whole; i += LANES)
        lanes = higher(lanes, load(scores + i));
    float highest = highest_lane(lanes);
    vector last_weights = weight_of(load(last) - highest);
    vector total = last_weights;
    for (size_t i = 0; i < whole; i += LANES) {
        store(scores + i, weight_of(load(scores + i) - highest));
        total += load(scores + i);
    }
    float inverse = 1 / sum_of(total);
    for (size_t i = 0; i < whole; i += LANES)
        store(scores + i, load(scores + i) * inverse);
    store_up_to(scores + whole, last_weights * inverse, keys - whole);
}
