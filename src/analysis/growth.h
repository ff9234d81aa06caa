/* Where the error of a converted model grows. */
#ifndef RABBET_ANALYSIS_GROWTH_H
#define RABBET_ANALYSIS_GROWTH_H

#include "analysis/study.h"

/**
 * Compares the inner tensors that the subject and the other model have under the same names. The result is {layers:
 * [{node, op, tensor, rel_l2, growth}], compared}, with the other model's nodes that add most to the relative L2.
 * RABBET_NOT_FOUND says why there is none.
 */
rabbet_status find_error_growth(study *work, const trial_settings *settings, const tensor_set *inputs,
                                const tensor_set *other_inputs, json_t **out_found, rabbet_error *error);

#endif
