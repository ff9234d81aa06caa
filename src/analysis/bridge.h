/* Between two models that compute one thing in different layouts and types. */
#ifndef RABBET_ANALYSIS_BRIDGE_H
#define RABBET_ANALYSIS_BRIDGE_H

#include "analysis/judge.h"

typedef struct bridge {
    const rabbet_verify_options *options;
    const signature *own;
    const signature *other;
} bridge;

rabbet_status bridge_check(const rabbet_verify_options *options, rabbet_error *error);

/** A sample, in the model's own layout, as either the subject or the other model takes it. */
rabbet_status bridge_inputs(const bridge *sides, bool for_other, const tensor_set *raw, tensor_set *inputs,
                            rabbet_error *error);

/** The other model's outputs as real numbers, under this one's names and in the shapes of its `outputs`. */
rabbet_status bridge_outputs(const bridge *sides, const tensor_set *outputs, const tensor_set *others,
                             tensor_set *expected, rabbet_error *error);

#endif
