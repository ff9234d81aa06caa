/* Safetensors files. */
#ifndef RABBET_FORMATS_TENSORS_SAFETENSORS_H
#define RABBET_FORMATS_TENSORS_SAFETENSORS_H

#include "formats/tensors/stored_tensors.h"

/** Looks at the first bytes only. */
bool safetensors_matches(mapping file);

/** For a file that matches. It touches only the header. */
rabbet_status safetensors_read(mapping file, arena *memory, stored_tensors *out_tensors, rabbet_error *error);

#endif
