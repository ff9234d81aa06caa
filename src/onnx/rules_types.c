/* Types that depend on subgraphs, on containers, or on which attributes a node has. */
#include "onnx/rules.h"

#include "base/text.h"
#include "onnx/messages.h"
#include "tensor/dtype.h"

static const onnx_value *result_of(const onnx_graph *subgraph, size_t index) {
    return subgraph ? onnx_input(subgraph->exit, index) : NULL;
}

void rule_if(onnx_model *model, onnx_node *node) {
    (void)model;
    for (size_t i = 0; node->subgraphs && i < node->output_count; i++) {
        const onnx_value *a = result_of(node->subgraphs, i);
        const onnx_value *b = result_of(node->subgraphs->sibling, i);
        onnx_value *output = node->outputs[i];
        if (!a || !b || !output)
            continue;
        output->type = (onnx_type){a->type.dtype ? a->type.dtype : b->type.dtype, a->type.form | b->type.form};
        output->shape = a->shape.rank == b->shape.rank ? a->shape : ONNX_UNKNOWN_SHAPE;
        for (size_t axis = 0; axis < ONNX_MOST_AXES; axis++)
            if (!onnx_sizes_equal(onnx_shape_at(&a->shape, axis), onnx_shape_at(&b->shape, axis)))
                onnx_shape_set(&output->shape, axis, ONNX_UNKNOWN_SIZE);
    }
}

/* For Loop, Scan and SequenceMap. The first result of a Loop's body is its condition. */
void rule_loop(onnx_model *model, onnx_node *node) {
    size_t skipped = text_equal(node->op_type, "Loop");
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && result_of(node->subgraphs, skipped + i))
            node->outputs[i]->type = result_of(node->subgraphs, skipped + i)->type;
    if (text_equal(node->op_type, "SequenceMap"))
        rule_sequence(model, node);
}

void rule_sequence(onnx_model *model, onnx_node *node) {
    (void)model;
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            node->outputs[i]->type.form |= ONNX_SEQUENCE;
}

void rule_optional(onnx_model *model, onnx_node *node) {
    (void)model;
    const Onnx__Attribute *declared = onnx_attribute_message(node, "type");
    onnx_shape unused;
    if (!node->outputs[0])
        return;
    if (declared && !onnx_input(node, 0))
        onnx_type_read(declared->tp, &node->outputs[0]->type, &unused);
    node->outputs[0]->type.form |= ONNX_OPTIONAL;
}

/* For an operator that takes a value out of its container. */
void rule_element(onnx_model *model, onnx_node *node) {
    (void)model;
    if (node->outputs[0])
        node->outputs[0]->type.form &=
            ~(unsigned)(text_equal(node->op_type, "OptionalGetElement") ? ONNX_OPTIONAL : ONNX_SEQUENCE);
}

/* For the operators of ai.onnx.ml that give labels or categories. The table says int64, which is the usual case. */
void rule_labels(onnx_model *model, onnx_node *node) {
    (void)model;
    const Onnx__Attribute *values = onnx_attribute_message(node, "values_tensor");
    bool is_cast = text_equal(node->op_type, "CastMap");
    bool maps_numbers = text_equal(node->op_type, "CategoryMapper") && onnx_dtype(onnx_input(node, 0)) == RABBET_INT64;
    if (!node->outputs[0])
        return;
    if (onnx_has_attribute(node, "classlabels_strings") || onnx_has_attribute(node, "values_strings") ||
        onnx_text_is(node, "cast_to", "TO_STRING") || maps_numbers ||
        (values && values->t && values->t->data_type == ONNX_STRING_TYPE))
        node->outputs[0]->type = (onnx_type){.form = ONNX_STRINGS};
    else if (values && values->t)
        node->outputs[0]->type.dtype = dtype_from_onnx(values->t->data_type);
    else if (onnx_has_attribute(node, "values_floats") || (is_cast && !onnx_text_is(node, "cast_to", "TO_INT64")))
        node->outputs[0]->type.dtype = RABBET_FLOAT32;
    else if (onnx_has_attribute(node, "classes_strings") ||
             (text_equal(node->op_type, "CategoryMapper") && !(onnx_input(node, 0) && node->inputs[0]->type.form)))
        node->outputs[0]->type = (onnx_type){0};
}
