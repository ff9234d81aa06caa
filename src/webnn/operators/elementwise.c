/* Arithmetic, comparisons and logic, element by element. */
#include "webnn/operator.h"

#include <math.h>

static rabbet_status check_broadcast(const call *op) {
    onnx_shape shape = {0};
    for (size_t i = 0; i < op->count; i++) {
        onnx_shape so_far = shape;
        REQUIRE(op, onnx_shape_broadcast(&so_far, &op->operands[i]->shape, &shape),
                "%s is %s, which does not broadcast with %s", op->kind->rules[i].name, describe(op->operands[i]).text,
                describe(&(onnx_value){.shape = so_far}).text);
    }
    return RABBET_OK;
}

static rabbet_status unary(call *op) {
    return give(op, EMIT(op->model, op->kind->op_type, op->operands[0]));
}

static rabbet_status binary(call *op) {
    TRY(check_broadcast(op));
    return give(op, EMIT(op->model, op->kind->op_type, op->operands[0], op->operands[1]));
}

static onnx_value *lacks_bits(onnx_model *model, onnx_value *x, double bits) {
    onnx_value *masked = EMIT(model, "BitwiseAnd", x, emit_scalar(model, x, bits));
    return EMIT(model, "Equal", masked, emit_scalar(model, x, 0));
}

/* By squaring, as vendors go through floats. Past six bits of exponent, only 1 and -1 give a result that fits. */
static onnx_value *integer_power(onnx_model *model, onnx_value *base, onnx_value *exponent) {
    onnx_value *one = emit_scalar(model, base, 1);
    onnx_value *result = one;
    onnx_value *square = base;
    for (int bit = 1; bit < 64; bit *= 2) {
        onnx_value *factor = EMIT(model, "Where", lacks_bits(model, exponent, bit), one, square);
        result = EMIT(model, "Mul", factor, result);
        square = EMIT(model, "Mul", square, square);
    }
    onnx_value *is_unit = EMIT(model, "Equal", EMIT(model, "Abs", base), one);
    onnx_value *fits = EMIT(model, "Or", lacks_bits(model, exponent, -64), is_unit);
    return EMIT(model, "Where", fits, result, emit_scalar(model, base, 0));
}

static rabbet_status power(call *op) {
    if (!dtype_is_exact(op->dtype))
        return binary(op);
    TRY(check_broadcast(op));
    rabbet_dtype wide = rabbet_dtype_bits(op->dtype) == 64 ? RABBET_INT64 : RABBET_INT32;
    onnx_value *base = emit_cast(op->model, op->operands[0], wide);
    onnx_value *exponent = emit_cast(op->model, op->operands[1], wide);
    return give(op, emit_cast(op->model, integer_power(op->model, base, exponent), op->dtype));
}

static rabbet_status give_truth(call *op, onnx_value *bools) {
    return give(op, emit_cast(op->model, bools, RABBET_UINT8));
}

static rabbet_status comparison(call *op) {
    TRY(check_broadcast(op));
    return give_truth(op, EMIT(op->model, op->kind->op_type, op->operands[0], op->operands[1]));
}

static rabbet_status not_equal(call *op) {
    TRY(check_broadcast(op));
    return give_truth(op, EMIT(op->model, "Not", EMIT(op->model, "Equal", op->operands[0], op->operands[1])));
}

static rabbet_status classify(call *op) {
    return give_truth(op, EMIT_AS(op->model, op->kind->op_type, RABBET_BOOL, op->operands[0]->shape, op->operands[0]));
}

/* A comparison, since a cast to bool may leave the byte as it is. */
static onnx_value *truth_of(onnx_model *model, onnx_value *x) {
    return EMIT(model, "Greater", x, emit_scalar(model, x, 0));
}

static rabbet_status logic(call *op) {
    TRY(check_broadcast(op));
    onnx_value *a = truth_of(op->model, op->operands[0]);
    return give_truth(op, op->count == 1 ? EMIT(op->model, op->kind->op_type, a)
                                         : EMIT(op->model, op->kind->op_type, a, truth_of(op->model, op->operands[1])));
}

static rabbet_status where(call *op) {
    TRY(check_broadcast(op));
    REQUIRE(op, onnx_dtype(op->operands[1]) == onnx_dtype(op->operands[2]), "falseValue is %s, but trueValue is %s",
            rabbet_dtype_name(onnx_dtype(op->operands[2])), rabbet_dtype_name(onnx_dtype(op->operands[1])));
    return give(op, EMIT(op->model, "Where", truth_of(op->model, op->operands[0]), op->operands[1], op->operands[2]));
}

static rabbet_status cast(call *op) {
    TRY(check_type(op->options->dtype, ALL_TYPES, "dtype", op->error));
    return give(op, emit_cast(op->model, op->operands[0], op->options->dtype));
}

static rabbet_status prelu(call *op) {
    TRY(check_broadcast(op));
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    onnx_value *slope = op->operands[1];
    /* OpenVINO would take a slope of rank 1 to be the channels'. */
    if (!dtype_is_exact(op->dtype) && onnx_shape_stretches(&slope->shape, &x->shape))
        return give(
            op, EMIT(model, "PRelu", x, emit_reshape(model, slope, onnx_shape_padded(slope->shape, x->shape.rank))));
    onnx_value *is_negative = EMIT(model, "Less", x, emit_scalar(model, x, 0));
    return give(op, EMIT(model, "Where", is_negative, EMIT(model, "Mul", x, slope), x));
}

#define TRUTH DTYPE_BIT(RABBET_UINT8)

static const operand_rule any[] = {{"input", ALL_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule converted[] = {{"input", ALL_TYPES, ANY_RANK}, {"output", ALL_TYPES, ANY_RANK}};
static const operand_rule with_sign[] = {{"input", SIGNED_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule real[] = {{"input", FLOAT_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule pair[] = {
    {"a", ALL_TYPES, ANY_RANK}, {"b", SAME_TYPE, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule compared[] = {
    {"a", ALL_TYPES, ANY_RANK}, {"b", SAME_TYPE, ANY_RANK}, {"output", TRUTH, ANY_RANK}};
static const operand_rule classified[] = {{"a", FLOAT_TYPES, ANY_RANK}, {"output", TRUTH, ANY_RANK}};
static const operand_rule truth[] = {{"a", TRUTH, ANY_RANK}, {"output", TRUTH, ANY_RANK}};
static const operand_rule truths[] = {{"a", TRUTH, ANY_RANK}, {"b", SAME_TYPE, ANY_RANK}, {"output", TRUTH, ANY_RANK}};
static const operand_rule sloped[] = {
    {"input", SIGNED_TYPES, ANY_RANK}, {"slope", SAME_TYPE, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule choice[] = {{"condition", TRUTH, ANY_RANK},
                                      {"trueValue", ALL_TYPES, ANY_RANK},
                                      {"falseValue", ALL_TYPES, ANY_RANK},
                                      {"output", ALL_TYPES, ANY_RANK}};

const operator_kind elementwise_operators[] = {
    {"add", binary, "Add", pair, .arity = 2},
    {"sub", binary, "Sub", pair, .arity = 2},
    {"mul", binary, "Mul", pair, .arity = 2},
    {"div", binary, "Div", pair, .arity = 2},
    {"max", binary, "Max", pair, .arity = 2},
    {"min", binary, "Min", pair, .arity = 2},
    {"pow", power, "Pow", pair, .arity = 2},
    {"prelu", prelu, "PRelu", sloped, .arity = 2},
    {"identity", unary, "Identity", any, .arity = 1},
    {"cast", cast, "Cast", converted, 1, .options = "dtype!"},
    {"abs", unary, "Abs", with_sign, .arity = 1},
    {"neg", unary, "Neg", with_sign, .arity = 1},
    {"sign", unary, "Sign", with_sign, .arity = 1},
    {"relu", unary, "Relu", with_sign, .arity = 1},
    {"ceil", unary, "Ceil", real, .arity = 1},
    {"floor", unary, "Floor", real, .arity = 1},
    {"roundEven", unary, "Round", real, .arity = 1},
    {"cos", unary, "Cos", real, .arity = 1},
    {"sin", unary, "Sin", real, .arity = 1},
    {"tan", unary, "Tan", real, .arity = 1},
    {"erf", unary, "Erf", real, .arity = 1},
    {"exp", unary, "Exp", real, .arity = 1},
    {"log", unary, "Log", real, .arity = 1},
    {"reciprocal", unary, "Reciprocal", real, .arity = 1},
    {"sqrt", unary, "Sqrt", real, .arity = 1},
    {"equal", comparison, "Equal", compared, .arity = 2},
    {"notEqual", not_equal, "Equal", compared, .arity = 2},
    {"greater", comparison, "Greater", compared, .arity = 2},
    {"greaterOrEqual", comparison, "GreaterOrEqual", compared, .arity = 2},
    {"lesser", comparison, "Less", compared, .arity = 2},
    {"lesserOrEqual", comparison, "LessOrEqual", compared, .arity = 2},
    {"isNaN", classify, "IsNaN", classified, .arity = 1},
    {"isInfinite", classify, "IsInf", classified, .arity = 1},
    {"logicalNot", logic, "Not", truth, .arity = 1},
    {"logicalAnd", logic, "And", truths, .arity = 2},
    {"logicalOr", logic, "Or", truths, .arity = 2},
    {"logicalXor", logic, "Xor", truths, .arity = 2},
    {"where", where, "Where", choice, .arity = 3},
    {0},
};
