/* Describing an ONNX model. */
#include "formats/format.h"

#include "base/error.h"
#include "base/text.h"
#include "formats/onnx/ports.h"
#include "tensor/dtype.h"

#include <stdlib.h>
#include <string.h>

typedef struct reader {
    arena *memory;
    description *model;
    signature *ports;
} reader;

/* Writers put the fields in order, so a model starts with the tag of one of its first few. */
static bool matches(mapping file) {
    static const uint8_t first_tags[] = {0x08, 0x12, 0x1a, 0x3a, 0x42};
    return file.size && memchr(first_tags, file.bytes[0], sizeof first_tags);
}

static const char *unsupported_kind(const Onnx__Type *type) {
    if (!type)
        return NULL;
    if (type->has_sequence_type)
        return "a sequence";
    if (type->has_map_type)
        return "a map";
    if (type->has_optional_type)
        return "an optional";
    if (type->has_sparse_tensor_type || type->has_opaque_type)
        return "sparse or opaque";
    int32_t number = type->tensor_type ? type->tensor_type->elem_type : 0;
    if (number == ONNX_STRING)
        return "a tensor of strings";
    return number && !dtype_from_onnx(number) ? "of an element type newer than rabbet" : NULL;
}

const char *onnx_alias(const Onnx__ValueInfo *value) {
    for (size_t i = 0; i < value->n_metadata_props; i++)
        if (text_equal(value->metadata_props[i]->key, ONNX_ALIAS_KEY))
            return value->metadata_props[i]->value;
    return NULL;
}

static rabbet_status add_port(reader *state, port_list *list, const Onnx__ValueInfo *value, rabbet_error *error) {
    const Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    const Onnx__Shape *shape = type ? type->shape : NULL;
    port *added;
    TRY(port_list_add(list, state->memory, value->name, dtype_from_onnx(type ? type->elem_type : 0),
                      shape ? shape->n_dim : RABBET_UNKNOWN_RANK, &added, error));
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++) {
        const Onnx__Dimension *size = shape->dim[axis];
        TRY(port_set_dimension(added, state->memory, axis, size->has_dim_value ? size->dim_value : RABBET_DYNAMIC,
                               size->has_dim_value ? NULL : size->dim_param, error));
    }
    TRY(port_set_alias(added, state->memory, onnx_alias(value), error));
    const char *kind = unsupported_kind(value->type);
    if (!kind && list == &state->ports->inputs && added->info.dtype == RABBET_DTYPE_UNKNOWN)
        kind = "of no stated type";
    return kind ? entry_add_obstacle(state->ports, state->memory, value->name, kind, error) : RABBET_OK;
}

/* Older exporters list every weight as an input too. */
static rabbet_status add_ports(reader *state, const Onnx__Graph *graph, arena *scratch, rabbet_error *error) {
    const char **weights = arena_array(scratch, graph->n_initializer + graph->n_sparse_initializer, sizeof *weights);
    if (!weights)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < graph->n_initializer + graph->n_sparse_initializer; i++) {
        const Onnx__Tensor *weight = i < graph->n_initializer
                                         ? graph->initializer[i]
                                         : graph->sparse_initializer[i - graph->n_initializer]->values;
        if (weight && weight->name)
            weights[count++] = weight->name;
    }
    qsort(weights, count, sizeof *weights, text_compare);
    for (size_t i = 0; i < graph->n_input; i++)
        if (!graph->input[i]->name || !bsearch(&graph->input[i]->name, weights, count, sizeof *weights, text_compare))
            TRY(add_port(state, &state->ports->inputs, graph->input[i], error));
    for (size_t i = 0; i < graph->n_output; i++)
        TRY(add_port(state, &state->ports->outputs, graph->output[i], error));
    return RABBET_OK;
}

static rabbet_status add_external_file(ProtobufCMessage *message, void *user, rabbet_error *error) {
    reader *state = user;
    const Onnx__Tensor *tensor = (const Onnx__Tensor *)message;
    if (tensor->data_location != ONNX_EXTERNAL_LOCATION)
        return RABBET_OK;
    onnx_range range;
    TRY(onnx_external_range(tensor, &range, error));
    return description_add_file(state->model, state->memory, range.file, range.offset + range.length, error);
}

static rabbet_status read_metadata(reader *state, const Onnx__Model *model, arena *scratch, rabbet_error *error) {
    rabbet_metadata found = {.producer = model->producer_name,
                             .domain = model->domain,
                             .description = model->doc_string,
                             .graph_name = model->graph->name,
                             .graph_description = model->graph->doc_string,
                             .version = model->model_version};
    for (size_t i = 0; i < model->n_metadata_props; i++)
        TRY(metadata_add(&found, scratch, model->metadata_props[i]->key, model->metadata_props[i]->value, error));
    return metadata_copy(&found, state->memory, &state->model->metadata, error);
}

static rabbet_status read_model(reader *state, mapping file, arena *scratch, rabbet_error *error) {
    ProtobufCMessage *message;
    rabbet_status status = onnx_unpack(&onnx__model__descriptor, file, scratch, &message, error);
    if (status == RABBET_CORRUPT_DATA)
        return fail(error, RABBET_CORRUPT_MODEL, "%s", error ? error->message : "");
    TRY(status);
    const Onnx__Model *model = (const Onnx__Model *)message;
    if (!model->graph || !model->n_opset_import)
        return fail(error, RABBET_CORRUPT_MODEL, "the file has no %s: it is cut short, or is not an ONNX model",
                    model->graph ? "operator sets" : "graph");
    state->model->node_count = model->graph->n_node;
    const char *version = model->producer_version ? model->producer_version : "";
    if (model->producer_name && model->producer_name[0])
        state->model->producer =
            arena_format(state->memory, "%s%s%s", model->producer_name, version[0] ? " " : "", version);
    onnx_index index;
    TRY(read_metadata(state, model, scratch, error));
    TRY(add_ports(state, model->graph, scratch, error));
    TRY(onnx_index_build(model->graph, scratch, &index, error));
    TRY(onnx_annotate_ports(&index, state->ports, state->memory, error));
    return onnx_visit(message, &onnx__tensor__descriptor, add_external_file, state, error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    signature *ports;
    TRY(description_add_entry(out, memory, NULL, &ports, error));
    arena scratch = {0};
    rabbet_status status = read_model(&(reader){memory, out, ports}, file, &scratch, error);
    arena_free(&scratch);
    return status;
}

const model_format onnx_format = {.name = "onnx", .matches = matches, .describe = describe};
