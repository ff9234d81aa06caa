/* Reading and setting the attributes of a node, and reading the small constants that serve as attributes. */
#include "base/text.h"
#include "onnx/messages.h"
#include "tensor/dtype.h"
#include "tensor/element.h"

#include <string.h>

enum {
    /** Enough for the pads of a tensor of any rank. */
    LONGEST_LIST = 2 * RABBET_MAX_RANK
};

bool onnx_read_scalar(const onnx_value *value, double *out_number) {
    const onnx_tensor *tensor = onnx_constant(value);
    uint64_t element;
    if (!tensor || onnx_shape_count(&value->shape) != 1 || !onnx_tensor_peek(tensor, &element, sizeof element) ||
        dtype_traits_of(tensor->dtype)->kind == DTYPE_COMPLEX)
        return false;
    *out_number = element_load(tensor->dtype, &element, 0).real;
    return true;
}

bool onnx_read_integers(const onnx_value *value, size_t capacity, int64_t *out_items, size_t *out_count) {
    const onnx_tensor *tensor = onnx_constant(value);
    union {
        int64_t wide[LONGEST_LIST];
        int32_t narrow[2 * LONGEST_LIST];
    } elements;
    if (!tensor || tensor->rank > 1 || (tensor->dtype != RABBET_INT64 && tensor->dtype != RABBET_INT32))
        return false;
    size_t count = tensor->rank ? (size_t)tensor->shape[0] : 1;
    if (count > capacity || !onnx_tensor_peek(tensor, &elements, sizeof elements))
        return false;
    for (size_t i = 0; i < count; i++)
        out_items[i] = tensor->dtype == RABBET_INT64 ? elements.wide[i] : elements.narrow[i];
    *out_count = count;
    return true;
}

const Onnx__Attribute *onnx_attribute_message(const onnx_node *node, const char *name) {
    for (size_t i = 0; node && i < node->attribute_count; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        if (text_equal(attribute->name, name))
            return attribute;
    }
    return NULL;
}

bool onnx_has_attribute(const onnx_node *node, const char *name) {
    return onnx_attribute_message(node, name);
}

int64_t onnx_int(const onnx_node *node, const char *name, int64_t otherwise) {
    const Onnx__Attribute *found = onnx_attribute_message(node, name);
    return found ? found->i : otherwise;
}

bool onnx_tensor_attribute(const onnx_node *node, const char *name, onnx_tensor *out_tensor) {
    const Onnx__Attribute *found = onnx_attribute_message(node, name);
    if (found && found->t)
        *out_tensor = onnx_tensor_view(found->t);
    return found && found->t;
}

float onnx_float(const onnx_node *node, const char *name, float otherwise) {
    const Onnx__Attribute *found = onnx_attribute_message(node, name);
    return found ? found->f : otherwise;
}

const int64_t *onnx_ints(const onnx_node *node, const char *name, size_t *out_count) {
    const Onnx__Attribute *found = onnx_attribute_message(node, name);
    *out_count = found ? found->n_ints : 0;
    return found ? found->ints : NULL;
}

bool onnx_text_is(const onnx_node *node, const char *name, const char *text) {
    const Onnx__Attribute *found = onnx_attribute_message(node, name);
    return found && found->s.len == strlen(text) && (!found->s.len || memcmp(found->s.data, text, found->s.len) == 0);
}

const char *onnx_node_metadata(const onnx_node *node, const char *key) {
    const Onnx__Node *message = node->message;
    const char *text = message ? onnx_entries_find(message->metadata_props, message->n_metadata_props, key) : NULL;
    return text ? text : "";
}

void onnx_add_attribute(onnx_model *model, onnx_node *node, Onnx__Attribute *attribute) {
    void **attributes =
        onnx_checked(model, arena_grow(model->memory, node->attributes, node->attribute_count, sizeof(void *)));
    if (!attributes)
        return;
    attributes[node->attribute_count++] = attribute;
    node->attributes = attributes;
}

static void set(onnx_model *model, onnx_node *node, const char *name, int32_t type, Onnx__Attribute fields) {
    fields.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&onnx__attribute__descriptor);
    fields.name = (char *)name;
    fields.has_type = true;
    fields.type = type;
    Onnx__Attribute *attribute = onnx_checked(model, arena_copy(model->memory, &fields, sizeof fields));
    for (size_t i = 0; attribute && i < node->attribute_count; i++)
        if (text_equal(((const Onnx__Attribute *)node->attributes[i])->name, name)) {
            node->attributes[i] = attribute;
            return;
        }
    onnx_add_attribute(model, node, attribute);
}

void onnx_set_int(onnx_model *model, onnx_node *node, const char *name, int64_t value) {
    set(model, node, name, ONNX_INT_ATTRIBUTE, (Onnx__Attribute){.has_i = true, .i = value});
}

void onnx_set_ints(onnx_model *model, onnx_node *node, const char *name, const int64_t *values, size_t count) {
    int64_t *copy = onnx_checked(model, arena_copy(model->memory, values, count * sizeof *values));
    set(model, node, name, ONNX_INTS_ATTRIBUTE, (Onnx__Attribute){.n_ints = count, .ints = copy});
}

void onnx_set_float(onnx_model *model, onnx_node *node, const char *name, double value) {
    set(model, node, name, ONNX_FLOAT_ATTRIBUTE, (Onnx__Attribute){.has_f = true, .f = (float)value});
}

void onnx_set_text(onnx_model *model, onnx_node *node, const char *name, const char *text) {
    set(model, node, name, ONNX_TEXT_ATTRIBUTE, (Onnx__Attribute){.has_s = true, .s = {strlen(text), (uint8_t *)text}});
}

void onnx_copy_attributes(onnx_model *model, onnx_node *node, const onnx_node *from) {
    for (size_t i = 0; i < from->attribute_count; i++)
        onnx_add_attribute(model, node, from->attributes[i]);
}
