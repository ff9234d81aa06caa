/* Symbolic shapes: the rank may be unknown, and each size is a number, a symbol, or unknown. */
#ifndef RABBET_ONNX_SHAPE_H
#define RABBET_ONNX_SHAPE_H

#include "rabbet/tensor.h"

#include <stdbool.h>

enum {
    /** A value with more axes than this is treated as having an unknown rank. */
    ONNX_MOST_AXES = 10
};

typedef struct onnx_shape {
    /** May be RABBET_UNKNOWN_RANK. */
    size_t rank;
    /** RABBET_DYNAMIC where the size is not a known number. */
    int64_t sizes[ONNX_MOST_AXES];
    /** For a dynamic size: the name that it shares with the sizes that equal it, or NULL. */
    const char *symbols[ONNX_MOST_AXES];
} onnx_shape;

/** The size of one axis. */
typedef struct onnx_size {
    int64_t size;
    const char *symbol;
} onnx_size;

#define ONNX_SHAPE(...) \
    ((onnx_shape){.rank = sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), .sizes = {__VA_ARGS__}})
#define ONNX_UNKNOWN_SHAPE ((onnx_shape){.rank = RABBET_UNKNOWN_RANK})
#define ONNX_UNKNOWN_SIZE ((onnx_size){RABBET_DYNAMIC, NULL})

static inline bool onnx_shape_has_rank(const onnx_shape *shape) {
    return shape->rank != RABBET_UNKNOWN_RANK;
}

/** With NULL for `sizes`, every size is unknown. */
onnx_shape onnx_shape_of(size_t rank, const int64_t *sizes);
/** Unknown for an axis that the shape lacks. */
onnx_size onnx_shape_at(const onnx_shape *shape, size_t axis);
/** Ignores an axis that the shape lacks. A negative size counts as unknown. */
void onnx_shape_set(onnx_shape *shape, size_t axis, onnx_size size);
void onnx_shape_append(onnx_shape *shape, onnx_size size);
/** Turns an axis that may count from the end into an index; SIZE_MAX if there is no such axis. */
size_t onnx_shape_axis(const onnx_shape *shape, int64_t axis);

/** The number of elements; RABBET_DYNAMIC if it is unknown or does not fit. */
int64_t onnx_shape_count(const onnx_shape *shape);
/** Whether the two are sure to be equal in every run. */
bool onnx_sizes_equal(onnx_size a, onnx_size b);
bool onnx_shape_equal(const onnx_shape *a, const onnx_shape *b);

/** NumPy's broadcasting. False if some axis has two known sizes of which neither stretches to the other. */
bool onnx_shape_broadcast(const onnx_shape *a, const onnx_shape *b, onnx_shape *out_shape);
/** Whether `from` is sure to broadcast to exactly `to`. */
bool onnx_shape_stretches(const onnx_shape *from, const onnx_shape *to);
/** Puts axes of size 1 in front, up to `rank`. */
onnx_shape onnx_shape_padded(onnx_shape shape, size_t rank);

#endif
