/* What the driver times: one model, through rabbet or on a vendor directly. A subject exits when anything fails. */
#ifndef RABBET_BENCH_SUBJECT_H
#define RABBET_BENCH_SUBJECT_H

#include "measure.h"
#include "rabbet/tensor.h"

#include <stdbool.h>

enum {
    MOST_INPUTS = 24
};

typedef struct workload {
    /** A backend's name for rabbet, and the path of its library for a vendor. */
    const char *runtime;
    const char *model;
    int threads;
    const char *input_names[MOST_INPUTS];
    rabbet_tensor inputs[MOST_INPUTS];
    size_t input_count;
    /** The output that is fed back to the last input, or NULL. */
    const char *state_output;
    /** Float32. */
    const char *output_name;
    /** Without data when the subject is to provide the memory. */
    rabbet_tensor output;
} workload;

void subject_load_runtime(const workload *job);
/** All that comes before binding and running. */
void subject_open(const workload *job);
void subject_bind(const workload *job);
/** Returns the output's elements. */
const float *subject_run(const workload *job);

#endif
