/* What the fusions into a packed product share. */
#ifndef RABBET_REWRITE_FUSE_AROUND_PRODUCTS_H
#define RABBET_REWRITE_FUSE_AROUND_PRODUCTS_H

#include "kernels/matmul/matmul.h"
#include "onnx/operators/operators.h"
#include "onnx/pattern.h"

#define PRODUCT OWN_DOMAIN ".PackedMatMul"
/** The attributes of any product that has no activation at its end. */
#define PRODUCT_FORMAT                                                                                       \
    "offset=* columns=* depth=* kind=* bits=* run_depth=* has_zero_points=* has_narrow_scales=* is_gated=* " \
    "rounds_input=* activation=*"

/**
 * Adds a product like `old` that gives `result`. Its inputs are those that the pattern binds under the operator's own
 * names for them, so a pattern leaves out an input by calling it something else.
 */
onnx_node *remake_product(onnx_model *model, const onnx_match *match, const onnx_node *old, onnx_value *result);

/** Of the one node that an activation is, or that is its curve. */
product_activation activation_of(const onnx_node *node);
extern const onnx_pattern activation_pattern;

/** Makes one product of the three that give an attention its queries, keys and values. */
void join_projections(onnx_model *model);

#endif
