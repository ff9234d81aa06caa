/* Making up inputs, in several sets that between them reach what mild random numbers miss. */
#ifndef RABBET_ANALYSIS_GENERATE_H
#define RABBET_ANALYSIS_GENERATE_H

#include "analysis/study.h"

enum {
    GENERATED_SETS = 4
};

const char *generated_set_name(size_t set);

/** Whether something can run the inputs. */
typedef rabbet_status input_test(void *user, const tensor_set *inputs, rabbet_error *error);

/**
 * Completes a sample that is to be generated, trying sizes until `test` passes. A set that it fails at a size that has
 * worked before holds values that the model does not take, and is SAMPLE_SKIPPED.
 */
rabbet_status generate_sample(study *work, const trial *opened, size_t index, input_test *test, void *user,
                              sample *item, rabbet_error *error);

#endif
