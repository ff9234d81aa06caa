/* Gathering findings. */
#include "analysis/tally.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double or_infinite(double value) {
    return isnan(value) ? INFINITY : value;
}

/* NaN is a sample whose shape differs. No tolerance passes that, so it outweighs every number. */
static double larger(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

static void note_extremes(comparison *extremes, const comparison *found) {
    extremes->max_abs = larger(extremes->max_abs, found->max_abs);
    extremes->mean_abs = larger(extremes->mean_abs, found->mean_abs);
    extremes->rel_l2 = larger(extremes->rel_l2, found->rel_l2);
    extremes->cosine = -larger(-extremes->cosine, -found->cosine);
    extremes->passing_absolute = larger(extremes->passing_absolute, found->passing_absolute);
}

rabbet_status tally_add(output_tally *tally, const finding *result, const char *sample_name, arena *memory,
                        rabbet_error *error) {
    const comparison *found = &result->measures;
    const double values[] = {or_infinite(found->max_abs), or_infinite(found->rel_l2),
                             isnan(found->cosine) ? 0 : found->cosine};
    bool is_worse =
        result->passed == tally->worst.passed ? values[1] > or_infinite(tally->worst.measures.rel_l2) : !result->passed;
    if (!tally->count || is_worse) {
        tally->worst = *result;
        snprintf(tally->worst_sample, sizeof tally->worst_sample, "%s", sample_name);
    }
    if (!tally->count)
        tally->extremes = *found;
    note_extremes(&tally->extremes, found);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        tally->measures[i] = arena_grow(memory, tally->measures[i], tally->count, sizeof(double));
        if (!tally->measures[i])
            return fail_memory(error);
        tally->measures[i][tally->count] = values[i];
    }
    tally->count++;
    tally->has_values |= result->has_values;
    tally->is_random |= result->is_random;
    return RABBET_OK;
}

static int compare_doubles(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

double median_of(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double round_up_to_digits(double value, int digits) {
    char text[64];
    snprintf(text, sizeof text, "%.*e", digits - 1, value);
    double nearest = strtod(text, NULL);
    if (!(nearest < value))
        return nearest;
    snprintf(text, sizeof text, "%.*e", digits - 1, nearest + pow(10, floor(log10(value)) - (digits - 1)));
    return strtod(text, NULL);
}

json_t *tally_to_json(output_tally *tally, const char *name) {
    const finding *worst = &tally->worst;
    const comparison *found = &tally->extremes;
    double passing = round_up_to_digits(found->passing_absolute, REPORT_DIGITS);
    json_t *median = json_pack("{s:o, s:o, s:o}", "max_abs", json_measure(median_of(tally->measures[0], tally->count)),
                               "rel_l2", json_measure(median_of(tally->measures[1], tally->count)), "cosine",
                               json_measure(median_of(tally->measures[2], tally->count)));
    return json_pack("{s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:I, s:o, s:o, s:o, s:I, s:o, s:o, s:o}", "name", name,
                     "passed", worst->passed, "max_abs", json_measure(found->max_abs), "mean_abs",
                     json_measure(found->mean_abs), "rel_l2", json_measure(found->rel_l2), "cosine",
                     json_measure(found->cosine), "verdict", json_readable(worst->verdict), "worst_index",
                     (json_int_t)worst->measures.worst_index, "passing_atol", json_measure(passing), "atol",
                     json_measure(worst->allowed.absolute), "rtol", json_measure(worst->allowed.relative), "steps",
                     (json_int_t)worst->allowed.steps, "noise", worst->noise ? json_measure(worst->noise) : json_null(),
                     "sample", json_readable(tally->worst_sample), "median", median);
}
