/* Joining the products that give one attention its queries, keys and values.
 *
 * Matrices that were packed one after the other, in whole panels, already are one wider matrix.
 */
#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/operators/fused_attention.h"
#include "rewrite/fuse/around_products.h"

enum {
    PROJECTIONS = 3,
    /* The inputs of a product. */
    INPUT = 0,
    WEIGHTS,
    BIAS
};

/* Whether a Shape is asked only for the batch or the positions, which a product's input has too. */
static bool measures_rows(const onnx_node *node) {
    if (!onnx_is(node, "", "Shape") || !onnx_output(node, 0) || onnx_has_attribute(node, "start"))
        return false;
    ONNX_EACH_USE (use, node->outputs[0]) {
        double axis;
        if (!onnx_is(use->node, "", "Gather") || !onnx_read_scalar(onnx_input(use->node, 1), &axis) || axis < 0 ||
            axis > 1)
            return false;
    }
    return true;
}

static bool can_join(const onnx_node *attention, size_t index) {
    const onnx_node *product = onnx_producer(onnx_input(attention, index));
    const onnx_node *first = onnx_producer(attention->inputs[0]);
    if (!onnx_is(product, OWN_DOMAIN, "PackedMatMul") || product->input_count > BIAS + 1 ||
        !onnx_attributes_fit(product, "offset=* columns=* depth=* kind=* rounds_input=*", NULL, 0) ||
        product->graph != attention->graph || onnx_int(attention, ATTENTION_LAYOUTS[index], 0) != HEADS_IN_ROW ||
        onnx_int(product, "columns", 0) % PANEL_COLUMNS || onnx_input(product, INPUT) != onnx_input(first, INPUT) ||
        onnx_input(product, WEIGHTS) != onnx_input(first, WEIGHTS) ||
        onnx_int(product, "kind", 0) != onnx_int(first, "kind", 0))
        return false;
    ONNX_EACH_USE (use, attention->inputs[index])
        if ((use->node != attention || use->index != index) && !measures_rows(use->node))
            return false;
    return true;
}

/* Finds the column at which each product starts in the joined one. False if their weights are not side by side. */
static bool arrange(const onnx_node *const *products, size_t *out_order, int64_t *out_columns) {
    for (size_t i = 0; i < PROJECTIONS; i++) {
        size_t rank = 0;
        for (size_t j = 0; j < PROJECTIONS; j++)
            rank += onnx_int(products[j], "offset", 0) < onnx_int(products[i], "offset", 0);
        out_order[rank] = i;
    }
    packed_format format = {.depth = (size_t)onnx_int(products[0], "depth", 0),
                            .kind = (packed_kind)onnx_int(products[0], "kind", 0)};
    for (size_t i = 0; i < PROJECTIONS; i++) {
        if (out_order[i] == PROJECTIONS ||
            onnx_int(products[out_order[i]], "offset", 0) !=
                onnx_int(products[out_order[0]], "offset", 0) + (int64_t)packed_size(&format))
            return false;
        out_columns[i] = (int64_t)format.columns;
        format.columns += (size_t)onnx_int(products[out_order[i]], "columns", 0);
    }
    out_columns[PROJECTIONS] = (int64_t)format.columns;
    return true;
}

/* The vendor folds the Concat. */
static onnx_value *emit_joined_bias(onnx_model *model, const onnx_node *const *products, const size_t *order) {
    onnx_value *parts[PROJECTIONS];
    if (!onnx_input(products[0], BIAS) && !onnx_input(products[1], BIAS) && !onnx_input(products[2], BIAS))
        return NULL;
    for (size_t i = 0; i < PROJECTIONS; i++) {
        int64_t columns = onnx_int(products[order[i]], "columns", 0);
        parts[i] = onnx_input(products[order[i]], BIAS);
        if (!parts[i])
            parts[i] = onnx_new_constant(model, RABBET_FLOAT32, ONNX_SHAPE(columns),
                                         onnx_array(model, (size_t)columns, sizeof(float)));
    }
    return emit_concat(model, parts, PROJECTIONS, 0);
}

static void join(onnx_model *model, onnx_node *attention) {
    const onnx_node *products[PROJECTIONS];
    size_t order[] = {PROJECTIONS, PROJECTIONS, PROJECTIONS};
    int64_t columns[PROJECTIONS + 1];
    for (size_t i = 0; i < PROJECTIONS; i++) {
        if (!can_join(attention, i))
            return;
        products[i] = attention->inputs[i]->producer;
    }
    if (!arrange(products, order, columns))
        return;
    const onnx_node *first = products[order[0]];
    onnx_seek(model, attention, first->origin);
    onnx_value *bias = emit_joined_bias(model, products, order);
    onnx_node *joined = onnx_add_node(model, OWN_DOMAIN, first->op_type,
                                      ONNX_VALUES(onnx_input(first, INPUT), onnx_input(first, WEIGHTS), bias));
    onnx_copy_attributes(model, joined, first);
    onnx_set_int(model, joined, "columns", columns[PROJECTIONS]);
    onnx_value *result = emit_inferred(model, joined);
    for (size_t i = 0; i < PROJECTIONS && !model->exhausted; i++) {
        const onnx_value *old = attention->inputs[order[i]];
        onnx_set_input(model, attention, order[i], result);
        onnx_set_int(model, attention, ATTENTION_OFFSETS[order[i]],
                     columns[i] + onnx_int(attention, ATTENTION_OFFSETS[order[i]], 0));
        while (old->uses && !model->exhausted)
            onnx_set_input(model, old->uses->node, old->uses->index, onnx_input(first, INPUT));
    }
}

void join_projections(onnx_model *model) {
    ONNX_EACH_NODE (node, model)
        if (onnx_is(node, OWN_DOMAIN, "FusedAttention") && !model->exhausted)
            join(model, node);
    onnx_remove_unused(model);
}
