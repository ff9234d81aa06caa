/* A classifier's best classes, with their labels. */
#include "cli/top.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/labels.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdlib.h>

enum {
    DEFAULT_TOP = 5
};

static rabbet_status read_labels(const char *path, size_t classes, json_t **out_labels, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = labels_read(file, out_labels, error);
    file_unmap(&file);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", path);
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
        TRY(read_labels(call->options.labels, classes, &labels, error));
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
