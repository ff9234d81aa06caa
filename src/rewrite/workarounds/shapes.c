/* Exact ways round a vendor's faults with windows, repeats and the order of ties. */
#include "onnx/rules.h"
#include "rewrite/workarounds/workarounds.h"

#include <float.h>

enum {
    ONE_AXIS_HARDMAX_OPSET = 13
};

bool is_dilated(const onnx_node *node) {
    size_t count;
    const int64_t *dilations = onnx_ints(node, "dilations", &count);
    while (count && dilations[count - 1] == 1)
        count--;
    return count;
}

bool counts_dilated_overhang(const onnx_model *model, const onnx_node *node) {
    (void)model;
    return is_dilated(node) && onnx_int(node, "ceil_mode", 0) && onnx_int(node, "count_include_pad", 0);
}

/* Rounding the count of windows up is padding the end by one less than the stride. No window may start in the padding,
 * so that is at most one less than the window. */
onnx_value *pool_by_padding(onnx_model *model, const onnx_node *node) {
    size_t rank;
    size_t counts[3];
    const int64_t *kernel = onnx_ints(node, "kernel_shape", &rank);
    const int64_t *strides = onnx_ints(node, "strides", &counts[0]);
    const int64_t *dilations = onnx_ints(node, "dilations", &counts[1]);
    const int64_t *given = onnx_ints(node, "pads", &counts[2]);
    if (!onnx_int(node, "ceil_mode", 0) || rank > ONNX_MOST_AXES || counts[0] != rank ||
        (counts[1] && counts[1] != rank) || (counts[2] && counts[2] != 2 * rank) ||
        (onnx_has_attribute(node, "auto_pad") && !onnx_text_is(node, "auto_pad", "NOTSET")))
        return NULL;
    int64_t pads[2 * ONNX_MOST_AXES];
    bool could_start_in_padding = false;
    for (size_t axis = 0; axis < rank; axis++) {
        double most = ((double)kernel[axis] - 1) * (counts[1] ? (double)dilations[axis] : 1);
        double end = (counts[2] ? (double)given[rank + axis] : 0) + (double)strides[axis] - 1;
        if (most < 0 || end < 0 || most > INT32_MAX)
            return NULL;
        could_start_in_padding |= end > most;
        pads[axis] = counts[2] ? given[axis] : 0;
        pads[rank + axis] = (int64_t)(end < most ? end : most);
    }
    if (!could_start_in_padding)
        return NULL;
    onnx_value *y = EMIT_AS(model, "MaxPool", onnx_dtype(node->outputs[0]), node->outputs[0]->shape, node->inputs[0]);
    with_ints(model, with_ints(model, y, "kernel_shape", kernel, rank), "strides", strides, rank);
    return with_ints(model, counts[1] ? with_ints(model, y, "dilations", dilations, rank) : y, "pads", pads, 2 * rank);
}

onnx_value *tile_by_pairs_of_axes(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    onnx_value *repeats = onnx_input(node, 1);
    size_t rank = x->shape.rank;
    if (!repeats || repeats->constant || !onnx_shape_has_rank(&x->shape) || rank < 4)
        return NULL;
    for (size_t first = 0; first < rank; first += 2) {
        int64_t chosen[ONNX_MOST_AXES + 1] = {0};
        chosen[first] = chosen[first + 1] = 1;
        onnx_value *part = EMIT(model, "Where", emit_cast(model, emit_integers(model, chosen, rank), RABBET_BOOL),
                                repeats, emit_scalar(model, repeats, 1));
        x = settle(EMIT_AS(model, "Tile", onnx_dtype(x), onnx_shape_of(rank, NULL), x, part));
    }
    return x;
}

onnx_value *hardmax_by_counting(onnx_model *model, const onnx_node *node) {
    onnx_value *x = node->inputs[0];
    bool flattens = model->opset < ONE_AXIS_HARDMAX_OPSET;
    int64_t axis = onnx_int(node, "axis", flattens ? 1 : -1);
    onnx_value *rows = x;
    if (flattens) {
        rows = with_int(model, EMIT_AS(model, "Flatten", onnx_dtype(x), onnx_shape_of(2, NULL), x), "axis", axis);
        axis = 1;
    }
    onnx_value *is_highest = EMIT(model, "Equal", rows, emit_reduce(model, "ReduceMax", rows, &axis, 1, true));
    onnx_value *marks = emit_cast(model, is_highest, RABBET_INT32);
    onnx_value *seen = EMIT(model, "CumSum", marks, emit_scalar(model, marks, (double)axis));
    onnx_value *y = emit_cast(model, EMIT(model, "And", is_highest, EMIT(model, "Equal", seen, marks)), onnx_dtype(x));
    return flattens ? EMIT(model, "Reshape", y, EMIT(model, "Shape", x)) : y;
}

/* To reach the next float is to pass this one. */
onnx_value *raise_overlap_threshold(onnx_model *model, const onnx_node *node) {
    onnx_value *threshold = onnx_input(node, 3);
    if (!onnx_input(node, 2))
        return NULL;
    threshold = threshold ? threshold : emit_scalar(model, node->inputs[0], 0);
    threshold = EMIT(model, "Mul", threshold, emit_scalar(model, threshold, 1 + FLT_EPSILON));
    threshold = EMIT(model, "Add", threshold, emit_scalar(model, threshold, FLT_MIN));
    onnx_value *y = emit_twin(model, node);
    onnx_set_input(model, y->producer, 3, threshold);
    return y;
}
