/* Making up inputs. */
#include "analysis/generate.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "onnx/decoder.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdlib.h>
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
    /** By a value's id. */
    bool *seen;
    integer_use use;
} tracer;

static int64_t table_size(const onnx_node *node) {
    const onnx_value *table = onnx_input(node, 0);
    int64_t axis = onnx_int(node, node->domain[0] ? "gather_axis" : "axis", 0);
    return table ? onnx_shape_at(&table->shape, onnx_shape_axis(&table->shape, axis)).size : RABBET_DYNAMIC;
}

static void follow(tracer *trace, const onnx_value *value, bool is_changed, int depth);

static void follow_use(tracer *trace, const onnx_use *use, bool is_changed, int depth) {
    static const char moves[] = "Cast Expand Flatten Gather Identity Reshape Slice Squeeze Tile Transpose Unsqueeze";
    static const char arithmetic[] =
        "Abs Add BitwiseAnd BitwiseOr BitwiseXor Clip Concat Div Max Min Mod Mul Neg Sign Sub Where";
    const onnx_node *node = use->node;
    const onnx_value *result = onnx_output(node, 0);
    if (onnx_is_exit(node) ||
        onnx_is(node, "", "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual Shape Size") ||
        (onnx_is(node, "", "Cast") && onnx_dtype(result) && !dtype_is_exact(onnx_dtype(result))))
        return;
    if (use->index == 1 && (onnx_is(node, "", "Gather GatherElements ScatterElements") ||
                            onnx_is(node, ONNX_MICROSOFT, "GatherBlockQuantized"))) {
        int64_t size = is_changed ? 0 : table_size(node);
        trace->use.is_delicate |= size <= 0;
        trace->use.bound = trace->use.bound && trace->use.bound < size ? trace->use.bound : size;
    } else if (use->index == 0 && onnx_is(node, "", moves)) {
        follow(trace, result, is_changed, depth + 1);
    } else if (onnx_is(node, "", arithmetic) ||
               (use->index == 0 && onnx_is(node, "", "CumSum ReduceMax ReduceMin ReduceSum"))) {
        follow(trace, result, true, depth + 1);
    } else {
        trace->use.is_delicate = true;
    }
}

static void follow(tracer *trace, const onnx_value *value, bool is_changed, int depth) {
    enum {
        DEEPEST = 200
    };
    if (!value || trace->seen[value->id])
        return;
    trace->seen[value->id] = true;
    trace->use.is_delicate |= depth > DEEPEST;
    for (const onnx_use *use = value->uses; use && !trace->use.is_delicate; use = use->next)
        follow_use(trace, use, is_changed, depth);
}

static integer_use trace_input(const study *work, const char *name) {
    const onnx_value *input = work->onnx ? onnx_find_input(work->onnx, name) : NULL;
    tracer trace = {.seen = input && input->uses ? calloc(work->onnx->values.count, sizeof(bool)) : NULL};
    if (!trace.seen)
        return (integer_use){.is_delicate = true};
    follow(&trace, input, false, 0);
    free(trace.seen);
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
