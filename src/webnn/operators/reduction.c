/* Reductions, the places of extremes, and running sums. */
#include "webnn/operator.h"

/* With no axes, each element is reduced alone. Vendors would reduce all of them, or do nothing. */
static rabbet_status reduce(call *op) {
    onnx_value *x = op->operands[0];
    onnx_shape axes;
    TRY(take_axes(op, op->options->axes, "axes", 0, &axes));
    if (axes.rank)
        return give(op,
                    emit_reduce(op->model, op->kind->op_type, x, axes.sizes, axes.rank, op->options->keep_dimensions));
    onnx_value *column = emit_reshape(op->model, x, ONNX_SHAPE(onnx_shape_count(&x->shape), 1));
    return give(op, emit_reshape(op->model, emit_reduce(op->model, op->kind->op_type, column, &(int64_t){1}, 1, false),
                                 x->shape));
}

static rabbet_status find_extreme(call *op) {
    onnx_value *x = op->operands[0];
    rabbet_dtype dtype = op->options->dtype ? op->options->dtype : RABBET_INT32;
    size_t axis;
    TRY(take_axis(op, 0, &axis));
    TRY(check_type(dtype, PLACE_TYPES, "dtype", op->error));
    onnx_shape shape = {0};
    for (size_t i = 0; i < x->shape.rank; i++)
        if (i != axis || op->options->keep_dimensions)
            shape.sizes[shape.rank++] = i == axis ? 1 : size_of(x, i);
    onnx_value *y =
        with_int(op->model, EMIT_AS(op->model, op->kind->op_type, RABBET_INT64, shape, x), "axis", (int64_t)axis);
    return give(op, emit_cast(op->model, with_int(op->model, y, "keepdims", op->options->keep_dimensions), dtype));
}

static rabbet_status cumulative_sum(call *op) {
    onnx_value *x = op->operands[0];
    size_t axis;
    TRY(take_axis(op, 0, &axis));
    onnx_value *y = EMIT_AS(op->model, "CumSum", onnx_dtype(x), x->shape, x,
                            emit_number(op->model, RABBET_INT32, rabbet_unsigned(axis)));
    with_int(op->model, y, "exclusive", op->options->exclusive);
    return give(op, with_int(op->model, y, "reverse", op->options->reversed));
}

static const operand_rule any[] = {{"input", ALL_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule real[] = {{"input", FLOAT_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule sums[] = {{"input", SUM_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule running[] = {{"input", SUM_TYPES, RANK_FROM(1)}, {"output", SAME_TYPE, RANK_FROM(1)}};
static const operand_rule places[] = {{"input", ALL_TYPES, RANK_FROM(1)}, {"output", PLACE_TYPES, ANY_RANK}};

#define OPTIONS "axes keep_dimensions"

const operator_kind reduction_operators[] = {
    {"reduceL1", reduce, "ReduceL1", sums, 1, OPTIONS, .widens = true},
    {"reduceL2", reduce, "ReduceL2", real, 1, OPTIONS, .widens = true},
    {"reduceLogSum", reduce, "ReduceLogSum", real, 1, OPTIONS, .widens = true},
    {"reduceLogSumExp", reduce, "ReduceLogSumExp", real, 1, OPTIONS, .widens = true},
    {"reduceMax", reduce, "ReduceMax", any, 1, .options = OPTIONS},
    {"reduceMean", reduce, "ReduceMean", real, 1, OPTIONS, .widens = true},
    {"reduceMin", reduce, "ReduceMin", any, 1, .options = OPTIONS},
    {"reduceProduct", reduce, "ReduceProd", sums, 1, OPTIONS, .widens = true},
    {"reduceSum", reduce, "ReduceSum", sums, 1, OPTIONS, .widens = true},
    {"reduceSumSquare", reduce, "ReduceSumSquare", sums, 1, OPTIONS, .widens = true},
    {"argMax", find_extreme, "ArgMax", places, 1, .options = "axis! keep_dimensions dtype"},
    {"argMin", find_extreme, "ArgMin", places, 1, .options = "axis! keep_dimensions dtype"},
    {"cumulativeSum", cumulative_sum, "CumSum", running, 1, "axis! exclusive reversed", .widens = true},
    {0},
};
