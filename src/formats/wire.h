/* Protobuf's wire format, read in place. Damage is noted once and reads as absence, so a reader checks at its end. */
#ifndef RABBET_FORMATS_WIRE_H
#define RABBET_FORMATS_WIRE_H

#include "base/arena.h"
#include "platform/file.h"

typedef struct wire_message {
    /** NULL for a field that is absent. */
    const uint8_t *bytes;
    size_t size;
    /** Where its length is written, if it is a field. */
    const uint8_t *length_at;
    bool *damaged;
} wire_message;

/** Takes one varint from the front. */
bool wire_take_varint(wire_message *rest, uint64_t *out_value);

/** Advances to the next message, string or bytes with this field number. */
bool wire_next(wire_message *rest, uint32_t number, wire_message *out_item);

#define WIRE_EACH(item, message, number) \
    for (wire_message item##_rest = (message), item; wire_next(&item##_rest, number, &(item));)

/** A field that occurs twice is damage: other readers would merge the two, and so see what this one did not. */
wire_message wire_child(wire_message message, uint32_t number);

/** 0 if it is absent. */
uint64_t wire_integer(wire_message message, uint32_t number);

/** 0 if it is absent. */
float wire_float(wire_message message, uint32_t number);

/** A repeated integer, packed or not. Returns how many there are, which may be more than were stored. */
size_t wire_integers(wire_message message, uint32_t number, int64_t *out_values, size_t capacity);

bool wire_equals(wire_message text, const char *other);

/** The entry of a map field that has this string as its key. */
wire_message wire_map_entry(wire_message message, uint32_t number, const char *key);

enum {
    WIRE_MAP_KEY = 1,
    WIRE_MAP_VALUE = 2
};

/** Zero, with `memory` set, is empty. */
typedef struct wire_writer {
    arena *memory;
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool out_of_memory;
} wire_writer;

void wire_put_integer(wire_writer *writer, uint32_t number, uint64_t value);
void wire_put_text(wire_writer *writer, uint32_t number, const char *text);
void wire_put_message(wire_writer *writer, uint32_t number, const wire_writer *message);

/** Writes `path[0]`, with `fields` added to the last of `path`. Each of the others lies within the one before it. */
void wire_put_extended(wire_writer *writer, const wire_message *path, size_t depth, const wire_writer *fields);

#endif
