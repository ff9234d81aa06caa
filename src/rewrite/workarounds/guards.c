/* Guards: nodes that make a run fail where a vendor would otherwise give wrong numbers for the values in hand.
 *
 * Token ids, positions and shapes are int64 in nearly every model, and nearly always small, so refusing the type would
 * turn those models away. A guard counts the elements that are out of bounds, and uses the count as an index into a
 * table of one zero. The vendor does check the indices of GatherElements, and names that node in its error. The zero is
 * added to the guarded value, so that the guard runs first and is never dropped, even inside a subgraph.
 */
#include "base/error.h"
#include "onnx/rules.h"
#include "rewrite/workarounds/workarounds.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>

enum {
    /** A size or a position that is multiplied by no more than this stays within 32 bits. */
    LARGEST_MODEST_CONSTANT = 1 << 12,
    MOST_STEPS_BACK = 6,
    SLICE_TAKES_INPUTS_OPSET = 10
};

/* Just under 2^31, by more than the rounding of a float. */
#define INT32_BOUND 0x1.ffffp30
#define FLOAT_BOUND 0x1p24

typedef struct guarding {
    onnx_model *model;
    /** By a value's id: the largest magnitude in a constant of 64-bit integers, and otherwise 0. */
    double *magnitudes;
    size_t value_count;
} guarding;

static bool is_long(const onnx_value *value) {
    return DTYPE_BIT(onnx_dtype(value)) & LONG_TYPES;
}

static double magnitude_of(const guarding *work, const onnx_value *value) {
    return value && value->id < work->value_count ? work->magnitudes[value->id] : 0;
}

/* Whether the value is made of masks, positions and sizes alone, by steps that do not multiply them. */
static bool is_modest(const guarding *work, const onnx_value *value, int steps_left) {
    if (!value || value->constant)
        return magnitude_of(work, value) <= LARGEST_MODEST_CONSTANT;
    if (is_small(value) || onnx_is(value->producer, "", "ArgMax ArgMin NonZero"))
        return true;
    bool modest = steps_left && onnx_is(value->producer, "", "Add Cast CumSum Gather ReduceSum Slice Sub Where");
    for (size_t i = 0; modest && i < (onnx_is(value->producer, "", "Add Sub Where") ? value->producer->input_count : 1);
         i++)
        modest = is_modest(work, onnx_input(value->producer, i), steps_left - 1);
    return modest;
}

static onnx_value *to_floats(onnx_model *model, onnx_value *value) {
    return emit_cast(model, value, RABBET_FLOAT32);
}

static onnx_value *sum_all(onnx_model *model, onnx_value *flags) {
    return with_int(model, EMIT_AS(model, "ReduceSum", RABBET_FLOAT32, (onnx_shape){0}, to_floats(model, flags)),
                    "keepdims", 0);
}

/* Gives `value` again, in a run in which `count`, a float scalar, is 0. */
static onnx_value *guard(onnx_model *model, const onnx_node *node, onnx_value *value, onnx_value *count,
                         const char *complaint) {
    static const int32_t zero = 0;
    const char *label = node->origin[0] ? node->origin : onnx_name(onnx_output(node, 0));
    onnx_value *index = EMIT(model, "Reshape", emit_cast(model, count, RABBET_INT32), EMIT_INTEGERS(model, 1));
    const char *origin = model->origin;
    const char *name = arena_format(model->memory, GUARD_START "%s at the node '%.200s'" GUARD_END, complaint, label);
    onnx_seek(model, model->cursor, onnx_checked(model, (void *)name) ? name : "");
    onnx_value *passed = EMIT_AS(model, "GatherElements", RABBET_INT32, ONNX_SHAPE(1),
                                 onnx_new_constant(model, RABBET_INT32, ONNX_SHAPE(1), &zero), index);
    onnx_seek(model, model->cursor, origin);
    passed = EMIT_AS(model, "Squeeze", RABBET_INT32, (onnx_shape){0}, passed);
    return EMIT(model, "Add", value, emit_cast(model, passed, onnx_dtype(value)));
}

static onnx_value *count_beyond(onnx_model *model, onnx_value *floats, double bound) {
    return sum_all(model, EMIT(model, "Less", emit_scalar(model, floats, bound), EMIT(model, "Abs", floats)));
}

/* The same node in floats tells how large the true result is. Where the vendor itself goes through floats, terms may
 * cancel after they have lost bits, so it is given their magnitudes. */
static onnx_value *estimate(onnx_model *model, const onnx_node *node, bool takes_magnitudes) {
    size_t operands = onnx_is(node, "", "Add Einsum Gemm MatMul Mul Pow Sub") ? node->input_count : 1;
    onnx_value **inputs = onnx_array(model, node->input_count, sizeof(onnx_value *));
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        inputs[i] = node->inputs[i] && i < operands ? to_floats(model, node->inputs[i]) : node->inputs[i];
        if (inputs[i] && i < operands && takes_magnitudes)
            inputs[i] = EMIT(model, "Abs", inputs[i]);
    }
    onnx_node *twin = onnx_add_node(model, "", node->op_type, inputs, inputs ? node->input_count : 0);
    onnx_copy_attributes(model, twin, node);
    return emit_result(model, twin, RABBET_FLOAT32, node->outputs[0]->shape);
}

static void guard_arithmetic(const guarding *work, onnx_node *node) {
    onnx_model *model = work->model;
    onnx_value *x = onnx_input(node, 0);
    onnx_value *result = onnx_output(node, 0);
    bool in_floats = onnx_is(node, "",
                             "Einsum Gemm MatMul Pow ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd "
                             "ReduceSum ReduceSumSquare") &&
                     DTYPE_BIT(onnx_dtype(result)) & (LONG_TYPES | WORD_TYPES);
    bool widens = onnx_is(node, "", "Cast CastLike") && onnx_dtype(x) &&
                  (onnx_dtype(x) == RABBET_UINT32 || !dtype_is_exact(onnx_dtype(x)));
    bool is_modest_throughout = true;
    for (size_t i = 0; i < node->input_count; i++)
        is_modest_throughout &= is_modest(work, node->inputs[i], MOST_STEPS_BACK);
    if (!x || is_modest_throughout ||
        !(in_floats || (is_long(result) && (widens || onnx_is(node, "", "Add CumSum Mul Sub")))))
        return;
    onnx_seek(model, node->next, node->origin);
    onnx_value *count;
    if (onnx_dtype(x) == RABBET_UINT32 && widens) {
        x = emit_cast(model, x, RABBET_INT32);
        count = sum_all(model, EMIT(model, "Less", x, emit_scalar(model, x, 0)));
    } else {
        onnx_value *size = widens ? to_floats(model, x) : estimate(model, node, in_floats);
        count = count_beyond(model, size, in_floats ? FLOAT_BOUND - 1 : INT32_BOUND);
    }
    onnx_redefine(model, result,
                  guard(model, node, onnx_detach(model, result), count,
                        in_floats ? "an integer is too large for the 24 bits in which it computes"
                                  : "an integer is too large for the 32 bits in which it computes"));
}

/* An axis that is not empty has these two, and exporters index shapes and sequences with little else. */
static bool is_surely_inside(const onnx_value *indices, int64_t size) {
    int64_t items[ONNX_MOST_AXES];
    size_t count;
    bool inside = onnx_read_integers(indices, ONNX_MOST_AXES, items, &count);
    for (size_t i = 0; inside && i < count; i++)
        inside = items[i] >= -(size > 0 ? size : 1) && items[i] < (size > 0 ? size : 1);
    return inside;
}

static void guard_gather(onnx_model *model, onnx_node *node) {
    onnx_value *table = onnx_input(node, 0);
    onnx_value *indices = onnx_input(node, 1);
    int64_t axis = onnx_int(node, node->domain[0] ? "gather_axis" : "axis", 0);
    /* A guard in the arithmetic of shapes would keep the vendor from working them out as it compiles. */
    if (!table || !onnx_dtype(indices) ||
        (!table->constant && !table->depends_on_data && !indices->depends_on_data && is_long(table)))
        return;
    int64_t known = onnx_shape_at(&table->shape, onnx_shape_axis(&table->shape, axis)).size;
    if (is_surely_inside(indices, known))
        return;
    onnx_seek(model, node, node->origin);
    onnx_value *places = to_floats(model, indices);
    onnx_value *size = known >= 0 ? emit_scalar(model, places, (double)known)
                                  : to_floats(model, EMIT(model, "Gather", EMIT(model, "Shape", table),
                                                          emit_number(model, RABBET_INT64, rabbet_integer(axis))));
    /* From -size to size - 1 is within size of -0.5. */
    onnx_value *distance = EMIT(model, "Abs", EMIT(model, "Add", places, emit_scalar(model, places, 0.5)));
    onnx_value *count = sum_all(model, EMIT(model, "Less", size, distance));
    onnx_set_input(model, node, 1, guard(model, node, indices, count, "an index is outside its table"));
}

/* The vendor writes outside its buffer when a negative pad takes away more than the axis has. */
static void guard_crop(onnx_model *model, onnx_node *node) {
    onnx_value *pads = onnx_input(node, 1);
    if (!onnx_input(node, 0) || !onnx_dtype(pads) || !pads->depends_on_data)
        return;
    onnx_seek(model, node, node->origin);
    onnx_value *sizes = EMIT(model, "Shape", node->inputs[0]);
    sizes = onnx_input(node, 3) ? EMIT(model, "Gather", sizes, node->inputs[3]) : sizes;
    onnx_value *left = EMIT(model, "Add", EMIT(model, "Tile", sizes, EMIT_INTEGERS(model, 2)), pads);
    onnx_value *count = sum_all(model, EMIT(model, "Less", left, emit_scalar(model, left, 0)));
    onnx_set_input(model, node, 1, guard(model, node, pads, count, "a negative pad is longer than its axis"));
}

static onnx_value *slice(onnx_model *model, onnx_value *x, int64_t axis, int64_t start, int64_t end) {
    if (model->opset < SLICE_TAKES_INPUTS_OPSET) {
        onnx_value *y =
            with_ints(model, EMIT_AS(model, "Slice", onnx_dtype(x), ONNX_UNKNOWN_SHAPE, x), "axes", &axis, 1);
        return with_ints(model, with_ints(model, y, "starts", &start, 1), "ends", &end, 1);
    }
    return EMIT_AS(model, "Slice", onnx_dtype(x), ONNX_UNKNOWN_SHAPE, x, EMIT_INTEGERS(model, start),
                   EMIT_INTEGERS(model, end), EMIT_INTEGERS(model, axis));
}

static onnx_value *running_count(onnx_model *model, onnx_value *x, onnx_value *wanted, int64_t axis) {
    return EMIT_AS(model, "CumSum", RABBET_INT32, ONNX_UNKNOWN_SHAPE,
                   emit_cast(model, EMIT(model, "Equal", x, wanted), RABBET_INT32),
                   emit_number(model, RABBET_INT64, rabbet_integer(axis)));
}

/* Of equal values, the earlier must come first. That holds if equal neighbours have rising indices, and the last index
 * passes as many copies of its value in the input as the result has. */
static void guard_ties(onnx_model *model, onnx_node *node) {
    onnx_value *x = onnx_input(node, 0);
    onnx_value *values = onnx_output(node, 0);
    onnx_value *result = onnx_output(node, 1);
    int64_t axis = onnx_int(node, "axis", -1);
    if (!onnx_dtype(x) || !values || !result || !result->uses || !onnx_int(node, "sorted", 1))
        return;
    onnx_seek(model, node->next, node->origin);
    onnx_value *indices = onnx_detach(model, result);
    onnx_value *ties =
        EMIT(model, "Equal", slice(model, values, axis, 0, -1), slice(model, values, axis, 1, INT32_MAX));
    onnx_value *falls =
        EMIT(model, "Less", slice(model, indices, axis, 1, INT32_MAX), slice(model, indices, axis, 0, -1));
    onnx_value *last = slice(model, values, axis, -1, INT32_MAX);
    onnx_value *passed = EMIT_AS(model, "GatherElements", RABBET_INT32, ONNX_UNKNOWN_SHAPE,
                                 running_count(model, x, last, axis), slice(model, indices, axis, -1, INT32_MAX));
    with_int(model, passed, "axis", axis);
    onnx_value *taken = slice(model, running_count(model, values, last, axis), axis, -1, INT32_MAX);
    onnx_value *count = EMIT(model, "Add", sum_all(model, EMIT(model, "And", ties, falls)),
                             sum_all(model, EMIT(model, "Less", taken, passed)));
    onnx_redefine(model, result, guard(model, node, indices, count, "it has put equal values in the wrong order"));
}

/* The vendor cuts a constant off at the ends of int32. That does no harm to a bound, nor on the way to one. */
static rabbet_status check_constants(const guarding *work, const onnx_node *node, rabbet_error *error) {
    const onnx_value *result = onnx_output(node, 0);
    if (onnx_is(node, "", "Greater GreaterOrEqual Less LessOrEqual Loop") ||
        (onnx_is(node, "", "Cast Concat Gather Identity Max Min Reshape Squeeze Unsqueeze Where") && is_long(result) &&
         !result->depends_on_data && result->uses && !onnx_is_exit(result->uses->node)))
        return RABBET_OK;
    for (size_t i = 0; i < (onnx_is(node, "", "Clip Slice") ? 1 : node->input_count); i++)
        if (magnitude_of(work, onnx_input(node, i)) > 0x1p31)
            return refuse_node(node, RABBET_INT64, "a constant does not fit the 32 bits in which it computes", error);
    return RABBET_OK;
}

static rabbet_status measure_constant(const onnx_value *value, const char *folder, double *out_largest,
                                      rabbet_error *error) {
    rabbet_tensor *elements;
    rabbet_status status = onnx_tensor_load(value->constant, folder, &elements, error);
    /* The vendor is the judge of a damaged tensor. */
    if (status != RABBET_OK)
        return status == RABBET_OUT_OF_MEMORY ? status : RABBET_OK;
    for (size_t i = tensor_element_count(elements); i-- > 0;)
        *out_largest = fmax(*out_largest, fabs(element_load(elements->dtype, elements->data, i).real + 0.5));
    rabbet_tensor_release(elements);
    return RABBET_OK;
}

rabbet_status add_guards(onnx_model *model, const char *source_dir, rabbet_error *error) {
    guarding work = {model, onnx_array(model, model->values.count, sizeof(double)), model->values.count};
    for (size_t i = 0; work.magnitudes && i < work.value_count; i++)
        if (model->values.items[i]->constant && is_long(model->values.items[i]))
            TRY(measure_constant(model->values.items[i], source_dir, &work.magnitudes[i], error));
    /* The next node is noted first, so that the guards after this one are passed over. */
    for (onnx_node *node = model->graph->first, *next; node && !model->exhausted; node = next) {
        next = onnx_following(node);
        if (node->mark & FROM_WEBNN)
            continue;
        TRY(check_constants(&work, node, error));
        if (onnx_is(node, "", "Gather") || onnx_is(node, ONNX_MICROSOFT, "GatherBlockQuantized"))
            guard_gather(model, node);
        else if (onnx_is(node, "", "Pad"))
            guard_crop(model, node);
        else if (onnx_is(node, "", "TopK"))
            guard_ties(model, node);
        else
            guard_arithmetic(&work, node);
    }
    return RABBET_OK;
}
