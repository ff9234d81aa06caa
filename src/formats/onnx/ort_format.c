/* Describing a model in ONNX Runtime's own format, a FlatBuffer. */
#include "formats/format.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/flatbuffer.h"
#include "formats/impostor.h"
#include "tensor/dtype.h"

#include <stdlib.h>

/* Slots of the tables, and the values of two enumerations. */
enum {
    SESSION_VERSION = 0,
    SESSION_MODEL = 1,
    MODEL_PRODUCER = 2,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_GRAPH_DESCRIPTION = 8,
    MODEL_PAIRS = 9,
    PAIR_KEY = 0,
    PAIR_VALUE = 1
};
enum {
    GRAPH_INITIALIZERS = 0,
    GRAPH_VALUES = 1,
    GRAPH_NODES = 2,
    GRAPH_INPUTS = 5,
    GRAPH_OUTPUTS = 6
};
enum {
    ANY_NAME = 0,
    VALUE_TYPE = 2,
    TYPE_KIND = 1,
    TYPE_DETAIL = 2,
    TENSOR_ELEMENT = 0,
    TENSOR_SHAPE = 1
};
enum {
    SHAPE_DIMENSIONS = 0,
    DIMENSION_SIZE = 0,
    SIZE_KIND = 0,
    SIZE_NUMBER = 1,
    SIZE_SYMBOL = 2
};
enum {
    KIND_TENSOR = 1,
    KIND_NUMBER = 1
};

typedef struct named_table {
    const char *name;
    flat_table table;
} named_table;

typedef struct table_index {
    named_table *items;
    size_t count;
} table_index;

typedef struct reader {
    arena *memory;
    description *model;
    signature *ports;
    table_index values;
    table_index weights;
} reader;

static bool matches(mapping file) {
    return file_has_magic(file, 4, "ORTM");
}

static rabbet_status index_tables(flat_vector tables, arena *memory, table_index *out_index, rabbet_error *error) {
    named_table *items = arena_array(memory, tables.count, sizeof *items);
    if (!items)
        return fail_memory(error);
    for (size_t i = 0; i < tables.count; i++) {
        items[i].table = flat_table_at(tables, i);
        items[i].name = flat_string(items[i].table, ANY_NAME);
    }
    qsort(items, tables.count, sizeof *items, text_compare);
    *out_index = (table_index){items, tables.count};
    return RABBET_OK;
}

static const named_table *find_table(const table_index *index, const char *name) {
    return bsearch(&name, index->items, index->count, sizeof *index->items, text_compare);
}

static rabbet_status add_port(reader *state, port_list *list, const char *name, rabbet_error *error) {
    const named_table *value = find_table(&state->values, name);
    if (!value)
        return fail(error, RABBET_CORRUPT_MODEL, "the graph does not describe '%.200s'", name);
    flat_table type = flat_child(value->table, VALUE_TYPE);
    flat_table tensor =
        flat_scalar(type, TYPE_KIND, 1) == KIND_TENSOR ? flat_child(type, TYPE_DETAIL) : (flat_table){type.buffer, 0};
    flat_table shape = flat_child(tensor, TENSOR_SHAPE);
    flat_vector dimensions = flat_offsets(shape, SHAPE_DIMENSIONS);
    rabbet_dtype dtype = dtype_from_onnx((int64_t)flat_scalar(tensor, TENSOR_ELEMENT, 4));
    port *added;
    TRY(port_list_add(list, state->memory, name, dtype, shape.position ? dimensions.count : RABBET_UNKNOWN_RANK, &added,
                      error));
    for (size_t axis = 0; axis < dimensions.count; axis++) {
        flat_table size = flat_child(flat_table_at(dimensions, axis), DIMENSION_SIZE);
        bool known = flat_scalar(size, SIZE_KIND, 1) == KIND_NUMBER;
        TRY(port_set_dimension(added, state->memory, axis,
                               known ? (int64_t)flat_scalar(size, SIZE_NUMBER, 8) : RABBET_DYNAMIC,
                               known ? NULL : flat_string(size, SIZE_SYMBOL), error));
    }
    return dtype ? RABBET_OK : signature_add_obstacle(state->ports, state->memory, name, "of another kind", error);
}

static rabbet_status read_graph(reader *state, flat_table graph, rabbet_error *error) {
    TRY(description_add_entry(state->model, state->memory, NULL, &state->ports, error));
    TRY(index_tables(flat_offsets(graph, GRAPH_VALUES), state->memory, &state->values, error));
    TRY(index_tables(flat_offsets(graph, GRAPH_INITIALIZERS), state->memory, &state->weights, error));
    state->model->node_count = flat_offsets(graph, GRAPH_NODES).count;
    flat_vector inputs = flat_offsets(graph, GRAPH_INPUTS);
    for (size_t i = 0; i < inputs.count; i++) {
        const char *name = flat_string_at(inputs, i);
        if (!find_table(&state->weights, name))
            TRY(add_port(state, &state->ports->inputs, name, error));
    }
    flat_vector outputs = flat_offsets(graph, GRAPH_OUTPUTS);
    for (size_t i = 0; i < outputs.count; i++)
        TRY(add_port(state, &state->ports->outputs, flat_string_at(outputs, i), error));
    return RABBET_OK;
}

static rabbet_status read_metadata(flat_table model, arena *memory, rabbet_metadata *out_metadata,
                                   rabbet_error *error) {
    int64_t version = (int64_t)flat_scalar(model, MODEL_VERSION, 8);
    rabbet_metadata found = {.producer = flat_string(model, MODEL_PRODUCER),
                             .domain = flat_string(model, MODEL_DOMAIN),
                             .description = flat_string(model, MODEL_DESCRIPTION),
                             .graph_description = flat_string(model, MODEL_GRAPH_DESCRIPTION),
                             /* The vendor writes the largest number for a model that has none. */
                             .version = version == INT64_MAX ? 0 : version,
                             .has_version = version != INT64_MAX};
    flat_vector pairs = flat_offsets(model, MODEL_PAIRS);
    for (size_t i = 0; i < pairs.count; i++) {
        flat_table pair = flat_table_at(pairs, i);
        TRY(metadata_add(&found, memory, flat_string(pair, PAIR_KEY), flat_string(pair, PAIR_VALUE), error));
    }
    return metadata_copy(&found, memory, out_metadata, error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    flatbuffer buffer;
    flat_table session = flat_root(&buffer, file);
    /* The version is the last thing in the file, so reading it finds a cut in the parts that are not read. */
    flat_string(session, SESSION_VERSION);
    flat_table model = flat_child(session, SESSION_MODEL);
    flat_table graph = flat_child(model, MODEL_GRAPH);
    const char *producer = flat_string(model, MODEL_PRODUCER);
    out->producer = producer[0] ? arena_string(memory, producer) : NULL;
    rabbet_status status = read_graph(&(reader){.memory = memory, .model = out}, graph, error);
    if (status == RABBET_OK)
        status = read_metadata(model, memory, &out->metadata, error);
    if (buffer.damaged || !graph.position)
        return fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged");
    return status;
}

const model_format ort_format = {.name = "ort", .matches = matches, .describe = describe};
