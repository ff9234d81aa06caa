/* From a graph to the bytes of a file. */
#include "onnx/file.h"

#include "base/checked.h"
#include "base/error.h"
#include "onnx/messages.h"
#include "onnx/operators/operators.h"

#include <stdlib.h>
#include <string.h>

enum {
    BUILT_IR_VERSION = 10,
    /** Before this IR version, every initializer must be listed as an input too. */
    FREE_INITIALIZERS_IR_VERSION = 4,
    /** Vendors read shapes and axes only from the model itself. */
    SMALLEST_SHARED_PIECE = 1024,
    SMALLEST_OWN_FILE = 1 << 20,
    /** So that a vendor can map each piece of a shared file. */
    PIECE_ALIGNMENT = 4096
};

typedef struct writer {
    const onnx_model *model;
    arena *memory;
    bool exhausted;
    /** By a value's id: some output depends on it. */
    bool *needed;
    /** By a value's id: the name that was made for it. */
    const char **names;
    /** The names that values and nodes already have. */
    name_map taken;
    size_t values_named;
    size_t nodes_named;
    bool lists_weights_as_inputs;
    bool has_own_operators;
} writer;

static void *checked(writer *work, void *allocation) {
    work->exhausted |= !allocation;
    return allocation;
}

static void *copy_of(writer *work, const void *message, size_t size) {
    return checked(work, arena_copy(work->memory, message, size));
}

static void *pointer_array(writer *work, size_t count) {
    return checked(work, arena_array(work->memory, count, sizeof(void *)));
}

static bool is_needed(const writer *work, const onnx_node *node) {
    bool needed = node->is_pinned || onnx_is_exit(node);
    for (size_t i = 0; i < node->output_count; i++)
        needed |= node->outputs[i] && work->needed[node->outputs[i]->id];
    return needed;
}

static void mark_needed(writer *work, const onnx_graph *graph) {
    for (const onnx_node *node = graph->exit; node; node = node->previous) {
        if (!is_needed(work, node))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                work->needed[node->inputs[i]->id] = true;
        for (const onnx_graph *subgraph = node->subgraphs; subgraph; subgraph = subgraph->sibling)
            mark_needed(work, subgraph);
    }
}

/* Only a name that ends as a made one does, in a slash and a number, can collide with one. */
static void note_taken(writer *work, const char *name) {
    const char *slash = name ? strrchr(name, '/') : NULL;
    if (slash && slash[1] >= '0' && slash[1] <= '9')
        work->exhausted |= !name_map_add(&work->taken, work->memory, name);
}

/* Names count up in the order of writing, so whatever is left out leaves no trace in the file. */
static char *make_name(writer *work, const char *stem, size_t *counter) {
    char *name;
    do
        name = checked(work, arena_format(work->memory, "%s/%zu", stem, (*counter)++));
    while (name_map_get(&work->taken, name));
    return name;
}

static char *name_of(writer *work, const onnx_value *value) {
    if (!value || value->name)
        return value ? (char *)value->name : "";
    if (!work->names[value->id])
        work->names[value->id] = make_name(work, "", &work->values_named);
    return (char *)work->names[value->id];
}

static char **names_of(writer *work, onnx_value *const *values, size_t count) {
    char **names = pointer_array(work, count);
    for (size_t i = 0; names && i < count; i++)
        names[i] = name_of(work, values[i]);
    return names;
}

/* `states_type` is whether to write the value's present type if it has no declaration of its own. */
static Onnx__ValueInfo *declaration_of(writer *work, const onnx_value *value, bool states_type) {
    Onnx__ValueInfo untyped = ONNX__VALUE_INFO__INIT;
    Onnx__ValueInfo *declaration =
        states_type && onnx_dtype(value) && !value->declaration
            ? checked(work, onnx_declaration_make(work->memory, value->type.dtype, value->shape.rank,
                                                  value->shape.sizes, value->shape.symbols))
            : copy_of(work, value && value->declaration ? value->declaration : &untyped, sizeof untyped);
    if (!declaration)
        return NULL;
    declaration->name = name_of(work, value);
    if (value && value->alias) {
        declaration->metadata_props =
            checked(work, onnx_entries_make(work->memory, (const char *[]){ONNX_ALIAS_KEY, value->alias}, 1));
        declaration->n_metadata_props = 1;
    }
    return declaration;
}

static Onnx__Graph *write_graph(writer *work, const onnx_graph *graph);

static Onnx__Attribute **write_attributes(writer *work, const onnx_node *node) {
    Onnx__Attribute **attributes = pointer_array(work, node->attribute_count);
    const onnx_graph *subgraph = node->subgraphs;
    for (size_t i = 0; attributes && i < node->attribute_count; i++) {
        Onnx__Attribute *attribute = attributes[i] = node->attributes[i];
        size_t count = attribute->g ? 1 : attribute->n_graphs;
        if (!count)
            continue;
        Onnx__Graph **graphs = pointer_array(work, count);
        attribute = attributes[i] = copy_of(work, attribute, sizeof *attribute);
        if (!graphs || !attribute)
            break;
        for (size_t j = 0; j < count; j++, subgraph = subgraph->sibling)
            graphs[j] = write_graph(work, subgraph);
        if (attribute->g)
            attribute->g = graphs[0];
        else
            attribute->graphs = graphs;
    }
    return attributes;
}

static Onnx__Node *write_node(writer *work, const onnx_node *node) {
    Onnx__Node message = ONNX__NODE__INIT;
    if (node->message) {
        message = *(const Onnx__Node *)node->message;
    } else {
        message.op_type = (char *)node->op_type;
        message.domain = node->domain[0] ? (char *)node->domain : NULL;
    }
    if (!node->name)
        message.name = make_name(work, node->origin[0] ? node->origin : node->op_type, &work->nodes_named);
    message.input = names_of(work, node->inputs, message.n_input = node->input_count);
    message.output = names_of(work, node->outputs, message.n_output = node->output_count);
    message.attribute = write_attributes(work, node);
    message.n_attribute = node->attribute_count;
    return copy_of(work, &message, sizeof message);
}

static bool is_graph_output(const onnx_value *value) {
    ONNX_EACH_USE (use, value)
        if (use->node == value->producer->graph->exit)
            return true;
    return false;
}

static void write_nodes(writer *work, const onnx_graph *graph, Onnx__Graph *message) {
    size_t node_count = 0;
    size_t value_count = 0;
    ONNX_EACH_IN_GRAPH (node, graph) {
        node_count++;
        value_count += node->output_count;
    }
    message->node = pointer_array(work, node_count);
    message->value_info = pointer_array(work, value_count);
    for (const onnx_node *node = graph->first; node != graph->exit && !work->exhausted; node = node->next) {
        if (!is_needed(work, node))
            continue;
        message->node[message->n_node++] = write_node(work, node);
        /* A vendor cannot infer the results of rabbet's own operators. */
        bool is_own = strcmp(node->domain, OWN_DOMAIN) == 0;
        bool states_types = is_own || !work->model->message;
        work->has_own_operators |= is_own;
        for (size_t i = 0; i < node->output_count; i++) {
            const onnx_value *value = node->outputs[i];
            if (value && (value->declaration || (states_types && onnx_dtype(value))) && !is_graph_output(value))
                message->value_info[message->n_value_info++] = declaration_of(work, value, states_types);
        }
    }
}

static Onnx__Graph *write_graph(writer *work, const onnx_graph *graph) {
    bool is_built = !graph->message;
    Onnx__Graph message = ONNX__GRAPH__INIT;
    message.name = "graph";
    if (!is_built)
        message = *(const Onnx__Graph *)graph->message;
    message.n_node = message.n_value_info = message.n_input = message.n_output = message.n_initializer = 0;
    write_nodes(work, graph, &message);
    message.input = pointer_array(work, graph->inputs.count + graph->initializers.count);
    message.output = pointer_array(work, graph->exit->input_count);
    message.initializer = pointer_array(work, graph->initializers.count);
    if (work->exhausted)
        return NULL;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const onnx_value *input = graph->inputs.items[i];
        if (work->needed[input->id] || (!is_built && (graph->owner || !input->constant)))
            message.input[message.n_input++] = declaration_of(work, input, is_built);
    }
    for (size_t i = 0; i < graph->exit->input_count; i++)
        message.output[message.n_output++] = declaration_of(work, graph->exit->inputs[i], is_built);
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const onnx_value *weight = graph->initializers.items[i];
        /* A weight that is listed as a subgraph's input must stay, since those inputs go by their places. */
        if (!weight->constant || (!work->needed[weight->id] && !(weight->is_input && graph->owner)))
            continue;
        Onnx__Tensor *tensor = copy_of(work, weight->constant->message, sizeof *tensor);
        if (tensor)
            tensor->name = name_of(work, weight);
        message.initializer[message.n_initializer++] = tensor;
        if (work->lists_weights_as_inputs && !graph->owner && !weight->is_input)
            message.input[message.n_input++] = declaration_of(work, weight, true);
    }
    return copy_of(work, &message, sizeof message);
}

/* Adds the domain, or changes its version. */
static void import(writer *work, Onnx__Model *message, const char *domain, int64_t version) {
    Onnx__OperatorSet set = ONNX__OPERATOR_SET__INIT;
    set.domain = (char *)domain;
    set.has_version = true;
    set.version = version;
    Onnx__OperatorSet **sets = pointer_array(work, message->n_opset_import + 1);
    if (!sets || onnx_imported_version(message->opset_import, message->n_opset_import, domain) == version)
        return;
    size_t count = 0;
    for (size_t i = 0; i < message->n_opset_import; i++)
        if (strcmp(onnx_domain_name(message->opset_import[i]->domain), domain) != 0)
            sets[count++] = message->opset_import[i];
    sets[count++] = copy_of(work, &set, sizeof set);
    message->opset_import = sets;
    message->n_opset_import = count;
}

static rabbet_status write_messages(const onnx_model *model, arena *memory, Onnx__Model *message, rabbet_error *error) {
    onnx__model__init(message);
    message->has_ir_version = true;
    message->ir_version = BUILT_IR_VERSION;
    message->producer_name = (char *)model->producer;
    if (model->message)
        *message = *(const Onnx__Model *)model->message;
    writer work = {.model = model,
                   .memory = memory,
                   .needed = arena_array(memory, model->values.count, sizeof(bool)),
                   .names = arena_array(memory, model->values.count, sizeof(char *)),
                   .lists_weights_as_inputs = message->ir_version < FREE_INITIALIZERS_IR_VERSION};
    if (model->exhausted || !work.needed || !work.names)
        return fail_memory(error);
    for (size_t i = 0; i < model->values.count; i++)
        note_taken(&work, model->values.items[i]->name);
    ONNX_EACH_NODE (node, model)
        note_taken(&work, node->name);
    mark_needed(&work, model->graph);
    message->graph = write_graph(&work, model->graph);
    if (model->opset && !work.exhausted)
        import(&work, message, "", model->opset);
    if (work.has_own_operators && !work.exhausted)
        import(&work, message, OWN_DOMAIN, 1);
    return work.exhausted ? fail_memory(error) : RABBET_OK;
}

static size_t inline_size(const Onnx__Tensor *tensor) {
    return tensor->has_raw_data ? tensor->raw_data.len : 0;
}

static int largest_first(const void *left, const void *right) {
    size_t a = inline_size(*(Onnx__Tensor *const *)left);
    size_t b = inline_size(*(Onnx__Tensor *const *)right);
    return (a < b) - (a > b);
}

static rabbet_status move_out(Onnx__Tensor *tensor, const char *file, uint64_t offset, arena *memory,
                              onnx_written *written, rabbet_error *error) {
    written->pieces[written->piece_count++] = (onnx_piece){file, offset, {tensor->raw_data.data, tensor->raw_data.len}};
    return file && onnx_tensor_point_at(tensor, (onnx_range){file, offset, tensor->raw_data.len}, memory)
               ? RABBET_OK
               : fail_memory(error);
}

static rabbet_status move_weights_out(const Onnx__Graph *graph, onnx_write_options options, size_t excess,
                                      arena *memory, onnx_written *written, rabbet_error *error) {
    size_t count = graph->n_initializer;
    Onnx__Tensor **weights = arena_copy(memory, graph->initializer, count * sizeof(Onnx__Tensor *));
    written->pieces = arena_array(memory, count, sizeof *written->pieces);
    if (!weights || !written->pieces)
        return fail_memory(error);
    if (options.data_name) {
        for (size_t i = 0, end = 0; i < count; i++) {
            size_t offset = round_up(end, PIECE_ALIGNMENT);
            if (inline_size(weights[i]) < SMALLEST_SHARED_PIECE)
                continue;
            end = offset + inline_size(weights[i]);
            TRY(move_out(weights[i], options.data_name, offset, memory, written, error));
        }
        return RABBET_OK;
    }
    qsort(weights, count, sizeof(Onnx__Tensor *), largest_first);
    for (size_t i = 0, moved = 0;
         moved < excess || (options.moves_all && i < count && inline_size(weights[i]) >= SMALLEST_OWN_FILE); i++) {
        if (i == count || !inline_size(weights[i]))
            return fail(error, RABBET_LIMIT_EXCEEDED,
                        "the graph is over protobuf's limit of 2 GB, even without its weights");
        moved += inline_size(weights[i]);
        TRY(move_out(weights[i], arena_format(memory, "rabbet-weight-%zu.bin", i), 0, memory, written, error));
    }
    return RABBET_OK;
}

typedef struct inlining {
    const char *folder;
    arena *memory;
} inlining;

static rabbet_status inline_tensor(ProtobufCMessage *message, void *user, rabbet_error *error) {
    const inlining *plan = user;
    onnx_tensor tensor = onnx_tensor_view((Onnx__Tensor *)message);
    return onnx_tensor_inline(&tensor, plan->folder, plan->memory, error);
}

rabbet_status onnx_write(const onnx_model *model, onnx_write_options options, arena *memory, onnx_written *out_written,
                         rabbet_error *error) {
    *out_written = (onnx_written){0};
    Onnx__Model message;
    TRY(write_messages(model, memory, &message, error));
    if (options.inline_from)
        TRY(onnx_visit(&message.base, &onnx__tensor__descriptor, inline_tensor,
                       &(inlining){options.inline_from, model->memory}, error));
    size_t limit = options.limit ? options.limit : ONNX_LARGEST_FILE;
    size_t size = onnx__model__get_packed_size(&message);
    if (size > limit || options.moves_all) {
        TRY(move_weights_out(message.graph, options, size - size_min(size, limit), memory, out_written, error));
        size = onnx__model__get_packed_size(&message);
    }
    if (options.data_name && size > ONNX_LARGEST_FILE)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the graph's small constants are over 2 GB in all");
    uint8_t *bytes = arena_array(memory, size, 1);
    if (!bytes)
        return fail_memory(error);
    out_written->model = (mapping){bytes, onnx__model__pack(&message, bytes)};
    return RABBET_OK;
}
