/* Adding operands, nodes and attributes to a sketch. */
#include "webnn/sketch.h"

#include "formats/onnx_make.h"

#include <string.h>

void sketch_begin(sketch *draft, arena *memory) {
    *draft = (sketch){.memory = memory, .origin = ""};
    operand *stand_in = &draft->stand_in;
    stand_in->shape.rank = GRAPH_MOST_AXES;
    for (size_t axis = 0; axis < SKETCH_MOST_AXES; axis++)
        stand_in->shape.sizes[axis] = 1;
    stand_in->info = (rabbet_operand){sizeof stand_in->info, RABBET_FLOAT32, GRAPH_MOST_AXES, stand_in->shape.sizes};
    stand_in->producer = &draft->stand_in_node;
}

static void *checked(sketch *draft, void *memory) {
    draft->exhausted |= !memory;
    return draft->exhausted ? NULL : memory;
}

void *sketch_array(sketch *draft, size_t count, size_t element_size) {
    return checked(draft, arena_array(draft->memory, count, element_size));
}

/* For an array of pointers. Returns the array, which is as it was if memory has run out. */
static void *push(sketch *draft, void *array, size_t *count, const void *item) {
    const void **items = checked(draft, arena_grow(draft->memory, array, *count, sizeof item));
    if (!items)
        return array;
    items[(*count)++] = item;
    return (void *)items;
}

void sketch_append(sketch *draft, operand_list *list, const operand *item) {
    list->items = push(draft, (void *)list->items, &list->count, item);
}

operand *sketch_operand(sketch *draft, rabbet_dtype dtype, extents shape) {
    operand *made = sketch_array(draft, 1, sizeof *made);
    if (!made)
        return &draft->stand_in;
    *made = (operand){.shape = shape, .owner = draft, .number = draft->operands.count};
    made->info = (rabbet_operand){sizeof made->info, dtype, shape.rank, made->shape.sizes};
    sketch_append(draft, &draft->operands, made);
    return made;
}

const operand *sketch_constant(sketch *draft, rabbet_dtype dtype, extents shape, const void *data) {
    operand *made = sketch_operand(draft, dtype, shape);
    made->data = data;
    return made;
}

void sketch_keep_node(sketch *draft, sketch_node *node) {
    draft->nodes = push(draft, draft->nodes, &draft->node_count, node);
}

sketch_node *sketch_add_node(sketch *draft, const char *op_type, const operand *const *inputs, size_t count) {
    while (count && !inputs[count - 1])
        count--;
    sketch_node made = {.op_type = op_type, .origin = draft->origin, .input_count = count};
    made.inputs = checked(draft, arena_copy(draft->memory, inputs, count * sizeof(const operand *)));
    sketch_node *node = checked(draft, arena_copy(draft->memory, &made, sizeof made));
    sketch_keep_node(draft, node);
    return node ? node : &draft->stand_in_node;
}

operand *sketch_add_result(sketch *draft, sketch_node *node, rabbet_dtype dtype, extents shape) {
    operand *result = sketch_operand(draft, dtype, shape);
    result->producer = node;
    node->outputs = push(draft, (void *)node->outputs, &node->output_count, result);
    return result;
}

static const operand *with(sketch *draft, const operand *result, Onnx__Attribute *attribute) {
    sketch_node *node = result->producer;
    node->attributes = push(draft, node->attributes, &node->attribute_count, checked(draft, attribute));
    return result;
}

const operand *with_int(sketch *draft, const operand *result, const char *name, int64_t value) {
    return with(draft, result, onnx_make_int(draft->memory, name, value));
}

const operand *with_ints(sketch *draft, const operand *result, const char *name, const int64_t *values, size_t count) {
    return with(draft, result, onnx_make_ints(draft->memory, name, values, count));
}

const operand *with_float(sketch *draft, const operand *result, const char *name, double value) {
    return with(draft, result, onnx_make_float(draft->memory, name, (float)value));
}

const operand *with_text(sketch *draft, const operand *result, const char *name, const char *text) {
    return with(draft, result, onnx_make_text(draft->memory, name, text));
}

bool origin_is(const sketch_node *node, const char *name) {
    return strcspn(node->origin, ":") == strlen(name) && strncmp(node->origin, name, strlen(name)) == 0;
}

const operand *node_data(const sketch_node *node) {
    bool is_choice = strcmp(node->op_type, "Where") == 0 && node->input_count > 1 && node->inputs[1];
    return node->inputs[is_choice];
}
