/* Products of matrices. */
#include "webnn/operator.h"

static rabbet_status check_inner(const call *op, int64_t columns, int64_t rows) {
    REQUIRE(op, columns == rows, "a has %" PRId64 " columns, but b has %" PRId64 " rows", columns, rows);
    return RABBET_OK;
}

static rabbet_status gemm(call *op) {
    onnx_model *model = op->model;
    const rabbet_operator_options *options = op->options;
    onnx_value *a = op->operands[0];
    onnx_value *b = op->operands[1];
    onnx_value *c = optional(options->c);
    TRY(check_inner(op, size_of(a, !options->a_transpose), size_of(b, options->b_transpose)));
    onnx_shape shape = ONNX_SHAPE(size_of(a, options->a_transpose), size_of(b, !options->b_transpose));
    REQUIRE(op, !c || onnx_shape_stretches(&c->shape, &shape), "c is %s, which does not broadcast to %s",
            describe(c).text, describe(&(onnx_value){.shape = shape}).text);
    onnx_value *y = EMIT_AS(model, "Gemm", op->dtype, shape, a, b, c);
    with_float(model, y, "alpha", real_or(op, options->alpha, 1));
    with_float(model, y, "beta", real_or(op, options->beta, 1));
    with_int(model, y, "transA", options->a_transpose);
    return give(op, with_int(model, y, "transB", options->b_transpose));
}

static rabbet_status matmul(call *op) {
    onnx_shape a = op->operands[0]->shape;
    onnx_shape b = op->operands[1]->shape;
    a.rank -= 2;
    b.rank -= 2;
    onnx_shape shape;
    TRY(check_inner(op, a.sizes[a.rank + 1], b.sizes[b.rank]));
    REQUIRE(op, onnx_shape_broadcast(&a, &b, &shape), "a is %s and b is %s, whose batches do not broadcast",
            describe(op->operands[0]).text, describe(op->operands[1]).text);
    shape.sizes[shape.rank++] = a.sizes[a.rank];
    shape.sizes[shape.rank++] = b.sizes[b.rank + 1];
    return give(op, EMIT_AS(op->model, "MatMul", op->dtype, shape, op->operands[0], op->operands[1]));
}

static const operand_rule matrices[] = {
    {"a", FLOAT_TYPES, RANK(2)}, {"b", SAME_TYPE, RANK(2)}, {"c", SAME_TYPE, 0, 2}, {"output", SAME_TYPE, RANK(2)}};
static const operand_rule batches[] = {
    {"a", FLOAT_TYPES, RANK_FROM(2)}, {"b", SAME_TYPE, RANK_FROM(2)}, {"output", SAME_TYPE, RANK_FROM(2)}};

const operator_kind matrix_operators[] = {
    {"gemm", gemm, "Gemm", matrices, 2, .options = "c alpha beta a_transpose b_transpose"},
    {"matmul", matmul, "MatMul", batches, .arity = 2},
    {0},
};
