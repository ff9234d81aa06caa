/* Exact ways round the operators that a vendor lacks. */
#include "base/checked.h"
#include "formats/own_operators.h"
#include "rewrite/workarounds/gaps.h"
#include "tensor/element.h"

#include <math.h>
#include <string.h>

static const operand *to_signed(sketch *draft, const operand *x, bool flips) {
    x = emit_cast(draft, x, rabbet_dtype_bits(type_of(x)) == 64 ? RABBET_INT64 : RABBET_INT32);
    return flips ? emit_binary(draft, "BitwiseXor", x, emit_scalar(draft, x, -INFINITY)) : x;
}

static const operand *in_signed_type(sketch *draft, const sketch_node *node, bool flips) {
    rabbet_dtype dtype = type_of(node_data(node));
    const operand *result = node->outputs[0];
    const operand **inputs = sketch_array(draft, node->input_count, sizeof(const operand *));
    rabbet_dtype signed_type = rabbet_dtype_bits(dtype) == 64 ? RABBET_INT64 : RABBET_INT32;
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] && type_of(node->inputs[i]) == dtype ? to_signed(draft, node->inputs[i], flips)
                                                                         : node->inputs[i];
    sketch_node *twin = sketch_add_node(draft, node->op_type, inputs, node->input_count);
    twin->attributes = node->attributes;
    twin->attribute_count = node->attribute_count;
    if (type_of(result) != dtype)
        return sketch_add_result(draft, twin, type_of(result), result->shape);
    return emit_cast(draft, to_signed(draft, sketch_add_result(draft, twin, signed_type, result->shape), flips), dtype);
}

const operand *remedy_as_signed(sketch *draft, const sketch_node *node) {
    return in_signed_type(draft, node, false);
}

const operand *remedy_in_order(sketch *draft, const sketch_node *node) {
    return in_signed_type(draft, node, true);
}

/* False unless that input is a constant vector of at most `most` int64. */
static bool read_integers(const sketch_node *node, size_t input, size_t most, int64_t *out_values, size_t *out_count) {
    const operand *list = input < node->input_count ? node->inputs[input] : NULL;
    if (!list || !list->data || type_of(list) != RABBET_INT64 || list->shape.rank != 1 ||
        (size_t)size_of(list, 0) > most)
        return false;
    *out_count = (size_t)size_of(list, 0);
    memcpy(out_values, list->data, *out_count * sizeof *out_values);
    return true;
}

static const operand *fold(sketch *draft, const char *op_type, const operand *x, size_t axis) {
    const operand *rest = NULL;
    while (size_of(x, axis) > 1) {
        int64_t half = size_of(x, axis) / 2;
        if (size_of(x, axis) % 2) {
            const operand *last = emit_slice(draft, x, axis, 2 * half, 1, 1);
            rest = rest ? emit_binary(draft, op_type, rest, last) : last;
        }
        const operand *front = emit_slice(draft, x, axis, 0, half, 1);
        x = emit_binary(draft, op_type, front, emit_slice(draft, x, axis, half, half, 1));
    }
    return rest ? emit_binary(draft, op_type, x, rest) : x;
}

const operand *remedy_by_folding(sketch *draft, const sketch_node *node) {
    const char *kind = node->op_type + strlen("Reduce");
    const operand *x = node->inputs[0];
    int64_t axes[SKETCH_MOST_AXES];
    size_t count;
    if (!read_integers(node, 1, COUNT_OF(axes), axes, &count))
        return NULL;
    if (strcmp(kind, "L1") == 0 && dtype_traits_of(type_of(x))->kind == DTYPE_SIGNED)
        x = emit_unary(draft, "Abs", x);
    if (strcmp(kind, "SumSquare") == 0)
        x = emit_binary(draft, "Mul", x, x);
    const char *op_type = kind[0] == 'M' ? kind : kind[0] == 'P' ? "Mul" : "Add";
    for (size_t i = 0; i < count; i++) {
        if (axes[i] < 0 || (size_t)axes[i] >= x->shape.rank)
            return NULL;
        x = fold(draft, op_type, x, (size_t)axes[i]);
    }
    return emit_reshape(draft, x, node->outputs[0]->shape);
}

const operand *remedy_relu_by_max(sketch *draft, const sketch_node *node) {
    return emit_binary(draft, "Max", node->inputs[0], emit_scalar(draft, node->inputs[0], 0));
}

const operand *remedy_own_activation(sketch *draft, const sketch_node *node) {
    const operand *y = emit_unary(draft, OWN_ACTIVATION, emit_cast(draft, node->inputs[0], RABBET_FLOAT32));
    y->producer->domain = OWN_DOMAIN;
    return emit_cast(draft, with_int(draft, y, "gelu", strcmp(node->op_type, "Gelu") == 0), type_of(node->outputs[0]));
}

/* In an order that OpenVINO does not fuse back into a Gelu. */
const operand *remedy_gelu_by_erf(sketch *draft, const sketch_node *node) {
    const operand *x = node->inputs[0];
    const operand *half = emit_binary(draft, "Mul", x, emit_scalar(draft, x, 0.5));
    const operand *share = emit_unary(draft, "Erf", emit_binary(draft, "Mul", x, emit_scalar(draft, x, M_SQRT1_2)));
    return emit_binary(draft, "Add", half, emit_binary(draft, "Mul", half, share));
}

/* The node again, as one that needs no further remedy. */
static const operand *settled_twin(sketch *draft, const sketch_node *node) {
    sketch_node *twin = sketch_add_node(draft, node->op_type, node->inputs, node->input_count);
    twin->attributes = node->attributes;
    twin->attribute_count = node->attribute_count;
    twin->is_settled = true;
    return sketch_add_result(draft, twin, type_of(node->outputs[0]), node->outputs[0]->shape);
}

const operand *remedy_hide_quotient(sketch *draft, const sketch_node *node) {
    if (extents_count(&node->inputs[0]->shape) != 1)
        return NULL;
    const operand *quotient = settled_twin(draft, node);
    return emit_binary(draft, "Max", quotient, quotient);
}

const operand *remedy_keep_infinity(sketch *draft, const sketch_node *node) {
    const operand *x = node->inputs[0];
    if (node->input_count != 2)
        return NULL;
    const operand *infinity = emit_scalar(draft, x, strcmp(node->op_type, "ReduceMax") == 0 ? -INFINITY : INFINITY);
    const operand *marks = emit_cast(draft, emit_test(draft, "Equal", x, infinity), RABBET_FLOAT32);
    const operand *all = EMIT(draft, "ReduceMin", RABBET_FLOAT32, node->outputs[0]->shape, marks, node->inputs[1]);
    all->producer->attributes = node->attributes;
    all->producer->attribute_count = node->attribute_count;
    all->producer->is_settled = true;
    const operand *is_infinite = emit_test(draft, "Greater", all, emit_scalar(draft, all, 0));
    return emit_where(draft, is_infinite, infinity, settled_twin(draft, node));
}

const operand *remedy_keep_nan(sketch *draft, const sketch_node *node) {
    if (origin_is(node, "quantizeLinear") || origin_is(node, "cast"))
        return NULL;
    const operand *y = settled_twin(draft, node);
    for (size_t i = 0; i < (strcmp(node->op_type, "Clip") == 0 ? 1 : node->input_count) && node->inputs[i]; i++) {
        const operand *x = node->inputs[i];
        y = emit_where(draft, EMIT(draft, "IsNaN", RABBET_BOOL, x->shape, x), x, y);
    }
    return y;
}

const operand *remedy_classify_by_comparing(sketch *draft, const sketch_node *node) {
    const operand *x = node->inputs[0];
    if (strcmp(node->op_type, "IsNaN") == 0)
        return emit_unary(draft, "Not", emit_test(draft, "Equal", x, x));
    x = emit_unary(draft, "Abs", x);
    return emit_test(draft, "Equal", x, emit_scalar(draft, x, INFINITY));
}

const operand *remedy_compare_by_less(sketch *draft, const sketch_node *node) {
    const char *mirrored = strcmp(node->op_type, "Greater") == 0 ? "Less" : "LessOrEqual";
    return emit_test(draft, mirrored, node->inputs[node->input_count - 1], node->inputs[0]);
}

static const operand *remainder_of(sketch *draft, const operand *a, const operand *b, const operand *quotient) {
    return emit_binary(draft, "Sub", a, emit_binary(draft, "Mul", quotient, b));
}

/* Unlike the magnitude, it exists for the lowest integer. */
static const operand *negative_magnitude(sketch *draft, const operand *x) {
    return emit_binary(draft, "Min", x, emit_unary(draft, "Neg", x));
}

static const operand *sign_of_product(sketch *draft, const operand *a, const operand *b) {
    const operand *sign = emit_unary(draft, "Sign", a);
    return emit_binary(draft, "Mul", sign, emit_unary(draft, "Sign", b));
}

/* Two estimates leave the quotient within 1. Then the remainder is made smaller than b, and given a's sign. */
const operand *remedy_refine_quotient(sketch *draft, const sketch_node *node) {
    const operand *a = node->inputs[0];
    const operand *b = node->inputs[node->input_count - 1];
    const operand *divisor = emit_cast(draft, b, RABBET_FLOAT32);
    const operand *quotient = NULL;
    const operand *rest = a;
    for (int round = 0; round < 2; round++) {
        const operand *estimate = emit_binary(draft, "Div", emit_cast(draft, rest, RABBET_FLOAT32), divisor);
        estimate = emit_clip(draft, estimate, -0x1p31, 0x1.fffffep30);
        estimate->producer->is_settled = true;
        estimate = emit_cast(draft, estimate, RABBET_INT32);
        quotient = quotient ? emit_binary(draft, "Add", quotient, estimate) : estimate;
        rest = remainder_of(draft, a, b, quotient);
    }
    const operand *size = negative_magnitude(draft, rest);
    const operand *is_short = emit_test(draft, "LessOrEqual", size, negative_magnitude(draft, b));
    quotient =
        emit_where(draft, is_short, emit_binary(draft, "Add", quotient, sign_of_product(draft, rest, b)), quotient);
    const operand *agreement = sign_of_product(draft, remainder_of(draft, a, b, quotient), a);
    const operand *overshot = emit_test(draft, "Less", agreement, emit_scalar(draft, a, 0));
    return emit_where(draft, overshot, emit_binary(draft, "Sub", quotient, sign_of_product(draft, a, b)), quotient);
}

/* Near a tie, the quotient is worked out again as that tie plus a remainder. The scale is split into halves of 12 bits,
 * so that the remainder is exact for any tie that 8 bits can reach. */
const operand *remedy_refine_ties(sketch *draft, const sketch_node *node) {
    if (!origin_is(node, "quantizeLinear"))
        return NULL;
    const operand *x = node->inputs[0];
    const operand *scale = node->inputs[node->input_count - 1];
    const operand *spread = emit_binary(draft, "Mul", scale, emit_scalar(draft, x, 0x1p12 + 1));
    const operand *high = emit_binary(draft, "Sub", spread, emit_binary(draft, "Sub", spread, scale));
    const operand *low = emit_binary(draft, "Sub", scale, high);
    const operand *estimate = settled_twin(draft, node);
    const operand *whole = emit_unary(draft, "Floor", estimate);
    const operand *tie = emit_binary(draft, "Add", whole, emit_scalar(draft, x, 0.5));
    const operand *rest =
        emit_binary(draft, "Div", remainder_of(draft, remainder_of(draft, x, high, tie), low, tie), scale);
    rest->producer->is_settled = true;
    const operand *distance = emit_unary(draft, "Abs", rest);
    const operand *is_near = emit_test(draft, "Less", distance, emit_scalar(draft, x, 0.25));
    return emit_where(draft, is_near, emit_binary(draft, "Add", tie, rest), estimate);
}

const operand *remedy_pad_by_concat(sketch *draft, const sketch_node *node) {
    const operand *x = node->inputs[0];
    size_t rank = x->shape.rank;
    int64_t pads[2 * SKETCH_MOST_AXES];
    size_t count;
    if (node->input_count != 3 || !read_integers(node, 1, COUNT_OF(pads), pads, &count) || count != 2 * rank)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        size_t axis = i < rank ? i : i - rank;
        extents shape = x->shape;
        shape.sizes[axis] = pads[i];
        if (pads[i] < 0 || pads[i] > INT32_MAX)
            return NULL;
        const operand *margin = pads[i] ? emit_expand(draft, node->inputs[2], shape) : NULL;
        if (margin)
            x = emit_concat(draft, (const operand *[]){i < rank ? margin : x, i < rank ? x : margin}, 2, axis);
    }
    return x;
}

/* Both parts are exact in a float, so their sum is rounded once. */
static const operand *unsigned_to_float(sketch *draft, const operand *x) {
    x = emit_cast(draft, x, RABBET_INT32);
    const operand *low =
        emit_cast(draft, emit_binary(draft, "BitwiseAnd", x, emit_scalar(draft, x, 0xffff)), RABBET_FLOAT32);
    const operand *high =
        emit_cast(draft, emit_binary(draft, "BitwiseAnd", x, emit_scalar(draft, x, -0x10000)), RABBET_FLOAT32);
    const operand *is_wrapped = emit_test(draft, "Less", high, emit_scalar(draft, high, 0));
    high = emit_where(draft, is_wrapped, emit_binary(draft, "Add", high, emit_scalar(draft, high, 0x1p32)), high);
    return emit_binary(draft, "Add", high, low);
}

const operand *remedy_unsigned_cast(sketch *draft, const sketch_node *node) {
    const operand *x = node->inputs[0];
    rabbet_dtype to = type_of(node->outputs[0]);
    if (type_of(x) == RABBET_UINT32 && !dtype_is_exact(to))
        return emit_cast(draft, unsigned_to_float(draft, x), to);
    if (to != RABBET_UINT32 || dtype_is_exact(type_of(x)))
        return NULL;
    x = emit_cast(draft, x, RABBET_FLOAT32);
    const operand *fits = emit_test(draft, "Less", x, emit_scalar(draft, x, 0x1p31));
    x = emit_where(draft, fits, x, emit_binary(draft, "Sub", x, emit_scalar(draft, x, 0x1p32)));
    return emit_cast(draft, emit_cast(draft, x, RABBET_INT32), to);
}

static const operand *overflow_like_half(sketch *draft, const operand *x) {
    const operand *overflows =
        emit_test(draft, "GreaterOrEqual", emit_unary(draft, "Abs", x), emit_scalar(draft, x, 65520));
    return emit_where(draft, overflows, emit_binary(draft, "Mul", x, emit_scalar(draft, x, INFINITY)), x);
}

/* Rounds to the grid of the value's own power of two. The logarithm can pick a neighbouring grid only so close to
 * that power that both give the same. */
static const operand *round_to_half(sketch *draft, const operand *x) {
    enum {
        LEAST_EXPONENT = -14,
        EXPONENTS = 30,
        MANTISSA_BITS = 10
    };
    float *spacings = sketch_array(draft, EXPONENTS, sizeof *spacings);
    for (int i = 0; spacings && i < EXPONENTS; i++)
        spacings[i] = ldexpf(1, LEAST_EXPONENT + i - MANTISSA_BITS);
    const operand *place = emit_unary(draft, "Log", emit_clip(draft, emit_unary(draft, "Abs", x), 0x1.8p-14, 0x1.8p15));
    place = emit_binary(draft, "Mul", place, emit_scalar(draft, x, M_LOG2E));
    place = emit_cast(
        draft, emit_unary(draft, "Floor", emit_binary(draft, "Sub", place, emit_scalar(draft, x, LEAST_EXPONENT))),
        RABBET_INT32);
    const operand *spacing = EMIT(draft, "Gather", RABBET_FLOAT32, x->shape,
                                  sketch_constant(draft, RABBET_FLOAT32, EXTENTS(EXPONENTS), spacings), place);
    x = emit_binary(draft, "Mul", emit_unary(draft, "Round", emit_binary(draft, "Div", x, spacing)), spacing);
    return overflow_like_half(draft, x);
}

/* Only where the caller wrote the cast. Between other operators, the precision that is kept does no harm. */
const operand *remedy_round_to_half(sketch *draft, const sketch_node *node) {
    if (type_of(node->outputs[0]) != RABBET_FLOAT16 || !origin_is(node, "cast"))
        return NULL;
    const operand *y = round_to_half(draft, emit_cast(draft, node->inputs[0], RABBET_FLOAT32));
    y = emit_cast(draft, y, RABBET_FLOAT16);
    y->producer->is_settled = true;
    return y;
}
