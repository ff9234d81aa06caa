/* ONNX Runtime's .onnx_adapter files. */
#ifndef RABBET_FORMATS_ONNX_ADAPTER_H
#define RABBET_FORMATS_ONNX_ADAPTER_H

#include "formats/tensors/stored_tensors.h"

/** Looks at the first bytes only. */
bool onnx_adapter_matches(mapping file);

rabbet_status onnx_adapter_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error);

#endif
