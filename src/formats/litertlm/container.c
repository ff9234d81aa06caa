/* A bundle's header and sections. */
#include "formats/litertlm/litertlm.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "formats/flatbuffer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>
#include <zlib.h>

/* Slots of the header's tables. */
enum {
    ROOT_PROPERTIES = 0,
    ROOT_SECTIONS = 1,
    SECTION_PROPERTIES = 0,
    SECTION_BEGIN = 1,
    SECTION_END = 2,
    SECTION_TYPE = 3,
    PROPERTY_KEY = 0,
    PROPERTY_TYPE = 1,
    PROPERTY_VALUE = 2
};

enum {
    VALUE_FLOAT = 7,
    VALUE_BOOL = 8,
    VALUE_STRING = 9,
    VALUE_DOUBLE = 12
};

/** The start of the file. The header's FlatBuffer follows. */
typedef struct preamble {
    char magic[8];
    uint32_t version[3];
    uint32_t unused;
    uint64_t header_end;
} preamble;

static rabbet_status fail_damaged(rabbet_error *error) {
    return fail(error, RABBET_CORRUPT_MODEL, "the bundle's header is cut short or damaged");
}

static rabbet_status open_header(mapping file, preamble *start, flatbuffer *header, flat_table *out_root,
                                 rabbet_error *error) {
    if (file.size < sizeof *start)
        return fail_damaged(error);
    memcpy(start, file.bytes, sizeof *start);
    if (start->version[0] != 1)
        return fail(error, RABBET_UNSUPPORTED, "the bundle has version %u.%u.%u, and this release reads version 1",
                    start->version[0], start->version[1], start->version[2]);
    if (start->header_end < sizeof *start || start->header_end > file.size)
        return fail_damaged(error);
    *out_root = flat_root(header, (mapping){file.bytes + sizeof *start, start->header_end - sizeof *start});
    return RABBET_OK;
}

static const char *find_string(flat_vector properties, const char *key) {
    for (size_t i = 0; i < properties.count; i++) {
        flat_table property = flat_table_at(properties, i);
        if (strcasecmp(flat_string(property, PROPERTY_KEY), key) == 0 &&
            flat_scalar(property, PROPERTY_TYPE, 1) == VALUE_STRING)
            return flat_string(flat_child(property, PROPERTY_VALUE), 0);
    }
    return "";
}

rabbet_status litertlm_read(mapping file, litertlm_bundle *out_bundle, rabbet_error *error) {
    preamble start;
    flatbuffer header;
    flat_table root;
    TRY(open_header(file, &start, &header, &root, error));
    flat_vector sections = flat_offsets(flat_child(root, ROOT_SECTIONS), 0);
    if (sections.count > LITERTLM_MOST_SECTIONS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the bundle has %zu sections; the limit is %d", sections.count,
                    LITERTLM_MOST_SECTIONS);
    out_bundle->count = sections.count;
    for (size_t i = 0; i < sections.count; i++) {
        flat_table table = flat_table_at(sections, i);
        flat_vector properties = flat_offsets(table, SECTION_PROPERTIES);
        uint64_t begin = flat_scalar(table, SECTION_BEGIN, sizeof begin);
        uint64_t end = flat_scalar(table, SECTION_END, sizeof end);
        if (header.damaged || begin > end)
            return fail_damaged(error);
        if (end > file.size)
            return fail(error, RABBET_CORRUPT_MODEL,
                        "the bundle is cut short: it has %zu bytes, and a section ends at %" PRIu64, file.size, end);
        litertlm_section *section = &out_bundle->sections[i];
        *section = (litertlm_section){(unsigned)flat_scalar(table, SECTION_TYPE, 1),
                                      {file.bytes + begin, end - begin},
                                      find_string(properties, "model_type"),
                                      find_string(properties, "backend_constraint")};
        if (!section->model_type[0] && (section->type == LITERTLM_TFLITE || section->type == LITERTLM_WEIGHTS))
            section->model_type = LITERTLM_DECODER;
    }
    return header.damaged ? fail_damaged(error) : RABBET_OK;
}

const litertlm_section *litertlm_find(const litertlm_bundle *bundle, litertlm_section_type type,
                                      const char *model_type) {
    for (const litertlm_section *each = bundle->sections; each < bundle->sections + bundle->count; each++)
        if (each->type == type && (!model_type || strcasecmp(each->model_type, model_type) == 0))
            return each;
    return NULL;
}

static json_t *value_to_json(uint64_t type, flat_table value) {
    /* Bytes of each type of integer, negative where it has a sign. */
    static const int widths[] = {[1] = 1, -1, 2, -2, 4, -4, [10] = 8, -8};
    if (type == VALUE_STRING)
        return json_readable(flat_string(value, 0));
    if (type == VALUE_BOOL)
        return json_boolean(flat_scalar(value, 0, 1));
    if (type == VALUE_FLOAT || type == VALUE_DOUBLE) {
        union {
            uint64_t bits;
            float narrow;
            double wide;
        } real = {flat_scalar(value, 0, type == VALUE_FLOAT ? sizeof(float) : sizeof(double))};
        return json_measure(type == VALUE_FLOAT ? (double)real.narrow : real.wide);
    }
    if (type >= COUNT_OF(widths) || !widths[type])
        return json_null();
    size_t size = (size_t)abs(widths[type]);
    uint64_t bits = flat_scalar(value, 0, size);
    uint64_t sign = widths[type] < 0 ? UINT64_C(1) << (8 * size - 1) : 0;
    return sign || bits <= INT64_MAX ? json_integer((json_int_t)((bits ^ sign) - sign)) : json_real((double)bits);
}

static json_t *properties_to_json(flat_vector properties) {
    json_t *object = json_object();
    for (size_t i = 0; object && i < properties.count && !properties.buffer->damaged; i++) {
        flat_table property = flat_table_at(properties, i);
        json_auto_t *key = json_readable(flat_string(property, PROPERTY_KEY));
        json_t *value = value_to_json(flat_scalar(property, PROPERTY_TYPE, 1), flat_child(property, PROPERTY_VALUE));
        if (json_object_set_new(object, json_string_value(key), value) != 0) {
            json_decref(object);
            return NULL;
        }
    }
    return object;
}

rabbet_status litertlm_list(mapping file, json_t **out_listing, rabbet_error *error) {
    static const char *const type_names[] = {
        [1] = "data",         [LITERTLM_TFLITE] = "tflite", "sentencepiece_tokenizer",
        "llm_metadata",       "huggingface_tokenizer",      "tflite_weights",
        "embedding_metadata", "executor_metadata",          "speech_metadata",
        "speech_metadata"};
    litertlm_bundle bundle;
    preamble start;
    flatbuffer header;
    flat_table root;
    TRY(litertlm_read(file, &bundle, error));
    TRY(open_header(file, &start, &header, &root, error));
    flat_vector tables = flat_offsets(flat_child(root, ROOT_SECTIONS), 0);
    json_t *sections = json_array();
    for (size_t i = 0; i < bundle.count; i++) {
        const litertlm_section *each = &bundle.sections[i];
        const char *type = each->type < COUNT_OF(type_names) ? type_names[each->type] : NULL;
        sections = json_push(sections,
                             json_pack("{s:s, s:I, s:I, s:o}", "type", type ? type : "unknown", "offset",
                                       (json_int_t)(each->content.bytes - file.bytes), "bytes",
                                       (json_int_t)each->content.size, "properties",
                                       properties_to_json(flat_offsets(flat_table_at(tables, i), SECTION_PROPERTIES))));
    }
    json_auto_t *listing = json_pack(
        "{s:o, s:o, s:o}", "version", json_sprintf("%u.%u.%u", start.version[0], start.version[1], start.version[2]),
        "properties", properties_to_json(flat_offsets(flat_child(root, ROOT_PROPERTIES), 0)), "sections", sections);
    TRY(header.damaged ? fail_damaged(error) : listing ? RABBET_OK : fail_memory(error));
    *out_listing = json_incref(listing);
    return RABBET_OK;
}

rabbet_status litertlm_inflate(mapping section, buffer *out_text, rabbet_error *error) {
    enum {
        /** No stream of DEFLATE grows by more. */
        MOST_GROWTH = 1032
    };
    uint64_t size = 0;
    if (section.size > sizeof size)
        memcpy(&size, section.bytes, sizeof size);
    bool is_possible = size && size / MOST_GROWTH <= section.size;
    if (is_possible && size > LIMIT_TEXT_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "it has %" PRIu64 " bytes; the limit is %d", size, LIMIT_TEXT_BYTES);
    uLongf inflated = size;
    Bytef *text = is_possible ? buffer_extend(out_text, size) : NULL;
    int result =
        text ? uncompress(text, &inflated, section.bytes + sizeof size, section.size - sizeof size) : Z_DATA_ERROR;
    if (out_text->failed || result == Z_MEM_ERROR)
        return fail_memory(error);
    return result == Z_OK && inflated == size ? RABBET_OK
                                              : fail(error, RABBET_CORRUPT_DATA, "its compressed data is damaged");
}
