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
    /** What a dynamic size is taken to stay below, in deciding where a guard is worth its time. */
    USUAL_SIZE = 1 << 17,
    MOST_STEPS_ON = 8
};

/* Just under 2^31, by more than the rounding of a float. */
#define INT32_BOUND 0x1.ffffp30
#define FLOAT_BOUND (0x1p24 - 1)
#define MOVES_VALUES \
    "Cast Concat Expand Flatten Gather Identity Max Min Reshape Slice Squeeze Transpose Unsqueeze Where"

typedef struct integer_facts {
    /** No element's magnitude is larger. */
    double bound;
    /** It holds a constant that the vendor cuts off at that end of int32. */
    bool is_cut_high;
    bool is_cut_low;
} integer_facts;

typedef struct guarding {
    onnx_model *model;
    /** By a value's id. Values that are made for guards have none. */
    integer_facts *facts;
    size_t value_count;
} guarding;

static bool is_long(const onnx_value *value) {
    return DTYPE_BIT(onnx_dtype(value)) & LONG_TYPES;
}

static integer_facts facts_of(const guarding *work, const onnx_value *value) {
    return !value                          ? (integer_facts){0}
           : value->id < work->value_count ? work->facts[value->id]
                                           : (integer_facts){.bound = INFINITY};
}

/* Whether the input's values, and not only its advice on where or how many, end up in the node's result. */
static bool is_moved(const onnx_node *node, size_t index) {
    return onnx_is(node, "", "Concat Max Min") || (onnx_is(node, "", "Where") ? index > 0 : index == 0);
}

static double bound_of_result(const guarding *work, const onnx_node *node) {
    double a = facts_of(work, onnx_input(node, 0)).bound;
    double b = facts_of(work, onnx_input(node, 1)).bound;
    if (onnx_is(node, "", "ArgMax ArgMin NonZero Shape Size"))
        return USUAL_SIZE;
    if (onnx_is(node, "", "Add Sub"))
        return a + b;
    if (onnx_is(node, "", "Mul"))
        return a && b ? a * b : 0;
    if (onnx_is(node, "", "CumSum ReduceL1 ReduceSum"))
        return a * USUAL_SIZE;
    if (onnx_is(node, "", "Mod Range"))
        return fmax(a, b);
    if (onnx_is(node, "", "Abs Div Neg ReduceMax ReduceMean ReduceMin"))
        return a;
    double largest = onnx_is(node, "", MOVES_VALUES) ? 0 : INFINITY;
    for (size_t i = 0; i < node->input_count; i++)
        largest = is_moved(node, i) ? fmax(largest, facts_of(work, node->inputs[i]).bound) : largest;
    return largest;
}

/* A guard in the arithmetic of shapes would keep the vendor from working them out ahead of a run. A size that
 * overflowed would describe a tensor too large for it anyway. */
static bool serves_only_as_size(const onnx_value *value, int steps_left) {
    if (value->depends_on_data)
        return false;
    ONNX_EACH_USE (use, value) {
        const onnx_node *user = use->node;
        bool is_size = onnx_is(user, "", "ConstantOfShape Equal Range") ||
                       (use->index > 0 && onnx_is(user, "", "Expand Pad Reshape Resize Slice Split Tile TopK"));
        bool passes_on = steps_left &&
                         onnx_is(user, "", MOVES_VALUES " Add Ceil Div Floor Mod Mul Neg ReduceProd Sub") &&
                         onnx_output(user, 0);
        if (!is_size && !(passes_on && serves_only_as_size(user->outputs[0], steps_left - 1)))
            return false;
    }
    return true;
}

static onnx_value *to_floats(onnx_model *model, onnx_value *value) {
    return emit_cast(model, value, RABBET_FLOAT32);
}

static onnx_value *sum_all(onnx_model *model, onnx_value *flags) {
    return with_int(model, EMIT_AS(model, "ReduceSum", RABBET_FLOAT32, (onnx_shape){0}, to_floats(model, flags)),
                    "keepdims", 0);
}

/* Gives `value` again, in a run in which `count`, a float scalar, is 0. */
static onnx_value *guard(onnx_model *model, const char *label, onnx_value *value, onnx_value *count,
                         const char *complaint) {
    static const int32_t zero = 0;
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

onnx_value *guard_size(onnx_model *model, const char *label, onnx_value *value, onnx_value *floats) {
    return guard(model, label, value, count_beyond(model, floats, INT32_BOUND),
                 "an integer is too large for the 32 bits in which it computes");
}

/* The same node in floats tells how large the true result is. Where the vendor itself goes through floats, terms may
 * cancel after they have lost bits, so it is given their magnitudes. */
static onnx_value *estimate(onnx_model *model, const onnx_node *node, bool takes_magnitudes) {
    onnx_value **inputs = onnx_array(model, node->input_count, sizeof(onnx_value *));
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        bool is_operand = i == 0 || onnx_is(node, "", "Add Einsum Gemm MatMul Mul Pow Sub") ||
                          (i == 2 && onnx_is(node, "", "ScatterElements ScatterND"));
        inputs[i] = node->inputs[i] && is_operand ? to_floats(model, node->inputs[i]) : node->inputs[i];
        if (inputs[i] && is_operand && takes_magnitudes)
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
    /* A settled quotient is refined by the nodes after it. */
    bool divides = onnx_is(node, "", "Div Mod") && !(node->mark & SETTLED);
    bool in_floats = DTYPE_BIT(onnx_dtype(result)) & (LONG_TYPES | WORD_TYPES) &&
                     (divides || onnx_is(node, "",
                                         "Einsum Gemm MatMul Pow ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin "
                                         "ReduceProd ReduceSum ReduceSumSquare"));
    bool widens = onnx_is(node, "", "Cast CastLike") && onnx_dtype(x) &&
                  (onnx_dtype(x) == RABBET_UINT32 || !dtype_is_exact(onnx_dtype(x)));
    bool grows = onnx_is(node, "", "Abs Add CumSum Mul Neg Sub") ||
                 (onnx_is(node, "", "ScatterElements ScatterND") &&
                  (onnx_text_is(node, "reduction", "add") || onnx_text_is(node, "reduction", "mul")));
    if (!x || !(in_floats || (is_long(result) && (widens || grows))) ||
        facts_of(work, result).bound <= (in_floats ? FLOAT_BOUND : INT32_BOUND) ||
        serves_only_as_size(result, MOST_STEPS_ON))
        return;
    const char *label = node_label(node);
    onnx_seek(model, node->next, node->origin);
    onnx_value *size = widens || divides ? to_floats(model, x) : estimate(model, node, in_floats);
    /* The vendor holds uint32 as int32, so the upper half has turned negative. */
    if (onnx_dtype(x) == RABBET_UINT32 && widens) {
        x = emit_cast(model, x, RABBET_INT32);
        size = to_floats(model, EMIT(model, "Less", x, emit_scalar(model, x, 0)));
        size = EMIT(model, "Mul", size, emit_scalar(model, size, 0x1p31));
    }
    onnx_value *plain = onnx_detach(model, result);
    onnx_redefine(model, result,
                  in_floats ? guard(model, label, plain, count_beyond(model, size, FLOAT_BOUND),
                                    "an integer is too large for the 24 bits in which it computes")
                            : guard_size(model, label, plain, size));
}

/* An axis that is not empty has the indices 0 and -1, and exporters index dynamic axes with little else. */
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
    if (!table || !indices || !onnx_output(node, 0) ||
        (!table->constant && is_long(table) && serves_only_as_size(node->outputs[0], MOST_STEPS_ON)))
        return;
    int64_t known = onnx_shape_at(&table->shape, onnx_shape_axis(&table->shape, axis)).size;
    if (is_surely_inside(indices, known) || (indices->constant && onnx_is(table->producer, "", "Shape")))
        return;
    onnx_seek(model, node, node->origin);
    indices = onnx_dtype(indices) ? indices : emit_cast(model, indices, RABBET_INT64);
    onnx_value *places = to_floats(model, indices);
    onnx_value *size = known >= 0 ? emit_scalar(model, places, (double)known)
                                  : to_floats(model, EMIT(model, "Gather", EMIT(model, "Shape", table),
                                                          emit_number(model, RABBET_INT64, rabbet_integer(axis))));
    /* From -size to size - 1 is within size of -0.5. */
    onnx_value *distance = EMIT(model, "Abs", EMIT(model, "Add", places, emit_scalar(model, places, 0.5)));
    onnx_value *count = sum_all(model, EMIT(model, "Less", size, distance));
    onnx_set_input(model, node, 1, guard(model, node_label(node), indices, count, "an index is outside its table"));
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
    onnx_set_input(model, node, 1,
                   guard(model, node_label(node), pads, count, "a negative pad is longer than its axis"));
}

/* A constant that is cut off does no harm as a bound, nor on the way to one. Elsewhere the node is refused. */
static rabbet_status follow_cut_constants(const guarding *work, const onnx_node *node, integer_facts *result,
                                          rabbet_error *error) {
    if (onnx_is(node, "", "Greater GreaterOrEqual Less LessOrEqual Loop NonMaxSuppression Shape"))
        return RABBET_OK;
    bool passes_on = onnx_is(node, "", MOVES_VALUES) && is_long(onnx_output(node, 0));
    for (size_t i = 0; i < (onnx_is(node, "", "Clip Slice") ? 1 : node->input_count); i++) {
        integer_facts input = facts_of(work, node->inputs[i]);
        if ((input.is_cut_high || input.is_cut_low) && !(passes_on && is_moved(node, i)))
            return refuse_node(onnx_is_exit(node) && node->inputs[i]->producer ? node->inputs[i]->producer : node,
                               RABBET_INT64, "a constant does not fit the 32 bits in which it computes", error);
        result->is_cut_high |= input.is_cut_high && !onnx_is(node, "", "Min");
        result->is_cut_low |= input.is_cut_low && !onnx_is(node, "", "Max");
    }
    return RABBET_OK;
}

static rabbet_status measure_constant(const onnx_tensor *constant, const char *folder, integer_facts *out_facts,
                                      rabbet_error *error) {
    rabbet_tensor *elements;
    if (!constant || !(DTYPE_BIT(constant->dtype) & (LONG_TYPES | WORD_TYPES)))
        return RABBET_OK;
    rabbet_status status = onnx_tensor_load(constant, folder, &elements, error);
    /* The vendor is the judge of a damaged tensor. */
    if (status != RABBET_OK)
        return status == RABBET_OUT_OF_MEMORY ? status : RABBET_OK;
    *out_facts = (integer_facts){0};
    for (size_t i = tensor_element_count(elements); i-- > 0;) {
        double value = element_load(elements->dtype, elements->data, i).real;
        out_facts->bound = fmax(out_facts->bound, fabs(value));
        out_facts->is_cut_high |= value > INT32_MAX && constant->dtype != RABBET_UINT32;
        out_facts->is_cut_low |= value < INT32_MIN;
    }
    rabbet_tensor_release(elements);
    return RABBET_OK;
}

static double bound_of_type(rabbet_dtype dtype) {
    return dtype == RABBET_BOOL ? 1 : DTYPE_BIT(dtype) & BYTE_TYPES ? UINT8_MAX : INFINITY;
}

rabbet_status add_guards(onnx_model *model, const char *source_dir, rabbet_error *error) {
    guarding work = {model, onnx_array(model, model->values.count, sizeof(integer_facts)), model->values.count};
    if (!work.facts)
        return fail_memory(error);
    for (size_t i = 0; i < work.value_count; i++) {
        work.facts[i].bound = bound_of_type(onnx_dtype(model->values.items[i]));
        TRY(measure_constant(model->values.items[i]->constant, source_dir, &work.facts[i], error));
    }
    /* The next node is noted first, so that the guards after this one are passed over. */
    for (onnx_node *node = model->graph->first, *next; node && !model->exhausted; node = next) {
        next = onnx_following(node);
        const onnx_value *result = onnx_output(node, 0);
        if (node->mark & FROM_WEBNN || (result && result->constant))
            continue;
        integer_facts *facts = result && result->id < work.value_count ? &work.facts[result->id] : &(integer_facts){0};
        facts->bound = fmin(facts->bound, bound_of_result(&work, node));
        onnx_tensor fill;
        if (onnx_is(node, "", "ConstantOfShape") && onnx_tensor_attribute(node, "value", &fill))
            TRY(measure_constant(&fill, source_dir, facts, error));
        TRY(follow_cut_constants(&work, node, facts, error));
        if (onnx_is(node, "", "Gather") || onnx_is(node, ONNX_MICROSOFT, "GatherBlockQuantized"))
            guard_gather(model, node);
        else if (onnx_is(node, "", "Pad"))
            guard_crop(model, node);
        else if (onnx_is(node, "", "TopK"))
            order_ties(model, node);
        else
            guard_arithmetic(&work, node);
    }
    return RABBET_OK;
}
