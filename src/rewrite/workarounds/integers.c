/* Exact ways round the integer operators that a vendor lacks, or takes through floats. */
#include "base/checked.h"
#include "onnx/pattern.h"
#include "onnx/rules.h"
#include "rewrite/workarounds/workarounds.h"

#include <math.h>
#include <string.h>

enum {
    AXES_AS_INPUT_OPSET = 13,
    BITWISE_OPSET = 18
};

/* Adding the lowest integer flips the top bit as well, and needs no bitwise operator, which came late to ONNX. */
static onnx_value *to_signed(onnx_model *model, onnx_value *x, bool flips) {
    x = emit_cast(model, x, rabbet_dtype_bits(onnx_dtype(x)) == 64 ? RABBET_INT64 : RABBET_INT32);
    return flips
               ? EMIT(model, model->opset >= BITWISE_OPSET ? "BitwiseXor" : "Add", x, emit_scalar(model, x, -INFINITY))
               : x;
}

static onnx_value *in_signed_type(onnx_model *model, const onnx_node *node, bool flips) {
    rabbet_dtype dtype = onnx_dtype(node_data(node));
    onnx_value *result = node->outputs[0];
    onnx_value **inputs = onnx_array(model, node->input_count, sizeof(onnx_value *));
    rabbet_dtype signed_type = rabbet_dtype_bits(dtype) == 64 ? RABBET_INT64 : RABBET_INT32;
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = onnx_dtype(node->inputs[i]) == dtype ? to_signed(model, node->inputs[i], flips) : node->inputs[i];
    onnx_node *twin = onnx_add_node(model, "", node->op_type, inputs, node->input_count);
    onnx_copy_attributes(model, twin, node);
    if (onnx_dtype(result) != dtype)
        return emit_result(model, twin, onnx_dtype(result), result->shape);
    return emit_cast(model, to_signed(model, emit_result(model, twin, signed_type, result->shape), flips), dtype);
}

onnx_value *compute_as_signed(onnx_model *model, const onnx_node *node) {
    return in_signed_type(model, node, false);
}

onnx_value *compare_as_signed(onnx_model *model, const onnx_node *node) {
    return in_signed_type(model, node, true);
}

static onnx_value *fold(onnx_model *model, const char *op_type, onnx_value *x, size_t axis) {
    onnx_value *rest = NULL;
    while (!model->exhausted && size_of(x, axis) > 1) {
        int64_t half = size_of(x, axis) / 2;
        if (size_of(x, axis) % 2) {
            onnx_value *last = emit_slice(model, x, axis, 2 * half, 1, 1);
            rest = rest ? EMIT(model, op_type, rest, last) : last;
        }
        onnx_value *front = emit_slice(model, x, axis, 0, half, 1);
        x = EMIT(model, op_type, front, emit_slice(model, x, axis, half, half, 1));
    }
    return rest ? EMIT(model, op_type, x, rest) : x;
}

onnx_value *reduce_by_folding(onnx_model *model, const onnx_node *node) {
    const char *kind = node->op_type + strlen("Reduce");
    onnx_value *x = node->inputs[0];
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    if (!onnx_shape_has_rank(&x->shape) || !onnx_read_axes(node, axes, &count) ||
        (!count && onnx_int(node, "noop_with_empty_axes", 0)))
        return NULL;
    for (size_t all = count ? 0 : x->shape.rank; count < all; count++)
        axes[count] = (int64_t)count;
    for (size_t i = 0; i < count; i++)
        if (onnx_shape_at(&x->shape, onnx_shape_axis(&x->shape, axes[i])).size < 1)
            return NULL;
    if (strcmp(kind, "L1") == 0 && dtype_traits_of(onnx_dtype(x))->kind == DTYPE_SIGNED)
        x = EMIT(model, "Abs", x);
    if (strcmp(kind, "SumSquare") == 0)
        x = EMIT(model, "Mul", x, x);
    const char *op_type = kind[0] == 'M' ? kind : kind[0] == 'P' ? "Mul" : "Add";
    for (size_t i = 0; i < count && !model->exhausted; i++)
        x = fold(model, op_type, x, onnx_shape_axis(&x->shape, axes[i]));
    if (!count || onnx_int(node, "keepdims", 1))
        return x;
    if (model->opset >= AXES_AS_INPUT_OPSET)
        return EMIT(model, "Squeeze", x, emit_integers(model, axes, count));
    return with_ints(model, EMIT_AS(model, "Squeeze", onnx_dtype(x), node->outputs[0]->shape, x), "axes", axes, count);
}

onnx_value *relu_by_max(onnx_model *model, const onnx_node *node) {
    return EMIT(model, "Max", node->inputs[0], emit_scalar(model, node->inputs[0], 0));
}

onnx_value *hide_quotient(onnx_model *model, const onnx_node *node) {
    const onnx_value *dividend = node->inputs[0];
    double number;
    onnx_contents folded;
    /* The vendor folds constants and static sizes first. */
    bool is_known =
        onnx_read_list(node, "", 0, &folded) && folded.count == 1 && folded.items[0].size != ONNX_UNKNOWN_ITEM;
    bool may_be_one = onnx_read_scalar(dividend, &number) ? number == 1
                      : is_known                          ? folded.items[0].size == 1
                                 : node->mark & FROM_WEBNN && onnx_shape_count(&dividend->shape) == 1;
    if (!may_be_one)
        return NULL;
    onnx_value *quotient = emit_twin(model, node);
    return EMIT(model, "Sub", EMIT(model, "Add", quotient, quotient), quotient);
}

/* Unlike the magnitude, it exists for the lowest integer. */
static onnx_value *negative_magnitude(onnx_model *model, onnx_value *x) {
    return EMIT(model, "Min", x, EMIT(model, "Neg", x));
}

static onnx_value *sign_of_product(onnx_model *model, onnx_value *a, onnx_value *b) {
    onnx_value *sign = EMIT(model, "Sign", a);
    return EMIT(model, "Mul", sign, EMIT(model, "Sign", b));
}

/* Two estimates leave the quotient within 1. Then the remainder is made smaller than b, and given a's sign. */
onnx_value *refine_quotient(onnx_model *model, const onnx_node *node) {
    onnx_value *a = node->inputs[0];
    onnx_value *b = onnx_input(node, 1);
    if (onnx_dtype(b) != onnx_dtype(a))
        return NULL;
    onnx_value *divisor = emit_cast(model, b, RABBET_FLOAT32);
    onnx_value *quotient = NULL;
    onnx_value *rest = a;
    for (int round = 0; round < 2; round++) {
        onnx_value *estimate = EMIT(model, "Div", emit_cast(model, rest, RABBET_FLOAT32), divisor);
        estimate = emit_clip(model, estimate, -0x1p31, 0x1.fffffep30);
        settle(estimate);
        estimate = emit_cast(model, estimate, RABBET_INT32);
        quotient = quotient ? EMIT(model, "Add", quotient, estimate) : estimate;
        rest = emit_remainder(model, a, b, quotient);
    }
    onnx_value *size = negative_magnitude(model, rest);
    onnx_value *is_short = EMIT(model, "LessOrEqual", size, negative_magnitude(model, b));
    quotient = EMIT(model, "Where", is_short, EMIT(model, "Add", quotient, sign_of_product(model, rest, b)), quotient);
    onnx_value *agreement = sign_of_product(model, emit_remainder(model, a, b, quotient), a);
    onnx_value *overshot = EMIT(model, "Less", agreement, emit_scalar(model, a, 0));
    return EMIT(model, "Where", overshot, EMIT(model, "Sub", quotient, sign_of_product(model, a, b)), quotient);
}

/* Gives `fill` in the shape of `x`, except along one axis. */
static onnx_value *margin_of(onnx_model *model, onnx_value *x, onnx_value *fill, size_t axis, int64_t width) {
    onnx_shape shape = x->shape;
    onnx_shape_set(&shape, axis, (onnx_size){width, NULL});
    if (onnx_shape_count(&shape) != RABBET_DYNAMIC)
        return emit_expand(model, fill, shape);
    onnx_value *sizes = EMIT(model, "Shape", x);
    sizes = EMIT(model, "ScatterElements", sizes, EMIT_INTEGERS(model, (int64_t)axis), EMIT_INTEGERS(model, width));
    return EMIT_AS(model, "Expand", onnx_dtype(x), shape, fill, sizes);
}

onnx_value *pad_by_concat(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    onnx_value *fill = onnx_input(node, 2);
    size_t rank = x->shape.rank;
    int64_t pads[2 * ONNX_MOST_AXES];
    size_t count;
    if (!onnx_shape_has_rank(&x->shape) || !onnx_attributes_fit(node, NULL, NULL, 0) || onnx_input(node, 3) ||
        (fill && fill->shape.rank != 0) || !onnx_read_integers(onnx_input(node, 1), COUNT_OF(pads), pads, &count) ||
        count != 2 * rank)
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (pads[i] < 0 || pads[i] > INT32_MAX)
            return NULL;
    fill = fill ? fill : emit_scalar(model, x, 0);
    for (size_t i = 0; i < count; i++) {
        size_t axis = i < rank ? i : i - rank;
        onnx_value *margin = pads[i] ? margin_of(model, x, fill, axis, pads[i]) : NULL;
        if (margin)
            x = emit_concat(model, ONNX_VALUES(i < rank ? margin : x, i < rank ? x : margin), axis);
    }
    return x;
}

/* Both parts are exact in a float, so their sum is rounded once. */
static onnx_value *unsigned_to_float(onnx_model *model, onnx_value *x) {
    x = emit_cast(model, x, RABBET_INT32);
    onnx_value *low = emit_cast(model, EMIT(model, "BitwiseAnd", x, emit_scalar(model, x, 0xffff)), RABBET_FLOAT32);
    onnx_value *high = emit_cast(model, EMIT(model, "BitwiseAnd", x, emit_scalar(model, x, -0x10000)), RABBET_FLOAT32);
    onnx_value *is_wrapped = EMIT(model, "Less", high, emit_scalar(model, high, 0));
    high = EMIT(model, "Where", is_wrapped, EMIT(model, "Add", high, emit_scalar(model, high, 0x1p32)), high);
    return EMIT(model, "Add", high, low);
}

onnx_value *cast_unsigned_in_parts(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    rabbet_dtype to = onnx_dtype(node->outputs[0]);
    if (onnx_dtype(x) == RABBET_UINT32 && !dtype_is_exact(to))
        return emit_cast(model, unsigned_to_float(model, x), to);
    if (to != RABBET_UINT32 || dtype_is_exact(onnx_dtype(x)))
        return NULL;
    x = emit_cast(model, x, RABBET_FLOAT32);
    onnx_value *fits = EMIT(model, "Less", x, emit_scalar(model, x, 0x1p31));
    x = EMIT(model, "Where", fits, x, EMIT(model, "Sub", x, emit_scalar(model, x, 0x1p32)));
    return emit_cast(model, emit_cast(model, x, RABBET_INT32), to);
}

onnx_value *divide_in_words(onnx_model *model, const onnx_node *node) {
    if (!onnx_input(node, 1) || node->mark & FROM_WEBNN)
        return NULL;
    onnx_value *a = emit_cast(model, node->inputs[0], RABBET_INT32);
    onnx_value *y = EMIT(model, node->op_type, a, emit_cast(model, node->inputs[1], RABBET_INT32));
    onnx_copy_attributes(model, y->producer, node);
    return emit_cast(model, y, onnx_dtype(node->outputs[0]));
}

/* Without fmod, a remainder takes the divisor's sign. */
onnx_value *remainder_by_dividing(onnx_model *model, const onnx_node *node) {
    onnx_value *a = node->inputs[0];
    onnx_value *b = onnx_input(node, 1);
    if (onnx_dtype(b) != onnx_dtype(a))
        return NULL;
    onnx_value *quotient = EMIT(model, "Div", a, b);
    onnx_value *rest = emit_remainder(model, a, b, quotient);
    if (onnx_int(node, "fmod", 0))
        return rest;
    onnx_value *is_opposite = EMIT(model, "Less", sign_of_product(model, rest, b), emit_scalar(model, a, 0));
    return EMIT(model, "Where", is_opposite, EMIT(model, "Add", rest, b), rest);
}

onnx_value *wrap_bytes(onnx_model *model, const onnx_node *node) {
    if (!onnx_input(node, 1))
        return NULL;
    onnx_value *a = emit_cast(model, node->inputs[0], RABBET_INT32);
    onnx_value *y = EMIT(model, node->op_type, a, emit_cast(model, node->inputs[1], RABBET_INT32));
    onnx_value *lowest = emit_scalar(model, y, onnx_dtype(node->outputs[0]) == RABBET_INT8 ? INT8_MIN : 0);
    y = EMIT(model, "BitwiseAnd", EMIT(model, "Sub", y, lowest), emit_scalar(model, y, UINT8_MAX));
    return emit_cast(model, EMIT(model, "Add", y, lowest), onnx_dtype(node->outputs[0]));
}

static onnx_value *shift_to_unsigned(onnx_model *model, onnx_value *x) {
    x = emit_cast(model, x, RABBET_INT32);
    return emit_cast(model, EMIT(model, "Sub", x, emit_scalar(model, x, INT8_MIN)), RABBET_UINT8);
}

onnx_value *shift_weights_to_unsigned(onnx_model *model, const onnx_node *node) {
    size_t index = product_weights_index(node);
    onnx_value *weights = onnx_input(node, index);
    onnx_value *zero_point = onnx_input(node, index + 2);
    if (onnx_dtype(weights) != RABBET_INT8)
        return NULL;
    zero_point = shift_to_unsigned(model, zero_point ? zero_point : emit_scalar(model, weights, 0));
    weights = shift_to_unsigned(model, weights);
    onnx_value *y = emit_twin(model, node);
    onnx_set_input(model, y->producer, index, weights);
    onnx_set_input(model, y->producer, index + 2, zero_point);
    return y;
}
