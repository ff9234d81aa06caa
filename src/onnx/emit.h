/* Writing formulas: each function adds nodes at the model's cursor, and returns the value that they compute.
 *
 * The caller has checked the arguments, and that the model's opset has the operators.
 */
#ifndef RABBET_ONNX_EMIT_H
#define RABBET_ONNX_EMIT_H

#include "onnx/graph.h"
#include "rabbet/graph.h"
#include "tensor/dtype.h"

#define FLOAT_TYPES (DTYPE_BIT(RABBET_FLOAT32) | DTYPE_BIT(RABBET_FLOAT16))
#define BYTE_TYPES (DTYPE_BIT(RABBET_INT8) | DTYPE_BIT(RABBET_UINT8))
#define WORD_TYPES (DTYPE_BIT(RABBET_INT32) | DTYPE_BIT(RABBET_UINT32))
#define LONG_TYPES (DTYPE_BIT(RABBET_INT64) | DTYPE_BIT(RABBET_UINT64))

#define ONNX_VALUES(...) (onnx_value *[]){__VA_ARGS__}, sizeof((onnx_value *[]){__VA_ARGS__}) / sizeof(onnx_value *)

static inline int64_t size_of(const onnx_value *x, size_t axis) {
    return x->shape.sizes[axis];
}

/** Gives a node its next result, with a type and a shape that the caller has worked out. */
onnx_value *emit_result(onnx_model *model, onnx_node *node, rabbet_dtype dtype, onnx_shape shape);
/** Gives a node its one result, with the type and the shape that inference finds from its inputs and attributes. */
onnx_value *emit_inferred(onnx_model *model, onnx_node *node);

/** A node of one of ONNX's operators, for which the defaults of its attributes will do. */
#define EMIT(model, op_type, ...) emit_inferred(model, onnx_add_node(model, "", op_type, ONNX_VALUES(__VA_ARGS__)))
/** A node whose result the caller knows, and whose attributes follow. */
#define EMIT_AS(model, op_type, dtype, shape, ...) \
    emit_result(model, onnx_add_node(model, "", op_type, ONNX_VALUES(__VA_ARGS__)), dtype, shape)

/* These set an attribute of the node that made `result`, and return `result`. */
onnx_value *with_int(onnx_model *model, onnx_value *result, const char *name, int64_t value);
onnx_value *with_ints(onnx_model *model, onnx_value *result, const char *name, const int64_t *values, size_t count);
onnx_value *with_float(onnx_model *model, onnx_value *result, const char *name, double value);
onnx_value *with_text(onnx_model *model, onnx_value *result, const char *name, const char *text);

/** The bits of the type's nearest value. An integer type saturates, drops a fraction, and takes NaN for 0. */
uint64_t nearest_bits(rabbet_dtype dtype, rabbet_number value);
onnx_value *emit_number(onnx_model *model, rabbet_dtype dtype, rabbet_number value);
/** A scalar of `like`'s type. */
onnx_value *emit_scalar(onnx_model *model, const onnx_value *like, double value);
/** A vector of int64. */
onnx_value *emit_integers(onnx_model *model, const int64_t *values, size_t count);
#define EMIT_INTEGERS(model, ...) \
    emit_integers(model, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

onnx_value *emit_clip(onnx_model *model, onnx_value *x, double lowest, double highest);

/* Each of these gives `x` itself when there is nothing to do. */
onnx_value *emit_cast(onnx_model *model, onnx_value *x, rabbet_dtype dtype);
/** `shape` is static, here and in the next. */
onnx_value *emit_reshape(onnx_model *model, onnx_value *x, onnx_shape shape);
onnx_value *emit_expand(onnx_model *model, onnx_value *x, onnx_shape shape);
onnx_value *emit_transpose(onnx_model *model, onnx_value *x, const int64_t *order);
/** Undoes emit_transpose with the same order. */
onnx_value *emit_transpose_back(onnx_model *model, onnx_value *x, const int64_t *order);
/** `count` elements along one axis, whose size is static. */
onnx_value *emit_slice(onnx_model *model, onnx_value *x, size_t axis, int64_t start, int64_t count, int64_t stride);
onnx_value *emit_concat(onnx_model *model, onnx_value *const *parts, size_t count, size_t axis);
/** `pads` has the sizes before each axis, then those after. `fill` is a scalar, or NULL unless `mode` is "constant". */
onnx_value *emit_pad(onnx_model *model, onnx_value *x, const int64_t *pads, const char *mode, onnx_value *fill);

/** A vector, reshaped so that it broadcasts along one axis of a tensor of `rank`. */
onnx_value *emit_along(onnx_model *model, onnx_value *vector, size_t axis, size_t rank);
/** `count` is not 0. */
onnx_value *emit_reduce(onnx_model *model, const char *op_type, onnx_value *x, const int64_t *axes, size_t count,
                        bool keep_dimensions);

#endif
