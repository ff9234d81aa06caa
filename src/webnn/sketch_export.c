/* From a sketch to ONNX's messages. Values are named by their order, so what is left out leaves no trace. */
#include "formats/onnx_make.h"
#include "tensor/tensor.h"
#include "webnn/sketch.h"

typedef struct exporter {
    const sketch *draft;
    arena *memory;
    Onnx__Graph *graph;
    /* By operand number. */
    bool *needed;
    const char **names;
    size_t names_made;
    bool exhausted;
} exporter;

static void *checked(exporter *work, void *memory) {
    work->exhausted |= !memory;
    return memory;
}

static bool is_needed(const exporter *work, const sketch_node *node) {
    for (size_t i = 0; i < node->output_count; i++)
        if (work->needed[node->outputs[i]->number])
            return true;
    return false;
}

static void mark_needed(exporter *work) {
    const sketch *draft = work->draft;
    for (size_t i = 0; i < draft->outputs.count; i++)
        work->needed[draft->outputs.items[i]->number] = true;
    for (size_t i = draft->node_count; i-- > 0;) {
        const sketch_node *node = draft->nodes[i];
        for (size_t j = is_needed(work, node) ? node->input_count : 0; j-- > 0;)
            if (node->inputs[j])
                work->needed[node->inputs[j]->number] = true;
    }
}

static Onnx__ValueInfo *declare(exporter *work, const operand *value, const char *name) {
    Onnx__ValueInfo *info = checked(
        work, onnx_make_value_info(work->memory, name, value->info.dtype, value->shape.rank, value->shape.sizes, NULL));
    if (info && value->alias) {
        info->metadata_props =
            checked(work, onnx_make_entries(work->memory, (const char *[]){ONNX_ALIAS_KEY, value->alias}, 1));
        info->n_metadata_props = 1;
    }
    return info;
}

static Onnx__Tensor *store(exporter *work, const operand *value, const char *name) {
    if (value->stored) {
        value->stored->name = (char *)name;
        return value->stored;
    }
    rabbet_tensor tensor = {.dtype = value->info.dtype,
                            .data = (void *)value->data,
                            .rank = value->shape.rank,
                            .shape = value->shape.sizes};
    shape_byte_size(tensor.dtype, tensor.rank, tensor.shape, &tensor.byte_size);
    return checked(work, onnx_make_tensor(work->memory, name, &tensor));
}

/* The first time, it also adds a constant or a result to the graph's lists. */
static char *name_of(exporter *work, const operand *value) {
    if (!value || value->name)
        return value ? (char *)value->name : "";
    Onnx__Graph *graph = work->graph;
    const char **name = &work->names[value->number];
    if (!*name) {
        *name = checked(work, arena_format(work->memory, "/%zu", work->names_made++));
        if (value->producer)
            graph->value_info[graph->n_value_info++] = declare(work, value, *name);
        else
            graph->initializer[graph->n_initializer++] = store(work, value, *name);
    }
    return (char *)*name;
}

static char **names_of(exporter *work, const operand *const *values, size_t count) {
    char **names = checked(work, arena_array(work->memory, count, sizeof *names));
    for (size_t i = 0; names && i < count; i++)
        names[i] = name_of(work, values[i]);
    return names;
}

static void add_node(exporter *work, const sketch_node *from) {
    Onnx__Node node = ONNX__NODE__INIT;
    node.name = checked(work, arena_format(work->memory, "%s/%zu", from->origin, work->graph->n_node));
    node.op_type = (char *)from->op_type;
    node.domain = (char *)from->domain;
    node.input = names_of(work, from->inputs, node.n_input = from->input_count);
    node.output = names_of(work, from->outputs, node.n_output = from->output_count);
    node.attribute = from->attributes;
    node.n_attribute = from->attribute_count;
    work->graph->node[work->graph->n_node++] = checked(work, arena_copy(work->memory, &node, sizeof node));
}

static Onnx__ValueInfo **declare_ports(exporter *work, const operand_list *ports, size_t *out_count) {
    Onnx__ValueInfo **infos = checked(work, arena_array(work->memory, ports->count, sizeof(void *)));
    for (size_t i = 0; infos && i < ports->count; i++)
        if (work->needed[ports->items[i]->number])
            infos[(*out_count)++] = declare(work, ports->items[i], ports->items[i]->name);
    return infos;
}

Onnx__Graph *sketch_to_onnx(const sketch *draft, arena *memory) {
    size_t count = draft->operands.count;
    Onnx__Graph graph = ONNX__GRAPH__INIT;
    exporter work = {.draft = draft, .memory = memory, .graph = &graph};
    work.needed = arena_array(memory, count, sizeof *work.needed);
    work.names = arena_array(memory, count, sizeof *work.names);
    graph.name = "graph";
    graph.node = arena_array(memory, draft->node_count, sizeof(void *));
    graph.initializer = arena_array(memory, count, sizeof(void *));
    graph.value_info = arena_array(memory, count, sizeof(void *));
    if (draft->exhausted || !work.needed || !work.names || !graph.node || !graph.initializer || !graph.value_info)
        return NULL;
    mark_needed(&work);
    for (size_t i = 0; i < draft->node_count; i++)
        if (is_needed(&work, draft->nodes[i]))
            add_node(&work, draft->nodes[i]);
    graph.input = declare_ports(&work, &draft->inputs, &graph.n_input);
    graph.output = declare_ports(&work, &draft->outputs, &graph.n_output);
    return work.exhausted ? NULL : arena_copy(memory, &graph, sizeof graph);
}
