/* Models that are made from an ONNX model in order to look inside it. Each borrows from the original, unchanged. */
#ifndef RABBET_ANALYSIS_ONNX_PARTS_H
#define RABBET_ANALYSIS_ONNX_PARTS_H

#include "formats/onnx_index.h"
#include "tensor/tensor_set.h"

/** {node, op}. A node without a name goes by its first output. */
json_t *node_to_json(const Onnx__Node *node);

/** An object whose keys are the names that the node reads, those that its subgraphs do included. */
json_t *node_reads(Onnx__Node *node);

/** The same graph, with each node after those that it reads. Runtimes take graphs that are not. */
rabbet_status onnx_sort_nodes(const Onnx__Model *whole, arena *memory, Onnx__Model **out_model, rabbet_error *error);

/** The same graph, with every tensor that a node gives as an output. */
rabbet_status onnx_expose_all(const Onnx__Model *whole, arena *memory, Onnx__Model **out_model, rabbet_error *error);

/** What the name of an input's copy starts with. */
#define INPUT_COPY_PREFIX "rabbet/input/"

/** Adds to an exposed model an output that copies each input which is neither `given` nor a weight. */
rabbet_status onnx_expose_inputs(Onnx__Model *exposed, const tensor_set *given, arena *memory, rabbet_error *error);

/**
 * Nodes `first` to `last`, with the constants that they need. `values` has the graph's inputs and all that its nodes
 * give. The part's inputs and outputs take their types from there; its outputs are what later nodes read, or nothing
 * does.
 */
rabbet_status onnx_cut(const Onnx__Model *whole, size_t first, size_t last, const tensor_set *values, arena *memory,
                       Onnx__Model **out_model, rabbet_error *error);

/** Has the message hold a copy of `values`, which are of its own type and shape. */
rabbet_status onnx_replace_values(Onnx__Tensor *message, const rabbet_tensor *values, arena *memory,
                                  rabbet_error *error);

#endif
