/* What the nodes next to an ONNX model's inputs and outputs say about them. */
#ifndef RABBET_FORMATS_ONNX_PORTS_H
#define RABBET_FORMATS_ONNX_PORTS_H

#include "onnx/graph.h"
#include "tensor/signature.h"

/**
 * Notes which inputs can share memory with an output, the scales of quantised ports, and how a decoder reads its mask
 * and chooses its rotary tables. `ports` are those that onnx_list_ports gave.
 */
rabbet_status onnx_annotate_ports(const onnx_model *model, signature *ports, arena *memory, rabbet_error *error);

#endif
