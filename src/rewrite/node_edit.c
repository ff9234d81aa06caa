/* Recording a pass's removals, and building its new nodes. */
#include "rewrite/node_edit.h"

static void *checked(editor *edit, void *memory) {
    edit->exhausted |= !memory;
    return memory;
}

void editor_remove(editor *edit, const Onnx__Node *node) {
    edit_of(edit, node)->removed = true;
    edit->changed = true;
}

const char *editor_new_name(editor *edit, const char *stem) {
    for (;;) {
        size_t uses;
        const char *name = checked(edit, arena_format(edit->memory, "%s/rabbet_%zu", stem, edit->names_made++));
        if (!name || (!onnx_producer(&edit->index, name) && !onnx_uses(&edit->index, name, &uses)))
            return name ? name : "";
    }
}

Onnx__Node *editor_insert(editor *edit, const Onnx__Node *place, const char *domain, const char *op_type,
                          const char *const *inputs, size_t input_count, const char *const *outputs,
                          size_t output_count) {
    struct node_edit *change = edit_of(edit, place);
    Onnx__Node *node = checked(edit, arena_array(edit->memory, 1, sizeof *node));
    Onnx__Node **inserted =
        checked(edit, arena_grow(edit->memory, change->inserted, change->inserted_count, sizeof(Onnx__Node *)));
    if (edit->exhausted)
        return &edit->discarded;
    change->inserted = inserted;
    onnx__node__init(node);
    node->name = (char *)editor_new_name(edit, place->name ? place->name : op_type);
    node->domain = (char *)domain;
    node->op_type = (char *)op_type;
    node->input = checked(edit, arena_copy(edit->memory, inputs, input_count * sizeof *inputs));
    node->n_input = input_count;
    node->output = checked(edit, arena_copy(edit->memory, outputs, output_count * sizeof *outputs));
    node->n_output = output_count;
    change->inserted[change->inserted_count++] = node;
    edit->changed = true;
    return node;
}

static void add_attribute(editor *edit, Onnx__Node *node, Onnx__Attribute *attribute) {
    checked(edit, attribute);
    Onnx__Attribute **attributes =
        checked(edit, arena_grow(edit->memory, node->attribute, node->n_attribute, sizeof(Onnx__Attribute *)));
    if (edit->exhausted)
        return;
    node->attribute = attributes;
    node->attribute[node->n_attribute++] = attribute;
}

void editor_set_int(editor *edit, Onnx__Node *node, const char *name, int64_t value) {
    add_attribute(edit, node, onnx_make_int(edit->memory, name, value));
}

void editor_set_ints(editor *edit, Onnx__Node *node, const char *name, const int64_t *values, size_t count) {
    add_attribute(edit, node, onnx_make_ints(edit->memory, name, values, count));
}

void editor_set_float(editor *edit, Onnx__Node *node, const char *name, float value) {
    add_attribute(edit, node, onnx_make_float(edit->memory, name, value));
}

const char *editor_insert_integers(editor *edit, const Onnx__Node *place, const char *name, const int64_t *values,
                                   size_t count) {
    rabbet_tensor vector = {.dtype = RABBET_INT64,
                            .data = checked(edit, arena_copy(edit->memory, values, count * sizeof *values)),
                            .byte_size = count * sizeof *values,
                            .rank = 1,
                            .shape = &(int64_t){(int64_t)count}};
    add_attribute(edit, editor_insert(edit, place, "", "Constant", NULL, 0, &name, 1),
                  onnx_make_tensor_attribute(edit->memory, "value", &vector));
    return name;
}

const char *editor_insert_index(editor *edit, const Onnx__Node *place, int64_t value) {
    return editor_insert_integers(edit, place, editor_new_name(edit, "index"), &value, 1);
}

void editor_insert_after(editor *edit, const Onnx__Node *place) {
    edit_of(edit, place)->goes_first = true;
}
