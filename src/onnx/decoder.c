/* Reading a decoder's habits from the nodes that lead to its attention. */
#include "onnx/decoder.h"

#include "base/text.h"
#include "onnx/definition.h"

enum {
    /** How far a search walks back, and how many nodes it looks at in all. */
    MOST_STEPS = 12,
    MOST_VISITS = 64
};

onnx_value *onnx_find_input(const onnx_model *model, const char *name) {
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        onnx_value *input = model->graph->inputs.items[i];
        if (text_equal(input->name, name) && !input->constant)
            return input;
    }
    return NULL;
}

const onnx_value *onnx_output_for(const onnx_value *value) {
    ONNX_EACH_USE (use, value) {
        const onnx_node *owner = onnx_is_exit(use->node) ? use->node->graph->owner : NULL;
        const onnx_value *outer = onnx_is(owner, "", "If") ? onnx_output(owner, use->index) : NULL;
        if (onnx_is_exit(use->node))
            return !owner ? value : onnx_sole_use(outer) ? onnx_output_for(outer) : NULL;
    }
    return NULL;
}

/* Walks back over the nodes that change only a value's type or its rank. */
static onnx_value *source_of(onnx_value *value) {
    for (int step = 0;
         step < MOST_STEPS && onnx_is(onnx_producer(value), "", "Cast Identity Reshape Squeeze Unsqueeze"); step++)
        value = onnx_input(value->producer, 0);
    return value;
}

static bool read_count(onnx_value *value, int64_t *out_count) {
    double number;
    if (!onnx_read_scalar(source_of(value), &number) || !(number >= -INT32_MAX && number <= INT32_MAX))
        return false;
    *out_count = (int64_t)number;
    return true;
}

/* Like source_of, and also over constants that are added or subtracted, whose sum it adds to `offset`. */
static onnx_value *source_less_offset(onnx_value *value, int64_t *offset) {
    value = source_of(value);
    for (int step = 0; step < MOST_STEPS && onnx_is(onnx_producer(value), "", "Add Sub"); step++) {
        const onnx_node *node = value->producer;
        bool adds = onnx_is(node, "", "Add");
        int64_t count;
        bool is_first = adds && read_count(onnx_input(node, 0), &count);
        if (!is_first && !read_count(onnx_input(node, 1), &count))
            break;
        *offset += adds ? count : -count;
        value = source_of(onnx_input(node, is_first));
    }
    return value;
}

bool onnx_sums_mask(const onnx_model *model, onnx_value **out_mask) {
    bool sums = false;
    *out_mask = NULL;
    ONNX_EACH_NODE (node, model) {
        const onnx_decoder_role *role = onnx_role(node);
        if (!role || !role->lengths)
            continue;
        const onnx_node *sum = onnx_producer(source_less_offset(onnx_input(node, role->lengths), &(int64_t){0}));
        onnx_value *summed = onnx_is(sum, "", "ReduceSum") ? source_of(onnx_input(sum, 0)) : NULL;
        /* Only a bias can hide particular positions, and then the lengths must count those too. */
        sums |= summed || !role->bias || !onnx_input(node, role->bias);
        if (summed && summed->is_input && summed->shape.rank == 2)
            *out_mask = summed;
    }
    return sums;
}

/* The value that `size` is one size of, or NULL. */
static const onnx_value *measured_by(onnx_value *size) {
    const onnx_node *node = onnx_producer(source_of(size));
    if (onnx_is(node, "", "Gather Slice"))
        node = onnx_producer(onnx_input(node, 0));
    return onnx_is(node, "", "Shape") ? source_of(onnx_input(node, 0)) : NULL;
}

/* Whether `measure` is the length of the sequence, less `*out_shortfall`. */
static bool is_length(onnx_value *measure, int64_t *out_shortfall, bool *out_counts_positions) {
    const onnx_node *node = onnx_producer(measure);
    *out_shortfall = 0;
    *out_counts_positions = false;
    if (onnx_is(node, "", "ReduceMax ReduceSum")) {
        int64_t offset = 0;
        onnx_value *reduced = source_less_offset(onnx_input(node, 0), &offset);
        const onnx_node *maker = onnx_producer(reduced);
        /* The sum of a mask counts tokens, as its running sum does. The highest of n positions is n - 1. */
        bool counts = onnx_is(node, "", "ReduceSum") || onnx_is(maker, "", "CumSum ReduceSum");
        *out_shortfall = !counts - offset;
        *out_counts_positions = !onnx_is(maker, "", "Range");
        return !onnx_is(node, "", "ReduceSum") || name_has_word(onnx_name(reduced), "mask");
    }
    /* The length of the cache plus that of the tokens, the length of the two joined, or that of the mask. */
    if (onnx_is(node, "", "Add"))
        return measured_by(onnx_input(node, 0)) && measured_by(onnx_input(node, 1));
    const onnx_value *measured = measured_by(measure);
    return onnx_is(onnx_producer(measured), "", "Concat") || name_has_word(onnx_name(measured), "mask");
}

/* Reads a comparison of the sequence's length with a constant. */
static bool read_switch(const onnx_node *comparison, onnx_rotary_switch *out_switch) {
    int64_t limit;
    if (!onnx_is(comparison, "", "Greater GreaterOrEqual Less LessOrEqual"))
        return false;
    bool limit_is_first = read_count(onnx_input(comparison, 0), &limit);
    if (!limit_is_first && !read_count(onnx_input(comparison, 1), &limit))
        return false;
    limit -= onnx_is(comparison, "", "GreaterOrEqual Less") != limit_is_first;
    int64_t offset = 0;
    int64_t shortfall;
    bool counts_positions;
    if (!is_length(source_less_offset(onnx_input(comparison, limit_is_first), &offset), &shortfall,
                   &counts_positions) ||
        limit - offset + shortfall <= 0)
        return false;
    *out_switch = (onnx_rotary_switch){limit - offset + shortfall, counts_positions};
    return true;
}

/* Walks back from a rotary table, to the If or Where that chose it. */
static bool find_switch(const onnx_value *table, int steps_left, int *visits_left, onnx_rotary_switch *out_switch) {
    const onnx_node *node = onnx_producer(table);
    if (!node || steps_left == 0 || (*visits_left)-- <= 0 || onnx_is(node, "", "Shape"))
        return false;
    if (onnx_is(node, "", "If Where") && read_switch(onnx_producer(source_of(onnx_input(node, 0))), out_switch))
        return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (find_switch(node->inputs[i], steps_left - 1, visits_left, out_switch))
            return true;
    return false;
}

onnx_rotary_switch onnx_find_rotary_switch(const onnx_model *model) {
    onnx_rotary_switch found = {0};
    ONNX_EACH_NODE (node, model) {
        const onnx_decoder_role *role = onnx_role(node);
        /* In plain operators, a table is the cosine of positions times frequencies. */
        const onnx_value *table = role && role->cosines      ? onnx_input(node, role->cosines)
                                  : onnx_is(node, "", "Cos") ? onnx_input(node, 0)
                                                             : NULL;
        if (find_switch(table, MOST_STEPS, &(int){MOST_VISITS}, &found))
            break;
    }
    return found;
}
