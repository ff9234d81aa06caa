/* What an ONNX decoder's attention says about how it must be driven. */
#include "formats/onnx/ports.h"

#include "base/text.h"
#include "tensor/element.h"

enum {
    /* Inputs of GroupQueryAttention. */
    ATTENTION_LENGTHS = 5,
    ATTENTION_COSINES = 7,
    ATTENTION_BIAS = 10,
    /* Of RotaryEmbedding, in com.microsoft and in ONNX itself. */
    CONTRIB_ROTARY_COSINES = 2,
    STANDARD_ROTARY_COSINES = 1,
    /** How many nodes a search walks back over. */
    MOST_STEPS = 12,
    MOST_VISITS = 64
};

static const Onnx__Node *producer_of(const onnx_index *index, const char *name) {
    const onnx_link *link = onnx_producer(index, name);
    return link ? link->node : NULL;
}

static bool is_one_of(const Onnx__Node *node, const char *const *op_types) {
    return node && node->op_type && text_in_list(node->op_type, op_types) && onnx_node_is(node, "", node->op_type);
}

/* The node that makes a value, leaving aside those that change only its type or its rank. */
static const Onnx__Node *real_producer_of(const onnx_index *index, const char *name) {
    static const char *const neutral[] = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", NULL};
    const Onnx__Node *node = producer_of(index, name);
    for (int step = 0; step < MOST_STEPS && is_one_of(node, neutral); step++)
        node = producer_of(index, onnx_input(node, 0));
    return node;
}

static bool read_count(const onnx_index *index, const char *name, int64_t *out_value) {
    const Onnx__Tensor *constant = onnx_constant(index, name);
    rabbet_tensor *tensor = NULL;
    bool found = constant && (!constant->n_dims || (constant->n_dims == 1 && constant->dims[0] == 1)) &&
                 onnx_tensor_load(constant, &tensor, NULL) == RABBET_OK;
    double value = found ? element_load(tensor->dtype, tensor->data, 0).real : -1;
    rabbet_tensor_release(tensor);
    *out_value = value >= 0 && value <= INT32_MAX ? (int64_t)value : -1;
    return *out_value >= 0;
}

/* Reads a comparison of a constant with the length of the mask, or with the highest position. */
static bool read_switch(const onnx_index *index, const Onnx__Node *comparison, signature *ports) {
    static const char *const strict_above[] = {"Greater", "LessOrEqual", NULL};
    static const char *const from_on[] = {"GreaterOrEqual", "Less", NULL};
    int64_t limit;
    if (!is_one_of(comparison, strict_above) && !is_one_of(comparison, from_on))
        return false;
    bool limit_first = read_count(index, onnx_input(comparison, 0), &limit);
    if (!limit_first && !read_count(index, onnx_input(comparison, 1), &limit))
        return false;
    limit -= is_one_of(comparison, from_on) != limit_first;
    const Onnx__Node *measure = real_producer_of(index, onnx_input(comparison, limit_first));
    int64_t added;
    if (onnx_node_is(measure, "", "Add") && read_count(index, onnx_input(measure, 1), &added)) {
        limit -= added;
        measure = real_producer_of(index, onnx_input(measure, 0));
    }
    bool counts_positions = onnx_node_is(measure, "", "ReduceMax");
    const Onnx__Node *shape =
        onnx_node_is(measure, "", "Gather") ? producer_of(index, onnx_input(measure, 0)) : measure;
    const char *input = onnx_input(shape, 0);
    if (counts_positions ? real_producer_of(index, input) != NULL
                         : !onnx_node_is(shape, "", "Shape") || !name_has_word(input, "mask"))
        return false;
    /* A sequence whose highest position is n has n + 1 tokens. */
    limit += counts_positions;
    ports->rotary_switch = limit > 0 ? limit : 0;
    ports->switch_counts_positions = counts_positions;
    return limit > 0;
}

/* Walks back from a rotary table, to the If or Where that chose it by the sequence's length. */
static bool find_switch(const onnx_index *index, const char *table, int steps_left, int *visits_left,
                        signature *ports) {
    const Onnx__Node *node = producer_of(index, table);
    if (!node || steps_left == 0 || (*visits_left)-- <= 0 || onnx_node_is(node, "", "Shape"))
        return false;
    if ((onnx_node_is(node, "", "If") || onnx_node_is(node, "", "Where")) &&
        read_switch(index, real_producer_of(index, onnx_input(node, 0)), ports))
        return true;
    for (size_t i = 0; i < node->n_input; i++)
        if (find_switch(index, node->input[i], steps_left - 1, visits_left, ports))
            return true;
    return false;
}

/* "" for a node that reads no rotary table. In plain operators, a table is the cosine of positions times frequencies.
 */
static const char *rotary_table_of(const Onnx__Node *node) {
    if (onnx_node_is(node, "com.microsoft", "GroupQueryAttention"))
        return onnx_input(node, ATTENTION_COSINES);
    if (onnx_node_is(node, "com.microsoft", "RotaryEmbedding"))
        return onnx_input(node, CONTRIB_ROTARY_COSINES);
    if (onnx_node_is(node, "", "RotaryEmbedding"))
        return onnx_input(node, STANDARD_ROTARY_COSINES);
    return onnx_node_is(node, "", "Cos") ? onnx_input(node, 0) : "";
}

/* Only a bias can hide particular positions from it, and then its lengths must count those too. */
static bool sums_mask(const onnx_index *index, const Onnx__Node *node) {
    if (!onnx_node_is(node, "com.microsoft", "GroupQueryAttention"))
        return false;
    const Onnx__Node *lengths = real_producer_of(index, onnx_input(node, ATTENTION_LENGTHS));
    if (onnx_node_is(lengths, "", "Sub"))
        lengths = real_producer_of(index, onnx_input(lengths, 0));
    return !onnx_input(node, ATTENTION_BIAS)[0] || onnx_node_is(lengths, "", "ReduceSum");
}

void onnx_annotate_decoder(const onnx_index *index, signature *ports) {
    for (const onnx_link *use = index->uses; use < index->uses + index->use_count; use++) {
        int visits_left = MOST_VISITS;
        if (use->slot != 0)
            continue;
        ports->sums_mask |= sums_mask(index, use->node);
        if (!ports->rotary_switch)
            find_switch(index, rotary_table_of(use->node), MOST_STEPS, &visits_left, ports);
    }
}
