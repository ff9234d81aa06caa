/* The common steps of lowering, with their results' shapes worked out. Arguments have been validated. */
#ifndef RABBET_WEBNN_FORMULAS_H
#define RABBET_WEBNN_FORMULAS_H

#include "tensor/dtype.h"
#include "webnn/sketch.h"

#define FLOAT_TYPES (DTYPE_BIT(RABBET_FLOAT32) | DTYPE_BIT(RABBET_FLOAT16))
#define BYTE_TYPES (DTYPE_BIT(RABBET_INT8) | DTYPE_BIT(RABBET_UINT8))
#define WORD_TYPES (DTYPE_BIT(RABBET_INT32) | DTYPE_BIT(RABBET_UINT32))
#define LONG_TYPES (DTYPE_BIT(RABBET_INT64) | DTYPE_BIT(RABBET_UINT64))

#define EXTENTS(...) ((extents){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

static inline rabbet_dtype type_of(const operand *x) {
    return x->info.dtype;
}

static inline int64_t size_of(const operand *x, size_t axis) {
    return x->shape.sizes[axis];
}

int64_t extents_count(const extents *shape);
bool extents_equal(const extents *a, const extents *b);
/** False if neither size of some axis can stretch to the other. */
bool extents_broadcast(const extents *a, const extents *b, extents *out_shape);
/** Whether `from` stretches to exactly `to`. */
bool extents_stretch(const extents *from, const extents *to);
/** With axes of size 1 in front, up to `rank`. */
extents extents_padded(extents shape, size_t rank);

/** The bits of the nearest value that the type holds. An integer type saturates, drops a fraction, and takes NaN for 0.
 */
uint64_t nearest_bits(rabbet_dtype dtype, rabbet_number value);
const operand *emit_number(sketch *draft, rabbet_dtype dtype, rabbet_number value);
/** A scalar of `like`'s type. */
const operand *emit_scalar(sketch *draft, const operand *like, double value);
/** A vector of int64. */
const operand *emit_integers(sketch *draft, const int64_t *values, size_t count);

const operand *emit_unary(sketch *draft, const char *op_type, const operand *x);
const operand *emit_binary(sketch *draft, const char *op_type, const operand *a, const operand *b);
/** Gives bools. */
const operand *emit_test(sketch *draft, const char *op_type, const operand *a, const operand *b);
const operand *emit_where(sketch *draft, const operand *condition, const operand *a, const operand *b);
const operand *emit_clip(sketch *draft, const operand *x, double lowest, double highest);

/* Each of these gives `x` itself when there is nothing to do. */
const operand *emit_cast(sketch *draft, const operand *x, rabbet_dtype dtype);
const operand *emit_reshape(sketch *draft, const operand *x, extents shape);
const operand *emit_expand(sketch *draft, const operand *x, extents shape);
const operand *emit_transpose(sketch *draft, const operand *x, const int64_t *order);
/** Undoes emit_transpose with the same order. */
const operand *emit_transpose_back(sketch *draft, const operand *x, const int64_t *order);
/** `count` elements along one axis. */
const operand *emit_slice(sketch *draft, const operand *x, size_t axis, int64_t start, int64_t count, int64_t stride);
const operand *emit_concat(sketch *draft, const operand *const *parts, size_t count, size_t axis);
/** `pads` has the sizes before each axis, then those after. `fill` is a scalar, or NULL unless `mode` is "constant". */
const operand *emit_pad(sketch *draft, const operand *x, const int64_t *pads, const char *mode, const operand *fill);

/** A vector, reshaped so that it broadcasts along one axis of a tensor of `rank`. */
const operand *emit_along(sketch *draft, const operand *vector, size_t axis, size_t rank);
/** `count` is not 0. */
const operand *emit_reduce(sketch *draft, const char *op_type, const operand *x, const int64_t *axes, size_t count,
                           bool keep_dimensions);

#endif
