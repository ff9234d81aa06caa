/* Formulas that the WebNN builder and the passes share. */
#include "onnx/emit.h"

#include "base/checked.h"
#include "onnx/infer.h"
#include "tensor/element.h"

#include <math.h>
#include <string.h>

onnx_value *emit_result(onnx_model *model, onnx_node *node, rabbet_dtype dtype, onnx_shape shape) {
    onnx_value *result = onnx_add_output(model, node, onnx_new_value(model, dtype, shape));
    for (size_t i = 0; i < node->input_count; i++)
        result->depends_on_data |= node->inputs[i] && node->inputs[i]->depends_on_data;
    return result;
}

onnx_value *emit_inferred(onnx_model *model, onnx_node *node) {
    onnx_value *result = onnx_add_output(model, node, onnx_new_value(model, RABBET_DTYPE_UNKNOWN, ONNX_UNKNOWN_SHAPE));
    if (!model->exhausted)
        onnx_infer_node(model, node);
    return result;
}

onnx_value *with_int(onnx_model *model, onnx_value *result, const char *name, int64_t value) {
    onnx_set_int(model, result->producer, name, value);
    return result;
}

onnx_value *with_ints(onnx_model *model, onnx_value *result, const char *name, const int64_t *values, size_t count) {
    onnx_set_ints(model, result->producer, name, values, count);
    return result;
}

onnx_value *with_float(onnx_model *model, onnx_value *result, const char *name, double value) {
    onnx_set_float(model, result->producer, name, value);
    return result;
}

onnx_value *with_text(onnx_model *model, onnx_value *result, const char *name, const char *text) {
    onnx_set_text(model, result->producer, name, text);
    return result;
}

static uint64_t nearest_integer(const dtype_traits *traits, rabbet_number value) {
    bool is_signed = traits->kind == DTYPE_SIGNED;
    uint64_t highest = UINT64_MAX >> (64 - traits->bits + is_signed);
    bool negative = value.kind == RABBET_NUMBER_SIGNED && (int64_t)value.integer < 0;
    uint64_t magnitude = negative ? 0 - value.integer : value.integer;
    if (value.kind == RABBET_NUMBER_REAL) {
        /* The specification's text rounds a fraction. Its suite drops it, as the cast operator does. */
        double whole = fabs(value.real);
        negative = value.real < 0;
        magnitude = isnan(whole) ? 0 : whole < 0x1p64 ? (uint64_t)whole : UINT64_MAX;
    }
    uint64_t most = !negative ? highest : is_signed ? highest + 1 : 0;
    magnitude = magnitude < most ? magnitude : most;
    return negative ? 0 - magnitude : magnitude;
}

uint64_t nearest_bits(rabbet_dtype dtype, rabbet_number value) {
    if (dtype_is_exact(dtype))
        return nearest_integer(dtype_traits_of(dtype), value);
    double real = value.kind == RABBET_NUMBER_REAL     ? value.real
                  : value.kind == RABBET_NUMBER_SIGNED ? (double)(int64_t)value.integer
                                                       : (double)value.integer;
    union {
        float single;
        double wide;
        uint64_t bits;
    } stored = {.bits = 0};
    if (!element_store(dtype, &stored, 0, number_from_real(real)))
        element_store(dtype, &stored, 0, number_from_real(copysign(INFINITY, real)));
    return stored.bits;
}

onnx_value *emit_number(onnx_model *model, rabbet_dtype dtype, rabbet_number value) {
    void *data = onnx_array(model, 1, sizeof(uint64_t));
    if (data)
        element_store_bits(dtype, data, 0, nearest_bits(dtype, value));
    return onnx_new_constant(model, dtype, (onnx_shape){0}, data);
}

onnx_value *emit_scalar(onnx_model *model, const onnx_value *like, double value) {
    return emit_number(model, onnx_dtype(like), rabbet_real(value));
}

onnx_value *emit_integers(onnx_model *model, const int64_t *values, size_t count) {
    int64_t *data = onnx_array(model, count, sizeof *data);
    if (data)
        memcpy(data, values, count * sizeof *data);
    return onnx_new_constant(model, RABBET_INT64, ONNX_SHAPE((int64_t)count), data);
}

onnx_value *emit_clip(onnx_model *model, onnx_value *x, double lowest, double highest) {
    onnx_value *low = emit_scalar(model, x, lowest);
    onnx_value *high = emit_scalar(model, x, highest);
    return EMIT(model, "Clip", x, low, high);
}

onnx_value *emit_cast(onnx_model *model, onnx_value *x, rabbet_dtype dtype) {
    return onnx_dtype(x) == dtype ? x : with_int(model, EMIT_AS(model, "Cast", dtype, x->shape, x), "to", dtype);
}

static onnx_value *to_shape(onnx_model *model, const char *op_type, onnx_value *x, onnx_shape shape) {
    if (onnx_shape_equal(&x->shape, &shape))
        return x;
    onnx_value *sizes = emit_integers(model, shape.sizes, shape.rank);
    return EMIT_AS(model, op_type, onnx_dtype(x), shape, x, sizes);
}

onnx_value *emit_reshape(onnx_model *model, onnx_value *x, onnx_shape shape) {
    return to_shape(model, "Reshape", x, shape);
}

onnx_value *emit_expand(onnx_model *model, onnx_value *x, onnx_shape shape) {
    return to_shape(model, "Expand", x, shape);
}

onnx_value *emit_transpose(onnx_model *model, onnx_value *x, const int64_t *order) {
    bool moves = false;
    for (size_t axis = 0; axis < x->shape.rank && !model->exhausted; axis++)
        moves |= order[axis] != (int64_t)axis;
    if (!moves)
        return x;
    onnx_node *node = onnx_add_node(model, "", "Transpose", &x, 1);
    onnx_set_ints(model, node, "perm", order, x->shape.rank);
    return emit_inferred(model, node);
}

onnx_value *emit_transpose_back(onnx_model *model, onnx_value *x, const int64_t *order) {
    int64_t inverse[ONNX_MOST_AXES] = {0};
    for (size_t axis = 0; axis < x->shape.rank && !model->exhausted; axis++)
        inverse[order[axis]] = (int64_t)axis;
    return emit_transpose(model, x, inverse);
}

onnx_value *emit_slice(onnx_model *model, onnx_value *x, size_t axis, int64_t start, int64_t count, int64_t stride) {
    if (count == size_of(x, axis) && (stride > 0 || count == 1))
        return x;
    /* An end of -1 would count from the other side. */
    int64_t end = start + (count - 1) * stride + (stride > 0 ? 1 : -1);
    const int64_t arguments[] = {start, end < 0 ? -size_of(x, axis) - 1 : end, (int64_t)axis, stride};
    onnx_value *inputs[5] = {x};
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        inputs[i + 1] = emit_integers(model, &arguments[i], 1);
    return emit_inferred(model, onnx_add_node(model, "", "Slice", inputs, COUNT_OF(inputs)));
}

onnx_value *emit_concat(onnx_model *model, onnx_value *const *parts, size_t count, size_t axis) {
    if (count == 1)
        return parts[0];
    onnx_node *node = onnx_add_node(model, "", "Concat", parts, count);
    onnx_set_int(model, node, "axis", (int64_t)axis);
    return emit_inferred(model, node);
}

onnx_value *emit_pad(onnx_model *model, onnx_value *x, const int64_t *pads, const char *mode, onnx_value *fill) {
    onnx_shape shape = x->shape;
    for (size_t axis = 0; axis < shape.rank && !model->exhausted; axis++)
        shape.sizes[axis] += pads[axis] + pads[shape.rank + axis];
    if (onnx_shape_equal(&shape, &x->shape))
        return x;
    onnx_value *sizes = emit_integers(model, pads, 2 * shape.rank);
    return with_text(model, EMIT_AS(model, "Pad", onnx_dtype(x), shape, x, sizes, fill), "mode", mode);
}

onnx_value *emit_along(onnx_model *model, onnx_value *vector, size_t axis, size_t rank) {
    onnx_shape shape = onnx_shape_padded((onnx_shape){0}, rank);
    shape.sizes[axis] = size_of(vector, 0);
    return emit_reshape(model, vector, shape);
}

onnx_value *emit_reduce(onnx_model *model, const char *op_type, onnx_value *x, const int64_t *axes, size_t count,
                        bool keep_dimensions) {
    bool takes_input = model->opset >= (strcmp(op_type, "ReduceSum") == 0 ? 13 : 18);
    onnx_value *inputs[] = {x, takes_input ? emit_integers(model, axes, count) : NULL};
    onnx_node *node = onnx_add_node(model, "", op_type, inputs, 1 + takes_input);
    if (!takes_input)
        onnx_set_ints(model, node, "axes", axes, count);
    onnx_set_int(model, node, "keepdims", keep_dimensions);
    return emit_inferred(model, node);
}
