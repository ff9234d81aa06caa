/* A FlatBuffer reader that checks every access.
 *
 * A bad access marks the buffer as damaged and yields an empty value, so a reader reads on and asks once, at the end.
 * Offsets can be shared, so work is charged against the buffer's size; running out counts as damage.
 */
#ifndef RABBET_FORMATS_FLATBUFFER_H
#define RABBET_FORMATS_FLATBUFFER_H

#include "platform/file.h"

typedef struct flatbuffer {
    mapping file;
    size_t work_left;
    bool damaged;
} flatbuffer;

/** A `position` of 0 is an absent table, all of whose fields are absent. */
typedef struct flat_table {
    flatbuffer *buffer;
    size_t position;
} flat_table;

typedef struct flat_vector {
    flatbuffer *buffer;
    size_t first;
    size_t count;
    size_t element_size;
} flat_vector;

flat_table flat_root(flatbuffer *buffer, mapping file);

/** A little-endian field of `size` bytes, not sign-extended; 0 when absent. */
uint64_t flat_scalar(flat_table table, unsigned slot, size_t size);
/** Where that field is, with all `size` bytes inside the file; 0 when absent. */
size_t flat_field(flat_table table, unsigned slot, size_t size);
flat_table flat_child(flat_table table, unsigned slot);
/** Points into the file; "" when absent. */
const char *flat_string(flat_table table, unsigned slot);

/** A vector of tables or strings; empty when absent. */
flat_vector flat_offsets(flat_table table, unsigned slot);
flat_table flat_table_at(flat_vector vector, size_t index);
const char *flat_string_at(flat_vector vector, size_t index);

/** A vector of numbers of `element_size` bytes; empty when absent. Only the elements that are read count as work. */
flat_vector flat_numbers(flat_table table, unsigned slot, size_t element_size);
/** Sign-extended. */
int64_t flat_integer_at(flat_vector vector, size_t index);
float flat_float_at(flat_vector vector, size_t index);
/** A vector of bytes, where it lies in the file. */
mapping flat_bytes(flat_table table, unsigned slot);

#endif
