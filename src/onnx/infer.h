/* Inferring the type and the shape of every value. */
#ifndef RABBET_ONNX_INFER_H
#define RABBET_ONNX_INFER_H

#include "onnx/graph.h"

/**
 * Works through the whole model from its inputs and constants, numbers the nodes, and clears their marks.
 *
 * What cannot be inferred is taken from the file's declarations, or stays unknown. Declared sizes often date from the
 * inputs that a model was traced with, so they count only for a node whose sizes cannot change between runs.
 */
void onnx_infer(onnx_model *model);

/** The same for the outputs of one node. */
void onnx_infer_node(onnx_model *model, onnx_node *node);

/**
 * Reads the axes that a node has in its attribute "axes" or, in later opsets, in its second input. The count is 0 if
 * it has neither. False if they are not known.
 */
bool onnx_read_axes(const onnx_node *node, int64_t out_axes[ONNX_MOST_AXES], size_t *out_count);

#endif
