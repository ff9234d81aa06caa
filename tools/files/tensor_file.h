/* Tensor files of any kind, and fitting what they hold to a model. */
#ifndef RABBET_TOOLS_FILES_TENSOR_FILE_H
#define RABBET_TOOLS_FILES_TENSOR_FILE_H

#include "base/arena.h"
#include "platform/file.h"
#include "rabbet/error.h"
#include "rabbet/tensor.h"

/**
 * Reads .npy, an ONNX tensor, a literal in a text file, or raw bytes. The last two take what they lack from `target`.
 * The name that the file gives its tensor, or NULL, lives in `memory`.
 */
rabbet_status tensor_file_read(const char *path, const rabbet_port *target, arena *memory, rabbet_tensor **out_tensor,
                               const char **out_name, rabbet_error *error);

/** The same, for a file that has been mapped. Only the extension of `path` matters. */
rabbet_status tensor_file_parse(const char *path, mapping file, const rabbet_port *target, arena *memory,
                                rabbet_tensor **out_tensor, const char **out_name, rabbet_error *error);

/**
 * For a tensor that the library made. Adds a leading dimension of 1 if `target` has one more that allows it, and makes
 * a single element a scalar if `target` is one.
 */
void tensor_fit_rank(rabbet_tensor *tensor, const rabbet_port *target);

/** Fits the rank and converts the elements, which may replace the tensor. */
rabbet_status tensor_fit(rabbet_tensor **tensor, const rabbet_port *target, rabbet_error *error);

#endif
