/* TopK for a vendor that orders equal values as it likes, where ONNX has the earlier first.
 *
 * The vendor's values are right. They give each element a key that no other has, and a second TopK sorts those keys.
 * A run of equal values gets as many keys as the axis is long, and each of its elements takes the one for its index.
 */
#include "rewrite/workarounds/workarounds.h"

enum {
    SLICE_TAKES_INPUTS_OPSET = 10
};

static onnx_value *slice(onnx_model *model, onnx_value *x, int64_t axis, int64_t start, int64_t end) {
    if (model->opset >= SLICE_TAKES_INPUTS_OPSET)
        return EMIT_AS(model, "Slice", onnx_dtype(x), ONNX_UNKNOWN_SHAPE, x, EMIT_INTEGERS(model, start),
                       EMIT_INTEGERS(model, end), EMIT_INTEGERS(model, axis));
    onnx_value *y = with_ints(model, EMIT_AS(model, "Slice", onnx_dtype(x), ONNX_UNKNOWN_SHAPE, x), "axes", &axis, 1);
    return with_ints(model, with_ints(model, y, "starts", &start, 1), "ends", &end, 1);
}

static onnx_value *join(onnx_model *model, onnx_value *first, onnx_value *second, int64_t axis) {
    return with_int(model, EMIT_AS(model, "Concat", RABBET_INT32, ONNX_UNKNOWN_SHAPE, first, second), "axis", axis);
}

static onnx_value *running_sum(onnx_model *model, onnx_value *x, int64_t axis) {
    return EMIT_AS(model, "CumSum", onnx_dtype(x), ONNX_UNKNOWN_SHAPE, x,
                   emit_number(model, RABBET_INT64, rabbet_integer(axis)));
}

static onnx_value *ones_where_equal(onnx_model *model, onnx_value *a, onnx_value *b) {
    return emit_cast(model, EMIT(model, "Equal", a, b), RABBET_INT32);
}

void order_ties(onnx_model *model, onnx_node *node) {
    onnx_value *x = onnx_input(node, 0);
    onnx_value *values = onnx_output(node, 0);
    onnx_value *result = onnx_output(node, 1);
    int64_t axis = onnx_int(node, "axis", -1);
    if (!onnx_dtype(x) || !values || !result || !result->uses || !onnx_int(node, "sorted", 1))
        return;
    onnx_seek(model, node->next, node->origin);
    onnx_value *indices = emit_cast(model, onnx_detach(model, result), RABBET_INT32);
    onnx_value *one = emit_scalar(model, indices, 1);
    onnx_value *places = running_sum(model, EMIT(model, "Expand", one, EMIT(model, "Shape", x)), axis);
    onnx_value *length = slice(model, places, axis, -1, INT32_MAX);
    onnx_value *zero = EMIT(model, "Sub", length, length);
    onnx_value *last = slice(model, values, axis, -1, INT32_MAX);

    onnx_value *repeats =
        ones_where_equal(model, slice(model, values, axis, 0, -1), slice(model, values, axis, 1, INT32_MAX));
    onnx_value *follows_equal = join(model, zero, repeats, axis);
    onnx_value *follows_run = slice(model, join(model, zero, follows_equal, axis), axis, 0, -1);
    onnx_value *steps = EMIT(model, "Mul", EMIT(model, "Sub", one, follows_equal),
                             EMIT(model, "Add", one, EMIT(model, "Mul", follows_run, length)));
    onnx_value *room = running_sum(model, emit_cast(model, join(model, steps, length, axis), RABBET_FLOAT32), axis);
    onnx_value *starts = guard_size(model, node_label(node), running_sum(model, steps, axis), room);
    /* The last value may have equals that were not taken, so it always counts as a run. */
    onnx_value *is_in_run =
        EMIT(model, "Max", follows_equal, join(model, repeats, zero, axis), ones_where_equal(model, values, last));
    onnx_value *own_keys = EMIT(model, "Add", starts, EMIT(model, "Mul", is_in_run, EMIT(model, "Add", indices, one)));
    onnx_value *keys =
        EMIT(model, "Where", EMIT(model, "Equal", x, last),
             EMIT(model, "Add", slice(model, starts, axis, -1, INT32_MAX), places), emit_scalar(model, one, INT32_MAX));
    keys = with_int(model, EMIT_AS(model, "ScatterElements", RABBET_INT32, x->shape, keys, indices, own_keys), "axis",
                    axis);

    /* Early opsets can only take the largest. */
    onnx_value *inputs[] = {EMIT(model, "Sub", emit_scalar(model, one, 0), keys), onnx_input(node, 1)};
    onnx_node *again = onnx_add_node(model, "", "TopK", inputs, inputs[1] ? 2 : 1);
    onnx_set_int(model, again, "axis", axis);
    if (!inputs[1])
        onnx_set_int(model, again, "k", onnx_int(node, "k", 0));
    emit_result(model, again, RABBET_INT32, values->shape);
    onnx_redefine(model, result, emit_result(model, again, RABBET_INT64, values->shape));
}
