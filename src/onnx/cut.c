/* Exposing the values of a graph, and cutting a part out of it. */
#include "onnx/cut.h"

#include "base/error.h"

/* The marks of nodes while a graph is cut. */
enum {
    /** It depends on an input, so outside the part its results must be fed in. */
    VARIES = 1,
    INSIDE = 2,
    AFTER = 4
};

void onnx_expose(onnx_model *model, onnx_value *value) {
    onnx_node *exit = model->graph->exit;
    ONNX_EACH_USE (use, value)
        if (use->node == exit)
            return;
    /* Nothing checks a size in value_info, so it may be wrong. An output's is checked. */
    value->declaration = NULL;
    onnx_set_input(model, exit, exit->input_count, value);
}

void onnx_expose_all(onnx_model *model) {
    ONNX_EACH_IN_GRAPH (node, model->graph)
        for (size_t i = 0; i < node->output_count; i++) {
            onnx_value *value = node->outputs[i];
            if (value && !value->type.form && !value->constant)
                onnx_expose(model, value);
        }
}

void onnx_expose_inputs(onnx_model *model, const tensor_set *given) {
    onnx_seek(model, model->graph->exit, "");
    for (size_t i = 0; i < model->graph->inputs.count; i++) {
        onnx_value *input = model->graph->inputs.items[i];
        if (!input->name || input->constant || tensor_set_find(given, input->name))
            continue;
        onnx_value *copy = onnx_new_value(model, RABBET_DTYPE_UNKNOWN, ONNX_UNKNOWN_SHAPE);
        copy->name = onnx_checked(model, arena_format(model->memory, ONNX_INPUT_COPY_PREFIX "%s", input->name));
        onnx_expose(model, onnx_add_output(model, onnx_add_node(model, "", "Identity", &input, 1), copy));
    }
}

static bool varies(const onnx_graph *graph, const onnx_value *value) {
    const onnx_node *producer = onnx_producer(value);
    return producer ? producer->graph == graph && producer->mark & VARIES
                    : value && value->is_input && !value->constant;
}

static void mark_nodes(const onnx_graph *graph, size_t first, size_t last) {
    size_t position = 0;
    ONNX_EACH_IN_GRAPH (node, graph) {
        node->mark = position > last ? AFTER : position >= first ? INSIDE : 0;
        position++;
        ONNX_EACH_WITHIN (inner, node)
            for (size_t i = 0; i < inner->input_count; i++)
                node->mark |= varies(graph, inner->inputs[i]) ? VARIES : 0;
    }
    graph->exit->mark = AFTER;
}

static bool is_read_later(const onnx_graph *graph, const onnx_value *value) {
    ONNX_EACH_USE (use, value)
        if (onnx_ancestor_in(graph, use->node)->mark & AFTER)
            return true;
    return false;
}

static rabbet_status declare_port(onnx_model *model, onnx_value *value, const tensor_set *values, rabbet_error *error) {
    const rabbet_tensor *tensor = tensor_set_find(values, onnx_name(value));
    if (!tensor)
        return fail(error, RABBET_UNSUPPORTED, "the graph cannot be cut at '%.200s', which is no tensor",
                    onnx_name(value));
    onnx_declare(model, value, tensor->dtype, tensor->rank, tensor->shape, NULL);
    return RABBET_OK;
}

static rabbet_status choose_outputs(onnx_model *model, const tensor_set *values, rabbet_error *error) {
    onnx_graph *graph = model->graph;
    onnx_values outputs = {0};
    ONNX_EACH_IN_GRAPH (node, graph)
        for (size_t i = 0; node->mark & INSIDE && i < node->output_count; i++) {
            onnx_value *value = node->outputs[i];
            if (tensor_set_find(values, onnx_name(value)) &&
                (node->next->mark & AFTER || (node->mark & VARIES && is_read_later(graph, value))))
                onnx_values_append(model, &outputs, value);
        }
    for (size_t i = 0; i < graph->exit->input_count; i++)
        onnx_set_input(model, graph->exit, i, NULL);
    graph->exit->input_count = 0;
    for (size_t i = 0; i < outputs.count; i++) {
        TRY(declare_port(model, outputs.items[i], values, error));
        onnx_set_input(model, graph->exit, i, outputs.items[i]);
    }
    return RABBET_OK;
}

rabbet_status onnx_cut(onnx_model *model, size_t first, size_t last, const tensor_set *values, rabbet_error *error) {
    onnx_graph *graph = model->graph;
    mark_nodes(graph, first, last);
    TRY(choose_outputs(model, values, error));
    onnx_values candidates = graph->inputs;
    graph->inputs = (onnx_values){0};
    ONNX_EACH_BACKWARDS (node, graph) {
        bool is_fed = node->mark & VARIES && !(node->mark & INSIDE);
        bool is_used = false;
        for (size_t i = 0; i < node->output_count; i++) {
            onnx_value *value = node->outputs[i];
            is_used |= value && value->uses;
            if (is_fed && value && value->uses)
                onnx_values_append(model, &candidates, value);
        }
        if (is_fed || !is_used)
            onnx_remove(model, node);
    }
    for (size_t i = 0; i < candidates.count; i++) {
        onnx_value *value = candidates.items[i];
        value->is_input = false;
        if (!value->uses)
            continue;
        if (!value->constant)
            TRY(declare_port(model, value, values, error));
        onnx_add_graph_input(model, value);
    }
    /* The sizes that the whole model declares may not be those of this run. */
    ONNX_EACH_IN_GRAPH (node, graph)
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i] && !is_read_later(graph, node->outputs[i]))
                node->outputs[i]->declaration = NULL;
    return model->exhausted ? fail_memory(error) : RABBET_OK;
}
