/* Inference that names every size, so that a pass can prove what a Reshape does.
 *
 * Exporters compute a Reshape's sizes from the Shape of some other tensor. Here each size that is not a number gets a
 * symbol, and products of sizes get one that is the same however they were arrived at. Those symbols must not be
 * written, so a pass that uses them ends with onnx_infer.
 *
 * Nothing makes a caller keep two sizes of one name equal, so the model's own symbols count only on the same axis of
 * its inputs, where PyTorch's exporter relies on them. Even those may differ, as the two lengths of cross attention do.
 */
#ifndef RABBET_ONNX_SYMBOLS_H
#define RABBET_ONNX_SYMBOLS_H

#include "onnx/graph.h"

/** Like onnx_infer, but keeps the marks. A node with the mark 1 + i is taken to give the shape of its input i. */
void onnx_infer_symbols(onnx_model *model);

/* Each is unknown if either size is. So is a quotient that may not be whole. */
onnx_size onnx_size_product(onnx_model *model, onnx_size a, onnx_size b);
onnx_size onnx_size_quotient(onnx_model *model, onnx_size a, onnx_size b);

/* For infer.c, while `names_sizes` is set. */
/** What a symbol that is declared for a result stands for, or NULL. People name those of a graph's outputs, loosely. */
const char *onnx_symbols_declared(const onnx_model *model, const onnx_value *value, const char *symbol);
void onnx_symbols_refine(onnx_model *model, onnx_node *node);
void onnx_symbols_name(onnx_model *model, onnx_value *value);

#endif
