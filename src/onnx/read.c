/* From the messages of a file to a graph: resolving names to values, and inlining functions. */
#include "onnx/file.h"

#include "base/error.h"
#include "base/text.h"
#include "onnx/messages.h"
#include "tensor/dtype.h"

#include <string.h>

enum {
    /** Calls past either bound stay calls, which a vendor then expands or refuses. */
    DEEPEST_INLINING = 32,
    MOST_INLINED_BYTES = 64 << 20,
    /** What the graph's own structures add to the cost of inlining a node. */
    NODE_BYTES = 256,
    /** A function's names and attributes take about this many times their size in the file once they are read. */
    GROWTH = 4
};

/** The names that the nodes of one graph, or of one call of a function, can see. */
typedef struct scope {
    name_map values;
    /** NULL for the main graph and for a function, which sees nothing of its caller. */
    struct scope *outer;
    /** Inside a function, at any depth of subgraphs: the function, and a node with the attributes of the call. */
    const Onnx__Function *function;
    const onnx_node *call;
    unsigned depth;
} scope;

typedef struct reader {
    onnx_model *model;
    /** The functions that can be inlined, by function_key. */
    name_map functions;
    size_t inlined_bytes;
    /** Stands in a function's scope for an input that the call leaves out. */
    onnx_value absent;
    /** Some value was read before it was made. */
    bool is_unsorted;
} reader;

const char *onnx_domain_name(const char *domain) {
    return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

int64_t onnx_imported_version(Onnx__OperatorSet *const *sets, size_t count, const char *domain) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(onnx_domain_name(sets[i]->domain), domain) == 0)
            return sets[i]->version;
    return 0;
}

static void bind(onnx_model *model, scope *names, const char *name, onnx_value *value) {
    model->exhausted |= name && !name_map_put(&names->values, model->memory, name, value);
}

/* A function's body is inlined once for each call, so its values cannot keep their names. */
static onnx_value *new_value(onnx_model *model, const scope *names, const char *name) {
    onnx_value *value = onnx_new_value(model, RABBET_DTYPE_UNKNOWN, ONNX_UNKNOWN_SHAPE);
    value->name = names->function ? NULL : name;
    return value;
}

static onnx_value *define(onnx_model *model, scope *names, const char *name) {
    onnx_value *value = name_map_get(&names->values, name);
    if (!value)
        bind(model, names, name, value = new_value(model, names, name));
    return value;
}

static onnx_value *resolve(reader *state, scope *names, const char *name) {
    if (!name || !name[0])
        return NULL;
    onnx_value *value = name_map_get(&names->values, name);
    while (!value && names->outer) {
        names = names->outer;
        value = name_map_get(&names->values, name);
    }
    return value == &state->absent ? NULL : value ? value : define(state->model, names, name);
}

static void set_constant(onnx_model *model, onnx_value *value, Onnx__Tensor *message) {
    onnx_tensor view = onnx_tensor_view(message);
    value->constant = onnx_checked(model, arena_copy(model->memory, &view, sizeof view));
    value->type = (onnx_type){view.dtype, message->data_type == ONNX_STRING_TYPE ? ONNX_STRINGS : 0};
    value->shape = onnx_shape_of(view.rank, view.shape);
}

/* The elements of a sparse tensor are never read, so it is known by a tensor that has its type and no data. */
static void set_sparse_constant(onnx_model *model, onnx_value *value, const Onnx__SparseTensor *sparse) {
    value->type.dtype = sparse->values ? dtype_from_onnx(sparse->values->data_type) : RABBET_DTYPE_UNKNOWN;
    value->constant = onnx_array(model, 1, sizeof *value->constant);
}

static void read_constant_node(onnx_model *model, const onnx_node *node) {
    onnx_value *value = onnx_output(node, 0);
    Onnx__Attribute *attribute = node->attribute_count == 1 ? node->attributes[0] : NULL;
    if (!value || !attribute || !attribute->name)
        return;
    if (attribute->t) {
        set_constant(model, value, attribute->t);
        return;
    }
    if (attribute->sparse_tensor)
        set_sparse_constant(model, value, attribute->sparse_tensor);
    if (text_find_word("value_string value_strings", attribute->name))
        value->type.form = ONNX_STRINGS;
    bool is_float = text_find_word("value_float value_floats", attribute->name);
    if (!is_float && !text_find_word("value_int value_ints", attribute->name))
        return;
    bool is_list = text_ends_with(attribute->name, "s");
    int64_t count = !is_list ? 1 : (int64_t)(is_float ? attribute->n_floats : attribute->n_ints);
    rabbet_tensor elements = {.dtype = is_float ? RABBET_FLOAT32 : RABBET_INT64,
                              .data = is_float ? (void *)(is_list ? attribute->floats : &attribute->f)
                                               : (void *)(is_list ? attribute->ints : &attribute->i),
                              .byte_size = (size_t)count * (is_float ? sizeof(float) : sizeof(int64_t)),
                              .rank = is_list,
                              .shape = onnx_checked(model, arena_copy(model->memory, &count, sizeof count))};
    Onnx__Tensor *message = onnx_array(model, 1, sizeof *message);
    if (!message)
        return;
    *message = onnx_tensor_message(&elements);
    set_constant(model, value, message);
}

/* Inside a function, an attribute may refer to one of the call's. If the call lacks that and the function has no
 * default for it, the node lacks the attribute too. */
static void read_attributes(onnx_model *model, const scope *names, const Onnx__Node *message, onnx_node *node) {
    for (size_t i = 0; i < message->n_attribute; i++) {
        Onnx__Attribute *attribute = message->attribute[i];
        const char *reference = names->function ? attribute->ref_attr_name : NULL;
        if (!reference || !reference[0]) {
            onnx_add_attribute(model, node, attribute);
            continue;
        }
        const Onnx__Attribute *given = onnx_attribute_message(names->call, reference);
        for (size_t j = 0; !given && j < names->function->n_attribute_proto; j++)
            if (text_equal(names->function->attribute_proto[j]->name, reference))
                given = names->function->attribute_proto[j];
        Onnx__Attribute *copy = given ? onnx_checked(model, arena_copy(model->memory, given, sizeof *given)) : NULL;
        if (copy) {
            copy->name = attribute->name;
            onnx_add_attribute(model, node, copy);
        }
    }
}

static void read_graph(reader *state, scope *names, const Onnx__Graph *message, onnx_graph *graph);
static void read_nodes(reader *state, scope *names, Onnx__Node *const *messages, size_t count);

static void read_subgraphs(reader *state, scope *names, onnx_node *node) {
    onnx_model *model = state->model;
    onnx_graph **link = &node->subgraphs;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        for (size_t j = 0; j < (attribute->g ? 1 : attribute->n_graphs); j++) {
            onnx_graph *graph = onnx_array(model, 1, sizeof *graph);
            onnx_node *exit = onnx_array(model, 1, sizeof *exit);
            if (!graph || !exit)
                return;
            *exit = (onnx_node){.domain = "", .op_type = "", .origin = "", .graph = graph};
            *graph = (onnx_graph){.first = exit, .exit = exit, .owner = node, .attribute = attribute->name};
            *link = graph;
            link = &graph->sibling;
            scope inner = {.outer = names, .function = names->function, .call = names->call, .depth = names->depth + 1};
            read_graph(state, &inner, attribute->g ? attribute->g : attribute->graphs[j], graph);
        }
    }
    model->cursor = node->next;
}

/* A name that two nodes define is an error for the vendor to report, so the second node is kept as well. */
static void add_output(reader *state, scope *names, onnx_node *node, const char *name) {
    onnx_value *value = name[0] ? define(state->model, names, name) : NULL;
    if (value && (value->producer || value->constant || value->is_input || value == &state->absent)) {
        value = new_value(state->model, names, name);
        node->is_pinned = true;
    }
    state->is_unsorted |= value && value->uses;
    onnx_add_output(state->model, node, value);
}

static const char *function_key(onnx_model *model, const char *domain, const char *name, const char *overload) {
    return onnx_checked(model, arena_format(model->memory, "%s:%s:%s", domain ? domain : "", name ? name : "",
                                            overload ? overload : ""));
}

static bool inline_call(reader *state, scope *names, const Onnx__Node *message) {
    onnx_model *model = state->model;
    const Onnx__Function *function =
        state->functions.count
            ? name_map_get(&state->functions, function_key(model, message->domain, message->op_type, message->overload))
            : NULL;
    if (!function || names->depth >= DEEPEST_INLINING || state->inlined_bytes > MOST_INLINED_BYTES ||
        message->n_input > function->n_input || message->n_output > function->n_output)
        return false;
    onnx_node call = {0};
    read_attributes(model, names, message, &call);
    for (size_t i = 0; i < call.attribute_count; i++) {
        const Onnx__Attribute *attribute = call.attributes[i];
        /* A graph that is passed to a function reads the names of the caller. */
        if (attribute->g || attribute->n_graphs)
            return false;
    }
    state->inlined_bytes += GROWTH * protobuf_c_message_get_packed_size(&function->base);
    scope body = {.function = function, .call = &call, .depth = names->depth + 1};
    for (size_t i = 0; i < function->n_input; i++) {
        onnx_value *given = i < message->n_input ? resolve(state, names, message->input[i]) : NULL;
        bind(model, &body, function->input[i], given ? given : &state->absent);
    }
    for (size_t i = 0; i < message->n_output; i++)
        if (message->output[i][0] && !name_map_get(&body.values, function->output[i]))
            bind(model, &body, function->output[i], define(model, names, message->output[i]));
    const char *origin = model->origin;
    read_nodes(state, &body, function->node, function->n_node);
    model->origin = origin;
    /* An output that repeats an input or another output needs a node to make it. */
    for (size_t i = 0; i < message->n_output; i++) {
        onnx_value *result = resolve(state, &body, function->output[i]);
        if (message->output[i][0] && result != define(model, names, message->output[i]))
            add_output(state, names, onnx_add_node(model, "", "Identity", &result, 1), message->output[i]);
    }
    return true;
}

static void read_node(reader *state, scope *names, const Onnx__Node *message) {
    onnx_model *model = state->model;
    if (!names->function)
        model->origin = message->name ? message->name : "";
    else
        state->inlined_bytes += NODE_BYTES * (1 + message->n_output);
    if (inline_call(state, names, message))
        return;
    onnx_node *node =
        onnx_add_node(model, onnx_domain_name(message->domain), message->op_type ? message->op_type : "", NULL, 0);
    if (model->exhausted)
        return;
    node->message = message;
    node->name = names->function ? NULL : model->origin;
    /* An unknown operator may be there for its side effects. */
    node->is_pinned = !node->definition;
    for (size_t i = 0; i < message->n_input; i++)
        onnx_set_input(model, node, i, resolve(state, names, message->input[i]));
    read_attributes(model, names, message, node);
    /* A tensor that the call passes as an attribute is written once for every node that takes it. */
    for (size_t i = 0; names->function && i < node->attribute_count; i++) {
        const Onnx__Attribute *attribute = node->attributes[i];
        state->inlined_bytes += attribute->g ? 0 : protobuf_c_message_get_packed_size(&attribute->base);
    }
    read_subgraphs(state, names, node);
    for (size_t i = 0; i < message->n_output; i++)
        add_output(state, names, node, message->output[i]);
    if (onnx_is(node, "", "Constant"))
        read_constant_node(model, node);
}

/* Runtimes take nodes in any order, so every output is defined before any input is resolved. */
static void read_nodes(reader *state, scope *names, Onnx__Node *const *messages, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < messages[i]->n_output; j++)
            if (messages[i]->output[j][0])
                define(state->model, names, messages[i]->output[j]);
    for (size_t i = 0; i < count && !state->model->exhausted; i++)
        read_node(state, names, messages[i]);
}

/* A value may be declared twice. Its declaration as a port wins over one in value_info, unless that has no type. */
static void declare(const scope *names, Onnx__ValueInfo *declaration) {
    onnx_value *value = name_map_get(&names->values, declaration->name);
    const Onnx__ValueInfo *earlier = value ? value->declaration : NULL;
    if (value && (!earlier || (!earlier->type && !value->is_input)))
        value->declaration = declaration;
}

static void read_graph(reader *state, scope *names, const Onnx__Graph *message, onnx_graph *graph) {
    onnx_model *model = state->model;
    graph->message = message;
    for (size_t i = 0; i < message->n_input; i++) {
        onnx_value *input = define(model, names, message->input[i]->name);
        input->is_input = true;
        input->declaration = message->input[i];
        onnx_type_read(message->input[i]->type, &input->type, &input->shape);
        onnx_values_append(model, &graph->inputs, input);
    }
    for (size_t i = 0; i < message->n_initializer; i++) {
        onnx_value *weight = define(model, names, message->initializer[i]->name);
        if (!weight->constant)
            onnx_values_append(model, &graph->initializers, weight);
        set_constant(model, weight, message->initializer[i]);
    }
    for (size_t i = 0; i < message->n_sparse_initializer; i++) {
        const Onnx__SparseTensor *sparse = message->sparse_initializer[i];
        onnx_value *weight = define(model, names, sparse->values ? sparse->values->name : NULL);
        weight->name = sparse->values ? sparse->values->name : NULL;
        if (!weight->constant)
            set_sparse_constant(model, weight, sparse);
    }
    model->cursor = graph->exit;
    read_nodes(state, names, message->node, message->n_node);
    for (size_t i = 0; i < message->n_output; i++) {
        declare(names, message->output[i]);
        onnx_set_input(model, graph->exit, i, resolve(state, names, message->output[i]->name));
    }
    for (size_t i = 0; i < message->n_value_info; i++)
        declare(names, message->value_info[i]);
}

/* A vendor has kernels for the operators of its own domains, and a body for other operator sets would change its
 * meaning in the model's. */
static bool can_inline(const Onnx__Model *message, const Onnx__Function *function) {
    const char *domain = onnx_domain_name(function->domain);
    bool can = domain[0] && strcmp(domain, ONNX_MICROSOFT) != 0;
    for (size_t i = 0; can && i < function->n_opset_import; i++)
        can = function->opset_import[i]->version ==
              onnx_imported_version(message->opset_import, message->n_opset_import,
                                    onnx_domain_name(function->opset_import[i]->domain));
    return can;
}

rabbet_status onnx_read(mapping file, arena *memory, onnx_model **out_model, rabbet_error *error) {
    ProtobufCMessage *unpacked;
    rabbet_status status = onnx_unpack(&onnx__model__descriptor, file, memory, &unpacked, error);
    if (status == RABBET_CORRUPT_DATA)
        return fail(error, RABBET_CORRUPT_MODEL, "%s", error ? error->message : "");
    TRY(status);
    Onnx__Model *message = (Onnx__Model *)unpacked;
    if (!message->graph || !message->n_opset_import)
        return fail(error, RABBET_CORRUPT_MODEL, "the file has no %s: it is cut short, or is not an ONNX model",
                    message->graph ? "operator sets" : "graph");
    onnx_model *model = *out_model = arena_array(memory, 1, sizeof *model);
    if (!model)
        return fail_memory(error);
    onnx_model_begin(model, memory);
    model->message = message;
    model->producer = message->producer_name;
    model->opset = onnx_imported_version(message->opset_import, message->n_opset_import, "");
    reader state = {.model = model};
    for (size_t i = 0; i < message->n_functions; i++) {
        const Onnx__Function *function = message->functions[i];
        const char *key = function_key(model, function->domain, function->name, function->overload);
        if (key && can_inline(message, function))
            model->exhausted |= !name_map_put(&state.functions, memory, key, function);
    }
    read_graph(&state, &(scope){0}, message->graph, model->graph);
    if (state.is_unsorted)
        onnx_sort(model);
    onnx_seek(model, model->graph->exit, "");
    model->changed = false;
    return model->exhausted ? fail_memory(error) : RABBET_OK;
}

rabbet_status onnx_read_header(const onnx_model *model, onnx_header *out_header, rabbet_error *error) {
    const Onnx__Model *message = model->message;
    rabbet_option *pairs = arena_array(model->memory, message->n_metadata_props, sizeof *pairs);
    if (!pairs)
        return fail_memory(error);
    for (size_t i = 0; i < message->n_metadata_props; i++)
        pairs[i] = (rabbet_option){message->metadata_props[i]->key, message->metadata_props[i]->value};
    *out_header = (onnx_header){.metadata = {.producer = message->producer_name,
                                             .domain = message->domain,
                                             .description = message->doc_string,
                                             .graph_name = message->graph->name,
                                             .graph_description = message->graph->doc_string,
                                             .version = message->model_version,
                                             .has_version = message->has_model_version,
                                             .pairs = pairs,
                                             .pair_count = message->n_metadata_props},
                                .producer_version = message->producer_version,
                                .node_count = message->graph->n_node};
    return RABBET_OK;
}
