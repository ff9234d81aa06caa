/* The container of an ExecuTorch program: a FlatBuffer, and the segments that follow it. */
#include "formats/executorch/pte.h"

#include "base/error.h"
#include "base/limits.h"
#include "formats/impostor.h"

#include <inttypes.h>
#include <string.h>

/* Offsets in the file. */
enum {
    IDENTIFIER = 4,
    HEADER = 8,
    HEADER_LENGTH = 12,
    HEADER_FLATBUFFER_SIZE = 16,
    HEADER_SEGMENTS_OFFSET = 24,
    HEADER_SEGMENTS_SIZE = 32
};
enum {
    PROGRAM_VERSION = 0,
    PROGRAM_METHODS = 1,
    PROGRAM_INLINE_CONSTANTS = 2,
    PROGRAM_INLINE_BLOBS = 3,
    PROGRAM_SEGMENTS = 4,
    PROGRAM_CONSTANTS = 5,
    PROGRAM_INITIAL_VALUES = 6,
    PROGRAM_NAMED_DATA = 7
};
enum {
    SEGMENT_OFFSET = 0,
    SEGMENT_SIZE = 1,
    NAMED_KEY = 0,
    NAMED_SEGMENT = 1
};

mapping pte_slice(pte_reader *reader, mapping whole, uint64_t offset, uint64_t size) {
    static const uint8_t nothing[1];
    bool inside = offset <= whole.size && size <= whole.size - offset;
    /* An empty segment at the end may be aligned to a place past it. */
    reader->buffer.damaged |= size && !inside;
    return size && inside ? (mapping){whole.bytes + offset, size} : (mapping){nothing, 0};
}

mapping pte_segment(pte_reader *reader, uint64_t index) {
    reader->buffer.damaged |= index >= reader->segment_count;
    return index < reader->segment_count ? reader->segments[index] : (mapping){0};
}

static uint64_t header_field(pte_reader *reader, mapping file, size_t offset, size_t size) {
    uint64_t value = 0;
    mapping field = pte_slice(reader, file, offset, size);
    memcpy(&value, field.bytes, field.size);
    return value;
}

static void split_file(pte_reader *reader, mapping file, mapping *out_tables, mapping *out_segments) {
    *out_tables = file;
    *out_segments = (mapping){0};
    if (!file_has_magic(file, HEADER, "eh00"))
        return;
    uint64_t header_end = HEADER + header_field(reader, file, HEADER_LENGTH, 4);
    reader->buffer.damaged |= header_end < HEADER_SEGMENTS_SIZE;
    *out_tables = pte_slice(reader, file, 0, header_field(reader, file, HEADER_FLATBUFFER_SIZE, 8));
    uint64_t offset = header_field(reader, file, HEADER_SEGMENTS_OFFSET, 8);
    uint64_t size = header_end >= HEADER_SEGMENTS_SIZE + 8 ? header_field(reader, file, HEADER_SEGMENTS_SIZE, 8) : 0;
    if (offset)
        *out_segments = pte_slice(reader, file, offset, size ? size : file.size - offset);
}

static rabbet_status read_segments(pte_reader *reader, flat_table root, mapping area, rabbet_error *error) {
    flat_vector segments = flat_offsets(root, PROGRAM_SEGMENTS);
    reader->segments = arena_array(reader->memory, segments.count, sizeof *reader->segments);
    if (!reader->segments)
        return fail_memory(error);
    for (size_t i = 0; i < segments.count; i++) {
        flat_table segment = flat_table_at(segments, i);
        reader->segments[reader->segment_count++] =
            pte_slice(reader, area, flat_scalar(segment, SEGMENT_OFFSET, 8), flat_scalar(segment, SEGMENT_SIZE, 8));
    }
    reader->inline_constants = flat_offsets(root, PROGRAM_INLINE_CONSTANTS);
    reader->inline_blobs = flat_offsets(root, PROGRAM_INLINE_BLOBS);
    reader->constants = flat_child(root, PROGRAM_CONSTANTS);
    reader->initial_values = flat_offsets(root, PROGRAM_INITIAL_VALUES);
    return RABBET_OK;
}

static rabbet_status read_named_data(pte_reader *reader, flat_table root, pte_program *program, rabbet_error *error) {
    flat_vector items = flat_offsets(root, PROGRAM_NAMED_DATA);
    program->named_data = arena_array(reader->memory, items.count, sizeof *program->named_data);
    if (!program->named_data)
        return fail_memory(error);
    for (size_t i = 0; i < items.count; i++) {
        flat_table item = flat_table_at(items, i);
        program->named_data[program->named_data_count++] =
            (named_bytes){flat_string(item, NAMED_KEY), pte_segment(reader, flat_scalar(item, NAMED_SEGMENT, 4))};
    }
    return RABBET_OK;
}

static rabbet_status read_program(pte_reader *reader, mapping file, pte_program *program, rabbet_error *error) {
    mapping tables;
    mapping segments;
    split_file(reader, file, &tables, &segments);
    if (reader->buffer.damaged)
        return RABBET_OK;
    flat_table root = flat_root(&reader->buffer, tables);
    uint64_t version = flat_scalar(root, PROGRAM_VERSION, 4);
    if (version)
        return fail(error, RABBET_UNSUPPORTED, "the program has schema version %" PRIu64 "; rabbet reads 0", version);
    TRY(read_segments(reader, root, segments, error));
    TRY(read_named_data(reader, root, program, error));
    flat_vector methods = flat_offsets(root, PROGRAM_METHODS);
    if (methods.count > LIMIT_ENTRIES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the program has more than %d methods", LIMIT_ENTRIES);
    program->methods = arena_array(reader->memory, methods.count, sizeof *program->methods);
    if (!program->methods)
        return fail_memory(error);
    program->method_count = methods.count;
    for (size_t i = 0; i < methods.count && !reader->buffer.damaged; i++)
        TRY(pte_read_method(reader, flat_table_at(methods, i), &program->methods[i], error));
    return RABBET_OK;
}

rabbet_status pte_read(mapping file, arena *memory, pte_program *out_program, rabbet_error *error) {
    *out_program = (pte_program){0};
    if (!file_has_magic(file, IDENTIFIER, "ET12"))
        return fail(error, RABBET_UNSUPPORTED, "the file is not an ExecuTorch program of the kind 'ET12'");
    pte_reader reader = {.memory = memory};
    rabbet_status status = read_program(&reader, file, out_program, error);
    return reader.buffer.damaged ? fail(error, RABBET_CORRUPT_MODEL, "the file is cut short or damaged") : status;
}
