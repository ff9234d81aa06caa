/* Making up inputs, in several sets that between them reach what mild random numbers miss. */
#ifndef RABBET_ANALYSIS_GENERATE_H
#define RABBET_ANALYSIS_GENERATE_H

#include "analysis/study.h"

enum {
    SET_MILD,
    SET_TIES,
    SET_LARGE,
    SET_POSITIVE,
    GENERATED_SETS
};

const char *generated_set_name(size_t set);

/** Whether something can run the inputs. */
typedef rabbet_status input_test(void *user, const tensor_set *inputs, rabbet_error *error);

typedef struct input_maker {
    const port_list *ports;
    /** The names of the inputs that need no value. */
    const name_map *optional_inputs;
    /** The model, which tells what its integers are for; or NULL. */
    const onnx_model *onnx;
    uint64_t seed;
    /** Counts from 1 the choice of dynamic sizes that has worked, and is 0 until one has. */
    size_t sizes_that_work;
} input_maker;

/**
 * Adds the inputs that are missing, trying sizes until `test` passes. Once some sizes have worked, no others are tried.
 * RABBET_RUN_FAILED has the test's first complaint.
 */
rabbet_status generate_inputs(input_maker *maker, size_t set, input_test *test, void *user, tensor_set *inputs,
                              rabbet_error *error);

/** The same for a sample of a study. One that does not run holds values that the model does not take, and is
 * SAMPLE_SKIPPED. */
rabbet_status generate_sample(study *work, const trial *opened, size_t index, input_test *test, void *user,
                              sample *item, rabbet_error *error);

#endif
