/* Filling a vendor's gaps in a built graph, and refusing what is left. */
#include "base/error.h"
#include "base/text.h"
#include "rewrite/editor.h"
#include "rewrite/workarounds/gaps.h"
#include "tensor/element.h"

#include <string.h>

enum {
    /** A remedy may itself use what the vendor lacks, but never this deeply. */
    MOST_ROUNDS = 8
};

dtype_set gaps_refused_types(const vendor_gaps *gaps, const char *op_type) {
    dtype_set refused = 0;
    for (const operator_gap *gap = gaps->rows; gap->op_types; gap++)
        if (!gap->remedy && text_find_word(gap->op_types, op_type))
            refused |= gap->types;
    return refused;
}

static rabbet_status refuse(const sketch_node *node, rabbet_dtype dtype, const char *reason, rabbet_error *error) {
    return fail(error, RABBET_UNSUPPORTED, "it cannot do '%s' in %s exactly: %s", node->origin,
                rabbet_dtype_name(dtype), reason);
}

/* Keeps the node, or puts a remedy in its place that ends in the same result. */
static rabbet_status revise(sketch *draft, const rewrite_settings *settings, sketch_node *node, bool *changed,
                            rabbet_error *error) {
    rabbet_dtype dtype = type_of(node_data(node));
    draft->origin = node->origin;
    for (const operator_gap *gap = settings->gaps->rows; gap->op_types && node->output_count == 1 && !node->is_settled;
         gap++) {
        if (!(gap->types & DTYPE_BIT(dtype)) || !text_find_word(gap->op_types, node->op_type))
            continue;
        if (gap->remedy == remedy_own_activation && !settings->runs_own_operators)
            continue;
        if (!gap->remedy)
            return refuse(node, dtype, "it would compute in floats", error);
        const operand *result = gap->remedy(draft, node);
        if (result) {
            sketch_node *link = sketch_add_node(draft, "Identity", &result, 1);
            link->outputs = node->outputs;
            link->output_count = 1;
            ((operand *)node->outputs[0])->producer = link;
            *changed = true;
            return RABBET_OK;
        }
    }
    sketch_keep_node(draft, node);
    return RABBET_OK;
}

static rabbet_status fill(sketch *draft, const rewrite_settings *settings, bool *out_changed, rabbet_error *error) {
    bool changed = true;
    for (int round = 0; changed && !draft->exhausted; round++) {
        if (round == MOST_ROUNDS)
            return fail(error, RABBET_UNSUPPORTED, "the ways round its gaps do not end");
        sketch_node **nodes = draft->nodes;
        size_t count = draft->node_count;
        draft->nodes = NULL;
        draft->node_count = 0;
        changed = false;
        for (size_t i = 0; i < count; i++)
            TRY(revise(draft, settings, nodes[i], &changed, error));
        *out_changed |= changed;
    }
    return draft->exhausted ? fail_memory(error) : RABBET_OK;
}

static bool is_long(const operand *x) {
    return type_of(x) == RABBET_INT64 || type_of(x) == RABBET_UINT64;
}

static bool constant_fits(const operand *x) {
    int64_t lowest = type_of(x) == RABBET_INT64 ? INT32_MIN : 0;
    for (int64_t i = x->data ? extents_count(&x->shape) : 0; i-- > 0;) {
        int64_t value = (int64_t)element_load_bits(type_of(x), x->data, (size_t)i);
        if (value < lowest || value > INT32_MAX)
            return false;
    }
    return x->data;
}

/* Whether its results are among its inputs' values, or depend only on their order. */
static bool only_selects(const sketch_node *node) {
    static const char selections[] =
        "ArgMax ArgMin Clip Concat Equal Expand Gather GatherElements GatherND Greater GreaterOrEqual Identity Less "
        "LessOrEqual Max Min Pad Reshape ScatterElements ScatterND Slice Split Tile Transpose Trilu Where";
    return text_find_word(selections, node->op_type);
}

/* Whether its results are right when it is given only the low 32 bits, and whether those of 64 bits then fit. */
static bool survives_narrowing(const sketch_node *node, const bool *fits) {
    rabbet_dtype from = type_of(node->inputs[0]);
    rabbet_dtype to = type_of(node->outputs[0]);
    bool inputs_fit = true;
    for (size_t i = 0; i < node->input_count; i++)
        inputs_fit &= !node->inputs[i] || fits[node->inputs[i]->number];
    /* An index that does not fit is out of range, and is still kept inside the tensor. */
    if (origin_is(node, ORIGIN_INDICES))
        return true;
    if (strcmp(node->op_type, "Cast") != 0)
        return inputs_fit && (only_selects(node) || !is_long(node->outputs[0]));
    if (!is_long(node->outputs[0]))
        return inputs_fit || dtype_is_exact(to);
    return inputs_fit && dtype_is_exact(from) && from != RABBET_UINT32 &&
           (to == RABBET_INT64 || dtype_traits_of(from)->kind != DTYPE_SIGNED);
}

/* The vendor works a uint32 output that depends on no input out ahead, and stores it as an int32 that saturates. */
static rabbet_status check_constant_outputs(sketch *draft, rabbet_error *error) {
    bool *varies = sketch_array(draft, draft->operands.count, sizeof *varies);
    bool *is_small = sketch_array(draft, draft->operands.count, sizeof *is_small);
    if (!varies || !is_small)
        return fail_memory(error);
    for (size_t i = 0; i < draft->inputs.count; i++)
        varies[draft->inputs.items[i]->number] = true;
    for (size_t i = 0; i < draft->node_count; i++) {
        const sketch_node *node = draft->nodes[i];
        bool any_varies = false;
        bool all_small = only_selects(node);
        for (size_t j = 0; j < node->input_count; j++) {
            const operand *x = node->inputs[j];
            any_varies |= x && varies[x->number];
            all_small &= !x || type_of(x) != RABBET_UINT32 || is_small[x->number] || constant_fits(x);
        }
        for (size_t j = 0; j < node->output_count; j++) {
            const operand *y = node->outputs[j];
            varies[y->number] = any_varies;
            is_small[y->number] = all_small;
            if (!any_varies && !all_small && y->name && type_of(y) == RABBET_UINT32)
                return refuse(node, RABBET_UINT32, "it has no unsigned constants, and this depends on no input", error);
        }
    }
    return RABBET_OK;
}

static rabbet_status check_narrowing(sketch *draft, rabbet_error *error) {
    bool *fits = sketch_array(draft, draft->operands.count, sizeof *fits);
    if (!fits)
        return fail_memory(error);
    for (size_t i = 0; i < draft->operands.count; i++) {
        const operand *x = draft->operands.items[i];
        fits[i] = x->producer || !is_long(x) || constant_fits(x);
    }
    for (size_t i = 0; i < draft->node_count; i++) {
        const sketch_node *node = draft->nodes[i];
        if (!survives_narrowing(node, fits))
            return refuse(node, type_of(is_long(node->outputs[0]) ? node->outputs[0] : node_data(node)),
                          "it has no 64-bit integers", error);
    }
    return check_constant_outputs(draft, error);
}

rabbet_status fill_vendor_gaps(editor *edit, rabbet_error *error) {

    sketch draft;
    bool changed = false;
    sketch_begin(&draft, edit->memory);
    TRY(sketch_from_onnx(&draft, edit->graph, error));
    TRY(fill(&draft, edit->settings, &changed, error));
    if (edit->settings->gaps->narrows_integers)
        TRY(check_narrowing(&draft, error));
    return changed ? editor_replace_graph(edit, sketch_to_onnx(&draft, edit->memory), error) : RABBET_OK;
}
