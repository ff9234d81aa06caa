/* Exact ways round a vendor's faults with NaNs, infinities and rounding. */
#include "onnx/operators/operators.h"
#include "onnx/pattern.h"
#include "rewrite/workarounds/workarounds.h"

#include <math.h>
#include <string.h>

onnx_value *activate_on_own_kernel(onnx_model *model, const onnx_node *node) {
    if (!onnx_attributes_fit(node, NULL, NULL, 0))
        return NULL;
    onnx_node *own = onnx_add_node(model, OWN_DOMAIN, "Activation",
                                   &(onnx_value *){emit_cast(model, node->inputs[0], RABBET_FLOAT32)}, 1);
    onnx_set_int(model, own, "gelu", strcmp(node->op_type, "Gelu") == 0);
    return emit_cast(model, emit_inferred(model, own), onnx_dtype(node->outputs[0]));
}

/* In an order that OpenVINO does not fuse back into a Gelu. */
onnx_value *gelu_by_erf(onnx_model *model, const onnx_node *node) {
    if (!onnx_attributes_fit(node, NULL, NULL, 0))
        return NULL;
    onnx_value *x = node->inputs[0];
    onnx_value *half = EMIT(model, "Mul", x, emit_scalar(model, x, 0.5));
    onnx_value *share = EMIT(model, "Erf", EMIT(model, "Mul", x, emit_scalar(model, x, M_SQRT1_2)));
    return EMIT(model, "Add", half, EMIT(model, "Mul", half, share));
}

onnx_value *keep_infinity(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    onnx_value *infinity = emit_scalar(model, x, strcmp(node->op_type, "ReduceMax") == 0 ? -INFINITY : INFINITY);
    onnx_value *marks = emit_cast(model, EMIT(model, "Equal", x, infinity), RABBET_FLOAT32);
    onnx_value *all = EMIT_AS(model, "ReduceMin", RABBET_FLOAT32, node->outputs[0]->shape, marks, onnx_input(node, 1));
    onnx_copy_attributes(model, settle(all)->producer, node);
    onnx_value *is_infinite = EMIT(model, "Less", emit_scalar(model, all, 0), all);
    return EMIT(model, "Where", is_infinite, infinity, emit_twin(model, node));
}

onnx_value *keep_nan(onnx_model *model, const onnx_node *node) {
    if (is_from_webnn(node, "quantizeLinear") || is_from_webnn(node, "cast"))
        return NULL;
    onnx_value *y = NULL;
    for (size_t i = 0; i < (strcmp(node->op_type, "Clip") == 0 ? 1 : node->input_count); i++) {
        onnx_value *x = node->inputs[i];
        double number;
        if (!x || (onnx_read_scalar(x, &number) && !isnan(number)))
            continue;
        y = y ? y : emit_twin(model, node);
        y = EMIT(model, "Where", EMIT(model, "IsNaN", x), x, y);
    }
    return y;
}

onnx_value *classify_by_comparing(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    bool negative = onnx_int(node, "detect_negative", 1);
    bool positive = onnx_int(node, "detect_positive", 1);
    if (strcmp(node->op_type, "IsNaN") == 0)
        return EMIT(model, "Not", EMIT(model, "Equal", x, x));
    if (!negative && !positive)
        return NULL;
    x = negative && positive ? EMIT(model, "Abs", x) : x;
    return EMIT(model, "Equal", x, emit_scalar(model, x, positive ? INFINITY : -INFINITY));
}

onnx_value *compare_by_less(onnx_model *model, const onnx_node *node) {
    const char *mirrored = strcmp(node->op_type, "Greater") == 0 ? "Less" : "LessOrEqual";
    return onnx_input(node, 1) ? EMIT(model, mirrored, node->inputs[1], node->inputs[0]) : NULL;
}

/* Near a tie, the quotient is worked out again as that tie plus a remainder. The scale is split into halves of 12 bits,
 * so that the remainder is exact for any tie that 8 bits can reach. */
onnx_value *refine_ties(onnx_model *model, const onnx_node *node) {
    if (!is_from_webnn(node, "quantizeLinear") || !onnx_input(node, 1))
        return NULL;
    onnx_value *x = node->inputs[0];
    onnx_value *scale = node->inputs[1];
    onnx_value *spread = EMIT(model, "Mul", scale, emit_scalar(model, x, 0x1p12 + 1));
    onnx_value *high = EMIT(model, "Sub", spread, EMIT(model, "Sub", spread, scale));
    onnx_value *low = EMIT(model, "Sub", scale, high);
    onnx_value *estimate = emit_twin(model, node);
    onnx_value *whole = EMIT(model, "Floor", estimate);
    onnx_value *tie = EMIT(model, "Add", whole, emit_scalar(model, x, 0.5));
    onnx_value *rest = EMIT(model, "Div", emit_remainder(model, emit_remainder(model, x, high, tie), low, tie), scale);
    settle(rest);
    onnx_value *distance = EMIT(model, "Abs", rest);
    onnx_value *is_near = EMIT(model, "Less", distance, emit_scalar(model, x, 0.25));
    return EMIT(model, "Where", is_near, EMIT(model, "Add", tie, rest), estimate);
}

static onnx_value *overflow_like_half(onnx_model *model, onnx_value *x) {
    onnx_value *overflows = EMIT(model, "GreaterOrEqual", EMIT(model, "Abs", x), emit_scalar(model, x, 65520));
    return EMIT(model, "Where", overflows, EMIT(model, "Mul", x, emit_scalar(model, x, INFINITY)), x);
}

/* Rounds to the grid of the value's own power of two. The logarithm can pick a neighbouring grid only so close to
 * that power that both give the same. */
static onnx_value *round_like_half(onnx_model *model, onnx_value *x) {
    enum {
        LEAST_EXPONENT = -14,
        EXPONENTS = 30,
        MANTISSA_BITS = 10
    };
    float *spacings = onnx_array(model, EXPONENTS, sizeof *spacings);
    for (int i = 0; spacings && i < EXPONENTS; i++)
        spacings[i] = ldexpf(1, LEAST_EXPONENT + i - MANTISSA_BITS);
    onnx_value *place = EMIT(model, "Log", emit_clip(model, EMIT(model, "Abs", x), 0x1.8p-14, 0x1.8p15));
    place = EMIT(model, "Mul", place, emit_scalar(model, x, M_LOG2E));
    place = emit_cast(model, EMIT(model, "Floor", EMIT(model, "Sub", place, emit_scalar(model, x, LEAST_EXPONENT))),
                      RABBET_INT32);
    onnx_value *spacing = EMIT_AS(model, "Gather", RABBET_FLOAT32, x->shape,
                                  onnx_new_constant(model, RABBET_FLOAT32, ONNX_SHAPE(EXPONENTS), spacings), place);
    x = EMIT(model, "Mul", EMIT(model, "Round", EMIT(model, "Div", x, spacing)), spacing);
    return overflow_like_half(model, x);
}

/* Only where the caller wrote the cast. Between other operators, the precision that is kept does no harm. */
onnx_value *round_to_half(onnx_model *model, const onnx_node *node) {
    if (onnx_dtype(node->outputs[0]) != RABBET_FLOAT16 || !is_from_webnn(node, "cast"))
        return NULL;
    onnx_value *y = round_like_half(model, emit_cast(model, node->inputs[0], RABBET_FLOAT32));
    return settle(emit_cast(model, y, RABBET_FLOAT16));
}

onnx_value *widen_bfloat16(onnx_model *model, const onnx_node *node) {
    onnx_value **inputs = onnx_array(model, node->input_count, sizeof(onnx_value *));
    if (!inputs)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = onnx_dtype(node->inputs[i]) == RABBET_BFLOAT16 ? emit_cast(model, node->inputs[i], RABBET_FLOAT32)
                                                                   : node->inputs[i];
    onnx_node *wide = onnx_add_node(model, "", node->op_type, inputs, node->input_count);
    onnx_copy_attributes(model, wide, node);
    return emit_cast(model, emit_result(model, wide, RABBET_FLOAT32, node->outputs[0]->shape), RABBET_BFLOAT16);
}

onnx_value *saturate_before_cast(onnx_model *model, const onnx_node *node) {
    rabbet_dtype to = onnx_dtype(node->outputs[0]);
    if ((to != RABBET_FLOAT8_E4M3FN && to != RABBET_FLOAT8_E5M2) || !onnx_int(node, "saturate", 1))
        return NULL;
    onnx_value *x = emit_cast(model, node->inputs[0], RABBET_FLOAT32);
    double highest = to == RABBET_FLOAT8_E4M3FN ? 448 : 57344;
    x = EMIT(model, "Where", EMIT(model, "IsNaN", x), x, emit_clip(model, x, -highest, highest));
    return settle(emit_cast(model, x, to));
}

/* Kahan's formulas, in which the rounding of 1 + x or of exp(x) cancels out. */
static onnx_value *emit_log1p_or_expm1(onnx_model *model, onnx_value *x, bool is_log) {
    onnx_value *one = emit_scalar(model, x, 1);
    onnx_value *near_one = is_log ? EMIT(model, "Add", x, one) : EMIT(model, "Exp", x);
    onnx_value *logarithm = EMIT(model, "Log", near_one);
    onnx_value *excess = EMIT(model, "Sub", near_one, one);
    onnx_value *plain = is_log ? logarithm : excess;
    onnx_value *exact = EMIT(model, "Mul", plain, EMIT(model, "Div", x, is_log ? excess : logarithm));
    onnx_value *is_small = EMIT(model, "Less", EMIT(model, "Abs", x), emit_scalar(model, x, 0.5));
    return EMIT(model, "Where", EMIT(model, "Equal", near_one, one), x, EMIT(model, "Where", is_small, exact, plain));
}

onnx_value *activate_by_definition(onnx_model *model, const onnx_node *node) {
    rabbet_dtype dtype = onnx_dtype(node->outputs[0]);
    rabbet_dtype wide = dtype == RABBET_FLOAT64 ? dtype : RABBET_FLOAT32;
    bool is_gated = onnx_is(node, "", "GeGLU SwiGLU");
    if (is_gated && !onnx_input(node, 1))
        return NULL;
    onnx_value *x = emit_cast(model, node->inputs[0], wide);
    onnx_value *y;
    if (onnx_is(node, "", "Expm1 Log1p")) {
        y = emit_log1p_or_expm1(model, x, onnx_is(node, "", "Log1p"));
    } else if (onnx_is(node, "", "GeGLU")) {
        y = EMIT(model, "Gelu", x);
        onnx_copy_attributes(model, y->producer, node);
    } else {
        y = EMIT(model, "Mul", x, emit_scalar(model, x, onnx_float(node, "alpha", 1)));
        y = EMIT(model, "Mul", x, EMIT(model, "Sigmoid", y));
    }
    return emit_cast(model, is_gated ? EMIT(model, "Mul", y, emit_cast(model, node->inputs[1], wide)) : y, dtype);
}
