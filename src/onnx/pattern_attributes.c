/* Comparing a node's attributes with those that a pattern wants, and with its operator's defaults. */
#include "onnx/pattern.h"

#include "base/text.h"
#include "onnx/definition.h"
#include "onnx/messages.h"

#include <stdlib.h>
#include <string.h>

/* Finds the setting of a name in a list such as "axis=-1 keepdims=1". NULL if there is none. */
static const char *find_setting(const char *list, const char *name, size_t length) {
    for (const char *item = list; item && *item; item += strspn(item, " ")) {
        if (strncmp(item, name, length) == 0 && item[length] == '=')
            return item + length + 1;
        item += strcspn(item, " ");
    }
    return NULL;
}

static bool has_value(const Onnx__Attribute *attribute, const char *text, size_t length) {
    char *end = (char *)text;
    bool equal = true;
    if (attribute->type == ONNX_TEXT_ATTRIBUTE)
        return attribute->s.len == length && memcmp(attribute->s.data, text, length) == 0;
    if (attribute->type == ONNX_FLOAT_ATTRIBUTE)
        equal = strtof(text, &end) == attribute->f;
    if (attribute->type == ONNX_INT_ATTRIBUTE)
        equal = strtoll(text, &end, 10) == attribute->i;
    for (size_t i = 0; attribute->type == ONNX_INTS_ATTRIBUTE && equal && i < attribute->n_ints; i++)
        equal = (i == 0 || *end++ == ',') && strtoll(end, &end, 10) == attribute->ints[i];
    return equal && end == text + length;
}

/* Tests the attribute, or where the node lacks it the default, against each choice in `setting`. Either may be NULL. */
static bool is_among(const char *setting, const Onnx__Attribute *attribute, const char *fallback) {
    for (size_t length; setting; setting = setting[length] == '|' ? setting + length + 1 : NULL) {
        length = strcspn(setting, "| ");
        if (setting[0] == '*' || (attribute && has_value(attribute, setting, length)) ||
            (!attribute && fallback && strcspn(fallback, " ") == length && strncmp(fallback, setting, length) == 0))
            return true;
    }
    return false;
}

static bool refuse(const onnx_node *node, const char *name, size_t length, const char *setting, char *reason,
                   size_t capacity) {
    if (reason && setting)
        text_append(reason, capacity, "the attribute %.*s of %s is not %.*s", (int)length, name, node->op_type,
                    (int)strcspn(setting, " "), setting);
    else if (reason)
        text_append(reason, capacity, "%s has the attribute %.*s", node->op_type, (int)length, name);
    return false;
}

bool onnx_attributes_fit(const onnx_node *node, const char *wanted, char *reason, size_t capacity) {
    const char *defaults = node->definition ? node->definition->defaults : NULL;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        const char *name = attribute->name ? attribute->name : "";
        const char *setting = find_setting(wanted, name, strlen(name));
        setting = setting ? setting : find_setting(defaults, name, strlen(name));
        if (!is_among(setting, attribute, NULL))
            return refuse(node, name, strlen(name), setting, reason, capacity);
    }
    for (const char *item = wanted; item && *item; item += strspn(item, " ")) {
        char name[64] = "";
        size_t length = strcspn(item, "=");
        text_append(name, sizeof name, "%.*s", (int)length, item);
        if (!onnx_has_attribute(node, name) && !is_among(item + length + 1, NULL, find_setting(defaults, item, length)))
            return refuse(node, item, length, item + length + 1, reason, capacity);
        item += strcspn(item, " ");
    }
    return true;
}
