/* Reading and extending protobuf messages without a schema. */
#include "formats/wire.h"

#include "base/checked.h"

#include <string.h>

enum {
    TYPE_VARINT = 0,
    TYPE_FIXED64 = 1,
    TYPE_BYTES = 2,
    TYPE_FIXED32 = 5,
    TYPE_BITS = 3
};

typedef struct field {
    uint64_t tag;
    uint64_t value;
    wire_message content;
} field;

static uint64_t tag_of(uint32_t number, unsigned type) {
    return (uint64_t)number << TYPE_BITS | type;
}

static bool note_damage(wire_message *rest) {
    *rest->damaged = true;
    rest->size = 0;
    return false;
}

bool wire_take_varint(wire_message *rest, uint64_t *out_value) {
    *out_value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = *rest->bytes++;
        rest->size--;
        *out_value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return note_damage(rest);
}

static bool take_field(wire_message *rest, field *out) {
    if (!rest->size || !wire_take_varint(rest, &out->tag))
        return false;
    unsigned type = out->tag % (1 << TYPE_BITS);
    const uint8_t *length_at = rest->bytes;
    uint64_t size = type == TYPE_FIXED64 ? 8 : 4;
    if (!(out->tag >> TYPE_BITS) || out->tag > UINT32_MAX || (type > TYPE_BYTES && type != TYPE_FIXED32))
        return note_damage(rest);
    if (type == TYPE_VARINT)
        return wire_take_varint(rest, &out->value);
    if ((type == TYPE_BYTES && !wire_take_varint(rest, &size)) || size > rest->size)
        return note_damage(rest);
    out->content = (wire_message){rest->bytes, size, length_at, rest->damaged};
    rest->bytes += size;
    rest->size -= size;
    return true;
}

bool wire_next(wire_message *rest, uint32_t number, wire_message *out_item) {
    for (field next = {0}; take_field(rest, &next);) {
        if (next.tag == tag_of(number, TYPE_BYTES)) {
            *out_item = next.content;
            return true;
        }
    }
    return false;
}

wire_message wire_child(wire_message message, uint32_t number) {
    wire_message child = {.damaged = message.damaged};
    wire_message twin;
    if (wire_next(&message, number, &child) && wire_next(&message, number, &twin))
        note_damage(&message);
    return child;
}

uint64_t wire_integer(wire_message message, uint32_t number) {
    uint64_t value = 0;
    for (field next = {0}; take_field(&message, &next);)
        if (next.tag == tag_of(number, TYPE_VARINT))
            value = next.value;
    return value;
}

float wire_float(wire_message message, uint32_t number) {
    float value = 0;
    for (field next = {0}; take_field(&message, &next);)
        if (next.tag == tag_of(number, TYPE_FIXED32) && next.content.size == sizeof value)
            memcpy(&value, next.content.bytes, sizeof value);
    return value;
}

static size_t store_integer(uint64_t value, int64_t *values, size_t count, size_t capacity) {
    if (count < capacity)
        values[count] = (int64_t)value;
    return count + 1;
}

size_t wire_integers(wire_message message, uint32_t number, int64_t *out_values, size_t capacity) {
    size_t count = 0;
    for (field next = {0}; take_field(&message, &next);) {
        if (next.tag == tag_of(number, TYPE_VARINT))
            count = store_integer(next.value, out_values, count, capacity);
        while (next.tag == tag_of(number, TYPE_BYTES) && next.content.size &&
               wire_take_varint(&next.content, &next.value))
            count = store_integer(next.value, out_values, count, capacity);
    }
    return count;
}

bool wire_equals(wire_message text, const char *other) {
    return text.size == strlen(other) && (!text.size || memcmp(text.bytes, other, text.size) == 0);
}

wire_message wire_map_entry(wire_message message, uint32_t number, const char *key) {
    wire_message found = {.damaged = message.damaged};
    WIRE_EACH(entry, message, number) {
        if (wire_equals(wire_child(entry, WIRE_MAP_KEY), key))
            found = entry;
    }
    return found;
}

static void put_bytes(wire_writer *writer, const void *bytes, size_t size) {
    if (!size || writer->out_of_memory)
        return;
    if (size > writer->capacity - writer->size) {
        writer->capacity = 2 * writer->size + size + 64;
        uint8_t *larger = arena_array(writer->memory, writer->capacity, 1);
        writer->out_of_memory = !larger;
        if (!larger)
            return;
        if (writer->size)
            memcpy(larger, writer->bytes, writer->size);
        writer->bytes = larger;
    }
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}

static void put_varint(wire_writer *writer, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        put_bytes(writer, &(uint8_t){(uint8_t)(value | 0x80)}, 1);
    put_bytes(writer, &(uint8_t){(uint8_t)value}, 1);
}

static void put_written(wire_writer *writer, const wire_writer *other) {
    writer->out_of_memory |= other->out_of_memory;
    put_bytes(writer, other->bytes, other->size);
}

void wire_put_integer(wire_writer *writer, uint32_t number, uint64_t value) {
    put_varint(writer, tag_of(number, TYPE_VARINT));
    put_varint(writer, value);
}

void wire_put_text(wire_writer *writer, uint32_t number, const char *text) {
    put_varint(writer, tag_of(number, TYPE_BYTES));
    put_varint(writer, strlen(text));
    put_bytes(writer, text, strlen(text));
}

void wire_put_message(wire_writer *writer, uint32_t number, const wire_writer *message) {
    put_varint(writer, tag_of(number, TYPE_BYTES));
    put_varint(writer, message->size);
    put_written(writer, message);
}

void wire_put_extended(wire_writer *writer, const wire_message *path, size_t depth, const wire_writer *fields) {
    if (depth == 1) {
        put_bytes(writer, path->bytes, path->size);
        put_written(writer, fields);
        return;
    }
    wire_writer inner = {.memory = writer->memory};
    wire_put_extended(&inner, path + 1, depth - 1, fields);
    const uint8_t *after = path[1].bytes + path[1].size;
    put_bytes(writer, path->bytes, (size_t)(path[1].length_at - path->bytes));
    put_varint(writer, inner.size);
    put_written(writer, &inner);
    put_bytes(writer, after, (size_t)(path->bytes + path->size - after));
}
