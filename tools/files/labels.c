/* Files of labels. */
#include "files/labels.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/impostor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *trim_end(char *text) {
    for (size_t size = strlen(text); size && strchr(" \t\r\n", text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

/* Cuts the text up. */
static json_t *labels_from_lines(char *text) {
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    json_t *labels = json_array();
    for (char *line; (line = strsep(&text, line_end));)
        labels = json_push(labels, json_readable(trim_end(line)));
    return labels;
}

/* Text that opens with a bracket is meant as JSON, unless that is part of a first label such as [PAD]. Such a label
 * closes its bracket on the same line, and holds no JSON string. A lone line with a comma is a list. */
static bool looks_like_json(const char *text) {
    text += strspn(text, " \t\r\n");
    if (*text != '[' && *text != '{')
        return false;
    size_t line_size = strcspn(text, "\r\n");
    return !memchr(text, *text == '[' ? ']' : '}', line_size) || memchr(text, '"', line_size) ||
           (!text[line_size] && strchr(text, ','));
}

/* The object may be under id2label. A label may be a list that ends with its name. */
static rabbet_status labels_from_json(json_t *document, json_t **out_labels, rabbet_error *error) {
    json_t *inner = json_object_get(document, "id2label");
    json_t *given = inner ? inner : document;
    json_auto_t *labels = json_array();
    for (size_t i = 0; i < json_array_size(given) + json_object_size(given); i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        json_t *label = json_is_array(given) ? json_array_get(given, i) : json_object_get(given, key);
        label = json_is_array(label) ? json_array_get(label, json_array_size(label) - 1) : label;
        if (!json_is_string(label))
            return fail(error, RABBET_CORRUPT_DATA,
                        "it has no name for class %zu; JSON must be a list of names, or give them by number from 0", i);
        labels = json_push(labels, json_incref(label));
    }
    *out_labels = json_incref(labels);
    return labels ? RABBET_OK : fail_memory(error);
}

rabbet_status labels_read(const char *path, mapping file, json_t **out_labels, rabbet_error *error) {
    *out_labels = NULL;
    file = file_skip_byte_order_mark(file);
    const char *problem = impostor_explain(file);
    if (problem || memchr(file.bytes, 0, file.size))
        return fail(error, RABBET_CORRUPT_DATA, "%s", problem ? problem : "it is not UTF-8 text");
    json_auto_t *document = NULL;
    rabbet_status status = json_read(file.bytes, file.size, 0, &document, error);
    if (status != RABBET_CORRUPT_DATA)
        return status == RABBET_OK ? labels_from_json(document, out_labels, error) : status;
    char *text = strndup((const char *)file.bytes, file.size);
    if (!text)
        return fail_memory(error);
    /* Blank lines at the end are no labels. */
    trim_end(text);
    bool is_json = text_has_extension(path, ".json") || looks_like_json(text);
    *out_labels = is_json ? NULL : labels_from_lines(text);
    free(text);
    if (is_json)
        return fail_within(error, status, "it is not valid JSON");
    return *out_labels ? RABBET_OK : fail_memory(error);
}
