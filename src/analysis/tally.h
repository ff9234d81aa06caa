/* One output's findings over all the samples. */
#ifndef RABBET_ANALYSIS_TALLY_H
#define RABBET_ANALYSIS_TALLY_H

#include "analysis/judge.h"

/** Zero is an output that has not been checked. */
typedef struct output_tally {
    /** Of the sample that fails, or else passes, with the highest relative L2. */
    finding worst;
    char worst_sample[sizeof(((sample *)NULL)->name)];
    /** Each measure at its own worst, which may be in any sample. Only the measures are set. */
    comparison extremes;
    /** The largest error, the relative L2 and the cosine of each sample. */
    double *measures[3];
    size_t count;
    /** Some sample expects a value that is finite and not zero. */
    bool has_values;
    /** The reference differs from itself on some sample. */
    bool is_random;
} output_tally;

rabbet_status tally_add(output_tally *tally, const finding *result, const char *sample_name, arena *memory,
                        rabbet_error *error);
/** The extremes, the medians and the worst sample's verdict. NULL when memory has run out. */
json_t *tally_to_json(output_tally *tally, const char *name);

/** The least number of `digits` significant digits that is not below `value`, so that a printed tolerance passes. */
double round_up_to_digits(double value, int digits);

/** Sorts the values. There is at least one. */
double median_of(double *values, size_t count);

#endif
