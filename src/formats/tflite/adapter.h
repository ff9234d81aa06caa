/* LiteRT's adapters, which are TFLite files with tensors and no operators. */
#ifndef RABBET_FORMATS_TFLITE_ADAPTER_H
#define RABBET_FORMATS_TFLITE_ADAPTER_H

#include "formats/tensors/stored_tensors.h"

/** Whether it is a TFLite file that can be seen to have no operators. */
bool tflite_adapter_matches(mapping file);

/** A tensor whose shape does not fit its data becomes a vector: of its own type if that fits, or else of bytes. */
rabbet_status tflite_adapter_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error);

#endif
