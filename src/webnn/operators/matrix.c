/* Products of matrices. */
#include "webnn/operator.h"

static rabbet_status check_inner(const call *op, int64_t columns, int64_t rows) {
    REQUIRE(op, columns == rows, "a has %" PRId64 " columns, but b has %" PRId64 " rows", columns, rows);
    return RABBET_OK;
}

static rabbet_status gemm(call *op) {
    sketch *draft = op->draft;
    const rabbet_operator_options *options = op->options;
    const operand *a = op->operands[0];
    const operand *b = op->operands[1];
    const operand *c = optional(options->c);
    TRY(check_inner(op, size_of(a, !options->a_transpose), size_of(b, options->b_transpose)));
    extents shape = EXTENTS(size_of(a, options->a_transpose), size_of(b, !options->b_transpose));
    REQUIRE(op, !c || extents_stretch(&c->shape, &shape), "c is %s, which does not broadcast to %s", describe(c).text,
            describe(&(operand){.shape = shape}).text);
    const operand *y = EMIT(draft, "Gemm", op->dtype, shape, a, b, c);
    with_float(draft, y, "alpha", real_or(op, options->alpha, 1));
    with_float(draft, y, "beta", real_or(op, options->beta, 1));
    with_int(draft, y, "transA", options->a_transpose);
    return give(op, with_int(draft, y, "transB", options->b_transpose));
}

static rabbet_status matmul(call *op) {
    extents a = op->operands[0]->shape;
    extents b = op->operands[1]->shape;
    a.rank -= 2;
    b.rank -= 2;
    extents shape;
    TRY(check_inner(op, a.sizes[a.rank + 1], b.sizes[b.rank]));
    REQUIRE(op, extents_broadcast(&a, &b, &shape), "a is %s and b is %s, whose batches do not broadcast",
            describe(op->operands[0]).text, describe(op->operands[1]).text);
    shape.sizes[shape.rank++] = a.sizes[a.rank];
    shape.sizes[shape.rank++] = b.sizes[b.rank + 1];
    return give(op, EMIT(op->draft, "MatMul", op->dtype, shape, op->operands[0], op->operands[1]));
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
