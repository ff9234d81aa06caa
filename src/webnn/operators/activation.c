/* Activation functions. */
#include "tensor/element.h"
#include "webnn/operator.h"

#include <math.h>

static onnx_value *activate(const call *op) {
    return EMIT(op->model, op->kind->op_type, op->operands[0]);
}

static rabbet_status plain(call *op) {
    return give(op, activate(op));
}

static rabbet_status elu(call *op) {
    return give(op, with_float(op->model, activate(op), "alpha", real_or(op, op->options->alpha, 1)));
}

static rabbet_status leaky_relu(call *op) {
    return give(op, with_float(op->model, activate(op), "alpha", real_or(op, op->options->alpha, 0.01)));
}

static rabbet_status hard_sigmoid(call *op) {
    onnx_value *y = with_float(op->model, activate(op), "alpha", real_or(op, op->options->alpha, 0.2));
    return give(op, with_float(op->model, y, "beta", real_or(op, op->options->beta, 0.5)));
}

static rabbet_status linear(call *op) {
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    x = EMIT(model, "Mul", x, emit_scalar(model, x, real_or(op, op->options->alpha, 1)));
    return give(op, EMIT(model, "Add", x, emit_scalar(model, x, real_or(op, op->options->beta, 0))));
}

static rabbet_status softmax(call *op) {
    size_t axis;
    TRY(take_axis(op, 0, &axis));
    return give(op, with_int(op->model, activate(op), "axis", (int64_t)axis));
}

/* No float is beyond a NaN, so that is no bound. */
static onnx_value *bound(const call *op, rabbet_number given, double none) {
    bool is_none = given.kind == RABBET_NUMBER_ABSENT ||
                   (given.kind == RABBET_NUMBER_REAL && isnan(given.real) && !dtype_is_exact(op->dtype));
    return emit_number(op->model, op->dtype, is_none ? rabbet_real(none) : given);
}

static bool is_above(number a, number b) {
    if (a.real != b.real || !a.is_integer)
        return a.real > b.real;
    return a.real < 0 ? a.magnitude < b.magnitude : a.magnitude > b.magnitude;
}

/* Both bounds are always given, since ONNX's defaults would clamp an infinity. */
static rabbet_status clamp(call *op) {
    onnx_value *low = bound(op, op->options->min_value, -INFINITY);
    onnx_value *high = bound(op, op->options->max_value, INFINITY);
    uint64_t bits[2];
    if (op->model->exhausted || !onnx_tensor_peek(low->constant, &bits[0], sizeof *bits) ||
        !onnx_tensor_peek(high->constant, &bits[1], sizeof *bits))
        return fail_memory(op->error);
    number lowest = element_load(op->dtype, &bits[0], 0);
    number highest = element_load(op->dtype, &bits[1], 0);
    REQUIRE(op, !is_above(lowest, highest), "min_value, %s, is above max_value, %s", number_format(lowest, 9).text,
            number_format(highest, 9).text);
    return give(op, EMIT_AS(op->model, "Clip", op->dtype, op->operands[0]->shape, op->operands[0], low, high));
}

static const operand_rule any[] = {{"input", ALL_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule real[] = {{"input", FLOAT_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule rows[] = {{"input", FLOAT_TYPES, RANK_FROM(1)}, {"output", SAME_TYPE, RANK_FROM(1)}};

const operator_kind activation_operators[] = {
    {"clamp", clamp, "Clip", any, 1, .options = "min_value max_value"},
    {"elu", elu, "Elu", real, 1, .options = "alpha"},
    {"gelu", plain, "Gelu", real, .arity = 1},
    {"hardSigmoid", hard_sigmoid, "HardSigmoid", real, 1, .options = "alpha beta"},
    {"hardSwish", plain, "HardSwish", real, .arity = 1},
    {"leakyRelu", leaky_relu, "LeakyRelu", real, 1, .options = "alpha"},
    {"linear", linear, "Mul", real, 1, "alpha beta", .widens = true},
    {"sigmoid", plain, "Sigmoid", real, .arity = 1},
    {"softmax", softmax, "Softmax", rows, 1, .options = "axis!"},
    {"softplus", plain, "Softplus", real, .arity = 1},
    {"softsign", plain, "Softsign", real, .arity = 1},
    {"tanh", plain, "Tanh", real, .arity = 1},
    {0},
};
