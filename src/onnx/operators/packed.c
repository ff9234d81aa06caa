/* The operators that read packed weights: a product, and the lookup of an embedding that is tied to one. */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"
#include "kernels/matmul/matmul.h"
#include "kernels/prefetch.h"
#include "onnx/rules.h"

#include <string.h>

enum {
    PACKED_INPUT,
    PACKED_WEIGHTS,
    PACKED_BIAS,
    /** The factors of a low-rank branch. */
    PACKED_DOWN,
    PACKED_UP,
    /** It is added to the result, and has the same shape unless a caller's inputs belie the model's symbols. */
    PACKED_ADDEND,
    /** The weights of an RMS norm that the input goes through first. */
    PACKED_NORM
};

/** The attributes are the members of a packed_format, and the choices of a matmul_call. */
typedef struct node_state {
    /** Where the matrix starts among the bytes of its input, which holds others too. */
    int64_t offset;
    int64_t columns;
    int64_t depth;
    int64_t kind;
    int64_t bits;
    int64_t run_depth;
    int64_t has_zero_points;
    int64_t has_narrow_scales;
    int64_t is_gated;
    int64_t rounds_input;
    int64_t activation;
    int64_t is_activated;
    /** Of the norm. */
    float epsilon;
    /** What every run of the node starts from. */
    matmul_call call;
} node_state;

static rabbet_status prepare(void *node, rabbet_error *error) {
    node_state *state = node;
    TRY(own_check_count("columns", state->columns, error));
    TRY(own_check_count("depth", state->depth, error));
    bool is_known = state->kind == PACKED_BLOCKS
                        ? (state->bits == 4 || state->bits == 8) &&
                              (state->run_depth == LONGEST_RUN || state->run_depth == LONGEST_RUN / 2)
                        : (uint64_t)state->kind <= PACKED_BYTES && !state->is_gated;
    if (!is_known)
        return fail(error, RABBET_CORRUPT_MODEL, "the weights are not in a packed form that rabbet has");
    state->call = (matmul_call){.variant = matmul_best_variant(),
                                .format = {(size_t)state->columns, (size_t)state->depth, (packed_kind)state->kind,
                                           (size_t)state->bits, (size_t)state->run_depth, state->has_zero_points,
                                           state->has_narrow_scales, state->is_gated},
                                .rounds_input = state->rounds_input,
                                .activation = (product_activation)state->activation,
                                .is_activated = state->is_activated};
    return RABBET_OK;
}

/* NULL if the input is too short to hold the matrix. */
static const uint8_t *find_weights(const own_call *call) {
    const node_state *node = call->node;
    const own_tensor *bank = &call->inputs[PACKED_WEIGHTS];
    bool fits =
        (uint64_t)node->offset <= bank->count && packed_size(&node->call.format) <= bank->count - (size_t)node->offset;
    return fits ? (const uint8_t *)bank->data + node->offset : NULL;
}

typedef struct job {
    const own_call *call;
    matmul_call product;
    /** The product's input, if that has to go through the norm. */
    float *normed;
} job;

/* The first round of tasks, which for a product of bytes only measures. */
static void prepare_rows(void *user, size_t task) {
    const job *work = user;
    const own_tensor *inputs = work->call->inputs;
    size_t depth = work->product.format.depth;
    size_t end = size_min((task + 1) * ROWS_PREPARED_TOGETHER, work->product.rows);
    for (size_t row = task * ROWS_PREPARED_TOGETHER; work->normed && row < end; row++)
        rms_norm(&(norm_row){.size = depth,
                             .input = (const float *)inputs[PACKED_INPUT].data + row * depth,
                             .weights = inputs[PACKED_NORM].data,
                             .epsilon = ((const node_state *)work->call->node)->epsilon,
                             .output = work->normed + row * depth});
    (work->product.format.kind == PACKED_BYTES ? matmul_measure : matmul_prepare)(&work->product, task);
}

static void quantize_rows(void *user, size_t task) {
    matmul_prepare(&((const job *)user)->product, task);
}

static void multiply(void *user, size_t task) {
    matmul_multiply(&((const job *)user)->product, task);
}

static rabbet_status share_rounds(const own_call *call, job *work, rabbet_error *error) {
    matmul_call *product = &work->product;
    if (work->normed || matmul_needs_preparing(product))
        TRY(call->share(call, prepare_rows, work, matmul_prepare_task_count(product), error));
    if (product->format.kind == PACKED_BYTES) {
        matmul_settle_range(product);
        TRY(call->share(call, quantize_rows, work, matmul_prepare_task_count(product), error));
    }
    return call->share(call, multiply, work, matmul_task_count(product), error);
}

static bool optional_inputs_fit(const own_tensor *inputs, const packed_format *format) {
    size_t rank = inputs[PACKED_DOWN].shape[1];
    return (!inputs[PACKED_BIAS].present || inputs[PACKED_BIAS].count == format->columns) &&
           (!inputs[PACKED_DOWN].present || (HAS_SHAPE(&inputs[PACKED_DOWN], format->depth, rank) &&
                                             HAS_SHAPE(&inputs[PACKED_UP], rank, format->columns))) &&
           (!inputs[PACKED_NORM].present || HAS_SHAPE(&inputs[PACKED_NORM], format->depth));
}

/* The two have one rank. Nothing needs this to be fast. */
static rabbet_status add_broadcast(const own_call *call, const own_tensor *terms, rabbet_error *error) {
    own_tensor sum = {.rank = terms[0].rank, .count = 1};
    for (size_t axis = 0; axis < sum.rank; axis++) {
        sum.count *= sum.shape[axis] = terms[terms[0].shape[axis] == 1].shape[axis];
        if (terms[1].rank != sum.rank || (terms[1].shape[axis] != 1 && terms[1].shape[axis] != sum.shape[axis]))
            return own_refuse_shapes(error);
    }
    float *output;
    TRY(call->output(call, 0, sum.shape, sum.rank, &output, error));
    for (size_t i = 0; i < sum.count; i++) {
        output[i] = 0;
        for (const own_tensor *term = terms; term < terms + 2; term++) {
            size_t index = 0;
            for (size_t axis = sum.rank, rest = i, stride = 1; axis--;
                 rest /= sum.shape[axis], stride *= term->shape[axis])
                index += rest % sum.shape[axis] % term->shape[axis] * stride;
            output[i] += ((const float *)term->data)[index];
        }
    }
    return RABBET_OK;
}

static rabbet_status run_product(own_call *call, rabbet_error *error) {
    const own_tensor *inputs = call->inputs;
    own_tensor result = inputs[PACKED_INPUT];
    job work = {.call = call, .product = ((const node_state *)call->node)->call};
    matmul_call *product = &work.product;
    product->weights = find_weights(call);
    if (!product->weights || !result.rank || result.shape[result.rank - 1] != product->format.depth)
        return own_refuse_shapes(error);
    result.shape[result.rank - 1] = product->format.columns;
    if (!optional_inputs_fit(inputs, &product->format))
        return own_refuse_shapes(error);
    product->rows = result.count / product->format.depth;
    product->bias = inputs[PACKED_BIAS].data;
    bool broadcasts =
        inputs[PACKED_ADDEND].present && !own_has_shape(&inputs[PACKED_ADDEND], result.shape, result.rank);
    product->addend = broadcasts ? NULL : inputs[PACKED_ADDEND].data;
    size_t rank = inputs[PACKED_DOWN].shape[1];
    size_t prepared = round_up(matmul_scratch_size(product), CACHE_LINE) / sizeof(float);
    size_t normed = inputs[PACKED_NORM].present ? result.count : 0;
    size_t used = prepared + normed + product->rows * rank;
    float *scratch;
    TRY(own_scratch(call, used + (broadcasts ? product->rows * product->format.columns : 0), &scratch, error));
    product->output = scratch + used;
    if (!broadcasts)
        TRY(call->output(call, 0, result.shape, result.rank, &product->output, error));
    work.normed = normed ? scratch + prepared : NULL;
    product->scratch = scratch;
    product->input = normed ? work.normed : result.data;
    product->branch =
        (low_rank_branch){rank, inputs[PACKED_DOWN].data, inputs[PACKED_UP].data, scratch + prepared + normed};
    TRY(share_rounds(call, &work, error));
    result.data = product->output;
    return broadcasts ? add_broadcast(call, (own_tensor[]){result, inputs[PACKED_ADDEND]}, error) : RABBET_OK;
}

static rabbet_status run_lookup(own_call *call, rabbet_error *error) {
    const packed_format *format = &((const node_state *)call->node)->call.format;
    own_tensor indices = call->inputs[PACKED_INPUT];
    const uint8_t *weights = find_weights(call);
    if (indices.rank == ONNX_MOST_AXES || format->is_gated || format->kind == PACKED_BYTES || !weights)
        return own_refuse_shapes(error);
    float *output;
    int64_t rows = (int64_t)format->columns;
    indices.shape[indices.rank] = format->depth;
    TRY(call->output(call, 0, indices.shape, indices.rank + 1, &output, error));
    for (size_t i = 0; i < indices.count; i++) {
        int64_t index =
            indices.dtype == RABBET_INT64 ? ((const int64_t *)indices.data)[i] : ((const int32_t *)indices.data)[i];
        bool is_outside = index < -rows || index >= rows;
        if (is_outside && format->kind != PACKED_BLOCKS)
            return fail(error, RABBET_INVALID_ARGUMENT, "the index %lld is outside a table of %lld rows",
                        (long long)index, (long long)rows);
        /* The vendor's quantised lookup gives zeros then, and placeholder tokens rely on that. */
        if (is_outside)
            memset(output + i * format->depth, 0, format->depth * sizeof *output);
        else
            matmul_unpack_column(format, weights, (size_t)(index < 0 ? index + rows : index),
                                 output + i * format->depth);
    }
    return RABBET_OK;
}

static void infer_product(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, PACKED_INPUT);
    onnx_shape_set(&shape, shape.rank - 1, (onnx_size){onnx_int(node, "columns", RABBET_DYNAMIC), NULL});
    onnx_shape sum = shape;
    if (!onnx_input(node, PACKED_ADDEND) || onnx_shape_broadcast(&shape, &node->inputs[PACKED_ADDEND]->shape, &sum))
        onnx_give_shape(node, 0, sum);
}

static void infer_lookup(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, PACKED_INPUT);
    onnx_shape_append(&shape, (onnx_size){onnx_int(node, "depth", RABBET_DYNAMIC), NULL});
    onnx_give_shape(node, 0, shape);
}

#define FORMAT_ATTRIBUTES                                                                           \
    {OWN_INT(node_state, offset)}, {OWN_INT(node_state, columns)}, {OWN_INT(node_state, depth)},    \
        {OWN_INT(node_state, kind)}, {OWN_INT(node_state, bits)}, {OWN_INT(node_state, run_depth)}, \
        {OWN_INT(node_state, has_zero_points)}, {OWN_INT(node_state, has_narrow_scales)}, {         \
        OWN_INT(node_state, is_gated)                                                               \
    }

const own_operator own_packed_matmul = {
    .definition = {"PackedMatMul", "float32", .rule = infer_product},
    .inputs = {{"input", OWN_FLOAT32, false},
               {"weights", DTYPE_BIT(RABBET_UINT8), false},
               {"bias", OWN_FLOAT32, true},
               {"down", OWN_FLOAT32, true},
               {"up", OWN_FLOAT32, true},
               {"addend", OWN_FLOAT32, true},
               {"norm", OWN_FLOAT32, true}},
    .attributes = {FORMAT_ATTRIBUTES,
                   {OWN_INT(node_state, rounds_input)},
                   {OWN_INT(node_state, activation)},
                   {OWN_INT(node_state, is_activated)},
                   {OWN_FLOAT(node_state, epsilon)}},
    .output_count = 1,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run_product,
};

const own_operator own_packed_gather = {
    .definition = {"PackedGather", "float32", .rule = infer_lookup},
    .inputs = {{"indices", DTYPE_BIT(RABBET_INT32) | DTYPE_BIT(RABBET_INT64), false},
               {"weights", DTYPE_BIT(RABBET_UINT8), false}},
    .attributes = {FORMAT_ATTRIBUTES},
    .output_count = 1,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run_lookup,
};
