/* The passes that compute a decoder's logits for the last position alone.
 *
 * They work back from the logits over every node that treats each position by itself and serves nothing else: the head,
 * and often the last layer's MLP. The values that enter those nodes are cut to their last position. In a model
 * with a mask, that is each row's last position that the mask shows, since a batch may be padded on the right.
 */
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "onnx/decoder.h"
#include "onnx/emit.h"
#include "rewrite/passes.h"

enum {
    RANK = 3,
    POSITION_AXIS = 1,
    SLICE_INPUTS_OPSET = 10,
    GATHER_ELEMENTS_OPSET = 11,
    SUM_AXES_INPUT_OPSET = 13,
    /** The mark of a node that is to see the last position alone. */
    NARROWED = 1
};

typedef struct narrowing {
    onnx_model *model;
    /** One of these is set: the output to cut, or the model's own node that takes the last position. */
    onnx_value *logits;
    const onnx_node *pruner;
    /** The input that tells padding from tokens, or NULL. */
    onnx_value *mask;
    /** The model's attention takes only the sum of each row of the mask. */
    bool sums_mask;
    /** The input that says where in the mask the run's tokens are, or NULL if they are at its end. */
    onnx_value *cache_positions;
} narrowing;

static bool is_norm(const onnx_node *node) {
    return onnx_is(node, "", "LayerNormalization RMSNormalization SimplifiedLayerNormalization") ||
           onnx_is(node, ONNX_MICROSOFT, "SkipLayerNormalization SkipSimplifiedLayerNormalization");
}

static bool is_elementwise(const onnx_node *node) {
    return onnx_is(node, "", "Add Cast Div Erf Gelu Identity Mul Relu Sigmoid Sub Swish Tanh") ||
           onnx_is(node, ONNX_MICROSOFT, "BiasGelu FastGelu Gelu QuickGelu");
}

/* Its first input is multiplied by a matrix, which the other inputs describe. */
static bool is_projection(const onnx_node *node) {
    const onnx_value *matrix = onnx_input(node, 1);
    return onnx_is(node, ONNX_MICROSOFT, "MatMulNBits") ||
           (onnx_is(node, "", "MatMul") && matrix && matrix->shape.rank == 2);
}

/* A scalar or a vector is the same for every position. */
static bool carries_positions(const onnx_node *node, size_t index) {
    return node->inputs[index] && (is_projection(node) ? index == 0 : node->inputs[index]->shape.rank > 1);
}

/* The node's result has rank 3. So has its operand, if it has only one. Where it has more, each must be known to have
 * that rank, and none may be broadcast over the batch, whose rows end at different positions. */
static bool treats_positions_apart(const onnx_node *node) {
    const onnx_value *result = onnx_output(node, 0);
    if (!result || (!is_norm(node) && !is_elementwise(node) && !is_projection(node)))
        return false;
    size_t operands = 0;
    size_t sound = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!carries_positions(node, i))
            continue;
        operands++;
        sound += node->inputs[i]->shape.rank == RANK &&
                 (size_of(node->inputs[i], 0) != 1 || onnx_shape_at(&result->shape, 0).size == 1);
    }
    int64_t axis = is_norm(node) ? onnx_int(node, "axis", -1) : -1;
    return (axis == -1 || axis == RANK - 1) && (operands == 1 || (operands > 1 && sound == operands));
}

static bool serves_only_the_last(const narrowing *state, const onnx_node *node) {
    bool is_used = false;
    for (size_t i = 0; i < node->output_count; i++)
        for (const onnx_use *use = node->outputs[i] ? node->outputs[i]->uses : NULL; use; use = use->next) {
            if (use->node == node->graph->exit
                    ? node->outputs[i] != state->logits
                    : use->node != state->pruner &&
                          (use->node->mark != NARROWED || !carries_positions(use->node, use->index)))
                return false;
            is_used = true;
        }
    return is_used;
}

static onnx_value *slice_last(onnx_model *model, onnx_value *whole) {
    if (!model->opset || model->opset >= SLICE_INPUTS_OPSET)
        return EMIT(model, "Slice", whole, EMIT_INTEGERS(model, -1), EMIT_INTEGERS(model, INT64_MAX),
                    EMIT_INTEGERS(model, POSITION_AXIS));
    onnx_value *last = with_ints(model, EMIT(model, "Slice", whole), "starts", &(int64_t){-1}, 1);
    with_ints(model, last, "ends", &(int64_t){INT64_MAX}, 1);
    return with_ints(model, last, "axes", &(int64_t){POSITION_AXIS}, 1);
}

/* Gives [batch, positions], with 1 for each of the run's `count` positions that holds a real token and 0 elsewhere. */
static onnx_value *shown_positions(const narrowing *state, onnx_value *count, onnx_value *indices) {
    onnx_model *model = state->model;
    onnx_value *mask = emit_cast(model, emit_cast(model, state->mask, RABBET_BOOL), RABBET_FLOAT32);
    if (state->sums_mask) {
        onnx_value *lengths = emit_reduce(model, "ReduceSum", mask, &(int64_t){1}, 1, true);
        return emit_cast(model, EMIT(model, "Less", indices, lengths), RABBET_FLOAT32);
    }
    onnx_value *start = EMIT(model, "Sub", EMIT_INTEGERS(model, 0), count);
    if (state->cache_positions)
        mask =
            with_int(model, EMIT_AS(model, "Gather", RABBET_FLOAT32, ONNX_UNKNOWN_SHAPE, mask, state->cache_positions),
                     "axis", 1);
    return EMIT(model, "Slice", mask, start, EMIT_INTEGERS(model, INT32_MAX), EMIT_INTEGERS(model, 1));
}

/* Each position scores its index, plus their count if it is shown. So the highest score is the last that is shown, or
 * the very last in a row that shows none. No two tie, which vendors would break in different ways. */
static onnx_value *gather_last(const narrowing *state, onnx_value *whole) {
    onnx_model *model = state->model;
    onnx_value *shape = EMIT(model, "Shape", whole);
    onnx_value *count = EMIT(model, "Gather", shape, EMIT_INTEGERS(model, POSITION_AXIS));
    onnx_value *end = EMIT(model, "Squeeze", count);
    onnx_value *zero = emit_scalar(model, count, 0);
    onnx_value *indices =
        emit_cast(model, EMIT(model, "Range", zero, end, emit_scalar(model, count, 1)), RABBET_FLOAT32);
    onnx_value *shown = shown_positions(state, count, indices);
    onnx_value *scores =
        EMIT(model, "Add", EMIT(model, "Mul", shown, emit_cast(model, count, RABBET_FLOAT32)), indices);
    onnx_value *best = with_int(model, EMIT_AS(model, "ArgMax", RABBET_INT64, ONNX_UNKNOWN_SHAPE, scores), "axis", 1);
    best = EMIT(model, "Reshape", best, EMIT_INTEGERS(model, -1, 1, 1));
    onnx_value *width = EMIT(model, "Gather", shape, EMIT_INTEGERS(model, RANK - 1));
    best = EMIT(model, "Expand", best, emit_concat(model, ONNX_VALUES(EMIT_INTEGERS(model, 1, 1), width), 0));
    return with_int(model, EMIT(model, "GatherElements", whole, best), "axis", POSITION_AXIS);
}

static onnx_value *cut(const narrowing *state, onnx_value *whole) {
    return state->mask ? gather_last(state, whole) : slice_last(state->model, whole);
}

static void narrow(const narrowing *state, onnx_node *node) {
    onnx_seek(state->model, node, node->origin);
    for (size_t i = 0; i < node->input_count; i++) {
        const onnx_node *producer = onnx_producer(node->inputs[i]);
        if (carries_positions(node, i) && !(producer && producer->mark == NARROWED))
            onnx_set_input(state->model, node, i, cut(state, node->inputs[i]));
    }
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->shape.rank == RANK)
            onnx_declare_size(node->outputs[i], POSITION_AXIS, 1);
}

static void mark_narrowed(const narrowing *state) {
    ONNX_EACH_NODE (node, state->model)
        node->mark = 0;
    ONNX_EACH_BACKWARDS (node, state->model->graph)
        node->mark = treats_positions_apart(node) && serves_only_the_last(state, node) ? NARROWED : 0;
}

static void narrow_marked(const narrowing *state) {
    ONNX_EACH_IN_GRAPH (node, state->model->graph)
        if (node->mark == NARROWED)
            narrow(state, node);
}

/* Where not even the last node can be narrowed, it gives all the positions, and they are cut afterwards. */
static rabbet_status cut_logits(const narrowing *state, rabbet_error *error) {
    onnx_model *model = state->model;
    onnx_value *logits = state->logits;
    ONNX_EACH_USE (use, logits)
        if (use->node != model->graph->exit)
            return fail(error, RABBET_INVALID_ARGUMENT, "the last token cannot be kept alone: other nodes use '%s'",
                        onnx_name(logits));
    onnx_seek(model, model->graph->exit, logits->producer->origin);
    onnx_redefine(model, logits, cut(state, onnx_detach(model, logits)));
    onnx_declare_size(logits, POSITION_AXIS, 1);
    return RABBET_OK;
}

/* By its usual name, or as the only input of two axes that is called a mask and is not an encoder's. */
static onnx_value *find_named_mask(const onnx_model *model) {
    /* Beside decoder_input_ids, the plain mask is the encoder's. */
    if (onnx_find_input(model, "decoder_input_ids"))
        return onnx_find_input(model, "decoder_attention_mask");
    onnx_value *found = NULL;
    size_t count = 0;
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        onnx_value *input = model->graph->inputs.items[i];
        const char *name = onnx_name(input);
        if (input->shape.rank == 2 && !input->constant && name_has_word(name, "mask") &&
            !name_has_word(name, "encoder") && !name_has_word(name, "cross")) {
            found = input;
            count++;
        }
    }
    return count == 1 ? found : onnx_find_input(model, "attention_mask");
}

static void find_mask(narrowing *state) {
    const onnx_model *model = state->model;
    state->sums_mask = onnx_sums_mask(model, &state->mask) && state->mask && model->opset >= SUM_AXES_INPUT_OPSET;
    if (state->sums_mask)
        return;
    onnx_value *mask = find_named_mask(model);
    onnx_value *places = onnx_find_input(model, "cache_position");
    state->cache_positions = places && places->shape.rank == 1 ? places : NULL;
    /* A mask of another fixed length than the tokens covers a whole static cache, and they may be anywhere in it. */
    bool can_place = mask && mask->shape.rank == 2 &&
                     (state->cache_positions || size_of(mask, 1) == RABBET_DYNAMIC ||
                      size_of(mask, 1) == size_of(state->logits, POSITION_AXIS));
    state->mask = can_place ? mask : NULL;
}

rabbet_status keep_last_token(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)settings;
    onnx_graph *graph = model->graph;
    narrowing state = {.model = model};
    for (size_t i = graph->exit->input_count; i-- > 0 && !text_equal(onnx_name(state.logits), "logits");)
        state.logits = graph->exit->inputs[i];
    if (!state.logits || !state.logits->producer || state.logits->shape.rank != RANK)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "the model is not a decoder: it has no output of [batch, positions, words] that is named "
                    "'logits' or comes first");
    find_mask(&state);
    if (state.mask && model->opset && model->opset < GATHER_ELEMENTS_OPSET)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "keeping the last token of a model with a mask needs opset %d or later, and it has %d",
                    GATHER_ELEMENTS_OPSET, (int)model->opset);
    mark_narrowed(&state);
    if (state.logits->producer->mark != NARROWED)
        return cut_logits(&state, error);
    narrow_marked(&state);
    return RABBET_OK;
}

static bool takes_last_position(const onnx_node *node) {
    int64_t index;
    size_t count;
    return onnx_is(node, "", "Gather") && onnx_int(node, "axis", 0) == POSITION_AXIS && onnx_input(node, 0) &&
           node->inputs[0]->shape.rank == RANK && onnx_read_integers(onnx_input(node, 1), 1, &index, &count) &&
           count == 1 && index == -1;
}

/* Slice lacks some of the other types. */
static bool reads_floats(const onnx_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (carries_positions(node, i) && !(DTYPE_BIT(onnx_dtype(node->inputs[i])) & FLOAT_TYPES))
            return false;
    return true;
}

/* Where the model itself keeps only the very last position, as a pruned export does, this has it do so sooner. No
 * output changes, and no mask has a part in it. */
rabbet_status prune_before_head(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)settings;
    (void)error;
    narrowing state = {.model = model};
    ONNX_EACH_IN_GRAPH (node, model->graph)
        state.pruner = takes_last_position(node) ? node : state.pruner;
    if (!state.pruner)
        return RABBET_OK;
    mark_narrowed(&state);
    bool pays = false;
    ONNX_EACH_IN_GRAPH (node, model->graph) {
        if (node->mark == NARROWED && !reads_floats(node))
            return RABBET_OK;
        pays |= node->mark == NARROWED && is_projection(node);
    }
    if (pays)
        narrow_marked(&state);
    return RABBET_OK;
}
