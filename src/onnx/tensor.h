/* The tensors that an ONNX file stores: weights, constants, and files of test data. */
#ifndef RABBET_ONNX_TENSOR_H
#define RABBET_ONNX_TENSOR_H

#include "base/arena.h"
#include "platform/file.h"
#include "rabbet/tensor.h"

/** A view of a stored tensor. Its elements stay where they are, in the mapped model or in an external file. */
typedef struct onnx_tensor {
    /** RABBET_DTYPE_UNKNOWN for strings, and for types that are newer than rabbet. */
    rabbet_dtype dtype;
    size_t rank;
    /** As the file has it, so a size may be negative. */
    const int64_t *shape;
    void *message;
} onnx_tensor;

/** The place of a tensor's elements in an external file. */
typedef struct onnx_range {
    const char *file;
    uint64_t offset;
    uint64_t length;
} onnx_range;

bool onnx_tensor_is_external(const onnx_tensor *tensor);
rabbet_status onnx_tensor_range(const onnx_tensor *tensor, onnx_range *out_range, rabbet_error *error);

/**
 * Copies out the elements. `folder` holds the external files, whose names the caller has vetted. If it is NULL, an
 * external tensor is an error.
 */
rabbet_status onnx_tensor_load(const onnx_tensor *tensor, const char *folder, rabbet_tensor **out_tensor,
                               rabbet_error *error);

/** Like onnx_tensor_load, without allocating. False if the tensor is external, damaged, or larger than the buffer. */
bool onnx_tensor_peek(const onnx_tensor *tensor, void *buffer, size_t capacity);

/** Has the tensor hold a copy of `values`, which have its own type and shape. The copy lives in `memory`. */
rabbet_status onnx_tensor_replace(const onnx_tensor *tensor, const rabbet_tensor *values, arena *memory,
                                  rabbet_error *error);
/** Brings the elements of an external tensor into the model. Does nothing for any other. */
rabbet_status onnx_tensor_inline(const onnx_tensor *tensor, const char *folder, arena *memory, rabbet_error *error);
/** Has an external tensor name another file, at the same offset. Borrows the name. */
void onnx_tensor_relocate(const onnx_tensor *tensor, const char *file);

/** Reads a file that holds one tensor. Its name, or NULL if it has none, lives in `memory`. */
rabbet_status onnx_tensor_read(mapping file, arena *memory, rabbet_tensor **out_tensor, const char **out_name,
                               rabbet_error *error);
/** The reverse. The bytes live in `memory`. */
rabbet_status onnx_tensor_write(const char *name, const rabbet_tensor *values, arena *memory, mapping *out_file,
                                rabbet_error *error);

#endif
