/* One output's findings over all the samples. */
#ifndef RABBET_ANALYSIS_TALLY_H
#define RABBET_ANALYSIS_TALLY_H

#include "analysis/judge.h"

/** Zero is an output that has not been checked. */
typedef struct output_tally {
    finding worst;
    char worst_sample[sizeof(((sample *)NULL)->name)];
    /** The largest error, the relative L2 and the cosine of each sample. */
    double *measures[3];
    size_t count;
    /** As a finding has it, of any sample. */
    bool has_values;
} output_tally;

rabbet_status tally_add(output_tally *tally, const finding *result, const char *sample_name, arena *memory,
                        rabbet_error *error);
/** The worst sample's figures, and the medians. NULL when memory has run out. */
json_t *tally_to_json(output_tally *tally, const char *name);

/** Sorts the values. There is at least one. */
double median_of(double *values, size_t count);

#endif
