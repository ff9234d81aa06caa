/* The step before protobuf-c, which would copy every weight and recurse without limit.
 *
 * It walks the wire format and writes a light copy in which each raw_data is a pointer into the file. That is also
 * where a cut file or one nested too deeply is told apart from other damage.
 */
#include "onnx/messages.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"

#include <stdlib.h>
#include <string.h>

enum {
    WIRE_VARINT = 0,
    WIRE_64_BITS = 1,
    WIRE_LENGTH = 2,
    WIRE_32_BITS = 5,
    RAW_DATA_FIELD = 9,
    LENGTH_BYTES = 5
};

typedef struct lightener {
    mapping file;
    uint8_t *light;
    size_t size;
    size_t capacity;
} lightener;

typedef struct wire_field {
    uint64_t number;
    unsigned wire_type;
    /* Offsets in the file. */
    size_t start;
    size_t tag_end;
    size_t payload;
    size_t end;
} wire_field;

static bool read_varint(mapping file, size_t *at, size_t end, uint64_t *out_value) {
    *out_value = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = file.bytes[(*at)++];
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static rabbet_status read_field(mapping file, size_t at, size_t end, wire_field *field, rabbet_error *error) {
    uint64_t tag;
    uint64_t value;
    uint64_t length = 0;
    *field = (wire_field){.start = at};
    bool whole = read_varint(file, &at, end, &tag);
    field->number = tag >> 3;
    field->wire_type = tag & 7;
    field->tag_end = at;
    if (field->wire_type == WIRE_VARINT)
        whole = whole && read_varint(file, &at, end, &value);
    else if (field->wire_type == WIRE_LENGTH)
        whole = whole && read_varint(file, &at, end, &length);
    else if (field->wire_type == WIRE_64_BITS || field->wire_type == WIRE_32_BITS)
        length = field->wire_type == WIRE_64_BITS ? 8 : 4;
    else
        field->number = 0;
    if (field->number == 0 || field->number >> 29 || ((!whole || length > end - at) && end < file.size))
        return fail(error, RABBET_CORRUPT_DATA, "the file is damaged at byte %zu", field->start);
    if (!whole || length > end - at)
        return fail(error, RABBET_CORRUPT_DATA,
                    "the file is cut short: it ends after %zu bytes, inside a field that starts at byte %zu", end,
                    field->start);
    field->payload = at;
    field->end = at + length;
    return RABBET_OK;
}

static rabbet_status append(lightener *state, const void *bytes, size_t size, rabbet_error *error) {
    if (state->capacity - state->size < size) {
        size_t capacity = size_max(2 * state->capacity, state->size + size + 4096);
        uint8_t *larger = realloc(state->light, capacity);
        if (!larger)
            return fail_memory(error);
        state->light = larger;
        state->capacity = capacity;
    }
    memcpy(state->light + state->size, bytes, size);
    state->size += size;
    return RABBET_OK;
}

static rabbet_status lighten(lightener *state, const ProtobufCMessageDescriptor *type, size_t at, size_t end,
                             unsigned depth, rabbet_error *error);

/* Writes a nested message, or the pointer for a NULL `type`. Its length is padded, so that it can be filled in last. */
static rabbet_status lighten_payload(lightener *state, const ProtobufCMessageDescriptor *type, const wire_field *field,
                                     unsigned depth, rabbet_error *error) {
    static const uint8_t blank_length[LENGTH_BYTES];
    TRY(append(state, state->file.bytes + field->start, field->tag_end - field->start, error));
    TRY(append(state, blank_length, LENGTH_BYTES, error));
    size_t start = state->size;
    ProtobufCBinaryData borrowed = {field->end - field->payload, (uint8_t *)state->file.bytes + field->payload};
    TRY(type ? lighten(state, type, field->payload, field->end, depth + 1, error)
             : append(state, &borrowed, sizeof borrowed, error));
    size_t length = state->size - start;
    if (length > INT32_MAX)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the graph is over protobuf's limit of 2 GB");
    for (size_t i = 0; i < LENGTH_BYTES; i++)
        state->light[start - LENGTH_BYTES + i] =
            (uint8_t)((length >> 7 * i & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
    return RABBET_OK;
}

static rabbet_status lighten(lightener *state, const ProtobufCMessageDescriptor *type, size_t at, size_t end,
                             unsigned depth, rabbet_error *error) {
    if (depth > LIMIT_NESTING)
        return fail(error, RABBET_LIMIT_EXCEEDED, "messages are nested more than %d deep", LIMIT_NESTING);
    for (wire_field field; at < end; at = field.end) {
        TRY(read_field(state->file, at, end, &field, error));
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, (unsigned)field.number);
        bool nested = known && known->type == PROTOBUF_C_TYPE_MESSAGE;
        bool weights = type == &onnx__tensor__descriptor && field.number == RAW_DATA_FIELD;
        if (field.wire_type == WIRE_LENGTH && (nested || weights))
            TRY(lighten_payload(state, nested ? known->descriptor : NULL, &field, depth, error));
        else
            TRY(append(state, state->file.bytes + field.start, field.end - field.start, error));
    }
    return RABBET_OK;
}

static rabbet_status point_at_weights(ProtobufCMessage *message, void *user, rabbet_error *error) {
    (void)user;
    Onnx__Tensor *tensor = (Onnx__Tensor *)message;
    if (!tensor->has_raw_data)
        return RABBET_OK;
    if (tensor->raw_data.len != sizeof tensor->raw_data)
        return fail(error, RABBET_CORRUPT_DATA, "a tensor's data is damaged");
    memcpy(&tensor->raw_data, tensor->raw_data.data, sizeof tensor->raw_data);
    return RABBET_OK;
}

typedef struct budgeted_arena {
    arena *memory;
    size_t remaining;
    bool exhausted;
} budgeted_arena;

static void *allocate(void *user, size_t size) {
    budgeted_arena *source = user;
    if (size > source->remaining)
        return NULL;
    source->remaining -= size;
    void *bytes = arena_array(source->memory, size, 1);
    source->exhausted |= !bytes;
    return bytes;
}

static void leave_to_arena(void *user, void *bytes) {
    (void)user;
    (void)bytes;
}

rabbet_status onnx_unpack(const ProtobufCMessageDescriptor *type, mapping file, arena *memory,
                          ProtobufCMessage **out_message, rabbet_error *error) {
    lightener state = {.file = file};
    rabbet_status status = lighten(&state, type, 0, file.size, 0, error);
    /* No honest file needs this much. One that repeats a singular field would take quadratic memory to merge. */
    budgeted_arena source = {.memory = memory, .remaining = 256 * state.size + 4096};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &source};
    *out_message = status == RABBET_OK ? protobuf_c_message_unpack(type, &allocator, state.size, state.light) : NULL;
    free(state.light);
    TRY(status);
    if (!*out_message)
        return source.exhausted ? fail_memory(error)
                                : fail(error, RABBET_CORRUPT_DATA, "the file is damaged, or is not an ONNX %s",
                                       type == &onnx__model__descriptor ? "model" : "tensor");
    return onnx_visit(*out_message, &onnx__tensor__descriptor, point_at_weights, NULL, error);
}

rabbet_status onnx_visit(ProtobufCMessage *root, const ProtobufCMessageDescriptor *type, onnx_message_visitor *visit,
                         void *user, rabbet_error *error) {
    if (root->descriptor == type)
        TRY(visit(root, user, error));
    for (unsigned i = 0; i < root->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &root->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void *member = (char *)root + field->offset;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage **children = repeated ? *(ProtobufCMessage ***)member : member;
        size_t count = repeated ? *(size_t *)((char *)root + field->quantifier_offset) : *children != NULL;
        for (size_t j = 0; j < count; j++)
            TRY(onnx_visit(children[j], type, visit, user, error));
    }
    return RABBET_OK;
}
