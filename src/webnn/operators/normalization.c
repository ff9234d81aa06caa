/* Batch, instance and layer normalisation. */
#include "webnn/operator.h"

static double epsilon_of(const call *op) {
    return real_or(op, op->options->epsilon, 1e-5);
}

/* The scale and the bias, with ones and zeros for one that is not given. */
static rabbet_status take_affine(const call *op, onnx_shape shape, onnx_value **out_scale, onnx_value **out_bias) {
    onnx_value *x = op->operands[0];
    *out_scale = optional(op->options->scale);
    *out_bias = optional(op->options->bias);
    TRY(require_shape(op, *out_scale, "scale", shape));
    TRY(require_shape(op, *out_bias, "bias", shape));
    if (!*out_scale)
        *out_scale = emit_expand(op->model, emit_scalar(op->model, x, 1), shape);
    if (!*out_bias)
        *out_bias = emit_expand(op->model, emit_scalar(op->model, x, 0), shape);
    return RABBET_OK;
}

static rabbet_status batch_normalization(call *op) {
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    onnx_value *scale;
    onnx_value *bias;
    size_t axis;
    size_t rank = x->shape.rank;
    TRY(take_axis(op, 1, &axis));
    onnx_shape channels = ONNX_SHAPE(size_of(x, axis));
    TRY(require_shape(op, op->operands[1], "mean", channels));
    TRY(require_shape(op, op->operands[2], "variance", channels));
    TRY(take_affine(op, channels, &scale, &bias));
    /* This is the form that vendors fold into a convolution. */
    if (axis == 1 && rank == 4)
        return give(op, with_float(model,
                                   EMIT_AS(model, "BatchNormalization", onnx_dtype(x), x->shape, x, scale, bias,
                                           op->operands[1], op->operands[2]),
                                   "epsilon", epsilon_of(op)));
    onnx_value *spread =
        EMIT(model, "Sqrt", EMIT(model, "Add", op->operands[2], emit_scalar(model, x, epsilon_of(op))));
    x = EMIT(model, "Sub", x, emit_along(model, op->operands[1], axis, rank));
    x = EMIT(model, "Div", x, emit_along(model, spread, axis, rank));
    x = EMIT(model, "Mul", x, emit_along(model, scale, axis, rank));
    return give(op, EMIT(model, "Add", x, emit_along(model, bias, axis, rank)));
}

static rabbet_status instance_normalization(call *op) {
    const int64_t *order;
    onnx_value *scale;
    onnx_value *bias;
    TRY(take_layout(op, &order));
    onnx_value *x = emit_transpose(op->model, op->operands[0], order);
    TRY(take_affine(op, ONNX_SHAPE(size_of(x, 1)), &scale, &bias));
    x = with_float(op->model, EMIT_AS(op->model, "InstanceNormalization", onnx_dtype(x), x->shape, x, scale, bias),
                   "epsilon", epsilon_of(op));
    return give(op, emit_transpose_back(op->model, x, order));
}

/* The other axes, then these in their own order. */
static onnx_shape order_ending_with(const onnx_shape *axes, size_t rank) {
    bool is_last[GRAPH_MOST_AXES] = {0};
    onnx_shape order = {0};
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
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    onnx_value *scale;
    onnx_value *bias;
    onnx_shape axes;
    TRY(take_axes(op, op->options->axes, "axes", 1, &axes));
    onnx_shape layer = axes;
    for (size_t i = 0; i < axes.rank; i++)
        layer.sizes[i] = size_of(x, (size_t)axes.sizes[i]);
    TRY(take_affine(op, layer, &scale, &bias));
    onnx_shape order = order_ending_with(&axes, x->shape.rank);
    onnx_shape rows = ONNX_SHAPE(onnx_shape_count(&x->shape) / onnx_shape_count(&layer), onnx_shape_count(&layer));
    x = emit_transpose(model, x, order.sizes);
    onnx_value *y = axes.rank == 1 ? x : emit_reshape(model, x, rows);
    scale = emit_reshape(model, scale, ONNX_SHAPE(rows.sizes[1]));
    bias = emit_reshape(model, bias, ONNX_SHAPE(rows.sizes[1]));
    y = with_float(model, EMIT_AS(model, "LayerNormalization", onnx_dtype(y), y->shape, y, scale, bias), "epsilon",
                   epsilon_of(op));
    return give(op, emit_transpose_back(model, emit_reshape(model, y, x->shape), order.sizes));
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
