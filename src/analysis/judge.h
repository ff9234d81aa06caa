/* Whether outputs agree, and by how much they do not. */
#ifndef RABBET_ANALYSIS_JUDGE_H
#define RABBET_ANALYSIS_JUDGE_H

#include "analysis/study.h"
#include "tensor/compare.h"

typedef struct standard {
    const rabbet_check_options *check;
    /** The lower of the subject's precision and the reference's. */
    const char *precision;
    /** The subject or the reference computes in integers what the other does in floats. */
    bool is_quantised;
    /** What is expected was stored, perhaps without a batch of 1. */
    bool forgives_batch;
} standard;

typedef struct finding {
    comparison measures;
    tolerance allowed;
    bool passed;
    /** The output is of integers with no scale, so no noise excuses a difference. */
    bool is_exact;
    /** Something that is expected is finite and not zero. */
    bool has_values;
    /* From weigh_against_noise. */
    double noise;
    bool is_random;
    char verdict[640];
} finding;

/** `info` has the scales of `actual`, if it is quantised; it may be NULL. */
rabbet_status judge_output(const standard *rule, const rabbet_port *info, const rabbet_tensor *actual,
                           const rabbet_tensor *expected, finding *out_finding, rabbet_error *error);

/** The lower of two precisions. */
const char *lower_precision(const trial *one, const trial *other);

/** As float32, by the port's scales if it has them. `info` may be NULL. */
rabbet_status tensor_to_real(const rabbet_port *info, const rabbet_tensor *tensor, rabbet_tensor **out_real,
                             rabbet_error *error);

/** How the reference differs from itself on one sample. Zero is not yet measured. */
typedef struct self_noise {
    bool is_measured;
    /** Some output differs when the reference merely runs again. */
    bool is_random;
    /** From an output's name to its output_noise. */
    name_map by_output;
    arena memory;
} self_noise;

void self_noise_clear(self_noise *noise);
#define self_noise_auto self_noise __attribute__((cleanup(self_noise_clear)))

/**
 * For a finding that failed: measures the noise unless that has been done, and says in the verdict if the difference is
 * within it. That passes, unless the model is random or the caller gave a tolerance. With no reference, it does
 * nothing.
 */
rabbet_status weigh_against_noise(study *work, const tensor_set *inputs, const char *output, self_noise *noise,
                                  finding *result, rabbet_error *error);

/** [{node, op}] for the nodes of an ONNX model that draw random numbers. NULL when memory has run out. */
json_t *list_random_nodes(study *work);

#endif
