/* Describing a TFLite model. Each signature is an entry; a model without any has its first subgraph as one. */
#include "base/checked.h"
#include "base/error.h"
#include "base/name_map.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/impostor.h"
#include "formats/tflite/tflite.h"

#include <math.h>

enum {
    CODE_CUSTOM = 1,
    BUILTIN_EMBEDDING_LOOKUP = 7,
    BUILTIN_CUSTOM = 32,
    BUILTIN_GATHER = 36,
    OPERATOR_OPTIONS = 4,
    BUILTIN_VAR_HANDLE = 142,
    BUILTIN_DYNAMIC_UPDATE_SLICE = 151
};

typedef struct operator_code {
    uint32_t builtin;
    size_t uses;
} operator_code;

typedef struct tensor_facts {
    /** By operators, and as an output of the graph. */
    size_t reads;
    /** As an input of the graph, or by an operator. */
    bool written;
    /** For the operand of an update: the result. Otherwise -1. */
    int64_t updated_to;
    /** The tensor whose values it has in another shape or type, or NULL. */
    struct tensor_facts *same_as;
    /** The rows of the smallest table that it indexes, or 0. */
    int64_t table_size;
    /** The name of the output that it is in the entry being read, or NULL. */
    const char *output;
} tensor_facts;

typedef struct subgraph {
    flat_table table;
    flat_vector tensors;
    tensor_facts *facts;
} subgraph;

typedef struct reader {
    flatbuffer buffer;
    arena *memory;
    arena scratch;
    description *model;
    flat_vector buffers;
    operator_code *codes;
    size_t code_count;
    subgraph *graphs;
    size_t graph_count;
    bool has_variables;
    unsigned rounding;
} reader;

/** A signature's inputs or outputs, or a subgraph's own. */
typedef struct port_source {
    const subgraph *graph;
    tflite_ports ports;
    const char *role;
} port_source;

static bool matches(mapping file) {
    return file_has_magic(file, 4, TFLITE_MAGIC);
}

/* An index out of range is damage, and gets facts that nobody reads. */
static tensor_facts *facts_of(const subgraph *graph, int64_t tensor) {
    bool valid = tensor >= 0 && (uint64_t)tensor < graph->tensors.count;
    graph->tensors.buffer->damaged |= !valid;
    return &graph->facts[valid ? (size_t)tensor : graph->tensors.count];
}

/* A lookup has its indices first, and a gather has them second and names its axis. Only a constant's shape is sure. */
static void note_table(const reader *state, const subgraph *graph, flat_table node, bool is_gather) {
    flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4);
    if (inputs.count < 2 || flat_integer_at(inputs, !is_gather) < 0)
        return;
    flat_table table = flat_table_at(graph->tensors, (size_t)flat_integer_at(inputs, !is_gather));
    flat_vector shape = flat_numbers(table, TFLITE_TENSOR_SHAPE, 4);
    uint64_t axis = is_gather ? flat_scalar(flat_child(node, OPERATOR_OPTIONS), 0, 4) : 0;
    uint64_t buffer = flat_scalar(table, TFLITE_TENSOR_BUFFER, 4);
    tensor_facts *indices = facts_of(graph, flat_integer_at(inputs, is_gather));
    indices = indices->same_as ? indices->same_as : indices;
    if (axis >= shape.count || buffer >= state->buffers.count ||
        !tflite_buffer_bytes(flat_table_at(state->buffers, buffer)).size)
        return;
    int64_t size = flat_integer_at(shape, axis);
    indices->table_size = indices->table_size > 0 && indices->table_size < size ? indices->table_size : size;
}

/* A float model whose weights alone are bytes still rounds its activations to multiply with them. */
static unsigned rounding_of(flat_table tensor) {
    rabbet_dtype dtype = tflite_tensor_dtype(tensor);
    bool has_scales =
        flat_numbers(flat_child(tensor, TFLITE_TENSOR_QUANTIZATION), TFLITE_QUANTIZATION_SCALES, sizeof(float)).count;
    return dtype == RABBET_FLOAT16                 ? ROUNDS_WEIGHTS
           : has_scales && dtype != RABBET_FLOAT32 ? ROUNDS_WEIGHTS | ROUNDS_ACTIVATIONS
                                                   : 0;
}

static void read_operator(reader *state, const subgraph *graph, flat_table node) {
    uint64_t code = flat_scalar(node, TFLITE_OPERATOR_CODE, 4);
    state->buffer.damaged |= code >= state->code_count;
    if (state->buffer.damaged)
        return;
    state->codes[code].uses++;
    state->has_variables |= state->codes[code].builtin == BUILTIN_VAR_HANDLE;
    flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4);
    flat_vector outputs = flat_numbers(node, TFLITE_OPERATOR_OUTPUTS, 4);
    for (size_t i = 0; i < inputs.count && !state->buffer.damaged; i++)
        if (flat_integer_at(inputs, i) >= 0)
            facts_of(graph, flat_integer_at(inputs, i))->reads++;
    for (size_t i = 0; i < outputs.count && !state->buffer.damaged; i++)
        if (flat_integer_at(outputs, i) >= 0)
            facts_of(graph, flat_integer_at(outputs, i))->written = true;
    const char *name = tflite_operator_name(state->codes[code].builtin);
    if (name && inputs.count && outputs.count && text_find_word("CAST EXPAND_DIMS RESHAPE SQUEEZE TRANSPOSE", name)) {
        tensor_facts *source = facts_of(graph, flat_integer_at(inputs, 0));
        facts_of(graph, flat_integer_at(outputs, 0))->same_as = source->same_as ? source->same_as : source;
    }
    if (state->codes[code].builtin == BUILTIN_GATHER || state->codes[code].builtin == BUILTIN_EMBEDDING_LOOKUP)
        note_table(state, graph, node, state->codes[code].builtin == BUILTIN_GATHER);
    if (state->codes[code].builtin == BUILTIN_DYNAMIC_UPDATE_SLICE)
        facts_of(graph, flat_integer_at(inputs, 0))->updated_to = flat_integer_at(outputs, 0);
}

static rabbet_status read_subgraph(reader *state, flat_table table, subgraph *graph, rabbet_error *error) {
    *graph = (subgraph){table, flat_offsets(table, TFLITE_GRAPH_TENSORS), NULL};
    graph->facts = arena_array(&state->scratch, graph->tensors.count + 1, sizeof *graph->facts);
    if (!graph->facts)
        return fail_memory(error);
    for (size_t i = 0; i < graph->tensors.count; i++) {
        graph->facts[i].updated_to = -1;
        state->rounding |= rounding_of(flat_table_at(graph->tensors, i));
        state->has_variables |= flat_scalar(flat_table_at(graph->tensors, i), TFLITE_TENSOR_IS_VARIABLE, 1) != 0;
    }
    flat_vector operators = flat_offsets(table, TFLITE_GRAPH_OPERATORS);
    for (size_t i = 0; i < operators.count; i++)
        read_operator(state, graph, flat_table_at(operators, i));
    state->model->node_count += operators.count;
    flat_vector inputs = flat_numbers(table, TFLITE_GRAPH_INPUTS, 4);
    for (size_t i = 0; i < inputs.count && !state->buffer.damaged; i++)
        facts_of(graph, flat_integer_at(inputs, i))->written = true;
    flat_vector outputs = flat_numbers(table, TFLITE_GRAPH_OUTPUTS, 4);
    for (size_t i = 0; i < outputs.count && !state->buffer.damaged; i++)
        facts_of(graph, flat_integer_at(outputs, i))->reads++;
    return RABBET_OK;
}

static rabbet_status read_graphs(reader *state, flat_table root, rabbet_error *error) {
    flat_vector codes = flat_offsets(root, TFLITE_MODEL_CODES);
    flat_vector graphs = flat_offsets(root, TFLITE_MODEL_SUBGRAPHS);
    state->codes = arena_array(&state->scratch, codes.count, sizeof *state->codes);
    state->graphs = arena_array(&state->scratch, graphs.count, sizeof *state->graphs);
    if (!state->codes || !state->graphs)
        return fail_memory(error);
    for (; state->code_count < codes.count; state->code_count++)
        state->codes[state->code_count].builtin = tflite_builtin(flat_table_at(codes, state->code_count));
    for (; state->graph_count < graphs.count; state->graph_count++)
        TRY(read_subgraph(state, flat_table_at(graphs, state->graph_count), &state->graphs[state->graph_count], error));
    for (size_t i = 0; i < codes.count; i++) {
        uint32_t builtin = state->codes[i].builtin;
        const char *name = builtin == BUILTIN_CUSTOM       ? arena_format(state->memory, "custom: %s",
                                                                          flat_string(flat_table_at(codes, i), CODE_CUSTOM))
                           : tflite_operator_name(builtin) ? tflite_operator_name(builtin)
                                                           : arena_format(state->memory, "built-in %u", builtin);
        if (state->codes[i].uses)
            TRY(description_add_operator(state->model, state->memory, name, state->codes[i].uses, error));
    }
    return RABBET_OK;
}

/* Converters leave a scale of 0 on tensors that are not quantised. */
static rabbet_status read_quantization(reader *state, flat_table tensor, port *target, rabbet_error *error) {
    flat_table quantization = flat_child(tensor, TFLITE_TENSOR_QUANTIZATION);
    flat_vector scales = flat_numbers(quantization, TFLITE_QUANTIZATION_SCALES, 4);
    flat_vector zero_points = flat_numbers(quantization, TFLITE_QUANTIZATION_ZERO_POINTS, 8);
    size_t axis = scales.count > 1 ? flat_scalar(quantization, TFLITE_QUANTIZATION_AXIS, 4) : 0;
    rabbet_dtype dtype = target->info.dtype;
    if (!scales.count || (dtype != RABBET_INT8 && dtype != RABBET_UINT8 && dtype != RABBET_INT16) ||
        (scales.count == 1 && flat_float_at(scales, 0) == 0))
        return RABBET_OK;
    if (scales.count > 1 && (axis >= target->info.rank || target->shape[axis] != (int64_t)scales.count))
        return fail(error, RABBET_CORRUPT_MODEL, "'%s' has %zu scales, which do not fit its shape", target->info.name,
                    scales.count);
    TRY(port_set_channels(target, state->memory, scales.count, axis, error));
    for (size_t i = 0; i < scales.count; i++) {
        int64_t zero_point = zero_points.count ? flat_integer_at(zero_points, zero_points.count > 1 ? i : 0) : 0;
        target->scales[i] = flat_float_at(scales, i);
        target->zero_points[i] = (int32_t)zero_point;
        if (!isfinite(target->scales[i]) || target->scales[i] <= 0 || zero_point < INT16_MIN || zero_point > INT16_MAX)
            return fail(error, RABBET_CORRUPT_MODEL, "the scale or zero point of '%s' is not valid", target->info.name);
    }
    return RABBET_OK;
}

/* Tensors need not have names, nor different ones. */
static const char *choose_name(reader *state, const port_source *source, size_t position, flat_table tensor,
                               name_map *taken) {
    const char *name = tflite_port_name(source->ports, position, tensor);
    while (name && (!name[0] || name_map_get(taken, name)))
        name = arena_format(&state->scratch, "%s_%zu", name[0] ? name : source->role, position);
    return name && name_map_add(taken, &state->scratch, name) ? name : NULL;
}

static rabbet_status add_ports(reader *state, signature *entry, const port_source *source, port_list *list,
                               rabbet_error *error) {
    name_map taken = {0};
    for (size_t i = 0; i < source->ports.items.count && !state->buffer.damaged; i++) {
        flat_table tensor = flat_table_at(source->graph->tensors, (size_t)tflite_port_tensor(source->ports, i));
        flat_vector shape = flat_numbers(tensor, TFLITE_TENSOR_SHAPE_SIGNATURE, 4);
        if (!shape.count)
            shape = flat_numbers(tensor, TFLITE_TENSOR_SHAPE, 4);
        const char *name = choose_name(state, source, i, tensor, &taken);
        if (!name)
            return fail_memory(error);
        port *added;
        TRY(port_list_add(list, state->memory, name, tflite_tensor_dtype(tensor), shape.count, &added, error));
        for (size_t axis = 0; axis < shape.count; axis++)
            TRY(port_set_dimension(added, state->memory, axis, flat_integer_at(shape, axis), NULL, error));
        TRY(read_quantization(state, tensor, added, error));
        added->table_size = facts_of(source->graph, tflite_port_tensor(source->ports, i))->table_size;
        if (!added->info.dtype)
            TRY(signature_add_obstacle(entry, state->memory, name, "a string or a resource", error));
    }
    return RABBET_OK;
}

/* DYNAMIC_UPDATE_SLICE, which writes a decoder's caches, skips its copy when operand and result are one buffer. */
static rabbet_status note_sharing(reader *state, signature *entry, const port_source *inputs,
                                  const port_source *outputs, rabbet_error *error) {
    const subgraph *graph = inputs->graph;
    for (size_t i = 0; i < entry->outputs.count; i++)
        facts_of(graph, tflite_port_tensor(outputs->ports, i))->output = entry->outputs.ports[i]->name;
    for (size_t i = 0; i < entry->inputs.count; i++) {
        const tensor_facts *facts = facts_of(graph, tflite_port_tensor(inputs->ports, i));
        const char *output =
            facts->reads == 1 && facts->updated_to >= 0 ? facts_of(graph, facts->updated_to)->output : NULL;
        if (output)
            TRY(port_set_sharing(port_at(&entry->inputs, i), state->memory, SHARING_OVERWRITES, output, error));
    }
    for (size_t i = 0; i < entry->outputs.count; i++)
        facts_of(graph, tflite_port_tensor(outputs->ports, i))->output = NULL;
    return RABBET_OK;
}

static bool needs_no_writer(const reader *state, flat_table tensor, const rabbet_port *output) {
    uint64_t buffer = flat_scalar(tensor, TFLITE_TENSOR_BUFFER, 4);
    for (size_t axis = 0; axis < output->rank; axis++)
        if (output->shape[axis] == 0)
            return true;
    return flat_scalar(tensor, TFLITE_TENSOR_IS_VARIABLE, 1) ||
           (buffer < state->buffers.count && tflite_buffer_bytes(flat_table_at(state->buffers, buffer)).size);
}

/* LiteRT runs such a graph with no error, and the output is whatever its memory held. */
static rabbet_status note_unwritten(reader *state, signature *entry, const port_source *outputs, rabbet_error *error) {
    for (size_t i = 0; i < entry->outputs.count && !entry->obstacle; i++) {
        int64_t tensor = tflite_port_tensor(outputs->ports, i);
        const rabbet_port *output = entry->outputs.ports[i];
        if (facts_of(outputs->graph, tensor)->written ||
            needs_no_writer(state, flat_table_at(outputs->graph->tensors, (size_t)tensor), output))
            continue;
        entry->obstacle = arena_format(state->memory, "no operator writes the output '%s'", output->name);
        if (!entry->obstacle)
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status add_entry(reader *state, flat_table root, flat_table definition, rabbet_error *error) {
    uint64_t index = flat_scalar(definition, TFLITE_SIGNATURE_GRAPH, 4);
    state->buffer.damaged |= index >= state->graph_count;
    if (state->buffer.damaged)
        return RABBET_OK;
    const subgraph *graph = &state->graphs[index];
    port_source inputs = {graph, tflite_ports_of(definition, graph->table, TFLITE_INPUTS), "input"};
    port_source outputs = {graph, tflite_ports_of(definition, graph->table, TFLITE_OUTPUTS), "output"};
    signature *entry;
    TRY(description_add_entry(state->model, state->memory, flat_string(definition, TFLITE_SIGNATURE_KEY), &entry,
                              error));
    entry->has_variables = state->has_variables;
    entry->rounding = state->rounding;
    entry->resizable = true;
    if (flat_offsets(root, TFLITE_MODEL_EXTERNAL_BUFFERS).count)
        entry->obstacle = "the model keeps weights in other files; export it with its weights inside";
    TRY(add_ports(state, entry, &inputs, &entry->inputs, error));
    TRY(add_ports(state, entry, &outputs, &entry->outputs, error));
    TRY(note_unwritten(state, entry, &outputs, error));
    return note_sharing(state, entry, &inputs, &outputs, error);
}

static rabbet_status read_model(reader *state, mapping file, rabbet_error *error) {
    flat_table root = flat_root(&state->buffer, file);
    const char *producer = flat_string(root, TFLITE_MODEL_DESCRIPTION);
    state->model->producer = producer[0] ? arena_string(state->memory, producer) : NULL;
    state->buffers = flat_offsets(root, TFLITE_MODEL_BUFFERS);
    for (size_t i = 0; i < state->buffers.count; i++)
        tflite_buffer_bytes(flat_table_at(state->buffers, i));
    TRY(read_graphs(state, root, error));
    flat_vector signatures = flat_offsets(root, TFLITE_MODEL_SIGNATURES);
    for (size_t i = 0; i < signatures.count; i++)
        TRY(add_entry(state, root, flat_table_at(signatures, i), error));
    return signatures.count ? RABBET_OK : add_entry(state, root, (flat_table){&state->buffer, 0}, error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    reader state = {.memory = memory, .model = out};
    rabbet_status status = read_model(&state, file, error);
    arena_free(&state.scratch);
    return state.buffer.damaged ? fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged") : status;
}

const model_format tflite_format = {.name = "tflite", .matches = matches, .describe = describe};
