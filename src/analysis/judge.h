/* Whether outputs agree, and by how much they do not. */
#ifndef RABBET_ANALYSIS_JUDGE_H
#define RABBET_ANALYSIS_JUDGE_H

#include "analysis/study.h"
#include "tensor/compare.h"

/** How far the two sides may be apart because one rounds to integers what the other does not, or not alike. */
typedef enum quantisation {
    NOT_QUANTISED,
    QUANTISED_FINELY,
    /** Activations behind float ports, whose scales one outlier decides, or weights of fewer than 8 bits. */
    QUANTISED_COARSELY
} quantisation;

typedef struct standard {
    const rabbet_check_options *check;
    /** The lower of the subject's precision and the reference's. */
    const char *precision;
    quantisation quantisation;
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
    /** A slight change of the inputs moves the reference as far, or changes its shape or its integers. */
    bool is_unsteady;
    char verdict[640];
} finding;

/** `info` has the scales of `actual`, if it is quantised; it may be NULL. */
rabbet_status judge_output(const standard *rule, const rabbet_port *info, const rabbet_tensor *actual,
                           const rabbet_tensor *expected, finding *out_finding, rabbet_error *error);

/** The precision to hold results to: the backend's own, or that of the 16-bit floats inside the model. */
const char *precision_of_results(const char *precision, unsigned rounding);
/** The lower of two trials' precisions. */
const char *lower_precision(const trial *one, const trial *other);

/** As float32, by the port's scales if it has them. `info` may be NULL. */
rabbet_status tensor_to_real(const rabbet_port *info, const rabbet_tensor *tensor, rabbet_tensor **out_real,
                             rabbet_error *error);

/** How the reference differs from itself on one sample. Zero is not yet measured. */
typedef struct self_noise {
    bool is_measured;
    /** Every run of that measurement succeeded. */
    bool is_complete;
    /** Some output differs when the reference merely runs again. */
    bool is_random;
    /** From an output's name to its output_noise. */
    name_map by_output;
    arena memory;
} self_noise;

void self_noise_clear(self_noise *noise);
#define self_noise_auto self_noise __attribute__((cleanup(self_noise_clear)))

enum {
    NO_JITTER = -1
};

/** The reference whose noise is measured, and the tolerances that the caller gave. */
typedef struct noise_source {
    /** `round` is NO_JITTER for the reference itself. Otherwise an ONNX model has been through jitter_model. */
    rabbet_status (*run)(void *user, int round, const tensor_set *inputs, tensor_set *outputs, rabbet_error *error);
    void *user;
    const rabbet_check_options *check;
} noise_source;

noise_source study_noise_source(study *work);

/** Changes the last bits of the model's small weights, and writes it into its own memory. `folder` has its external
 * data. */
rabbet_status jitter_model(onnx_model *model, const char *folder, int round, mapping *out_file, rabbet_error *error);

/**
 * For a finding that failed: measures the noise unless that has been done, and says in the verdict if the difference is
 * within it. That passes, unless the model is random or the caller gave a tolerance. With no reference, it does
 * nothing.
 */
rabbet_status weigh_against_noise(const noise_source *reference, const tensor_set *inputs, const char *output,
                                  self_noise *noise, finding *result, rabbet_error *error);

bool draws_random_numbers(const onnx_node *node);
/** [{node, op}] for the nodes of an ONNX model that draw random numbers. NULL when memory has run out. */
json_t *list_random_nodes(study *work);

#endif
