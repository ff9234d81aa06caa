/* Describing an ONNX model. */
#include "formats/format.h"

#include "base/error.h"
#include "formats/onnx/ports.h"
#include "onnx/file.h"

#include <string.h>

typedef struct reader {
    arena *memory;
    description *described;
} reader;

/* Writers put the fields in order, so a model starts with the tag of one of its first few. */
static bool matches(mapping file) {
    static const uint8_t first_tags[] = {0x08, 0x12, 0x1a, 0x3a, 0x42};
    return file.size && memchr(first_tags, file.bytes[0], sizeof first_tags);
}

static rabbet_status add_external_file(const onnx_tensor *tensor, void *user, rabbet_error *error) {
    const reader *state = user;
    onnx_range range;
    if (!onnx_tensor_is_external(tensor))
        return RABBET_OK;
    TRY(onnx_tensor_range(tensor, &range, error));
    return description_add_file(state->described, state->memory, range.file, range.offset + range.length, error);
}

static rabbet_status describe_model(const onnx_model *model, arena *memory, description *out, rabbet_error *error) {
    onnx_header header;
    signature *ports;
    TRY(onnx_read_header(model, &header, error));
    out->node_count = header.node_count;
    const char *version = header.producer_version ? header.producer_version : "";
    if (model->producer && model->producer[0])
        out->producer = arena_format(memory, "%s%s%s", model->producer, version[0] ? " " : "", version);
    TRY(metadata_copy(&header.metadata, memory, &out->metadata, error));
    TRY(description_add_entry(out, memory, NULL, &ports, error));
    TRY(onnx_list_ports(model, memory, ports, error));
    TRY(onnx_annotate_ports(model, ports, memory, error));
    return onnx_each_tensor(model, add_external_file, &(reader){memory, out}, error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    arena scratch = {0};
    onnx_model *model;
    rabbet_status status = onnx_read(file, &scratch, &model, error);
    if (status == RABBET_OK)
        status = describe_model(model, memory, out, error);
    arena_free(&scratch);
    return status;
}

const model_format onnx_format = {.name = "onnx", .matches = matches, .describe = describe};
