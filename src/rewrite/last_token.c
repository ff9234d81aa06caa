/* The pass that computes a decoder's logits for the last position alone.
 *
 * It works back from the logits over every node that treats each position by itself and serves nothing else: the head,
 * and often the last layer's MLP. The values that enter those nodes are cut to their last position. In a model
 * with a mask, that is each row's last position that the mask shows, since a batch may be padded on the right.
 */
#include "rewrite/editor.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

enum {
    RANK = 3,
    POSITION_AXIS = 1,
    SLICE_INPUTS_OPSET = 10,
    GATHER_ELEMENTS_OPSET = 11
};

typedef enum operand_rule {
    /** Each input is a value of [batch, positions, width], or a constant of at most one dimension. */
    ELEMENTWISE,
    /** The same, and it reduces only over the last axis. */
    NORM,
    /** The first input is multiplied by a constant matrix, which the others describe. */
    PROJECTION,
} operand_rule;

static const struct {
    const char *domain;
    operand_rule rule;
    const char *const *op_types;
} positionwise[] = {
    {"", ELEMENTWISE,
     (const char *const[]){"Add", "Sub", "Mul", "Div", "Cast", "Identity", "Sigmoid", "Tanh", "Relu", "Gelu", "Erf",
                           "Swish", NULL}},
    {"com.microsoft", ELEMENTWISE, (const char *const[]){"Gelu", "FastGelu", "QuickGelu", "BiasGelu", NULL}},
    {"", NORM, (const char *const[]){"LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization", NULL}},
    {"com.microsoft", NORM, (const char *const[]){"SkipLayerNormalization", "SkipSimplifiedLayerNormalization", NULL}},
    {"", PROJECTION, (const char *const[]){"MatMul", NULL}},
    {"com.microsoft", PROJECTION, (const char *const[]){"MatMulNBits", NULL}},
};

typedef struct narrowing {
    editor *edit;
    const char *logits;
    /** The input that tells padding from tokens, or NULL. */
    const char *mask;
    /** By a node's position: it is to see the last position alone. */
    bool *narrowed;
} narrowing;

static bool has_positions(const editor *edit, const char *name) {
    const Onnx__TensorType *type = editor_declared(edit, name);
    return type && type->shape && type->shape->n_dim == RANK;
}

static bool is_constant_of_rank(const editor *edit, const char *name, size_t least, size_t most) {
    const Onnx__Tensor *constant = onnx_constant(&edit->index, name);
    return constant && constant->n_dims >= least && constant->n_dims <= most;
}

/* A tied head reads the embeddings through a transpose, and a quantised one through a conversion. */
static bool is_matrix(const editor *edit, const char *name) {
    for (int steps = 0; steps < 3 && !is_constant_of_rank(edit, name, 2, 2); steps++) {
        const onnx_link *link = onnx_producer(&edit->index, name);
        if (link && (onnx_node_is(link->node, "", "Transpose") || onnx_node_is(link->node, "", "Cast") ||
                     onnx_node_is(link->node, "", "DequantizeLinear")))
            name = onnx_input(link->node, 0);
    }
    return is_constant_of_rank(edit, name, 2, 2);
}

static bool find_rule(const Onnx__Node *node, operand_rule *out_rule) {
    for (size_t i = 0; node->op_type && i < COUNT_OF(positionwise); i++) {
        *out_rule = positionwise[i].rule;
        if (text_in_list(node->op_type, positionwise[i].op_types) &&
            onnx_node_is(node, positionwise[i].domain, node->op_type))
            return true;
    }
    return false;
}

static bool carries_positions(const editor *edit, const Onnx__Node *node, size_t slot) {
    operand_rule rule;
    if (!find_rule(node, &rule) || !node->input[slot][0])
        return false;
    return rule == PROJECTION ? slot == 0 : !is_constant_of_rank(edit, node->input[slot], 0, 1);
}

/* The node's result has rank 3. So has its operand, if it has only one; with more, each must say so. */
static bool treats_positions_apart(const editor *edit, const Onnx__Node *node) {
    operand_rule rule;
    if (!find_rule(node, &rule) ||
        (rule == PROJECTION && text_equal(node->op_type, "MatMul") && !is_matrix(edit, onnx_input(node, 1))))
        return false;
    size_t operands = 0;
    size_t declared = 0;
    for (size_t slot = 0; slot < node->n_input; slot++) {
        operands += carries_positions(edit, node, slot);
        declared += carries_positions(edit, node, slot) && has_positions(edit, node->input[slot]);
    }
    int64_t axis = rule == NORM ? onnx_int_attribute(node, "axis", -1) : -1;
    return (axis == -1 || axis == RANK - 1) && (operands == 1 || (operands > 1 && declared == operands));
}

static bool is_narrowed(const narrowing *state, const Onnx__Node *node) {
    size_t position = node ? editor_position(state->edit, node) : SIZE_MAX;
    return position != SIZE_MAX && state->narrowed[position];
}

static bool serves_only_the_last(const narrowing *state, const Onnx__Node *node) {
    size_t total = 0;
    for (size_t slot = 0; slot < node->n_output; slot++) {
        size_t count;
        const onnx_link *uses = onnx_uses(&state->edit->index, node->output[slot], &count);
        for (size_t i = 0; i < count; i++)
            if (uses[i].node
                    ? !is_narrowed(state, uses[i].node) || !carries_positions(state->edit, uses[i].node, uses[i].slot)
                    : !text_equal(uses[i].name, state->logits))
                return false;
        total += count;
    }
    return total > 0;
}

static void insert_slice(editor *edit, const Onnx__Node *place, const char *whole, const char *last) {
    static const char *const names[] = {"starts", "ends", "axes"};
    static const int64_t values[] = {-1, INT64_MAX, POSITION_AXIS};
    /* A model that imports no default opset is taken to mean the newest. */
    int64_t opset = editor_opset(edit, "");
    bool as_inputs = !opset || opset >= SLICE_INPUTS_OPSET;
    const char *inputs[1 + COUNT_OF(values)] = {whole};
    for (size_t i = 0; as_inputs && i < COUNT_OF(values); i++)
        inputs[1 + i] = editor_insert_index(edit, place, values[i]);
    Onnx__Node *slice = editor_insert(edit, place, "", "Slice", inputs, as_inputs ? COUNT_OF(inputs) : 1, &last, 1);
    for (size_t i = 0; !as_inputs && i < COUNT_OF(values); i++)
        editor_set_ints(edit, slice, names[i], &values[i], 1);
}

/* Inserts a node before `place`, and returns it. `inputs` ends with NULL. */
static Onnx__Node *insert_node(editor *edit, const Onnx__Node *place, const char *op_type, const char *const *inputs) {
    size_t count = 0;
    while (inputs[count])
        count++;
    const char *output = editor_new_name(edit, op_type);
    return editor_insert(edit, place, "", op_type, inputs, count, &output, 1);
}

#define INSERT(op_type, ...) insert_node(edit, place, op_type, (const char *const[]){__VA_ARGS__, NULL})
#define VALUE(op_type, ...) onnx_output(INSERT(op_type, __VA_ARGS__), 0)
#define INTEGERS(...)                                                                                   \
    editor_insert_integers(edit, place, editor_new_name(edit, "sizes"), (const int64_t[]){__VA_ARGS__}, \
                           sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static const char *insert_cast(editor *edit, const Onnx__Node *place, const char *value, rabbet_dtype dtype) {
    Onnx__Node *cast = INSERT("Cast", value);
    editor_set_int(edit, cast, "to", dtype);
    return onnx_output(cast, 0);
}

/* The mask ends with the run's own positions. Each scores its index, plus their count if it is shown, so the highest
 * score is the last that is shown, or the very last in a row that shows none. No two tie, which vendors would break in
 * different ways. */
static void insert_gather(editor *edit, const Onnx__Node *place, const char *mask, const char *whole,
                          const char *last) {
    const char *shape = VALUE("Shape", whole);
    const char *count = VALUE("Gather", shape, INTEGERS(POSITION_AXIS));
    const char *own = VALUE("Slice", mask, VALUE("Sub", INTEGERS(0), count), INTEGERS(INT32_MAX), INTEGERS(1));
    const char *shown = insert_cast(edit, place, insert_cast(edit, place, own, RABBET_BOOL), RABBET_FLOAT32);
    const char *indices =
        VALUE("Range", VALUE("Squeeze", INTEGERS(0)), VALUE("Squeeze", count), VALUE("Squeeze", INTEGERS(1)));
    const char *bonus = VALUE("Mul", shown, insert_cast(edit, place, count, RABBET_FLOAT32));
    Onnx__Node *best = INSERT("ArgMax", VALUE("Add", bonus, insert_cast(edit, place, indices, RABBET_FLOAT32)));
    editor_set_int(edit, best, "axis", 1);
    Onnx__Node *sizes = INSERT("Concat", INTEGERS(1, 1), VALUE("Gather", shape, INTEGERS(RANK - 1)));
    editor_set_int(edit, sizes, "axis", 0);
    const char *inputs[] = {
        whole, VALUE("Expand", VALUE("Reshape", onnx_output(best, 0), INTEGERS(-1, 1, 1)), onnx_output(sizes, 0))};
    editor_set_int(edit, editor_insert(edit, place, "", "GatherElements", inputs, 2, &last, 1), "axis", POSITION_AXIS);
}

static void insert_cut(const narrowing *state, const Onnx__Node *place, const char *whole, const char *last) {
    if (state->mask)
        insert_gather(state->edit, place, state->mask, whole, last);
    else
        insert_slice(state->edit, place, whole, last);
}

static void declare_one_position(const editor *edit, Onnx__ValueInfo *value) {
    Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    if (!type || !type->shape || type->shape->n_dim != RANK || !has_positions(edit, value->name))
        return;
    Onnx__Dimension *positions = type->shape->dim[POSITION_AXIS];
    positions->dim_param = NULL;
    positions->has_dim_value = true;
    positions->dim_value = 1;
}

static void redeclare(const narrowing *state, Onnx__ValueInfo *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const onnx_link *link = values[i]->name ? onnx_producer(&state->edit->index, values[i]->name) : NULL;
        if (link && (is_narrowed(state, link->node) || text_equal(values[i]->name, state->logits)))
            declare_one_position(state->edit, values[i]);
    }
}

static void cut_operands(const narrowing *state, Onnx__Node *node) {
    editor *edit = state->edit;
    for (size_t slot = 0; slot < node->n_input; slot++) {
        const onnx_link *link = onnx_producer(&edit->index, node->input[slot]);
        if (!carries_positions(edit, node, slot) || (link && is_narrowed(state, link->node)))
            continue;
        const char *last = editor_new_name(edit, node->input[slot]);
        insert_cut(state, node, node->input[slot], last);
        node->input[slot] = (char *)last;
    }
}

/* The branches of an If often give their results the name of the If's own, and those are other values. */
static bool is_read_by_a_node(const editor *edit, const onnx_link *value) {
    size_t count;
    const onnx_link *uses = onnx_uses(&edit->index, value->name, &count);
    for (size_t i = 0; i < count; i++)
        if (uses[i].node && (editor_position(edit, uses[i].node) != SIZE_MAX || !onnx_node_is(value->node, "", "If")))
            return true;
    return false;
}

/* Where not even the last node can be narrowed, it gives all the positions, and they are cut afterwards. */
static rabbet_status cut_logits(const narrowing *state, const onnx_link *link, rabbet_error *error) {
    editor *edit = state->edit;
    if (is_read_by_a_node(edit, link))
        return fail(error, RABBET_INVALID_ARGUMENT, "the last token cannot be kept alone: other nodes use '%s'",
                    state->logits);
    const Onnx__Node *node = link->node;
    Onnx__Node *copy = editor_insert(edit, node, node->domain, node->op_type, (const char *const *)node->input,
                                     node->n_input, (const char *const *)node->output, node->n_output);
    const char *whole = editor_new_name(edit, state->logits);
    if (!edit->exhausted) {
        char **outputs = copy->output;
        *copy = *node;
        copy->output = outputs;
        outputs[link->slot] = (char *)whole;
    }
    insert_cut(state, node, whole, state->logits);
    editor_remove(edit, node);
    return RABBET_OK;
}

static const Onnx__Shape *input_shape(const editor *edit, const char *name) {
    for (size_t i = 0; i < edit->graph->n_input; i++) {
        const Onnx__TensorType *type =
            text_equal(edit->graph->input[i]->name, name) ? editor_declared(edit, name) : NULL;
        if (type)
            return type->shape;
    }
    return NULL;
}

static const char *find_mask(const editor *edit) {
    /* Beside decoder_input_ids, the plain mask is the encoder's. */
    const Onnx__Shape *tokens = input_shape(edit, "decoder_input_ids");
    const char *name = tokens ? "decoder_attention_mask" : "attention_mask";
    const Onnx__Shape *mask = input_shape(edit, name);
    if (!mask || mask->n_dim != 2)
        return NULL;
    tokens = tokens ? tokens : input_shape(edit, "input_ids");
    tokens = tokens ? tokens : input_shape(edit, "inputs_embeds");
    /* A mask of another fixed length than the tokens covers a whole static cache, and they may be anywhere in it. */
    const Onnx__Dimension *length = mask->dim[1];
    bool is_static = length->has_dim_value && length->dim_value > 0;
    return !is_static || (tokens && tokens->n_dim > 1 && tokens->dim[1]->dim_value == length->dim_value) ? name : NULL;
}

rabbet_status keep_last_token(editor *edit, rabbet_error *error) {
    const Onnx__Graph *graph = edit->graph;
    narrowing state = {
        .edit = edit, .mask = find_mask(edit), .narrowed = arena_array(edit->memory, graph->n_node, sizeof(bool))};
    if (!state.narrowed)
        return fail_memory(error);
    for (size_t i = graph->n_output; i-- > 0 && !text_equal(state.logits, "logits");)
        state.logits = graph->output[i]->name;
    const onnx_link *link = state.logits ? onnx_producer(&edit->index, state.logits) : NULL;
    if (!link || !has_positions(edit, state.logits))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "keeping the last token needs an output of [batch, positions, words], named 'logits' or first");
    int64_t opset = editor_opset(edit, "");
    if (state.mask && opset && opset < GATHER_ELEMENTS_OPSET)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "keeping the last token of a model with a mask needs opset %d or later, and it has %d",
                    GATHER_ELEMENTS_OPSET, (int)opset);
    for (size_t i = graph->n_node; i-- > 0;)
        state.narrowed[i] =
            treats_positions_apart(edit, graph->node[i]) && serves_only_the_last(&state, graph->node[i]);
    for (size_t i = 0; i < graph->n_node; i++)
        if (state.narrowed[i])
            cut_operands(&state, graph->node[i]);
    if (!is_narrowed(&state, link->node))
        TRY(cut_logits(&state, link, error));
    redeclare(&state, graph->output, graph->n_output);
    redeclare(&state, graph->value_info, graph->n_value_info);
    return RABBET_OK;
}
