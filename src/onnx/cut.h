/* Opening a model up in order to look inside it. Each call edits the main graph of a model that was just read. */
#ifndef RABBET_ONNX_CUT_H
#define RABBET_ONNX_CUT_H

#include "onnx/graph.h"
#include "tensor/tensor_set.h"

/** Makes the value an output, whose type a vendor is to work out, unless it is one already. */
void onnx_expose(onnx_model *model, onnx_value *value);

/** Exposes every named tensor that a node computes. The model's types have been inferred. */
void onnx_expose_all(onnx_model *model);

/** What the name of an input's copy starts with. */
#define ONNX_INPUT_COPY_PREFIX "rabbet/input/"

/** Adds an output that copies each input which is neither `given` nor a weight. */
void onnx_expose_inputs(onnx_model *model, const tensor_set *given);

/**
 * Keeps the nodes `first` to `last`, counted from 0, with the constants that they need. `values` has the graph's inputs
 * and all that its nodes give. The part's inputs and outputs take their types from there. Its outputs are those of the
 * last node, and whatever later nodes read.
 */
rabbet_status onnx_cut(onnx_model *model, size_t first, size_t last, const tensor_set *values, rabbet_error *error);

#endif
