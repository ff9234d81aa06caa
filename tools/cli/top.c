/* A classifier's best classes, with their labels. */
#include "cli/top.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/impostor.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TOP = 5
};

static char *trim_end(char *text) {
    for (size_t size = strlen(text); size && strchr(" \t\r\n", text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

/* Blank lines at the end are no labels. */
static json_t *labels_from_lines(char *text) {
    json_t *labels = json_array();
    text = trim_end(text);
    for (char *line; (line = strsep(&text, "\n"));)
        labels = json_push(labels, json_readable(trim_end(line)));
    return labels;
}

/* A list; or an object by number, perhaps under id2label. A label may be a list that ends with its name. */
static json_t *labels_from_json(json_t *document) {
    json_t *inner = json_object_get(document, "id2label");
    json_t *given = inner ? inner : document;
    json_t *labels = json_array();
    for (size_t i = 0; i < json_array_size(given) + json_object_size(given); i++) {
        char key[24];
        snprintf(key, sizeof key, "%zu", i);
        json_t *label = json_is_array(given) ? json_array_get(given, i) : json_object_get(given, key);
        label = json_is_array(label) ? json_array_get(label, json_array_size(label) - 1) : label;
        if (json_is_string(label))
            labels = json_push(labels, json_incref(label));
    }
    return labels;
}

static rabbet_status read_labels(invocation *call, size_t classes, json_t **out_labels, rabbet_error *error) {
    const char *path = call->options.labels;
    mapping file;
    TRY(file_map_path(path, &file, error));
    mapping content = file_skip_byte_order_mark(file);
    const char *problem = impostor_explain(content);
    char *text = arena_array(&call->options.memory, content.size + 1, 1);
    if (text && !problem)
        problem = strlen(memcpy(text, content.bytes, content.size)) == content.size ? NULL : "it is not UTF-8 text";
    file_unmap(&file);
    if (problem)
        return fail(error, RABBET_CORRUPT_DATA, "%s: %s", path, problem);
    json_auto_t *document = text ? json_loads(text, 0, NULL) : NULL;
    *out_labels = document ? labels_from_json(document) : text ? labels_from_lines(text) : NULL;
    if (!*out_labels)
        return fail_memory(error);
    if (json_array_size(*out_labels) != classes)
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' has %zu labels, but the output has %zu classes", path,
                    json_array_size(*out_labels), classes);
    return RABBET_OK;
}

/* Highest first, and equal ones in their order. NaN comes before all, so that it is seen. */
static int compare_scores(const void *left, const void *right) {
    const float *a = *(const float *const *)left;
    const float *b = *(const float *const *)right;
    int order = isnan(*a) || isnan(*b) ? !isnan(*a) - !isnan(*b) : (*a < *b) - (*a > *b);
    return order ? order : (a > b) - (a < b);
}

/* What the softmax divides by; or 0 for scores that are probabilities already. */
static double softmax_total(const float *row, size_t classes, double highest) {
    double plain = 0;
    double total = 0;
    bool in_range = true;
    for (size_t i = 0; i < classes; i++) {
        in_range &= row[i] >= 0 && row[i] <= 1;
        plain += row[i];
        total += exp(row[i] - highest);
    }
    /* Quantised probabilities lose their many small ones. */
    return in_range && plain > 0.5 && plain < 1.1 ? 0 : total;
}

rabbet_status report_top(invocation *call, const rabbet_tensor *scores, rabbet_error *error) {
    size_t count = tensor_element_count(scores);
    size_t classes = 1;
    for (size_t axis = 0; axis < scores->rank; axis++)
        classes = scores->shape[axis] != 1 ? (size_t)scores->shape[axis] : classes;
    if (!count)
        return fail(error, RABBET_TENSOR_MISMATCH, "it is empty");
    json_auto_t *labels = NULL;
    if (call->options.labels)
        TRY(read_labels(call, classes, &labels, error));
    const float *row = (const float *)scores->data + count - classes;
    const float **order = arena_array(&call->options.memory, classes, sizeof *order);
    if (!order)
        return fail_memory(error);
    for (size_t i = 0; i < classes; i++)
        order[i] = row + i;
    qsort(order, classes, sizeof *order, compare_scores);
    double total = softmax_total(row, classes, *order[0]);
    table *rows = &call->rows;
    json_t *top = json_array();
    table_row(rows, "%s", "");
    table_row(rows, "CLASS\tSCORE\tPROBABILITY\t%s%s", labels ? "LABEL" : "",
              count > classes ? " (of the last row)" : "");
    for (size_t i = 0; i < size_min(call->options.top ? call->options.top : DEFAULT_TOP, classes); i++) {
        size_t index = (size_t)(order[i] - row);
        double probability = total == 0 ? row[index] : exp((double)row[index] - *order[0]) / total;
        json_t *label = json_array_get(labels, index);
        table_row(rows, "%s\t%s\t%s\t%s", table_text(rows, "%zu", index), table_text(rows, "%.4g", row[index]),
                  table_text(rows, "%.1f%%", 100 * probability),
                  label ? table_text(rows, "%s", json_string_value(label)) : "");
        top = json_push(top, json_pack("{s:I, s:O?, s:o, s:o}", "index", (json_int_t)index, "label", label, "score",
                                       json_measure(row[index]), "probability", json_measure(probability)));
    }
    return report_add(call, json_pack("{s:o}", "top", top), error);
}
