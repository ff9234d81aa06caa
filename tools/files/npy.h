/* NumPy's .npy files. */
#ifndef RABBET_TOOLS_FILES_NPY_H
#define RABBET_TOOLS_FILES_NPY_H

#include "platform/file.h"
#include "rabbet/tensor.h"

bool npy_matches(mapping file);

/** Reads versions 1 to 3, in either byte order and either memory order. */
rabbet_status npy_read(mapping file, rabbet_tensor **out_tensor, rabbet_error *error);

/** A type that NumPy lacks is widened, without loss, to float32, int8 or uint8. */
rabbet_status npy_write(const char *path, const rabbet_tensor *tensor, rabbet_error *error);

#endif
