/* Exposing and cutting ONNX graphs. */
#include "analysis/onnx_parts.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/onnx_make.h"

#include <string.h>

json_t *node_to_json(const Onnx__Node *node) {
    return json_pack("{s:o, s:o}", "node",
                     json_readable(node->name && node->name[0] ? node->name : onnx_output(node, 0)), "op",
                     json_readable(node->op_type ? node->op_type : ""));
}

static rabbet_status add_name(json_t *set, const char *name, rabbet_error *error) {
    return !name || !name[0] || json_object_set_new_nocheck(set, name, json_true()) == 0 ? RABBET_OK
                                                                                         : fail_memory(error);
}

static rabbet_status add_reads(ProtobufCMessage *message, void *set, rabbet_error *error) {
    const Onnx__Node *node = (const Onnx__Node *)message;
    for (size_t i = 0; i < node->n_input; i++)
        TRY(add_name(set, node->input[i], error));
    return RABBET_OK;
}

static rabbet_status add_results(ProtobufCMessage *message, void *set, rabbet_error *error) {
    const Onnx__Graph *graph = (const Onnx__Graph *)message;
    for (size_t i = 0; i < graph->n_output; i++)
        TRY(add_name(set, graph->output[i]->name, error));
    return RABBET_OK;
}

json_t *node_reads(Onnx__Node *node) {
    json_t *names = json_object();
    if (onnx_visit(&node->base, &onnx__node__descriptor, add_reads, names, NULL) == RABBET_OK &&
        onnx_visit(&node->base, &onnx__graph__descriptor, add_results, names, NULL) == RABBET_OK)
        return names;
    json_decref(names);
    return NULL;
}

static rabbet_status copy_shell(const Onnx__Model *whole, arena *memory, Onnx__Model **out_model, rabbet_error *error) {
    Onnx__Model *model = *out_model = arena_copy(memory, whole, sizeof *whole);
    if (model)
        model->graph = arena_copy(memory, whole->graph, sizeof *whole->graph);
    return model && model->graph ? RABBET_OK : fail_memory(error);
}

static rabbet_status push(arena *memory, void *list, size_t *count, void *item, rabbet_error *error) {
    void **items;
    memcpy(&items, list, sizeof items);
    items = arena_grow(memory, items, *count, sizeof item);
    if (!items || !item)
        return fail_memory(error);
    items[(*count)++] = item;
    memcpy(list, &items, sizeof items);
    return RABBET_OK;
}

/* Maps the name of each value to the position of the node that gives it. */
static rabbet_status place_values(const Onnx__Graph *graph, json_t *places, bool *out_sorted, rabbet_error *error) {
    *out_sorted = true;
    for (size_t i = graph->n_node; i-- > 0;) {
        const Onnx__Node *node = graph->node[i];
        for (size_t j = 0; j < node->n_input; j++)
            *out_sorted &= !json_object_get(places, node->input[j]);
        for (size_t j = 0; j < node->n_output; j++)
            if (node->output[j][0] &&
                json_object_set_new_nocheck(places, node->output[j], json_integer((json_int_t)i)) != 0)
                return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status push_sources(Onnx__Node *node, const json_t *places, const uint8_t *visits, json_t *stack,
                                  rabbet_error *error) {
    json_auto_t *reads = node_reads(node);
    const char *name;
    json_t *unused;
    json_object_foreach (reads, name, unused) {
        json_t *place = json_object_get(places, name);
        if (place && !visits[json_integer_value(place)] && json_array_append(stack, place) != 0)
            return fail_memory(error);
    }
    return reads ? RABBET_OK : fail_memory(error);
}

rabbet_status onnx_sort_nodes(const Onnx__Model *whole, arena *memory, Onnx__Model **out_model, rabbet_error *error) {
    enum {
        UNSEEN,
        WAITING,
        PLACED
    };
    json_auto_t *places = json_object();
    json_auto_t *stack = json_array();
    uint8_t *visits = arena_array(memory, whole->graph->n_node, 1);
    bool is_sorted;
    TRY(visits ? copy_shell(whole, memory, out_model, error) : fail_memory(error));
    TRY(place_values(whole->graph, places, &is_sorted, error));
    if (is_sorted)
        return RABBET_OK;
    Onnx__Graph *graph = (*out_model)->graph;
    for (; graph->n_node; graph->n_node--)
        if (json_array_append_new(stack, json_integer((json_int_t)graph->n_node - 1)) != 0)
            return fail_memory(error);
    while (json_array_size(stack)) {
        size_t top = json_array_size(stack) - 1;
        size_t at = (size_t)json_integer_value(json_array_get(stack, top));
        if (visits[at] == UNSEEN) {
            visits[at] = WAITING;
            TRY(push_sources(whole->graph->node[at], places, visits, stack, error));
            continue;
        }
        if (visits[at] == WAITING)
            TRY(push(memory, &graph->node, &graph->n_node, whole->graph->node[at], error));
        visits[at] = PLACED;
        json_array_remove(stack, top);
    }
    return RABBET_OK;
}

/* A sequence cannot be an output, and a constant or a random draw tells nothing. */
static bool is_worth_exposing(const Onnx__Node *node) {
    return node->op_type && !text_find_word("Constant Optional SequenceConstruct SequenceEmpty SequenceErase "
                                            "SequenceInsert SequenceMap SplitToSequence",
                                            node->op_type);
}

rabbet_status onnx_expose_all(const Onnx__Model *whole, arena *memory, Onnx__Model **out_model, rabbet_error *error) {
    json_auto_t *present = json_object();
    TRY(copy_shell(whole, memory, out_model, error));
    Onnx__Graph *graph = (*out_model)->graph;
    graph->n_output = 0;
    for (size_t i = 0; i < whole->graph->n_output; i++) {
        TRY(push(memory, &graph->output, &graph->n_output, whole->graph->output[i], error));
        TRY(add_name(present, whole->graph->output[i]->name, error));
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        const Onnx__Node *node = graph->node[i];
        for (size_t j = 0; is_worth_exposing(node) && j < node->n_output; j++)
            if (node->output[j][0] && !json_object_get(present, node->output[j]))
                TRY(push(memory, &graph->output, &graph->n_output, onnx_make_untyped(memory, node->output[j]), error));
    }
    return RABBET_OK;
}

static Onnx__Node *make_copy(arena *memory, char *from, char *to) {
    Onnx__Node node = ONNX__NODE__INIT;
    node.op_type = arena_string(memory, "Identity");
    node.n_input = node.n_output = 1;
    node.input = arena_copy(memory, &from, sizeof from);
    node.output = arena_copy(memory, &to, sizeof to);
    return to && node.op_type && node.input && node.output ? arena_copy(memory, &node, sizeof node) : NULL;
}

rabbet_status onnx_expose_inputs(Onnx__Model *exposed, const tensor_set *given, arena *memory, rabbet_error *error) {
    Onnx__Graph *graph = exposed->graph;
    json_auto_t *weights = json_object();
    Onnx__Node **nodes = arena_array(memory, graph->n_node + graph->n_input, sizeof(Onnx__Node *));
    if (!nodes)
        return fail_memory(error);
    graph->node = memcpy(nodes, graph->node, graph->n_node * sizeof(Onnx__Node *));
    for (size_t i = 0; i < graph->n_initializer; i++)
        TRY(add_name(weights, graph->initializer[i]->name, error));
    for (size_t i = 0; i < graph->n_input; i++) {
        char *name = graph->input[i]->name;
        if (!name || tensor_set_find(given, name) || json_object_get(weights, name))
            continue;
        Onnx__Node *copy = make_copy(memory, name, arena_format(memory, INPUT_COPY_PREFIX "%s", name));
        if (!copy)
            return fail_memory(error);
        nodes[graph->n_node++] = copy;
        TRY(push(memory, &graph->output, &graph->n_output, onnx_make_untyped(memory, copy->output[0]), error));
    }
    return RABBET_OK;
}

typedef struct cutter {
    const Onnx__Graph *whole;
    Onnx__Graph *part;
    const tensor_set *values;
    arena *memory;
    /* Objects of names. */
    json_t *varying;
    json_t *read_later;
    json_t *needed;
} cutter;

static rabbet_status add_port(const cutter *cut, Onnx__ValueInfo ***list, size_t *count, const char *name,
                              rabbet_error *error) {
    const rabbet_tensor *value = tensor_set_find(cut->values, name);
    if (!value)
        return fail(error, RABBET_UNSUPPORTED, "the graph cannot be cut at '%.200s', which is no tensor", name);
    return push(cut->memory, list, count,
                onnx_make_value_info(cut->memory, name, value->dtype, value->rank, value->shape, NULL), error);
}

/* Notes what depends on an input, and what is read after the part. */
static rabbet_status survey(const cutter *cut, size_t last, rabbet_error *error) {
    const Onnx__Graph *graph = cut->whole;
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && tensor_set_find(cut->values, graph->input[i]->name))
            TRY(add_name(cut->varying, graph->input[i]->name, error));
    TRY(add_results((ProtobufCMessage *)graph, cut->read_later, error));
    for (size_t i = 0; i < graph->n_node; i++) {
        json_auto_t *reads = node_reads(graph->node[i]);
        const char *name;
        json_t *unused;
        bool varies = false;
        if (!reads || (i > last && json_object_update(cut->read_later, reads) != 0))
            return fail_memory(error);
        json_object_foreach (reads, name, unused)
            varies |= json_object_get(cut->varying, name) != NULL;
        for (size_t j = 0; varies && j < graph->node[i]->n_output; j++)
            TRY(add_name(cut->varying, graph->node[i]->output[j], error));
    }
    return RABBET_OK;
}

static rabbet_status consider_node(const cutter *cut, Onnx__Node *node, bool is_inside, bool is_last, bool *out_kept,
                                   rabbet_error *error) {
    Onnx__Graph *part = cut->part;
    *out_kept = false;
    for (size_t i = 0; i < node->n_output; i++) {
        const char *name = node->output[i];
        bool is_needed = json_object_get(cut->needed, name);
        bool varies = json_object_get(cut->varying, name);
        bool is_result = is_inside && tensor_set_find(cut->values, name) &&
                         (is_last || (varies && json_object_get(cut->read_later, name)));
        if (is_result)
            TRY(add_port(cut, &part->output, &part->n_output, name, error));
        if (is_needed && varies && !is_inside)
            TRY(add_port(cut, &part->input, &part->n_input, name, error));
        *out_kept |= is_result || (is_needed && (is_inside || !varies));
    }
    return !*out_kept || json_object_update_new(cut->needed, node_reads(node)) == 0 ? RABBET_OK : fail_memory(error);
}

static rabbet_status keep_needed(const cutter *cut, const bool *kept, rabbet_error *error) {
    const Onnx__Graph *whole = cut->whole;
    Onnx__Graph *part = cut->part;
    for (size_t i = 0; i < whole->n_node; i++)
        if (kept[i])
            TRY(push(cut->memory, &part->node, &part->n_node, whole->node[i], error));
    for (size_t i = 0; i < whole->n_initializer; i++)
        if (whole->initializer[i]->name && json_object_get(cut->needed, whole->initializer[i]->name))
            TRY(push(cut->memory, &part->initializer, &part->n_initializer, whole->initializer[i], error));
    for (size_t i = 0; i < whole->n_input; i++) {
        const char *name = whole->input[i]->name;
        /* Older exporters list each weight as an input too. */
        if (name && json_object_get(cut->needed, name))
            TRY(json_object_get(cut->varying, name)
                    ? add_port(cut, &part->input, &part->n_input, name, error)
                    : push(cut->memory, &part->input, &part->n_input, whole->input[i], error));
    }
    return RABBET_OK;
}

rabbet_status onnx_cut(const Onnx__Model *whole, size_t first, size_t last, const tensor_set *values, arena *memory,
                       Onnx__Model **out_model, rabbet_error *error) {
    json_auto_t *varying = json_object();
    json_auto_t *read_later = json_object();
    json_auto_t *needed = json_object();
    bool *kept = arena_array(memory, whole->graph->n_node, sizeof *kept);
    if (!kept)
        return fail_memory(error);
    TRY(copy_shell(whole, memory, out_model, error));
    Onnx__Graph *part = (*out_model)->graph;
    part->n_node = part->n_initializer = part->n_input = part->n_output = part->n_value_info = 0;
    cutter cut = {whole->graph, part, values, memory, varying, read_later, needed};
    TRY(survey(&cut, last, error));
    for (size_t i = last + 1; i-- > 0;)
        TRY(consider_node(&cut, whole->graph->node[i], i >= first, i == last, &kept[i], error));
    return keep_needed(&cut, kept, error);
}

rabbet_status onnx_replace_values(Onnx__Tensor *message, const rabbet_tensor *values, arena *memory,
                                  rabbet_error *error) {
    rabbet_tensor copy = *values;
    copy.data = arena_copy(memory, values->data, values->byte_size);
    const Onnx__Tensor *made = onnx_make_tensor(memory, message->name, &copy);
    if (!copy.data || !made)
        return fail_memory(error);
    *message = *made;
    return RABBET_OK;
}
