/* Making up inputs. */
#include "analysis/generate.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

enum {
    SET_MILD,
    SET_TIES,
    SET_LARGE,
    SET_POSITIVE
};

const char *generated_set_name(size_t set) {
    static const char *const names[GENERATED_SETS] = {"mild values", "ties", "large values", "positive values"};
    return names[set];
}

/* What the graph does with an input of integers. */
typedef struct integer_use {
    /** The smallest table that it indexes, or 0. */
    int64_t bound;
    /** It may reach a shape, or an index by way of arithmetic, so only 0 and 1 are safe. */
    bool is_delicate;
} integer_use;

typedef struct tracer {
    const study *work;
    json_t *seen;
    integer_use use;
} tracer;

static int64_t table_size(const tracer *trace, const Onnx__Node *node) {
    bool is_blocked = onnx_node_is(node, "com.microsoft", "GatherBlockQuantized");
    int64_t axis = onnx_int_attribute(node, is_blocked ? "gather_axis" : "axis", 0);
    const Onnx__Tensor *table = onnx_constant(&trace->work->index, onnx_input(node, 0));
    const Onnx__Graph *graph = trace->work->onnx->graph;
    if (table)
        return (uint64_t)axis < table->n_dims ? table->dims[axis] : 0;
    for (size_t i = 0; i < graph->n_input; i++) {
        const Onnx__Type *type = graph->input[i]->type;
        const Onnx__Shape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
        if (shape && text_equal(graph->input[i]->name, onnx_input(node, 0)) && (uint64_t)axis < shape->n_dim)
            return shape->dim[axis]->dim_value;
    }
    return 0;
}

static void follow(tracer *trace, const char *name, bool is_changed, int depth);

static void follow_use(tracer *trace, const onnx_link *use, bool is_changed, int depth) {
    static const char moves[] = "Cast Expand Flatten Gather Identity Reshape Slice Squeeze Tile Transpose Unsqueeze";
    static const char arithmetic[] =
        "Abs Add BitwiseAnd BitwiseOr BitwiseXor Clip Concat Div Max Min Mod Mul Neg Sign Sub Where";
    const char *type = use->node->op_type ? use->node->op_type : "";
    rabbet_dtype cast_to =
        strcmp(type, "Cast") == 0 ? dtype_from_onnx(onnx_int_attribute(use->node, "to", 0)) : RABBET_DTYPE_UNKNOWN;
    if (text_find_word("ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual Shape Size", type) ||
        (cast_to && !dtype_is_exact(cast_to)))
        return;
    if (use->slot == 1 && text_find_word("Gather GatherBlockQuantized GatherElements ScatterElements", type)) {
        int64_t size = is_changed ? 0 : table_size(trace, use->node);
        trace->use.is_delicate |= size <= 0;
        trace->use.bound = trace->use.bound && trace->use.bound < size ? trace->use.bound : size;
    } else if (use->slot == 0 && text_find_word(moves, type)) {
        follow(trace, onnx_output(use->node, 0), is_changed, depth + 1);
    } else if (text_find_word(arithmetic, type) ||
               (use->slot == 0 && text_find_word("CumSum ReduceMax ReduceMin ReduceSum", type))) {
        follow(trace, onnx_output(use->node, 0), true, depth + 1);
    } else {
        trace->use.is_delicate = true;
    }
}

static void follow(tracer *trace, const char *name, bool is_changed, int depth) {
    enum {
        DEEPEST = 200
    };
    size_t count;
    const onnx_link *uses = onnx_uses(&trace->work->index, name, &count);
    if (json_object_get(trace->seen, name))
        return;
    trace->use.is_delicate |= depth > DEEPEST || json_object_set_new_nocheck(trace->seen, name, json_true()) != 0;
    for (size_t i = 0; i < count && !trace->use.is_delicate; i++)
        if (uses[i].node)
            follow_use(trace, &uses[i], is_changed, depth);
}

static integer_use trace_input(const study *work, const char *name) {
    json_auto_t *seen = json_object();
    size_t count;
    tracer trace = {work, seen, {.is_delicate = !work->onnx || !onnx_uses(&work->index, name, &count)}};
    if (!trace.use.is_delicate)
        follow(&trace, name, false, 0);
    return trace.use;
}

static double draw_real(size_t set, double fraction) {
    static const double few[] = {-8, -1, -0.5, 0, 0.5, 1, 8};
    size_t count = COUNT_OF(few);
    if (set == SET_TIES)
        return few[(size_t)(fraction * (double)count)];
    return set == SET_POSITIVE ? 0.05 + fraction : (2 * fraction - 1) * (set == SET_LARGE ? 100 : 1);
}

static double draw_integer(size_t set, double fraction, rabbet_dtype dtype, integer_use use) {
    const dtype_traits *traits = dtype_traits_of(dtype);
    bool is_signed = traits->kind == DTYPE_SIGNED;
    if (set == SET_TIES)
        fraction = floor(fraction * 3) / 2.000001;
    if (use.bound && !use.is_delicate)
        return floor(fraction * fmin((double)use.bound, ldexp(1, traits->bits - is_signed)));
    if (traits->kind != DTYPE_BOOL && traits->bits <= 8)
        return floor(fraction * ldexp(1, traits->bits)) - (is_signed ? ldexp(1, traits->bits - 1) : 0);
    if (traits->kind == DTYPE_BOOL || use.is_delicate)
        return set == SET_POSITIVE ? 1 : floor(fraction * 2);
    /* Never 0, which may divide. The product of two still fits. */
    double most = set == SET_LARGE ? ldexp(1, traits->bits / 2 - 2) : 9;
    bool has_negatives = is_signed && set != SET_POSITIVE;
    return has_negatives && fraction < 0.5 ? -1 - floor(2 * fraction * most)
                                           : 1 + floor((has_negatives ? 2 * fraction - 1 : fraction) * most);
}

static size_t settle_shape(const rabbet_port *input, const name_map *symbols, int64_t dynamic_size,
                           int64_t *out_shape) {
    size_t rank = port_sample_shape(input, dynamic_size, out_shape);
    for (size_t axis = 0; input->rank == rank && axis < rank; axis++) {
        const int64_t *size = name_map_get(symbols, input->symbols[axis]);
        if (input->shape[axis] == RABBET_DYNAMIC)
            out_shape[axis] = size ? *size : axis == 0 && rank > 1 ? 1 : dynamic_size;
    }
    return rank;
}

static rabbet_status note_symbols(const rabbet_port *input, const rabbet_tensor *tensor, name_map *symbols,
                                  arena *memory, rabbet_error *error) {
    for (size_t axis = 0; tensor && tensor->rank == input->rank && axis < tensor->rank; axis++)
        if (port_shared_symbol(input, axis) &&
            !name_map_put(symbols, memory, input->symbols[axis], &tensor->shape[axis]))
            return fail_memory(error);
    return RABBET_OK;
}

static void fill(const study *work, const char *name, size_t set, uint64_t *state, rabbet_tensor *tensor) {
    rabbet_dtype dtype;
    size_t count = element_view(tensor, &dtype);
    bool is_mask = name_has_word(name, "mask");
    integer_use use = dtype_is_exact(dtype) ? trace_input(work, name) : (integer_use){0};
    for (size_t i = 0; i < count; i++) {
        double fraction = next_fraction(state);
        double value = is_mask                 ? 1
                       : dtype_is_exact(dtype) ? draw_integer(set, fraction, dtype, use)
                                               : draw_real(set, fraction);
        /* A narrow float may not hold it. */
        if (!element_store(dtype, tensor->data, i, number_from_real(value)))
            element_store(dtype, tensor->data, i, number_from_real(1));
    }
}

/*
 * Adds the inputs that `opened` needs and `inputs` lacks. A size that nothing settles is `dynamic_size`, except for the
 * first of several axes, which is 1.
 */
static rabbet_status generate_inputs(study *work, const trial *opened, size_t set, int64_t dynamic_size,
                                     tensor_set *inputs, rabbet_error *error) {
    const port_list *ports = &opened->ports.inputs;
    uint64_t state = work->check.seed * GENERATED_SETS + set;
    name_map symbols = {0};
    TRY(study_parse(work, error));
    for (size_t i = 0; i < ports->count; i++)
        TRY(note_symbols(ports->ports[i], tensor_set_find(inputs, ports->ports[i]->name), &symbols, &inputs->memory,
                         error));
    for (size_t i = 0; i < ports->count; i++) {
        const rabbet_port *input = ports->ports[i];
        int64_t shape[RABBET_MAX_RANK];
        rabbet_tensor *tensor;
        if (tensor_set_find(inputs, input->name) || name_map_get(&opened->optional_inputs, input->name))
            continue;
        TRY(tensor_create(input->dtype, settle_shape(input, &symbols, dynamic_size, shape), shape, &tensor, error));
        fill(work, input->name, set % GENERATED_SETS, &state, tensor);
        TRY(tensor_set_take(inputs, input->name, tensor, error));
        TRY(note_symbols(input, tensor, &symbols, &inputs->memory, error));
    }
    return RABBET_OK;
}

rabbet_status generate_sample(study *work, const trial *opened, size_t index, input_test *test, void *user,
                              sample *item, rabbet_error *error) {
    /* A sequence, a number of channels, a batch and an image. */
    static const int64_t sizes[] = {16, 3, 1, 224};
    rabbet_error first = {0};
    for (size_t i = 0; i < (work->dynamic_size ? 1 : COUNT_OF(sizes)); i++) {
        int64_t size = work->dynamic_size ? work->dynamic_size : sizes[i];
        tensor_set_auto inputs = {0};
        TRY(tensor_set_copy_all(&inputs, &item->inputs, error));
        TRY(generate_inputs(work, opened, index, size, &inputs, error));
        rabbet_status status = test(user, &inputs, i ? error : &first);
        if (status == RABBET_OK) {
            work->dynamic_size = size;
            return tensor_set_copy_all(&item->inputs, &inputs, error);
        }
        if (status != RABBET_RUN_FAILED)
            return i ? status : error_forward(error, status, &first);
    }
    observer_log(&work->context->sink, RABBET_LOG_WARNING, "a sample is left out, as it does not run: %s", item->name);
    return fail(error, SAMPLE_SKIPPED, "generated inputs do not run, so give some: %s", first.message);
}
