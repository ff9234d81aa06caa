/* Shapes of the operators that compute: element by element, by products, by reducing, and over windows. */
#include "onnx/rules.h"

#include "base/text.h"

void rule_broadcast(onnx_model *model, onnx_node *node) {
    onnx_shape shape = {0};
    /* Before opset 7, an attribute aligned the second input with any axis of the first. */
    size_t count = model->opset && model->opset < 7 ? 1 : node->input_count;
    for (size_t i = 0; i < count; i++) {
        onnx_shape so_far = shape;
        onnx_shape input = onnx_input_shape(node, i);
        if (!onnx_shape_broadcast(&so_far, &input, &shape))
            return;
    }
    onnx_give_shape(node, 0, shape);
}

void rule_matmul(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape a = onnx_input_shape(node, 0);
    onnx_shape b = onnx_input_shape(node, text_equal(node->op_type, "QLinearMatMul") ? 3 : 1);
    if (!onnx_shape_has_rank(&a) || !onnx_shape_has_rank(&b) || !a.rank || !b.rank)
        return;
    onnx_shape a_batch = a;
    onnx_shape b_batch = b;
    onnx_shape shape;
    a_batch.rank -= a.rank > 1 ? 2 : 1;
    b_batch.rank -= b.rank > 1 ? 2 : 1;
    if (!onnx_shape_broadcast(&a_batch, &b_batch, &shape))
        return;
    if (a.rank > 1)
        onnx_shape_append(&shape, onnx_shape_at(&a, a.rank - 2));
    if (b.rank > 1)
        onnx_shape_append(&shape, onnx_shape_at(&b, b.rank - 1));
    onnx_give_shape(node, 0, shape);
}

void rule_gemm(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape a = onnx_input_shape(node, 0);
    onnx_shape b = onnx_input_shape(node, 1);
    onnx_shape shape = {0};
    onnx_shape_append(&shape, onnx_shape_at(&a, onnx_int(node, "transA", 0) != 0));
    onnx_shape_append(&shape, onnx_shape_at(&b, onnx_int(node, "transB", 0) == 0));
    /* ONNX Runtime also takes a vector for the first matrix, so only a known matrix says what the sizes are. */
    if (a.rank == 2)
        onnx_give_shape(node, 0, shape);
}

void rule_matmul_nbits(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, 0);
    onnx_shape_set(&shape, shape.rank - 1, (onnx_size){onnx_int(node, "N", RABBET_DYNAMIC), NULL});
    onnx_give_shape(node, 0, shape);
}

/* No axes at all stands for every axis. */
static void reduce(const onnx_node *node, const int64_t *axes, size_t count) {
    onnx_shape input = onnx_input_shape(node, 0);
    onnx_shape shape = {0};
    if (!onnx_shape_has_rank(&input))
        return;
    for (size_t axis = 0; axis < input.rank; axis++) {
        bool is_reduced = !count;
        for (size_t i = 0; i < count; i++)
            is_reduced |= onnx_shape_axis(&input, axes[i]) == axis;
        if (!is_reduced || onnx_int(node, "keepdims", 1))
            onnx_shape_append(&shape, is_reduced ? (onnx_size){1, NULL} : onnx_shape_at(&input, axis));
    }
    onnx_give_shape(node, 0, shape);
}

void rule_reduce(onnx_model *model, onnx_node *node) {
    (void)model;
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    if (!onnx_read_axes(node, axes, &count))
        onnx_give_shape(node, 0,
                        onnx_int(node, "keepdims", 1) ? onnx_shape_of(onnx_input_shape(node, 0).rank, NULL)
                                                      : ONNX_UNKNOWN_SHAPE);
    else if (!count && onnx_int(node, "noop_with_empty_axes", 0))
        onnx_give_shape(node, 0, onnx_input_shape(node, 0));
    else
        reduce(node, axes, count);
}

void rule_arg_reduce(onnx_model *model, onnx_node *node) {
    (void)model;
    reduce(node, &(int64_t){onnx_int(node, "axis", 0)}, 1);
}

/* Anything too large for a real model counts as unknown, which also keeps the arithmetic from overflowing. */
static int64_t item_of(const onnx_node *node, const char *attribute, size_t index, int64_t otherwise) {
    size_t count;
    const int64_t *items = onnx_ints(node, attribute, &count);
    int64_t item = index < count ? items[index] : otherwise;
    return item <= INT32_MAX ? item : RABBET_DYNAMIC;
}

static int64_t window_positions(const onnx_node *node, const onnx_shape *image, size_t axis, int64_t weight_size) {
    size_t i = axis - 2;
    int64_t size = image->sizes[axis];
    int64_t width = item_of(node, "kernel_shape", i, weight_size);
    int64_t stride = item_of(node, "strides", i, 1);
    int64_t dilation = item_of(node, "dilations", i, 1);
    int64_t before = item_of(node, "pads", i, 0);
    int64_t after = item_of(node, "pads", image->rank - 2 + i, 0);
    bool is_explicit = !onnx_has_attribute(node, "auto_pad") || onnx_text_is(node, "auto_pad", "NOTSET");
    if (!is_explicit || size < 0 || size > INT32_MAX || width < 1 || stride < 1 || dilation < 1 || before < 0 ||
        after < 0)
        return RABBET_DYNAMIC;
    int64_t travel = size + before + after - (width - 1) * dilation - 1;
    /* Opsets differ on a last window that starts in the padding. */
    return travel < 0 || (onnx_int(node, "ceil_mode", 0) && travel % stride) ? RABBET_DYNAMIC : travel / stride + 1;
}

void rule_window(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape image = onnx_input_shape(node, 0);
    onnx_shape weights = onnx_input_shape(node, text_equal(node->op_type, "QLinearConv") ? 3 : 1);
    onnx_shape shape = onnx_shape_has_rank(&image) ? image : onnx_shape_of(weights.rank, NULL);
    if (onnx_input(node, 1))
        onnx_shape_set(&shape, 1, onnx_shape_at(&weights, 0));
    for (size_t axis = 2; onnx_shape_has_rank(&image) && axis < image.rank; axis++)
        onnx_shape_set(&shape, axis,
                       (onnx_size){window_positions(node, &image, axis, onnx_shape_at(&weights, axis).size), NULL});
    for (size_t i = 0; i < node->output_count; i++)
        onnx_give_shape(node, i, shape);
}

void rule_global_pool(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, 0);
    for (size_t axis = 2; axis < ONNX_MOST_AXES; axis++)
        onnx_shape_set(&shape, axis, (onnx_size){1, NULL});
    onnx_give_shape(node, 0, shape);
}

/* For an operator on [batch, positions, width] that changes only the width. */
void rule_keeps_batch(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape input = onnx_input_shape(node, 0);
    for (size_t axis = 0; axis < 2 && node->outputs[0]; axis++)
        onnx_shape_set(&node->outputs[0]->shape, axis, onnx_shape_at(&input, axis));
}

/* The result is like the query, with the value's head size. */
void rule_attention(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, 0);
    onnx_shape values = onnx_input_shape(node, 2);
    onnx_shape_set(&shape, shape.rank - 1, shape.rank == 4 ? onnx_shape_at(&values, 3) : ONNX_UNKNOWN_SIZE);
    onnx_give_shape(node, 0, shape);
}
