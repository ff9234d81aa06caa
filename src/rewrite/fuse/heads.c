/* Following the heads of attention through reshapes, transposes and scalings. */
#include "rewrite/fuse/heads.h"

#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"
#include "onnx/symbols.h"

#include <math.h>
#include <string.h>

enum {
    /** In the place of the first of two axes that are merged. */
    NONE_MERGED = HEAD_AXES
};

onnx_node *sole_reader(const onnx_value *value) {
    onnx_node *reader = NULL;
    ONNX_EACH_USE (use, value) {
        if (onnx_is(use->node, "", "Shape"))
            continue;
        if (reader || (value->producer && use->node->graph != value->producer->graph))
            return NULL;
        reader = use->node;
    }
    return reader;
}

bool is_copy(const onnx_node *node) {
    double trains = 0;
    if (onnx_is(node, "", "Dropout"))
        return (!onnx_input(node, 2) || onnx_read_scalar(node->inputs[2], &trains)) && trains == 0 &&
               onnx_input(node, 0) && onnx_output(node, 0) && !(onnx_output(node, 1) && node->outputs[1]->uses);
    return onnx_is(node, "", "Cast Concat Identity") && node->input_count == 1 &&
           onnx_dtype(node->inputs[0]) == RABBET_FLOAT32 && onnx_dtype(onnx_output(node, 0)) == RABBET_FLOAT32;
}

static bool evaluate(const onnx_value *value, int steps_left, float *out) {
    const onnx_node *node = onnx_producer(value);
    double number;
    float a;
    float b;
    onnx_tensor fill;
    if (!value || !steps_left || onnx_shape_count(&value->shape) != 1)
        return false;
    if (value->contents || onnx_read_scalar(value, &number)) {
        *out = value->contents ? (float)value->contents->items[0].size : (float)number;
        return !value->contents || value->contents->items[0].size != ONNX_UNKNOWN_ITEM;
    }
    if (onnx_dtype(value) != RABBET_FLOAT32)
        return false;
    *out = 0;
    if (onnx_is(node, "", "ConstantOfShape"))
        return !onnx_tensor_attribute(node, "value", &fill) || onnx_tensor_peek(&fill, out, sizeof *out);
    if (!evaluate(onnx_input(node, 0), steps_left - 1, &a))
        return false;
    if (onnx_is(node, "", "Cast Identity Reciprocal Reshape Sqrt Squeeze Unsqueeze")) {
        *out = onnx_is(node, "", "Sqrt") ? sqrtf(a) : onnx_is(node, "", "Reciprocal") ? 1 / a : a;
        return true;
    }
    if (!onnx_is(node, "", "Add Div Mul Pow") || !evaluate(onnx_input(node, 1), steps_left - 1, &b))
        return false;
    *out = onnx_is(node, "", "Add")   ? a + b
           : onnx_is(node, "", "Div") ? a / b
           : onnx_is(node, "", "Mul") ? a * b
                                      : powf(a, b);
    return true;
}

bool evaluate_scalar(const onnx_value *value, float *out_number) {
    return evaluate(value, LONGEST_WALK, out_number);
}

onnx_value *read_scaling(const onnx_node *node, float *out_factor) {
    bool divides = onnx_is(node, "", "Div");
    for (size_t i = divides; (divides || onnx_is(node, "", "Mul")) && i < 2; i++) {
        onnx_value *scaled = onnx_input(node, 1 - i);
        if (scaled && evaluate_scalar(onnx_input(node, i), out_factor) &&
            node->inputs[i]->shape.rank <= scaled->shape.rank) {
            *out_factor = divides ? 1 / *out_factor : *out_factor;
            return isnormal(*out_factor) ? scaled : NULL;
        }
    }
    return NULL;
}

static bool has_shape(onnx_model *model, const head_view *view, size_t merged, const onnx_value *value) {
    onnx_shape shape = {0};
    for (size_t i = 0; i < HEAD_AXES; i++) {
        onnx_size size = view->sizes[view->order[i]];
        onnx_shape_append(&shape, i == merged ? onnx_size_product(model, size, view->sizes[view->order[++i]]) : size);
    }
    return onnx_shape_equal(&shape, &value->shape);
}

/* Has the operand end at this value, if that has one of the operator's layouts. */
static bool settle_at(onnx_model *model, const head_view *view, onnx_value *value, head_operand *operand) {
    static const struct {
        size_t second;
        size_t merged;
    } layouts[] = {[HEADS_FIRST] = {AXIS_HEAD, NONE_MERGED},
                   [HEADS_IN_BATCH] = {AXIS_HEAD, 0},
                   [POSITIONS_FIRST] = {AXIS_POSITION, NONE_MERGED},
                   [HEADS_IN_ROW] = {AXIS_POSITION, 2}};
    bool can_fit =
        view->order[0] == AXIS_BATCH && view->order[3] == AXIS_ELEMENT && onnx_dtype(value) == RABBET_FLOAT32;
    for (head_layout layout = 0; can_fit && layout < HEAD_LAYOUT_COUNT; layout++) {
        if (view->order[1] != layouts[layout].second || !has_shape(model, view, layouts[layout].merged, value))
            continue;
        operand->value = value;
        operand->layout = layout;
        operand->heads = view->sizes[AXIS_HEAD].size;
        return true;
    }
    return false;
}

/* Changes the view from that of `near`, which is the node's input or its output, to that of the other. */
static bool cross_transpose(onnx_model *model, const onnx_node *node, const onnx_value *near, head_view *view) {
    size_t rank;
    const int64_t *order = onnx_ints(node, "perm", &rank);
    size_t merged = rank == HEAD_AXES ? NONE_MERGED : 0;
    while (merged + 2 < HEAD_AXES && !has_shape(model, view, merged, near))
        merged++;
    if (rank != near->shape.rank || !has_shape(model, view, merged, near))
        return false;
    head_view far = *view;
    size_t count = 0;
    unsigned seen = 0;
    for (size_t axis = 0; axis < rank; axis++) {
        size_t source = (size_t)order[axis];
        for (size_t i = 0; near->producer == node && i < rank; i++)
            source = order[i] == (int64_t)axis ? i : source;
        if ((uint64_t)order[axis] >= rank || source >= rank || seen >> source & 1)
            return false;
        seen |= 1U << source;
        far.order[count++] = view->order[source + (source > merged)];
        if (source == merged)
            far.order[count++] = view->order[source + 1];
    }
    *view = far;
    return true;
}

/* Grouped-query attention repeats each head of keys along a new axis, and then merges the two. */
static bool cross_repeat(const onnx_node *node, head_view *view) {
    const onnx_shape *repeated = &node->outputs[0]->shape;
    onnx_shape single = *repeated;
    onnx_shape_set(&single, 2, (onnx_size){1, NULL});
    int64_t heads = onnx_shape_at(repeated, 1).size;
    bool fits = repeated->rank == HEAD_AXES + 1 && onnx_shape_equal(&single, &node->inputs[0]->shape) && heads > 0 &&
                view->sizes[AXIS_HEAD].size % heads == 0 && view->sizes[AXIS_HEAD].size / heads == repeated->sizes[2];
    for (size_t axis = 0; fits && axis < HEAD_AXES; axis++)
        fits = view->order[axis] == axis &&
               (axis == AXIS_HEAD || onnx_sizes_equal(view->sizes[axis], onnx_shape_at(repeated, axis + (axis > 0))));
    view->sizes[AXIS_HEAD].size = fits ? heads : view->sizes[AXIS_HEAD].size;
    return fits;
}

/* GPT-2 makes all three in one product, and splits them. */
static void cross_split(head_operand *operand) {
    const onnx_node *node = onnx_producer(operand->value);
    if (operand->layout != HEADS_IN_ROW || !onnx_is(node, "", "Split") || !onnx_input(node, 0) ||
        onnx_shape_axis(&operand->value->shape, onnx_int(node, "axis", 0)) != 2 ||
        operand->passed_count == LONGEST_WALK)
        return;
    int64_t offset = 0;
    for (size_t i = 0; node->outputs[i] != operand->value; i++)
        if (!node->outputs[i] || size_of(node->outputs[i], 2) < 0 ||
            __builtin_add_overflow(offset, size_of(node->outputs[i], 2), &offset))
            return;
    operand->passed[operand->passed_count++] = operand->value;
    operand->value = node->inputs[0];
    operand->offset = offset;
}

/* A value that others read is made anyway, so nothing is gained by going further. */
head_operand heads_trace_back(onnx_model *model, onnx_value *value, head_view view, bool scales) {
    head_operand found = {.scale = 1};
    float scale = 1;
    for (size_t step = 0; value && step < LONGEST_WALK; step++) {
        const onnx_node *node = value->producer;
        float factor;
        if (settle_at(model, &view, value, &found)) {
            found.scale = scale;
            found.passed_count = step;
            if (!sole_reader(value))
                break;
        }
        found.passed[step] = value;
        onnx_value *scaled = scales ? read_scaling(node, &factor) : NULL;
        scale *= scaled ? factor : 1;
        bool is_crossed = onnx_input(node, 0) && onnx_output(node, 0) == value &&
                          (is_copy(node) || onnx_is(node, "", "Reshape Squeeze Unsqueeze") ||
                           (onnx_is(node, "", "Transpose") && cross_transpose(model, node, value, &view)) ||
                           (onnx_is(node, "", "Expand") && cross_repeat(node, &view)));
        value = scaled ? scaled : is_crossed ? node->inputs[0] : NULL;
    }
    cross_split(&found);
    return found;
}

head_operand heads_trace_forward(onnx_model *model, onnx_value *value, head_view view) {
    head_operand found = {.scale = 1};
    for (size_t step = 0; value && step < LONGEST_WALK; step++) {
        const onnx_node *node = sole_reader(value);
        if (settle_at(model, &view, value, &found))
            found.passed_count = step;
        found.passed[step] = value;
        bool is_crossed = onnx_input(node, 0) == value &&
                          (is_copy(node) || onnx_is(node, "", "Reshape") ||
                           (onnx_is(node, "", "Transpose") && cross_transpose(model, node, value, &view)));
        value = is_crossed ? onnx_output(node, 0) : NULL;
    }
    return found;
}

void emit_attention(onnx_model *model, const attention_plan *plan, onnx_value *result, head_layout layout) {
    onnx_value *inputs[ATTENTION_INPUT_COUNT] = {[ATTENTION_PAST_KEY] = plan->past_key};
    for (size_t i = 0; i < COUNT_OF(plan->operands); i++)
        inputs[i] = plan->operands[i].value;
    memcpy(inputs + ATTENTION_TERMS, plan->terms, sizeof plan->terms);
    onnx_node *node = onnx_add_node(model, OWN_DOMAIN, "FusedAttention", inputs, COUNT_OF(inputs));
    onnx_detach(model, result);
    onnx_add_output(model, node, result);
    if (plan->weights) {
        onnx_detach(model, plan->weights);
        onnx_add_output(model, node, plan->weights);
        onnx_set_int(model, node, "weights_rank", (int64_t)plan->weights->shape.rank);
        onnx_set_int(model, node, "weights_port", plan->weights_port);
    }
    for (size_t i = 0; i < COUNT_OF(plan->operands); i++) {
        onnx_set_int(model, node, ATTENTION_LAYOUTS[i], plan->operands[i].layout);
        onnx_set_int(model, node, ATTENTION_OFFSETS[i], plan->operands[i].offset);
    }
    onnx_set_int(model, node, "result_layout", layout);
    onnx_set_int(model, node, "heads", plan->operands[ATTENTION_QUERY].heads);
    onnx_set_int(model, node, "key_heads", plan->operands[ATTENTION_KEY].heads);
    onnx_set_int(model, node, "head_size", plan->head_size);
    onnx_set_int(model, node, "replacing_terms", plan->replacing_terms);
    onnx_set_int(model, node, "folded_terms", plan->folded_terms);
    onnx_set_int(model, node, "is_causal", plan->is_causal);
    onnx_set_int(model, node, "follows_past", plan->past_key != NULL);
    onnx_set_int(model, node, "zeroes_masked", plan->zeroes_masked);
    onnx_set_int(model, node, "zeroes_nan", plan->zeroes_nan);
    onnx_set_float(model, node, "scale", plan->scale);
}
