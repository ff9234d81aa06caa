/* Batch, instance and layer normalisation. */
#include "webnn/operator.h"

static double epsilon_of(const call *op) {
    return real_or(op, op->options->epsilon, 1e-5);
}

/* The scale and the bias, with ones and zeros for one that is not given. */
static rabbet_status take_affine(const call *op, extents shape, const operand **out_scale, const operand **out_bias) {
    const operand *x = op->operands[0];
    *out_scale = optional(op->options->scale);
    *out_bias = optional(op->options->bias);
    TRY(require_shape(op, *out_scale, "scale", shape));
    TRY(require_shape(op, *out_bias, "bias", shape));
    if (!*out_scale)
        *out_scale = emit_expand(op->draft, emit_scalar(op->draft, x, 1), shape);
    if (!*out_bias)
        *out_bias = emit_expand(op->draft, emit_scalar(op->draft, x, 0), shape);
    return RABBET_OK;
}

static rabbet_status batch_normalization(call *op) {
    sketch *draft = op->draft;
    const operand *x = op->operands[0];
    const operand *scale;
    const operand *bias;
    size_t axis;
    size_t rank = x->shape.rank;
    TRY(take_axis(op, 1, &axis));
    extents channels = EXTENTS(size_of(x, axis));
    TRY(require_shape(op, op->operands[1], "mean", channels));
    TRY(require_shape(op, op->operands[2], "variance", channels));
    TRY(take_affine(op, channels, &scale, &bias));
    /* This is the form that vendors fold into a convolution. */
    if (axis == 1 && rank == 4)
        return give(op, with_float(draft,
                                   EMIT(draft, "BatchNormalization", type_of(x), x->shape, x, scale, bias,
                                        op->operands[1], op->operands[2]),
                                   "epsilon", epsilon_of(op)));
    const operand *spread =
        emit_unary(draft, "Sqrt", emit_binary(draft, "Add", op->operands[2], emit_scalar(draft, x, epsilon_of(op))));
    x = emit_binary(draft, "Sub", x, emit_along(draft, op->operands[1], axis, rank));
    x = emit_binary(draft, "Div", x, emit_along(draft, spread, axis, rank));
    x = emit_binary(draft, "Mul", x, emit_along(draft, scale, axis, rank));
    return give(op, emit_binary(draft, "Add", x, emit_along(draft, bias, axis, rank)));
}

static rabbet_status instance_normalization(call *op) {
    const int64_t *order;
    const operand *scale;
    const operand *bias;
    TRY(take_layout(op, &order));
    const operand *x = emit_transpose(op->draft, op->operands[0], order);
    TRY(take_affine(op, EXTENTS(size_of(x, 1)), &scale, &bias));
    x = with_float(op->draft, EMIT(op->draft, "InstanceNormalization", type_of(x), x->shape, x, scale, bias), "epsilon",
                   epsilon_of(op));
    return give(op, emit_transpose_back(op->draft, x, order));
}

/* The other axes, then these in their own order. */
static extents order_ending_with(const extents *axes, size_t rank) {
    bool is_last[GRAPH_MOST_AXES] = {0};
    extents order = {0};
    for (size_t i = 0; i < axes->rank; i++) {
        is_last[axes->sizes[i]] = true;
        order.sizes[rank - axes->rank + i] = axes->sizes[i];
    }
    for (size_t axis = 0; axis < rank; axis++)
        if (!is_last[axis])
            order.sizes[order.rank++] = (int64_t)axis;
    return order;
}

/* The axes are moved to the end and joined into one, which has size 1 if there are none. */
static rabbet_status layer_normalization(call *op) {
    sketch *draft = op->draft;
    const operand *x = op->operands[0];
    const operand *scale;
    const operand *bias;
    extents axes;
    TRY(take_axes(op, op->options->axes, "axes", 1, &axes));
    extents layer = axes;
    for (size_t i = 0; i < axes.rank; i++)
        layer.sizes[i] = size_of(x, (size_t)axes.sizes[i]);
    TRY(take_affine(op, layer, &scale, &bias));
    extents order = order_ending_with(&axes, x->shape.rank);
    extents rows = EXTENTS(extents_count(&x->shape) / extents_count(&layer), extents_count(&layer));
    x = emit_transpose(draft, x, order.sizes);
    const operand *y = axes.rank == 1 ? x : emit_reshape(draft, x, rows);
    scale = emit_reshape(draft, scale, EXTENTS(rows.sizes[1]));
    bias = emit_reshape(draft, bias, EXTENTS(rows.sizes[1]));
    y = with_float(draft, EMIT(draft, "LayerNormalization", type_of(y), y->shape, y, scale, bias), "epsilon",
                   epsilon_of(op));
    return give(op, emit_transpose_back(draft, emit_reshape(draft, y, x->shape), order.sizes));
}

static const operand_rule batch[] = {{"input", FLOAT_TYPES, RANK_FROM(1)}, {"mean", SAME_TYPE, RANK(1)},
                                     {"variance", SAME_TYPE, RANK(1)},     {"scale", SAME_TYPE, RANK(1)},
                                     {"bias", SAME_TYPE, RANK(1)},         {"output", SAME_TYPE, RANK_FROM(1)}};
static const operand_rule instance[] = {{"input", FLOAT_TYPES, RANK(4)},
                                        {"scale", SAME_TYPE, RANK(1)},
                                        {"bias", SAME_TYPE, RANK(1)},
                                        {"output", SAME_TYPE, RANK(4)}};
static const operand_rule layers[] = {{"input", FLOAT_TYPES, ANY_RANK},
                                      {"scale", SAME_TYPE, ANY_RANK},
                                      {"bias", SAME_TYPE, ANY_RANK},
                                      {"output", SAME_TYPE, ANY_RANK}};

const operator_kind normalization_operators[] = {
    {"batchNormalization", batch_normalization, "BatchNormalization", batch, 3, "scale bias axis epsilon",
     .widens = true},
    {"instanceNormalization", instance_normalization, "InstanceNormalization", instance, 1, "scale bias epsilon layout",
     .widens = true},
    {"layerNormalization", layer_normalization, "LayerNormalization", layers, 1, "scale bias axes epsilon",
     .widens = true},
    {0},
};
