/* Values and nodes, and the links between them. */
#include "onnx/graph.h"

#include "base/text.h"
#include "onnx/definition.h"
#include "onnx/messages.h"
#include "tensor/tensor.h"

#include <string.h>

void onnx_model_begin(onnx_model *model, arena *memory) {
    *model = (onnx_model){.memory = memory, .graph = &model->main_graph, .cursor = &model->main_exit, .origin = ""};
    model->main_graph.first = model->main_graph.exit = &model->main_exit;
    model->main_exit = (onnx_node){.domain = "", .op_type = "", .origin = "", .graph = model->graph};
    model->stand_in_node = model->main_exit;
    /* Formulas index shapes by axis and divide by sizes, which this shape survives. */
    model->stand_in = (onnx_value){.type = {.dtype = RABBET_FLOAT32},
                                   .shape = ONNX_SHAPE(1, 1, 1, 1, 1, 1, 1, 1),
                                   .producer = &model->stand_in_node};
}

void *onnx_checked(onnx_model *model, void *allocation) {
    model->exhausted |= !allocation;
    return model->exhausted ? NULL : allocation;
}

void *onnx_array(onnx_model *model, size_t count, size_t element_size) {
    return onnx_checked(model, arena_array(model->memory, count, element_size));
}

void onnx_values_append(onnx_model *model, onnx_values *list, onnx_value *value) {
    onnx_value **items = onnx_checked(model, arena_grow(model->memory, list->items, list->count, sizeof(onnx_value *)));
    if (!items)
        return;
    items[list->count++] = value;
    list->items = items;
}

onnx_node *onnx_following(const onnx_node *node) {
    if (node->subgraphs)
        return node->subgraphs->first;
    const onnx_graph *graph = node->graph;
    if (node != graph->exit || !graph->owner)
        return node->next;
    return graph->sibling ? graph->sibling->first : graph->owner->next;
}

bool onnx_is(const onnx_node *node, const char *domain, const char *op_types) {
    return node && node->op_type[0] && strcmp(node->domain, domain) == 0 && text_find_word(op_types, node->op_type) &&
           !strchr(node->op_type, ' ');
}

onnx_node *onnx_ancestor_in(const onnx_graph *graph, const onnx_node *node) {
    while (node && node->graph != graph)
        node = node->graph->owner;
    return (onnx_node *)node;
}

onnx_value *onnx_new_value(onnx_model *model, rabbet_dtype dtype, onnx_shape shape) {
    onnx_value *value = onnx_array(model, 1, sizeof *value);
    if (value)
        *value = (onnx_value){.id = model->values.count, .type = {.dtype = dtype}, .shape = shape};
    onnx_values_append(model, &model->values, value);
    return value && !model->exhausted ? value : &model->stand_in;
}

onnx_value *onnx_new_constant(onnx_model *model, rabbet_dtype dtype, onnx_shape shape, const void *data) {
    struct {
        onnx_tensor view;
        Onnx__Tensor message;
    } *stored = onnx_array(model, 1, sizeof *stored);
    onnx_value *value = onnx_new_value(model, dtype, shape);
    rabbet_tensor elements = {.dtype = dtype, .data = (void *)data, .rank = shape.rank};
    elements.shape = onnx_checked(model, arena_copy(model->memory, shape.sizes, shape.rank * sizeof *shape.sizes));
    if (!stored || !elements.shape)
        return &model->stand_in;
    shape_byte_size(dtype, shape.rank, shape.sizes, &elements.byte_size);
    stored->message = onnx_tensor_message(&elements);
    stored->view = onnx_tensor_view(&stored->message);
    value->constant = &stored->view;
    onnx_values_append(model, &model->graph->initializers, value);
    return value;
}

void onnx_set_external_bytes(onnx_model *model, onnx_value *value, onnx_range range) {
    if (model->exhausted)
        return;
    Onnx__Tensor *message = value->constant->message;
    message->dims[0] = value->shape.sizes[0] = (int64_t)range.length;
    model->exhausted = !onnx_tensor_point_at(message, range, model->memory);
}

void onnx_seek(onnx_model *model, onnx_node *place, const char *origin) {
    model->cursor = place;
    model->origin = origin;
}

static void link_use(onnx_value *value, onnx_use *use) {
    use->next = NULL;
    use->previous = value->uses ? value->uses->previous : use;
    *(value->uses ? &use->previous->next : &value->uses) = use;
    value->uses->previous = use;
}

static void unlink_use(onnx_value *value, const onnx_use *use) {
    (use->next ? use->next : value->uses)->previous = use->previous;
    *(use == value->uses ? &value->uses : &use->previous->next) = use->next;
}

void onnx_set_input(onnx_model *model, onnx_node *node, size_t index, onnx_value *value) {
    while (node->input_count <= index) {
        size_t count = node->input_count;
        onnx_use *use = onnx_array(model, 1, sizeof *use);
        onnx_use **uses = onnx_checked(model, arena_grow(model->memory, node->uses, count, sizeof(onnx_use *)));
        onnx_value **inputs = onnx_checked(model, arena_grow(model->memory, node->inputs, count, sizeof(onnx_value *)));
        if (!use || !uses || !inputs)
            return;
        *use = (onnx_use){.node = node, .index = count};
        uses[count] = use;
        inputs[count] = NULL;
        node->uses = uses;
        node->inputs = inputs;
        node->input_count++;
    }
    if (model->exhausted)
        return;
    if (node->inputs[index])
        unlink_use(node->inputs[index], node->uses[index]);
    if (value)
        link_use(value, node->uses[index]);
    node->inputs[index] = value;
    model->changed = true;
}

onnx_node *onnx_add_node(onnx_model *model, const char *domain, const char *op_type, onnx_value *const *inputs,
                         size_t count) {
    onnx_node *node = onnx_array(model, 1, sizeof *node);
    if (!node)
        return &model->stand_in_node;
    onnx_node *next = model->cursor;
    *node = (onnx_node){.domain = domain,
                        .op_type = op_type,
                        .definition = onnx_definition_find(model, domain, op_type),
                        .origin = model->origin,
                        .graph = next->graph,
                        .next = next,
                        .previous = next->previous,
                        .order = next->order};
    *(next->previous ? &next->previous->next : &next->graph->first) = node;
    next->previous = node;
    for (size_t i = 0; i < count; i++)
        if (inputs[i])
            onnx_set_input(model, node, i, inputs[i]);
    model->changed = true;
    return node;
}

onnx_value *onnx_add_output(onnx_model *model, onnx_node *node, onnx_value *value) {
    onnx_values outputs = {node->outputs, node->output_count};
    onnx_values_append(model, &outputs, value);
    if (model->exhausted)
        return &model->stand_in;
    node->outputs = outputs.items;
    node->output_count = outputs.count;
    if (value)
        value->producer = node;
    return value;
}

void onnx_add_graph_input(onnx_model *model, onnx_value *value) {
    onnx_values_append(model, &model->graph->inputs, value);
    value->is_input = model->changed = true;
}

void onnx_remove(onnx_model *model, onnx_node *node) {
    if (model->exhausted)
        return;
    ONNX_EACH_WITHIN (inner, node)
        for (size_t i = 0; i < inner->input_count; i++)
            onnx_set_input(model, (onnx_node *)inner, i, NULL);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] && node->outputs[i]->producer == node)
            node->outputs[i]->producer = NULL;
    /* The node keeps its own links, so a loop that has reached it can go on. */
    *(node->previous ? &node->previous->next : &node->graph->first) = node->next;
    node->next->previous = node->previous;
    node->subgraphs = NULL;
    model->changed = true;
}

static void remove_unused_in(onnx_model *model, const onnx_graph *graph) {
    ONNX_EACH_BACKWARDS (node, graph) {
        bool is_used = node->is_pinned;
        for (size_t i = 0; i < node->output_count; i++)
            is_used |= node->outputs[i] && node->outputs[i]->uses;
        if (!is_used)
            onnx_remove(model, node);
        for (const onnx_graph *subgraph = node->subgraphs; subgraph; subgraph = subgraph->sibling)
            remove_unused_in(model, subgraph);
    }
}

void onnx_remove_unused(onnx_model *model) {
    if (model->changed)
        remove_unused_in(model, model->graph);
}

static void swap_output(onnx_node *node, onnx_value *former, onnx_value *value) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i] == former)
            node->outputs[i] = value;
    former->producer = NULL;
    value->producer = node;
}

onnx_value *onnx_detach(onnx_model *model, onnx_value *value) {
    onnx_value *inner = onnx_new_value(model, value->type.dtype, value->shape);
    if (model->exhausted)
        return inner;
    inner->type = value->type;
    inner->depends_on_data = value->depends_on_data;
    inner->constant = value->constant;
    value->constant = NULL;
    swap_output(value->producer, value, inner);
    model->changed = true;
    return inner;
}

void onnx_redefine(onnx_model *model, onnx_value *value, onnx_value *result) {
    if (value->producer)
        onnx_detach(model, value);
    if (model->exhausted)
        return;
    if (result->producer && !result->name && !result->uses && result->producer->graph == model->cursor->graph)
        swap_output(result->producer, result, value);
    else
        onnx_add_output(model, onnx_add_node(model, "", "Identity", &result, 1), value);
}
