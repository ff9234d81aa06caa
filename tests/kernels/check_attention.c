/* Every variant of attention against float64, between guard pages. */
#include "check.h"

#include "base/checked.h"
#include "kernels/attention/attention.h"

#include <math.h>
#include <stdio.h>

enum {
    LARGEST_HEAD = 80,
    MOST_KEYS = 3 * SPAN_KEYS,
    MOST_SPAN_QUERIES = 7
};

extern const attention_variant attention_wide;

typedef struct cache {
    attention_head head;
    fenced keys;
    fenced values;
} cache;

static float uniform(void) {
    return (float)check_random() * 0x1p-31F - 1;
}

static cache make_cache(size_t keys, size_t size, float softcap, placement where) {
    cache made = {.keys = fenced_create(NULL, keys * size * sizeof(float), where),
                  .values = fenced_create(NULL, keys * size * sizeof(float), where)};
    for (size_t i = 0; i < keys * size; i++) {
        ((float *)made.keys.bytes)[i] = uniform();
        ((float *)made.values.bytes)[i] = uniform();
    }
    made.head =
        (attention_head){(const float *)made.keys.bytes, (const float *)made.values.bytes, size, .softcap = softcap};
    return made;
}

/* Returns whether all their guard bytes were intact. */
static bool release(cache *made, fenced *queries, fenced *results) {
    bool intact = fenced_release(&made->keys);
    intact &= fenced_release(&made->values);
    intact &= fenced_release(queries);
    return fenced_release(results) && intact;
}

/* For the query at `index`. Its elements, and the result's, are `stride` apart. */
static bool is_right(const attention_head *head, size_t index, const float *query, const float *result, size_t stride,
                     size_t first, size_t end) {
    double scores[MOST_KEYS];
    double highest = -INFINITY;
    double total = 0;
    for (size_t key = first; key < end; key++) {
        double score = 0;
        for (size_t i = 0; i < head->size; i++)
            score += (double)query[i * stride] * head->keys[key * head->size + i];
        scores[key] = head->softcap != 0 ? head->softcap * tanh(score / head->softcap) : score;
        for (const score_term *term = head->terms; term < head->terms + head->term_count; term++) {
            float value = term->values[index * term->stride + key];
            scores[key] = term->replaces && value != 0 ? value : scores[key] + value;
        }
        highest = fmax(highest, scores[key]);
    }
    for (size_t key = first; key < end; key++)
        total += scores[key] = exp(scores[key] - highest);
    /* A float32 score is only so exact, and its error is that of a weight. */
    double tolerance = 2e-6 * (1 + fabs(highest));
    for (size_t key = first; head->scores && key < end; key++)
        if (!(fabs(head->scores[index * head->score_stride + key] - scores[key] / total) <= tolerance))
            return false;
    for (size_t i = 0; i < head->size; i++) {
        double expected = 0;
        for (size_t key = first; key < end; key++)
            expected += scores[key] / total * head->values[key * head->size + i];
        if (isnan(expected) ? !isnan(result[i * stride]) : !(fabs(result[i * stride] - expected) <= tolerance)) {
            printf("element %zu of %zu over keys %zu to %zu is %.9g, not %.9g\n", i, head->size, first, end,
                   result[i * stride], expected);
            return false;
        }
    }
    return true;
}

/* Large queries make scores whose exponentials would overflow without their maximum. */
static float query_element(size_t round) {
    return uniform() * (round % 5 ? 1.0F : 40.0F);
}

static bool blocks_with_windows_and_ragged_sizes(const attention_variant *variant) {
    static float queries[LARGEST_HEAD * BLOCK_QUERIES];
    bool passed = true;
    for (size_t round = 0; round < 40; round++) {
        size_t size = 1 + check_random() % LARGEST_HEAD;
        size_t group = 1 + check_random() % 4;
        int32_t past = (int32_t)(check_random() % 120);
        int32_t window = round % 2 ? 1 + (int32_t)(check_random() % 60) : INT32_MAX;
        query_block block = {.count = round % 3 ? 1 + check_random() % BLOCK_QUERIES : BLOCK_QUERIES};
        for (size_t i = 0; i < block.count; i++) {
            block.end[i] = past + 1 + (int32_t)(i / group);
            block.first[i] = block.end[i] > window ? block.end[i] - window : 0;
        }
        for (size_t i = 0; i < size * BLOCK_QUERIES; i++)
            queries[i] = query_element(round);
        placement where = round % 4 < 2 ? AT_LAST_FENCE : AT_FIRST_FENCE;
        size_t keys = (size_t)block.end[block.count - 1];
        cache made = make_cache(keys, size, round % 7 < 2 ? 3 : 0, where);
        /* Only the last queries see the last key, and only they may suffer from it. */
        if (round % 10 == 9)
            ((float *)made.keys.bytes)[(keys - 1) * size] = NAN;
        fenced given = fenced_create(queries, size * BLOCK_QUERIES * sizeof(float), where);
        fenced results = fenced_create(NULL, size * BLOCK_QUERIES * sizeof(float), where);
        block.queries = (const float *)given.bytes;
        block.results = (float *)results.bytes;
        variant->attend_block(&made.head, &block);
        for (size_t i = 0; passed && i < block.count; i++)
            passed = is_right(&made.head, i, queries + i, block.results + i, BLOCK_QUERIES, (size_t)block.first[i],
                              (size_t)block.end[i]);
        passed &= release(&made, &given, &results);
    }
    return passed;
}

static bool spans_that_are_joined(const attention_variant *variant) {
    bool passed = true;
    for (size_t round = 0; round < 60; round++) {
        size_t size = round % 4 ? 1 + check_random() % LARGEST_HEAD : 64;
        size_t count = 1 + round % MOST_SPAN_QUERIES;
        size_t keys = 1 + check_random() % MOST_KEYS;
        size_t first = round % 2 ? check_random() % keys : 0;
        size_t spans = (keys - first + SPAN_KEYS - 1) / SPAN_KEYS;
        size_t stride = count * span_result_size(size);
        placement where = round % 4 < 2 ? AT_LAST_FENCE : AT_FIRST_FENCE;
        cache made = make_cache(keys, size, round % 3 ? 0 : 3, where);
        fenced given = fenced_create(NULL, count * size * sizeof(float), where);
        fenced results = fenced_create(NULL, spans * stride * sizeof(float), where);
        float *queries = (float *)given.bytes;
        for (size_t i = 0; i < count * size; i++)
            queries[i] = query_element(round);
        if (round % 10 == 9)
            queries[0] = NAN;
        for (size_t span = 0, start = first; span < spans; span++, start += SPAN_KEYS)
            variant->attend_span(&made.head, queries, count, start, size_min(SPAN_KEYS, keys - start),
                                 (float *)results.bytes + span * stride);
        for (size_t i = 0; passed && i < count; i++) {
            float output[LARGEST_HEAD];
            attention_join_spans((float *)results.bytes + i * span_result_size(size), spans, stride, size, output);
            passed = is_right(&made.head, i, queries + i * size, output, 1, first, keys);
        }
        passed &= release(&made, &given, &results);
    }
    return passed;
}

/* A bias, a mask that all queries share and that hides whole tiles, and a mask that replaces. All show the last key. */
static void add_terms(attention_head *head, size_t count, size_t keys, fenced *out_terms) {
    head->term_count = MOST_SCORE_TERMS;
    for (size_t i = 0; i < MOST_SCORE_TERMS; i++) {
        size_t floats = (i == 1 ? 1 : count) * keys;
        out_terms[i] = fenced_create(NULL, floats * sizeof(float), AT_LAST_FENCE);
        float *values = (float *)out_terms[i].bytes;
        for (size_t j = 0; j < floats; j++) {
            bool hides = j % keys + 1 < keys && (i == 1 ? j < keys / 2 : check_random() % 4 == 0);
            values[j] = i == 0 ? uniform() : !hides ? 0 : i == 1 ? -10000 : -INFINITY;
        }
        head->terms[i] = (score_term){values, i == 1 ? 0 : keys, i == 2};
    }
}

static bool masks_biases_and_stored_weights(const attention_variant *variant) {
    static float queries[LARGEST_HEAD * BLOCK_QUERIES], results[LARGEST_HEAD * BLOCK_QUERIES];
    bool passed = true;
    for (size_t round = 0; round < 40; round++) {
        bool is_span = round % 2;
        size_t size = 1 + check_random() % LARGEST_HEAD;
        size_t keys = 1 + check_random() % (is_span ? SPAN_KEYS : MOST_KEYS);
        size_t count = 1 + check_random() % (is_span ? MOST_SPAN_QUERIES : BLOCK_QUERIES);
        cache made = make_cache(keys, size, 0, AT_LAST_FENCE);
        fenced buffers[MOST_SCORE_TERMS + 1] = {fenced_create(NULL, count * keys * sizeof(float), AT_LAST_FENCE)};
        query_block block = {.queries = queries, .results = results, .count = count};
        add_terms(&made.head, count, keys, buffers + 1);
        made.head.scores = round % 4 < 2 ? (float *)buffers[0].bytes : NULL;
        made.head.score_stride = keys;
        for (size_t i = 0; i < size * BLOCK_QUERIES; i++) {
            queries[i] = uniform();
            block.end[i % BLOCK_QUERIES] = (int32_t)keys;
        }
        if (is_span)
            variant->attend_span(&made.head, queries, count, 0, keys, results);
        else
            variant->attend_block(&made.head, &block);
        for (size_t i = 0; passed && i < count; i++) {
            float output[LARGEST_HEAD];
            if (made.head.scores)
                variant->softmax(made.head.scores + i * keys, keys);
            if (is_span)
                attention_join_spans(results + i * span_result_size(size), 1, 0, size, output);
            passed = is_span ? is_right(&made.head, i, queries + i * size, output, 1, 0, keys)
                             : is_right(&made.head, i, queries + i, results + i, BLOCK_QUERIES, 0, keys);
        }
        passed &= release(&made, &buffers[0], &buffers[1]);
        passed &= fenced_release(&buffers[2]);
        passed &= fenced_release(&buffers[3]);
    }
    return passed;
}

static void check_variant(const attention_variant *variant) {
    static const struct {
        const char *name;
        bool (*run)(const attention_variant *variant);
    } checks[] = {{NAMED(blocks_with_windows_and_ragged_sizes)},
                  {NAMED(spans_that_are_joined)},
                  {NAMED(masks_biases_and_stored_weights)}};
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (check_can_run(variant->isa, checks[i].name))
            check_record(variant->isa, checks[i].name, checks[i].run(variant));
}

int main(void) {
    for (const attention_variant *const *variant = attention_variants; *variant; variant++)
        check_variant(*variant);
    check_variant(&attention_wide);
    return check_finish();
}
