/* Operators that rearrange elements, and compute nothing. */
#include "webnn/operator.h"

#include <string.h>

static rabbet_status concat(call *op) {
    size_t axis;
    TRY(take_axis(op, 0, &axis));
    for (size_t i = 1; i < op->count; i++) {
        onnx_value *part = op->operands[i];
        onnx_shape fitting = op->operands[0]->shape;
        fitting.sizes[axis] = size_of(part, axis);
        REQUIRE(op, onnx_dtype(part) == op->dtype, "input %zu is %s, but the first is %s", i,
                rabbet_dtype_name(onnx_dtype(part)), rabbet_dtype_name(op->dtype));
        REQUIRE(op, onnx_shape_equal(&part->shape, &fitting),
                "input %zu is %s and the first is %s; only axis %zu may differ", i, describe(part).text,
                describe(op->operands[0]).text, axis);
    }
    return give(op, emit_concat(op->model, op->operands, op->count, axis));
}

static rabbet_status take_new_shape(const call *op, onnx_shape *out_shape) {
    return check_sizes(op->options->new_shape.items, op->options->new_shape.count, "new_shape", out_shape, op->error);
}

static rabbet_status expand(call *op) {
    onnx_shape shape;
    TRY(take_new_shape(op, &shape));
    REQUIRE(op, onnx_shape_stretches(&op->operands[0]->shape, &shape), "input is %s, which does not broadcast to %s",
            describe(op->operands[0]).text, describe(&(onnx_value){.shape = shape}).text);
    return give(op, emit_expand(op->model, op->operands[0], shape));
}

static rabbet_status reshape(call *op) {
    onnx_shape shape;
    TRY(take_new_shape(op, &shape));
    int64_t count = onnx_shape_count(&op->operands[0]->shape);
    REQUIRE(op, onnx_shape_count(&shape) == count, "new_shape has %" PRId64 " elements, but input has %" PRId64,
            onnx_shape_count(&shape), count);
    return give(op, emit_reshape(op->model, op->operands[0], shape));
}

static rabbet_status pad(call *op) {
    static const char *const modes[] = {"constant", "edge", "reflect"};
    onnx_value *x = op->operands[0];
    size_t rank = x->shape.rank;
    size_t mode;
    int64_t pads[2 * GRAPH_MOST_AXES];
    TRY(take_word(op, op->options->mode, "mode", (const char *const[]){"constant", "edge", "reflection", NULL}, &mode));
    TRY(take_list(op, op->options->beginning_padding, "beginning_padding", rank, 0, pads));
    TRY(take_list(op, op->options->ending_padding, "ending_padding", rank, 0, pads + rank));
    for (size_t axis = 0; mode == 2 && axis < rank; axis++)
        REQUIRE(op, pads[axis] < size_of(x, axis) && pads[rank + axis] < size_of(x, axis),
                "the padding of axis %zu must be less than its size, %" PRId64 ", to be a reflection", axis,
                size_of(x, axis));
    rabbet_number fill = op->options->value.kind == RABBET_NUMBER_ABSENT ? rabbet_integer(0) : op->options->value;
    return give(op,
                emit_pad(op->model, x, pads, modes[mode], mode == 0 ? emit_number(op->model, op->dtype, fill) : NULL));
}

static rabbet_status reverse(call *op) {
    onnx_shape axes;
    TRY(take_axes(op, op->options->axes, "axes", 0, &axes));
    onnx_value *x = op->operands[0];
    for (size_t i = 0; i < axes.rank; i++) {
        size_t axis = (size_t)axes.sizes[i];
        x = emit_slice(op->model, x, axis, size_of(x, axis) - 1, size_of(x, axis), -1);
    }
    return give(op, x);
}

/* One node for all axes, which saves a copy for each. */
static rabbet_status slice(call *op) {
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    onnx_shape shape = x->shape;
    int64_t starts[GRAPH_MOST_AXES];
    int64_t ends[GRAPH_MOST_AXES];
    int64_t strides[GRAPH_MOST_AXES];
    TRY(take_list(op, op->options->starts, "starts", shape.rank, 0, starts));
    TRY(take_list(op, op->options->sizes, "sizes", shape.rank, 1, ends));
    TRY(take_list(op, op->options->strides, "strides", shape.rank, 1, strides));
    for (size_t axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = (ends[axis] + strides[axis] - 1) / strides[axis];
        ends[axis] += starts[axis];
        REQUIRE(op, ends[axis] <= size_of(x, axis),
                "the slice of axis %zu ends at %" PRId64 ", past its size, %" PRId64, axis, ends[axis],
                size_of(x, axis));
        strides[axis] = shape.sizes[axis] > 1 ? strides[axis] : 1;
        ends[axis] = starts[axis] + (shape.sizes[axis] - 1) * strides[axis] + 1;
    }
    if (onnx_shape_equal(&shape, &x->shape))
        return give(op, x);
    const int64_t *lists[] = {starts, ends, (const int64_t[GRAPH_MOST_AXES]){0, 1, 2, 3, 4, 5, 6, 7}, strides};
    onnx_value *inputs[4];
    for (size_t i = 0; i < 4; i++)
        inputs[i] = emit_integers(model, lists[i], shape.rank);
    return give(op, EMIT_AS(model, "Slice", op->dtype, shape, x, inputs[0], inputs[1], inputs[2], inputs[3]));
}

static rabbet_status take_splits(const call *op, int64_t whole, size_t *out_count, int64_t **out_sizes) {
    rabbet_sizes splits = op->options->splits;
    REQUIRE(op, !splits.items != (op->options->split_count.kind == RABBET_NUMBER_ABSENT),
            "it needs either splits or split_count");
    int64_t count = integer_or(op->options->split_count, (int64_t)splits.count);
    REQUIRE(op, count >= 1 && count <= MOST_OPERANDS, "it gives 1 to %d parts, not %" PRId64, MOST_OPERANDS, count);
    REQUIRE(op, splits.items || whole % count == 0, "a size of %" PRId64 " does not divide into %" PRId64 " parts",
            whole, count);
    int64_t *sizes = *out_sizes = onnx_array(op->model, *out_count = (size_t)count, sizeof *sizes);
    if (!sizes)
        return fail_memory(op->error);
    TRY(take_list(op, splits, "splits", *out_count, splits.items ? 1 : whole / count, sizes));
    int64_t sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += sizes[i];
    REQUIRE(op, sum == whole, "splits add up to %" PRId64 ", but the size is %" PRId64, sum, whole);
    return RABBET_OK;
}

static rabbet_status split(call *op) {
    onnx_value *x = op->operands[0];
    size_t axis;
    size_t count;
    int64_t *sizes;
    TRY(take_axis(op, 0, &axis));
    TRY(take_splits(op, size_of(x, axis), &count, &sizes));
    if (count == 1)
        return give(op, x);
    onnx_node *node =
        onnx_add_node(op->model, "", "Split", (onnx_value *[]){x, emit_integers(op->model, sizes, count)}, 2);
    onnx_shape shape = x->shape;
    for (size_t i = 0; i < count; i++) {
        shape.sizes[axis] = sizes[i];
        onnx_value *part = emit_result(op->model, node, op->dtype, shape);
        give(op, i ? part : with_int(op->model, part, "axis", (int64_t)axis));
    }
    return RABBET_OK;
}

static rabbet_status tile(call *op) {
    onnx_value *x = op->operands[0];
    onnx_shape shape = x->shape;
    int64_t repetitions[GRAPH_MOST_AXES];
    TRY(take_list(op, op->options->repetitions, "repetitions", shape.rank, 1, repetitions));
    for (size_t axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] *= repetitions[axis];
    if (onnx_shape_equal(&shape, &x->shape))
        return give(op, x);
    return give(op, EMIT_AS(op->model, "Tile", op->dtype, shape, x, emit_integers(op->model, repetitions, shape.rank)));
}

static rabbet_status transpose(call *op) {
    rabbet_sizes given = op->options->permutation;
    size_t rank = op->operands[0]->shape.rank;
    onnx_shape order;
    TRY(take_list(op, given, "permutation", rank, 0, order.sizes));
    TRY(take_axes(op, given, "permutation", 0, &order));
    for (size_t axis = 0; !given.items && axis < rank; axis++)
        order.sizes[axis] = (int64_t)(rank - 1 - axis);
    return give(op, emit_transpose(op->model, op->operands[0], order.sizes));
}

static rabbet_status triangular(call *op) {
    onnx_value *x = op->operands[0];
    /* Vendors add to the diagonal in 32 bits. */
    int64_t diagonal = integer_or(op->options->diagonal, 0);
    int64_t rows = size_of(x, x->shape.rank - 2);
    int64_t columns = size_of(x, x->shape.rank - 1);
    diagonal = diagonal < -rows ? -rows : diagonal > columns ? columns : diagonal;
    onnx_value *y = EMIT_AS(op->model, "Trilu", op->dtype, x->shape, x,
                            emit_number(op->model, RABBET_INT64, rabbet_integer(diagonal)));
    return give(op, with_int(op->model, y, "upper", !op->options->lower));
}

static const operand_rule any[] = {{"input", ALL_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule rows[] = {{"input", ALL_TYPES, RANK_FROM(1)}, {"output", SAME_TYPE, RANK_FROM(1)}};
static const operand_rule parts[] = {{"inputs", ALL_TYPES, RANK_FROM(1)}, {"output", SAME_TYPE, RANK_FROM(1)}};
static const operand_rule matrices[] = {{"input", ALL_TYPES, RANK_FROM(2)}, {"output", SAME_TYPE, RANK_FROM(2)}};

const operator_kind movement_operators[] = {
    {"reshape", reshape, "Reshape", any, 1, .options = "new_shape!"},
    {"transpose", transpose, "Transpose", any, 1, .options = "permutation"},
    {"concat", concat, "Concat", parts, 0, .options = "axis!"},
    {"expand", expand, "Expand", any, 1, .options = "new_shape!"},
    {"pad", pad, "Pad", any, 1, .options = "beginning_padding! ending_padding! mode value"},
    {"reverse", reverse, "Slice", any, 1, .options = "axes"},
    {"slice", slice, "Slice", any, 1, .options = "starts! sizes! strides"},
    {"split", split, "Split", rows, 1, .options = "splits split_count axis"},
    {"tile", tile, "Tile", any, 1, .options = "repetitions!"},
    {"triangular", triangular, "Trilu", matrices, 1, .options = "lower diagonal"},
    {0},
};
