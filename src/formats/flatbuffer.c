/* A FlatBuffer reader that checks every access. */
#include "formats/flatbuffer.h"

#include <string.h>

enum {
    OFFSET_BYTES = 4,
    WORK_PER_BYTE = 16
};

static bool claim(flatbuffer *buffer, size_t position, size_t size) {
    if (position > buffer->file.size || size > buffer->file.size - position || size > buffer->work_left)
        buffer->damaged = true;
    else
        buffer->work_left -= size;
    return !buffer->damaged;
}

static uint64_t load(flatbuffer *buffer, size_t position, size_t size) {
    uint64_t value = 0;
    if (claim(buffer, position, size))
        memcpy(&value, buffer->file.bytes + position, size);
    return value;
}

static size_t follow(flatbuffer *buffer, size_t position) {
    uint64_t offset = load(buffer, position, OFFSET_BYTES);
    buffer->damaged |= offset == 0;
    return buffer->damaged ? 0 : position + offset;
}

size_t flat_field(flat_table table, unsigned slot, size_t size) {
    if (!table.position)
        return 0;
    size_t vtable = table.position - (size_t)(int32_t)load(table.buffer, table.position, OFFSET_BYTES);
    size_t entry = 4 + 2 * (size_t)slot;
    size_t offset = entry + 2 <= load(table.buffer, vtable, 2) ? load(table.buffer, vtable + entry, 2) : 0;
    /* The field is held to the file, and not to the table size that the vtable states. Python's builder lets tables of
     * different sizes share a vtable, which then has the size of only the first. */
    table.buffer->damaged |= offset && table.position + offset + size > table.buffer->file.size;
    return offset && !table.buffer->damaged ? table.position + offset : 0;
}

static size_t follow_field(flat_table table, unsigned slot) {
    size_t field = flat_field(table, slot, OFFSET_BYTES);
    return field ? follow(table.buffer, field) : 0;
}

static const char *string_from(flatbuffer *buffer, size_t position) {
    if (!position)
        return "";
    size_t length = load(buffer, position, OFFSET_BYTES);
    if (!claim(buffer, position + OFFSET_BYTES, length + 1))
        return "";
    const char *text = (const char *)buffer->file.bytes + position + OFFSET_BYTES;
    buffer->damaged |= text[length] != '\0';
    return buffer->damaged ? "" : text;
}

flat_table flat_root(flatbuffer *buffer, mapping file) {
    *buffer = (flatbuffer){.file = file, .work_left = WORK_PER_BYTE * file.size};
    return (flat_table){buffer, follow(buffer, 0)};
}

uint64_t flat_scalar(flat_table table, unsigned slot, size_t size) {
    size_t field = flat_field(table, slot, size);
    return field ? load(table.buffer, field, size) : 0;
}

flat_table flat_child(flat_table table, unsigned slot) {
    return (flat_table){table.buffer, follow_field(table, slot)};
}

const char *flat_string(flat_table table, unsigned slot) {
    return string_from(table.buffer, follow_field(table, slot));
}

flat_vector flat_offsets(flat_table table, unsigned slot) {
    size_t position = follow_field(table, slot);
    size_t count = position ? load(table.buffer, position, OFFSET_BYTES) : 0;
    bool valid = count && claim(table.buffer, position + OFFSET_BYTES, count * OFFSET_BYTES);
    return (flat_vector){table.buffer, position + OFFSET_BYTES, valid ? count : 0, OFFSET_BYTES};
}

flat_table flat_table_at(flat_vector vector, size_t index) {
    vector.buffer->damaged |= index >= vector.count;
    return (flat_table){vector.buffer, follow(vector.buffer, vector.first + index * OFFSET_BYTES)};
}

const char *flat_string_at(flat_vector vector, size_t index) {
    return string_from(vector.buffer, flat_table_at(vector, index).position);
}

flat_vector flat_numbers(flat_table table, unsigned slot, size_t element_size) {
    flatbuffer *buffer = table.buffer;
    size_t position = follow_field(table, slot);
    size_t count = position ? load(buffer, position, OFFSET_BYTES) : 0;
    buffer->damaged |= count && count * element_size > buffer->file.size - position - OFFSET_BYTES;
    return (flat_vector){buffer, position + OFFSET_BYTES, buffer->damaged ? 0 : count, element_size};
}

static uint64_t load_element(flat_vector vector, size_t index) {
    vector.buffer->damaged |= index >= vector.count;
    return load(vector.buffer, vector.first + index * vector.element_size, vector.element_size);
}

int64_t flat_integer_at(flat_vector vector, size_t index) {
    uint64_t sign = UINT64_C(1) << (8 * vector.element_size - 1);
    return (int64_t)((load_element(vector, index) ^ sign) - sign);
}

float flat_float_at(flat_vector vector, size_t index) {
    uint32_t bits = (uint32_t)load_element(vector, index);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

mapping flat_bytes(flat_table table, unsigned slot) {
    flat_vector bytes = flat_numbers(table, slot, 1);
    return bytes.count ? (mapping){table.buffer->file.bytes + bytes.first, bytes.count} : (mapping){0};
}
