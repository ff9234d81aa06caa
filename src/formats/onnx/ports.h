/* What the nodes next to an ONNX model's inputs and outputs say about them. */
#ifndef RABBET_FORMATS_ONNX_PORTS_H
#define RABBET_FORMATS_ONNX_PORTS_H

#include "formats/onnx_index.h"
#include "tensor/signature.h"

/** Notes which inputs can share memory with an output, the scales of quantised ports, and how masks are read. */
rabbet_status onnx_annotate_ports(const onnx_index *index, signature *ports, arena *memory, rabbet_error *error);

/** The part of that which concerns a decoder as a whole: how it reads its mask, and when it changes its rotary tables.
 */
void onnx_annotate_decoder(const onnx_index *index, signature *ports);

#endif
