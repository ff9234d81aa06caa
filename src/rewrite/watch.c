/* Making outputs of the inner values that the caller wants to see. */
#include "base/error.h"
#include "base/json.h"
#include "formats/onnx_make.h"
#include "rewrite/editor.h"

#include <string.h>

rabbet_status expose_watched(editor *edit, rabbet_error *error) {
    const json_t *names = edit->settings->watch;
    Onnx__Graph *graph = edit->graph;
    Onnx__ValueInfo **outputs = arena_array(edit->memory, graph->n_output + json_array_size(names), sizeof(void *));
    json_auto_t *present = json_object();
    if (!outputs)
        return fail_memory(error);
    for (size_t i = 0; i < graph->n_output; i++) {
        outputs[i] = graph->output[i];
        edit->exhausted |= json_object_set_new(present, outputs[i]->name, json_true()) != 0;
    }
    graph->output = outputs;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (!name || json_object_get(present, name))
            continue;
        if (!onnx_producer(&edit->index, name))
            return fail(error, RABBET_NOT_FOUND, "no node of the main graph gives a tensor '%.200s' to watch", name);
        outputs[graph->n_output] = onnx_make_untyped(edit->memory, name);
        if (!outputs[graph->n_output++] || json_object_set_new(present, name, json_true()) != 0)
            return fail_memory(error);
        edit->changed = true;
    }
    return RABBET_OK;
}
