/* The chances with which tokens are drawn, against those that sorting gives. */
#include "base/random.h"
#include "generate/sampler.h"
#include "kernels/softmax/softmax.h"
#include "support/suite.h"

enum {
    /** Several blocks, and part of another. */
    WORDS = 3 * SOFTMAX_BLOCK + 37,
    DRAWS = 30000
};

static float logits[WORDS];
static const int64_t earlier[] = {1, 1, 700, 9, WORDS + 5};

/* A few likely tokens, of which two tie, and a long tail with some that are ruled out. */
static void make_logits(void) {
    uint64_t state = 7;
    for (size_t i = 0; i < WORDS; i++)
        logits[i] = i % 50 == 3 ? -INFINITY : (float)(-1.5 * log(1 + WORDS * next_fraction(&state))) + 2;
    logits[1] = 2.5F;
    logits[700] = logits[WORDS - 1] = 1;
}

static void find_chances(const sampling *settings, double *chances) {
    static double weights[WORDS];
    double largest = 0;
    for (size_t i = 0; i < WORDS; i++) {
        double penalty = i == 1 || i == 700 || i == 9 ? settings->repeat_penalty : 1;
        weights[i] = exp((logits[i] < 0 ? logits[i] * penalty : logits[i] / penalty) / settings->temperature);
        largest = fmax(largest, weights[i]);
    }
    static double above[WORDS];
    double total = 0;
    for (size_t i = 0; i < WORDS; i++) {
        size_t rank = 0;
        above[i] = 0;
        for (size_t j = 0; j < WORDS; j++) {
            rank += weights[j] > weights[i];
            above[i] += weights[j] > weights[i] ? weights[j] : 0;
        }
        total += chances[i] = !settings->top_k || rank < settings->top_k ? weights[i] : 0;
    }
    double kept = 0;
    for (size_t i = 0; i < WORDS; i++) {
        bool is_kept = (!above[i] || above[i] < settings->top_p * total) && weights[i] >= settings->min_p * largest;
        kept += chances[i] *= is_kept;
    }
    for (size_t i = 0; i < WORDS; i++)
        chances[i] /= kept;
}

TEST(test_tokens_are_drawn_with_the_chances_that_each_setting_gives) {
    static const sampling cases[] = {{1, 1, 0, 1, 0},    {1, 0.6, 0, 1, 0},        {1, 2, 2, 1, 0},
                                     {1, 1.5, 40, 1, 0}, {1, 1, 0, 0.8, 0},        {1, 3, 0, 0.3, 0},
                                     {1, 1, 0, 0, 0},    {1, 1, 0, 1, 0.05},       {1, 2, 30, 0.7, 0.1},
                                     {1.8, 1, 0, 1, 0},  {1, 1, 9999, 0.95, 0.001}};
    make_logits();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        static double chances[WORDS];
        size_t counts[WORDS] = {0};
        sampler chooser = {.settings = cases[i], .random_state = i};
        find_chances(&cases[i], chances);
        for (int draw = 0; draw < DRAWS; draw++) {
            int64_t id;
            expect_ok(sampler_choose(&chooser, logits, WORDS, earlier, COUNT_OF(earlier), &id, &test->error));
            expect_that(chances[id] > 0, "case %zu drew token %d, which it rules out", i, (int)id);
            counts[id]++;
        }
        buffer_free(&chooser.scratch);
        /* Pearson's test, with the rare tokens in groups that expect at least ten draws. */
        double squares = 0, groups = 0, expected = 0, seen = 0;
        for (size_t id = 0; id < WORDS; id++) {
            expected += chances[id] * DRAWS;
            seen += (double)counts[id];
            if (expected < 10)
                continue;
            squares += (seen - expected) * (seen - expected) / expected;
            groups++;
            expected = seen = 0;
        }
        expect_that(squares < groups + 4 * sqrt(2 * groups), "case %zu: chi-squared is %g over %g groups", i, squares,
                    groups);
    }
}

TEST(test_greedy_takes_the_first_of_the_highest_and_refuses_nan) {
    sampler chooser = {.settings = {.repeat_penalty = 1, .top_p = 1}};
    int64_t id;
    make_logits();
    logits[300] = logits[301] = logits[WORDS - 1] = 9;
    expect_ok(sampler_choose(&chooser, logits, WORDS, NULL, 0, &id, &test->error));
    assert_int_equal(id, 300);
    expect_failure(sampler_choose(&chooser, (float[]){NAN, NAN}, 2, NULL, 0, &id, &test->error), RABBET_RUN_FAILED,
                   "not finite");
    buffer_free(&chooser.scratch);
}

TEST(test_each_variant_weighs_blocks_as_the_c_library_does) {
    softmax_weights weights = {.top = 2.5F, .scale = 0.7F, .floor = -6};
    make_logits();
    for (const softmax_variant *const *variant = softmax_variants; *variant; variant++) {
        for (size_t count = 1; isa_supported((*variant)->isa) && count <= WORDS; count += 67) {
            float maxima[WORDS / SOFTMAX_BLOCK + 1], masses[COUNT_OF(maxima)];
            (*variant)->maxima(logits, count, maxima);
            (*variant)->masses(logits, count, maxima, weights, masses);
            for (size_t start = 0; start < count; start += SOFTMAX_BLOCK) {
                double highest = -INFINITY, mass = 0;
                for (size_t i = start; i < size_min(count, start + SOFTMAX_BLOCK); i++) {
                    highest = fmax(highest, logits[i]);
                    mass += logits[i] >= weights.floor ? exp((double)(logits[i] - weights.top) * weights.scale) : 0;
                }
                expect(maxima[start / SOFTMAX_BLOCK] == highest &&
                       fabs(masses[start / SOFTMAX_BLOCK] - mass) <= 1e-5 * mass);
            }
        }
    }
}
