/* Gathers and scatters. A negative index counts from the end, and one that is out of range is clamped. */
#include "webnn/operator.h"

/* The last axis of the indices runs over `count` axes of the input, or all index the one axis if that is 1. */
static onnx_value *indices_in_range(const call *op, size_t first_axis, size_t count) {
    onnx_model *model = op->model;
    const char *origin = model->origin;
    model->origin = ORIGIN_INDICES;
    int64_t bounds[2][GRAPH_MOST_AXES];
    for (size_t i = 0; i < count; i++) {
        bounds[0][i] = -size_of(op->operands[0], first_axis + i);
        bounds[1][i] = size_of(op->operands[0], first_axis + i) - 1;
    }
    onnx_value *indices = emit_cast(model, op->operands[1], RABBET_INT64);
    for (size_t side = 0; side < 2; side++) {
        onnx_value *bound = count == 1 ? emit_number(model, RABBET_INT64, rabbet_integer(bounds[side][0]))
                                       : emit_integers(model, bounds[side], count);
        indices = EMIT(model, side ? "Min" : "Max", indices, bound);
    }
    model->origin = origin;
    return indices;
}

/* The input's shape, with `count` axes from `first` on replaced by the first `rank` of the indices. */
static rabbet_status splice(const call *op, size_t first, size_t count, size_t rank, onnx_shape *out_shape) {
    const onnx_shape *input = &op->operands[0]->shape;
    int64_t sizes[2 * GRAPH_MOST_AXES] = {0};
    size_t total = input->rank - count + rank;
    for (size_t axis = 0; axis < total; axis++)
        sizes[axis] = axis < first          ? input->sizes[axis]
                      : axis < first + rank ? size_of(op->operands[1], axis - first)
                                            : input->sizes[axis - rank + count];
    return check_sizes(sizes, total, "the selection", out_shape, op->error);
}

static rabbet_status gather(call *op) {
    size_t axis;
    onnx_shape shape;
    TRY(take_axis(op, 0, &axis));
    TRY(splice(op, axis, 1, op->operands[1]->shape.rank, &shape));
    onnx_value *y = EMIT_AS(op->model, "Gather", op->dtype, shape, op->operands[0], indices_in_range(op, axis, 1));
    return give(op, with_int(op->model, y, "axis", (int64_t)axis));
}

/* A scatter has updates in the shape that the gather would give. */
static rabbet_status gather_or_scatter(call *op, onnx_value *indices, onnx_shape selected) {
    onnx_value *x = op->operands[0];
    onnx_value *updates = op->count > 2 ? op->operands[2] : NULL;
    TRY(require_shape(op, updates, "updates", selected));
    return give(op,
                EMIT_AS(op->model, op->kind->op_type, op->dtype, updates ? x->shape : selected, x, indices, updates));
}

static rabbet_status by_elements(call *op) {
    size_t axis;
    TRY(take_axis(op, 0, &axis));
    onnx_shape shape = op->operands[0]->shape;
    shape.sizes[axis] = axis < op->operands[1]->shape.rank ? size_of(op->operands[1], axis) : 1;
    TRY(require_shape(op, op->operands[1], "indices", shape));
    TRY(gather_or_scatter(op, indices_in_range(op, axis, 1), shape));
    if (op->results.count)
        with_int(op->model, op->results.items[0], "axis", (int64_t)axis);
    return RABBET_OK;
}

static rabbet_status by_coordinates(call *op) {
    size_t last = op->operands[1]->shape.rank - 1;
    size_t count = (size_t)size_of(op->operands[1], last);
    onnx_shape shape;
    REQUIRE(op, count <= op->operands[0]->shape.rank, "an index has %zu coordinates, but input has rank %zu", count,
            op->operands[0]->shape.rank);
    TRY(splice(op, 0, count, last, &shape));
    return gather_or_scatter(op, indices_in_range(op, 0, count), shape);
}

static const operand_rule slices[] = {
    {"input", ALL_TYPES, RANK_FROM(1)}, {"indices", INDEX_TYPES, ANY_RANK}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule reads[] = {
    {"input", ALL_TYPES, RANK_FROM(1)}, {"indices", INDEX_TYPES, RANK_FROM(1)}, {"output", SAME_TYPE, ANY_RANK}};
static const operand_rule writes[] = {{"input", ALL_TYPES, RANK_FROM(1)},
                                      {"indices", INDEX_TYPES, RANK_FROM(1)},
                                      {"updates", SAME_TYPE, ANY_RANK},
                                      {"output", SAME_TYPE, RANK_FROM(1)}};

const operator_kind indexing_operators[] = {
    {"gather", gather, "Gather", slices, 2, .options = "axis"},
    {"gatherElements", by_elements, "GatherElements", reads, 2, .options = "axis"},
    {"gatherND", by_coordinates, "GatherND", reads, .arity = 2},
    {"scatterElements", by_elements, "ScatterElements", writes, 3, .options = "axis"},
    {"scatterND", by_coordinates, "ScatterND", writes, .arity = 3},
    {0},
};
