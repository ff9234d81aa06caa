/* Making ONNX's messages, and writing a model out. */
#ifndef RABBET_FORMATS_ONNX_MAKE_H
#define RABBET_FORMATS_ONNX_MAKE_H

#include "formats/named_bytes.h"
#include "formats/onnx.h"

/* These borrow the name and the data, and return NULL when memory has run out. */

/** A dynamic dimension gets `symbol`, which may be NULL. */
Onnx__ValueInfo *onnx_make_value_info(arena *memory, const char *name, rabbet_dtype dtype, size_t rank,
                                      const int64_t *shape, const char *symbol);
/** For an output whose type a vendor is to work out. */
Onnx__ValueInfo *onnx_make_untyped(arena *memory, const char *name);
Onnx__Tensor *onnx_make_tensor(arena *memory, const char *name, const rabbet_tensor *value);
Onnx__Attribute *onnx_make_int(arena *memory, const char *name, int64_t value);
/** Copies the values. */
Onnx__Attribute *onnx_make_ints(arena *memory, const char *name, const int64_t *values, size_t count);
Onnx__Attribute *onnx_make_float(arena *memory, const char *name, float value);
Onnx__Attribute *onnx_make_text(arena *memory, const char *name, const char *text);
Onnx__Attribute *onnx_make_tensor_attribute(arena *memory, const char *name, const rabbet_tensor *value);
/** `pairs` has each key and then its value. */
Onnx__Entry **onnx_make_entries(arena *memory, const char *const *pairs, size_t count);

/** Has a tensor of raw data name its place in a file instead. */
rabbet_status onnx_make_external(Onnx__Tensor *tensor, const char *file, uint64_t offset, arena *memory,
                                 rabbet_error *error);

/** Protobuf holds less than 2 GiB. */
#define ONNX_LARGEST_MESSAGE ((size_t)2000 << 20)

typedef struct packed_onnx {
    mapping model;
    /** External data that is in no folder, under the names by which the model knows it. */
    named_bytes *files;
    size_t file_count;
} packed_onnx;

/** Makes the largest weights external, without copying them, until the rest fits in `limit` bytes. */
rabbet_status onnx_pack(Onnx__Model *model, size_t limit, arena *memory, packed_onnx *out_packed, rabbet_error *error);

#endif
