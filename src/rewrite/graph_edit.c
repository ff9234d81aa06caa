/* A pass's additions to the graph's inputs and weights, and clearing away the weights that it no longer reads. */
#include "base/error.h"
#include "base/json.h"
#include "rewrite/node_edit.h"

#include <string.h>

static void *append(editor *edit, void *list, size_t *count, void *item) {
    void **items = arena_grow(edit->memory, list, *count, sizeof item);
    edit->exhausted |= !items || !item;
    edit->changed = true;
    if (!edit->exhausted)
        items[(*count)++] = item;
    return edit->exhausted ? list : items;
}

void editor_add_input(editor *edit, const char *name, rabbet_dtype dtype, size_t rank, const int64_t *shape,
                      const char *symbol) {
    Onnx__ValueInfo *input = onnx_make_value_info(edit->memory, name, dtype, rank, shape, symbol);
    edit->new_inputs = append(edit, edit->new_inputs, &edit->new_input_count, input);
}

void editor_add_weight(editor *edit, const char *name, const rabbet_tensor *value) {
    edit->new_weights =
        append(edit, edit->new_weights, &edit->new_weight_count, onnx_make_tensor(edit->memory, name, value));
}

static bool extend(editor *edit, void *list, size_t *count, const void *more, size_t *more_count) {
    if (!*more_count)
        return true;
    void **items = arena_array(edit->memory, *count + *more_count, sizeof *items);
    void **former;
    memcpy(&former, list, sizeof former);
    if (!items)
        return false;
    if (*count)
        memcpy(items, former, *count * sizeof *items);
    memcpy(items + *count, more, *more_count * sizeof *items);
    memcpy(list, &items, sizeof items);
    *count += *more_count;
    *more_count = 0;
    return true;
}

rabbet_status editor_apply_additions(editor *edit, rabbet_error *error) {
    Onnx__Graph *graph = edit->graph;
    bool complete =
        extend(edit, &graph->input, &graph->n_input, edit->new_inputs, &edit->new_input_count) &&
        extend(edit, &graph->initializer, &graph->n_initializer, edit->new_weights, &edit->new_weight_count);
    return complete ? RABBET_OK : fail_memory(error);
}

static bool is_used(const editor *edit, const char *name) {
    size_t count;
    return !name || onnx_uses(&edit->index, name, &count);
}

static bool drop_unused_steps(editor *edit) {
    Onnx__Graph *graph = edit->graph;
    size_t before = graph->n_node;
    graph->n_node = 0;
    for (size_t i = 0; i < before; i++) {
        Onnx__Node *node = graph->node[i];
        bool is_step =
            onnx_node_is(node, "", "Identity") || onnx_node_is(node, "", "Transpose") || onnx_node_is(node, "", "Cast");
        if (!is_step || is_used(edit, onnx_output(node, 0)))
            graph->node[graph->n_node++] = node;
    }
    return graph->n_node < before;
}

rabbet_status editor_drop_unused_weights(editor *edit, rabbet_error *error) {
    enum {
        LONGEST_CHAIN = 8
    };
    Onnx__Graph *graph = edit->graph;
    for (int round = 0; round < LONGEST_CHAIN && drop_unused_steps(edit); round++)
        TRY(onnx_index_build(graph, edit->memory, &edit->index, error));
    /* Older exporters list each weight as an input too, which it would become. */
    json_auto_t *inputs = json_object();
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && json_object_set_new_nocheck(inputs, graph->input[i]->name, json_true()) != 0)
            return fail_memory(error);
    size_t kept = 0;
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (is_used(edit, graph->initializer[i]->name) || json_object_get(inputs, graph->initializer[i]->name))
            graph->initializer[kept++] = graph->initializer[i];
    graph->n_initializer = kept;
    TRY(editor_resurvey(edit, error));
    edit->changed = true;
    return RABBET_OK;
}
