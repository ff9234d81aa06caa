/* Finding where in an ONNX model a disagreement starts. */
#ifndef RABBET_ANALYSIS_LOCATE_H
#define RABBET_ANALYSIS_LOCATE_H

#include "analysis/judge.h"

/** A run that went wrong. */
typedef struct fault_case {
    tensor_set inputs;
    /** The names of the outputs that differ. It is empty if the run itself failed. */
    name_map outputs;
} fault_case;

/**
 * For a run in which a trial with `settings` differs from the reference, or crashes. The result is {node, op,
 * method, part: [{node, op}], part_size, reproduces}. `repro_dir` may be NULL. RABBET_NOT_FOUND says why no node can be
 * named.
 */
rabbet_status locate_divergence(study *work, const trial_settings *settings, const standard *rule,
                                const fault_case *fault, const char *repro_dir, json_t **out_found,
                                rabbet_error *error);

/** Runs an edited copy of the model once, uncached and unchecked, keeping every position of a decoder. */
rabbet_status run_variation(const trial_settings *settings, onnx_model *model, const tensor_set *inputs, arena *memory,
                            tensor_set *outputs, rabbet_error *error);

#endif
