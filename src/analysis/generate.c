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

static integer_use trace_input(const onnx_model *model, const port *described) {
    const onnx_value *input = model ? onnx_find_input(model, described->info.name) : NULL;
    tracer trace = {.seen = input && input->uses ? calloc(model->values.count, sizeof(bool)) : NULL};
    if (!trace.seen)
        return (integer_use){.bound = described->table_size, .is_delicate = !described->table_size};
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

/** One choice of the sizes that a model leaves open. */
typedef struct size_choice {
    /** For the first of several axes, and one that is called a batch. */
    int64_t batch;
    /** For the first other dimension, and what each further one adds. A fault can hide behind equal sizes. */
    int64_t size;
    int64_t step;
    /** The batch is also the only open axis of a tensor of three or more, as in recurrent state. */
    bool has_batch_in_state;
} size_choice;

/* Sequences, images, sound, and then what suits models that need some sizes to be equal or exact. */
static const size_choice size_choices[] = {{2, 5, 2, false}, {2, 32, 32, false}, {2, 512, 0, true}, {1, 16, 0, false},
                                           {1, 3, 0, false}, {1, 1, 0, false},   {1, 224, 0, false}};

enum {
    /** A choice that would make a dynamic input larger than this is passed over. */
    MOST_GENERATED_ELEMENTS = 1 << 22,
    /** After this many, sizes repeat. */
    DISTINCT_SIZES = 4,
    SMALLEST_IMAGE = 64,
    IMAGE_STEP = 32
};

typedef struct sizing {
    const size_choice *choice;
    /** From a symbol to its size, as an int64_t. */
    name_map symbols;
    size_t named_count;
} sizing;

/* Dimensions that have no name of their own go by their axis, so that a mask still fits its tokens. */
static int64_t choose_size(sizing *sizes, const rabbet_port *input, size_t axis, size_t open_axes) {
    const size_choice *choice = sizes->choice;
    const char *symbol = port_shared_symbol(input, axis);
    if ((axis == 0 && input->rank > 1) || (symbol && strcasestr(symbol, "batch")) ||
        (choice->has_batch_in_state && open_axes == 1 && input->rank > 2))
        return choice->batch;
    size_t place = symbol ? sizes->named_count++ : axis - (axis > 0) - (axis > 1 && input->rank > 3);
    /* A network that halves an image five times leaves nothing of a small one. */
    if (choice == size_choices && input->rank == 4 && open_axes - (input->shape[0] == RABBET_DYNAMIC) >= 2)
        return SMALLEST_IMAGE + IMAGE_STEP * (int64_t)(place % DISTINCT_SIZES);
    return choice->size + choice->step * (int64_t)(place % DISTINCT_SIZES);
}

/* Gives the number of elements if any size was open, and otherwise 0. */
static double settle_shape(sizing *sizes, const rabbet_port *input, int64_t *out_shape, size_t *out_rank) {
    size_t rank = *out_rank = port_sample_shape(input, sizes->choice->size, out_shape);
    size_t open_axes = 0;
    double count = 1;
    for (size_t axis = 0; input->rank == rank && axis < rank; axis++)
        open_axes += input->shape[axis] == RABBET_DYNAMIC;
    for (size_t axis = 0; open_axes && axis < rank; axis++) {
        const char *symbol = port_shared_symbol(input, axis);
        const int64_t *size = symbol ? name_map_get(&sizes->symbols, symbol) : NULL;
        for (size_t earlier = 0; symbol && earlier < axis; earlier++)
            size = text_equal(port_shared_symbol(input, earlier), symbol) ? &out_shape[earlier] : size;
        if (input->shape[axis] == RABBET_DYNAMIC)
            out_shape[axis] = size ? *size : choose_size(sizes, input, axis, open_axes);
        count *= (double)out_shape[axis];
    }
    return open_axes ? count : 0;
}

static rabbet_status note_symbols(const rabbet_port *input, const rabbet_tensor *tensor, name_map *symbols,
                                  arena *memory, rabbet_error *error) {
    for (size_t axis = 0; tensor && tensor->rank == input->rank && axis < tensor->rank; axis++)
        if (port_shared_symbol(input, axis) &&
            !name_map_put(symbols, memory, input->symbols[axis], &tensor->shape[axis]))
            return fail_memory(error);
    return RABBET_OK;
}

static void fill(const onnx_model *model, const port *described, size_t set, uint64_t *state, rabbet_tensor *tensor) {
    rabbet_dtype dtype;
    size_t count = element_view(tensor, &dtype);
    bool is_mask = name_has_word(described->info.name, "mask");
    integer_use use = dtype_is_exact(dtype) ? trace_input(model, described) : (integer_use){0};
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

/* Mixes the shapes into `fingerprint`. RABBET_LIMIT_EXCEEDED if the choice makes an input too large. */
static rabbet_status add_missing(const input_maker *maker, size_t set, const size_choice *choice, tensor_set *inputs,
                                 uint64_t *fingerprint, rabbet_error *error) {
    const port_list *ports = maker->ports;
    uint64_t state = maker->seed * GENERATED_SETS + set;
    sizing sizes = {.choice = choice};
    for (size_t i = 0; i < ports->count; i++)
        TRY(note_symbols(ports->ports[i], tensor_set_find(inputs, ports->ports[i]->name), &sizes.symbols,
                         &inputs->memory, error));
    for (size_t i = 0; i < ports->count; i++) {
        const rabbet_port *input = ports->ports[i];
        int64_t shape[RABBET_MAX_RANK];
        size_t rank;
        rabbet_tensor *tensor;
        if (tensor_set_find(inputs, input->name) || name_map_get(maker->optional_inputs, input->name))
            continue;
        if (settle_shape(&sizes, input, shape, &rank) > MOST_GENERATED_ELEMENTS && choice->size > 1)
            return fail(error, RABBET_LIMIT_EXCEEDED, "the input '%s' would be too large", input->name);
        for (size_t axis = 0; axis < rank; axis++)
            *fingerprint = *fingerprint * 1000003 + (uint64_t)shape[axis];
        TRY(tensor_create(input->dtype, rank, shape, &tensor, error));
        fill(maker->onnx, port_at(ports, i), set % GENERATED_SETS, &state, tensor);
        TRY(tensor_set_take(inputs, input->name, tensor, error));
        TRY(note_symbols(input, tensor, &sizes.symbols, &inputs->memory, error));
    }
    return RABBET_OK;
}

rabbet_status generate_inputs(input_maker *maker, size_t set, input_test *test, void *user, tensor_set *inputs,
                              rabbet_error *error) {
    uint64_t tried[COUNT_OF(size_choices)] = {0};
    rabbet_error first = {0};
    for (size_t i = 0; i < COUNT_OF(size_choices); i++) {
        tensor_set_auto complete = {0};
        if (maker->sizes_that_work && maker->sizes_that_work != i + 1)
            continue;
        TRY(tensor_set_copy_all(&complete, inputs, error));
        uint64_t fingerprint = 1;
        rabbet_status status = add_missing(maker, set, &size_choices[i], &complete, &fingerprint, error);
        bool is_new = status != RABBET_LIMIT_EXCEEDED;
        for (size_t earlier = 0; earlier < i; earlier++)
            is_new &= tried[earlier] != fingerprint;
        if (!is_new)
            continue;
        TRY(status);
        tried[i] = fingerprint;
        status = test(user, &complete, error);
        if (status == RABBET_OK) {
            maker->sizes_that_work = i + 1;
            return tensor_set_copy_all(inputs, &complete, error);
        }
        if (status != RABBET_RUN_FAILED && status != RABBET_TENSOR_MISMATCH)
            return status;
        first = first.message[0] ? first : *error;
    }
    return fail(error, RABBET_RUN_FAILED, "%s", first.message);
}

rabbet_status generate_sample(study *work, const trial *opened, size_t index, input_test *test, void *user,
                              sample *item, rabbet_error *error) {
    TRY(study_parse(work, error));
    input_maker maker = {&opened->ports.inputs, &opened->optional_inputs, work->onnx, work->check.seed,
                         work->sizes_that_work};
    rabbet_status status = generate_inputs(&maker, index, test, user, &item->inputs, error);
    work->sizes_that_work = maker.sizes_that_work;
    if (status != RABBET_RUN_FAILED)
        return status;
    observer_log(&work->context->sink, RABBET_LOG_WARNING, "a sample is left out, as it does not run: %s", item->name);
    return fail_within(error, SAMPLE_SKIPPED, "generated inputs do not run, so give some");
}
