/* A classifier's best classes, with their labels. */
#include "cli/top.h"

#include "base/checked.h"
#include "base/error.h"
#include "files/labels.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_TOP = 5
};

static rabbet_status read_labels(const char *path, size_t classes, json_t **out_labels, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = labels_read(path, file, out_labels, error);
    file_unmap(&file);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", path);
    size_t count = json_array_size(*out_labels);
    if (count != classes)
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' has %zu labels, but the output has %zu classes%s", path, count,
                    classes,
                    count == classes + 1 || count + 1 == classes
                        ? "; one of them may start with a class for the background"
                        : "");
    return RABBET_OK;
}

/* Highest first, and equal ones in their order. NaN comes before all, so that it is seen. */
static int compare_scores(const void *left, const void *right) {
    const float *a = *(const float *const *)left;
    const float *b = *(const float *const *)right;
    int order = isnan(*a) || isnan(*b) ? !isnan(*a) - !isnan(*b) : (*a < *b) - (*a > *b);
    return order ? order : (a > b) - (a < b);
}

typedef enum score_kind {
    SCORES_ARE_PROBABILITIES,
    SCORES_ARE_LOGITS,
    /** Integers with no scale, or a lone number: no probability follows from them. */
    SCORES_ARE_OTHER,
} score_kind;

typedef struct ranking {
    const float *row;
    size_t classes;
    /** Into `row`. */
    const float **order;
    score_kind kind;
    /** What the softmax divides by. */
    double total;
} ranking;

/* Scores from 0 to 1 need not add up: they may be from a sigmoid, or be quantised. */
static void judge_scores(ranking *ranks, bool are_integers) {
    bool in_range = true;
    for (size_t i = 0; i < ranks->classes; i++) {
        in_range &= ranks->row[i] >= 0 && ranks->row[i] <= 1;
        ranks->total += exp((double)ranks->row[i] - *ranks->order[0]);
    }
    ranks->kind = are_integers         ? SCORES_ARE_OTHER
                  : in_range           ? SCORES_ARE_PROBABILITIES
                  : ranks->classes > 1 ? SCORES_ARE_LOGITS
                                       : SCORES_ARE_OTHER;
}

static double probability_of(const ranking *ranks, double score) {
    return ranks->kind == SCORES_ARE_LOGITS  ? exp(score - *ranks->order[0]) / ranks->total
           : ranks->kind == SCORES_ARE_OTHER ? NAN
                                             : score;
}

/* The classes are the last axis that is neither 1 nor the batch. */
static rabbet_status count_classes(const rabbet_tensor *scores, size_t *out_classes, rabbet_error *error) {
    size_t long_axes = 0;
    *out_classes = 1;
    for (size_t axis = scores->rank > 1; axis < scores->rank; axis++) {
        long_axes += scores->shape[axis] != 1;
        *out_classes = scores->shape[axis] != 1 ? (size_t)scores->shape[axis] : *out_classes;
    }
    if (!tensor_element_count(scores) || (scores->rank > 3 && long_axes > 1))
        return fail(error, RABBET_TENSOR_MISMATCH, "it is %s, which is no list of scores", tensor_format(scores).text);
    return RABBET_OK;
}

/* Whether each row of scores answers one sample or one token of an input. The output's shape cannot tell: a detector's
 * [1, 84, 8400], whose last axis is anchors, looks just like a decoder's logits for 84 tokens. */
static bool rows_follow_an_input(const invocation *call, const rabbet_tensor *scores, size_t classes) {
    int64_t rows = (int64_t)(tensor_element_count(scores) / classes);
    const port_list *ports = &invocation_ports(call)->inputs;
    for (size_t i = 0; i < ports->count; i++) {
        const rabbet_tensor *input = call->inputs[i];
        if (!input || !input->rank)
            continue;
        bool is_sequence = input->rank == 2 || input->rank == 3;
        /* A recurrent network may have its batch second, after the time. */
        if (rows == scores->shape[0] && (rows == input->shape[0] || (is_sequence && rows == input->shape[1])))
            return true;
        bool is_tokens = input->rank == 2 ? dtype_is_exact(input->dtype) : !!strstr(ports->ports[i]->name, "embed");
        if (is_sequence && is_tokens && rows == input->shape[0] * input->shape[1])
            return true;
    }
    return false;
}

static json_t *show_classes(table *rows, const ranking *ranks, const json_t *labels, size_t count) {
    json_t *top = json_array();
    for (size_t i = 0; i < size_min(count, ranks->classes); i++) {
        size_t index = (size_t)(ranks->order[i] - ranks->row);
        double score = ranks->row[index];
        double probability = probability_of(ranks, score);
        json_t *label = json_array_get(labels, index);
        table_row(rows, "%s\t%s\t%s\t%s", table_text(rows, "%zu", index), table_text(rows, "%.4g", score),
                  isnan(probability) ? "-" : table_text(rows, "%.1f%%", 100 * probability),
                  label ? json_string_value(label) : "");
        top = json_push(top, json_pack("{s:I, s:O?, s:o, s:o}", "index", (json_int_t)index, "label", label, "score",
                                       json_measure(score), "probability", json_measure(probability)));
    }
    return top;
}

rabbet_status report_top(invocation *call, const rabbet_tensor *scores, bool are_integers, rabbet_error *error) {
    const flags *options = &call->options;
    size_t count = tensor_element_count(scores);
    ranking ranks = {0};
    json_auto_t *labels = NULL;
    TRY(count_classes(scores, &ranks.classes, error));
    bool is_known_list = count == ranks.classes || rows_follow_an_input(call, scores, ranks.classes);
    rabbet_status status = options->labels ? read_labels(options->labels, ranks.classes, &labels, error) : RABBET_OK;
    /* A label for each place on the axis also shows that it is one of classes. */
    if (!is_known_list && (!options->labels || status == RABBET_TENSOR_MISMATCH))
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "it is %s, which is no list of scores for each sample or token, and may be a detector's boxes; "
                    "save it with --output-dir, or give --labels if its last axis is %zu classes",
                    tensor_format(scores).text, ranks.classes);
    TRY(status);
    ranks.row = (const float *)scores->data + count - ranks.classes;
    ranks.order = arena_array(&call->options.memory, ranks.classes, sizeof *ranks.order);
    if (!ranks.order)
        return fail_memory(error);
    for (size_t i = 0; i < ranks.classes; i++)
        ranks.order[i] = ranks.row + i;
    qsort(ranks.order, ranks.classes, sizeof *ranks.order, compare_scores);
    judge_scores(&ranks, are_integers);
    bool softmax = ranks.kind == SCORES_ARE_LOGITS;
    table_row(&call->rows, "%s", "");
    table_row(&call->rows, "CLASS\tSCORE\t%s\t%s%s", softmax ? "SOFTMAX" : "PROBABILITY", labels ? "LABEL" : "",
              count > ranks.classes ? " (of the last row)" : "");
    json_t *top = show_classes(&call->rows, &ranks, labels, options->top ? options->top : DEFAULT_TOP);
    return report_add(call, json_pack("{s:o, s:b}", "top", top, "softmax", softmax), error);
}
