/* Arithmetic, comparisons and logic, element by element. */
#include "webnn/operator.h"

#include <math.h>

static rabbet_status check_broadcast(const call *op) {
    extents shape = {0};
    for (size_t i = 0; i < op->count; i++) {
        extents so_far = shape;
        REQUIRE(op, extents_broadcast(&so_far, &op->operands[i]->shape, &shape),
                "%s is %s, which does not broadcast with %s", op->kind->rules[i].name, describe(op->operands[i]).text,
                describe(&(operand){.shape = so_far}).text);
    }
    return RABBET_OK;
}

static rabbet_status unary(call *op) {
    return give(op, emit_unary(op->draft, op->kind->op_type, op->operands[0]));
}

static rabbet_status binary(call *op) {
    TRY(check_broadcast(op));
    return give(op, emit_binary(op->draft, op->kind->op_type, op->operands[0], op->operands[1]));
}

static const operand *lacks_bits(sketch *draft, const operand *x, double bits) {
    const operand *masked = emit_binary(draft, "BitwiseAnd", x, emit_scalar(draft, x, bits));
    return emit_test(draft, "Equal", masked, emit_scalar(draft, x, 0));
}

/* By squaring, as vendors go through floats. Past six bits of exponent, only 1 and -1 give a result that fits. */
static const operand *integer_power(sketch *draft, const operand *base, const operand *exponent) {
    const operand *one = emit_scalar(draft, base, 1);
    const operand *result = one;
    const operand *square = base;
    for (int bit = 1; bit < 64; bit *= 2) {
        const operand *factor = emit_where(draft, lacks_bits(draft, exponent, bit), one, square);
        result = emit_binary(draft, "Mul", factor, result);
        square = emit_binary(draft, "Mul", square, square);
    }
    const operand *is_unit = emit_test(draft, "Equal", emit_unary(draft, "Abs", base), one);
    const operand *fits = emit_test(draft, "Or", lacks_bits(draft, exponent, -64), is_unit);
    return emit_where(draft, fits, result, emit_scalar(draft, base, 0));
}

static rabbet_status power(call *op) {
    if (!dtype_is_exact(op->dtype))
        return binary(op);
    TRY(check_broadcast(op));
    rabbet_dtype wide = rabbet_dtype_bits(op->dtype) == 64 ? RABBET_INT64 : RABBET_INT32;
    const operand *base = emit_cast(op->draft, op->operands[0], wide);
    const operand *exponent = emit_cast(op->draft, op->operands[1], wide);
    return give(op, emit_cast(op->draft, integer_power(op->draft, base, exponent), op->dtype));
}

static rabbet_status give_truth(call *op, const operand *bools) {
    return give(op, emit_cast(op->draft, bools, RABBET_UINT8));
}

static rabbet_status comparison(call *op) {
    TRY(check_broadcast(op));
    return give_truth(op, emit_test(op->draft, op->kind->op_type, op->operands[0], op->operands[1]));
}

static rabbet_status not_equal(call *op) {
    TRY(check_broadcast(op));
    return give_truth(op,
                      emit_unary(op->draft, "Not", emit_test(op->draft, "Equal", op->operands[0], op->operands[1])));
}

static rabbet_status classify(call *op) {
    return give_truth(op, EMIT(op->draft, op->kind->op_type, RABBET_BOOL, op->operands[0]->shape, op->operands[0]));
}

/* A comparison, since a cast to bool may leave the byte as it is. */
static const operand *truth_of(sketch *draft, const operand *x) {
    return emit_test(draft, "Greater", x, emit_scalar(draft, x, 0));
}

static rabbet_status logic(call *op) {
    TRY(check_broadcast(op));
    const operand *a = truth_of(op->draft, op->operands[0]);
    return give_truth(op, op->count == 1
                              ? emit_unary(op->draft, op->kind->op_type, a)
                              : emit_test(op->draft, op->kind->op_type, a, truth_of(op->draft, op->operands[1])));
}

static rabbet_status where(call *op) {
    TRY(check_broadcast(op));
    REQUIRE(op, type_of(op->operands[1]) == type_of(op->operands[2]), "falseValue is %s, but trueValue is %s",
            rabbet_dtype_name(type_of(op->operands[2])), rabbet_dtype_name(type_of(op->operands[1])));
    return give(op, emit_where(op->draft, truth_of(op->draft, op->operands[0]), op->operands[1], op->operands[2]));
}

static rabbet_status cast(call *op) {
    TRY(check_type(op->options->dtype, ALL_TYPES, "dtype", op->error));
    return give(op, emit_cast(op->draft, op->operands[0], op->options->dtype));
}

static rabbet_status prelu(call *op) {
    TRY(check_broadcast(op));
    sketch *draft = op->draft;
    const operand *x = op->operands[0];
    const operand *slope = op->operands[1];
    /* OpenVINO would take a slope of rank 1 to be the channels'. */
    if (!dtype_is_exact(op->dtype) && extents_stretch(&slope->shape, &x->shape))
        return give(op, emit_binary(draft, "PRelu", x,
                                    emit_reshape(draft, slope, extents_padded(slope->shape, x->shape.rank))));
    const operand *is_negative = emit_test(draft, "Less", x, emit_scalar(draft, x, 0));
    return give(op, emit_where(draft, is_negative, emit_binary(draft, "Mul", x, slope), x));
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
