/* Rockchip's .rknn container: a header, a compiled body, and JSON that lists the inputs and outputs. */
#include "formats/rknn/rknn.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/name_map.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/impostor.h"
#include "tensor/dtype.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    VERSION_OFFSET = 8,
    BODY_SIZE_OFFSET = 16,
    ENCRYPTED_SIZE_OFFSET = 24,
    HEADER_BYTES = 64,
    OLDEST_VERSION = 2,
    LONGEST_NAME = 255,
    LONGEST_TYPE_NAME = 15,
    LONGEST_NOTE = 512,
};

typedef struct container {
    uint64_t version;
    mapping body;
} container;

/** What the compiler wrote into the body, by the names of ports. */
typedef struct notes {
    /** From a tensor's name to the name of its type. */
    name_map types;
    json_t *channels_last;
    /** From an input's name to its mean, its deviation, and whether it is BGR. */
    json_t *pixels;
} notes;

static bool is_encrypted(mapping file) {
    return file_has_magic(file, 0, "CYPTRKNN");
}

static bool matches(mapping file) {
    return is_encrypted(file) ||
           (file.size >= VERSION_OFFSET && memcmp(file.bytes, "RKNN\0\0\0\0", VERSION_OFFSET) == 0);
}

static uint64_t number_at(mapping file, size_t offset) {
    uint64_t number;
    memcpy(&number, file.bytes + offset, sizeof number);
    return number;
}

static rabbet_status parse_trailer(mapping rest, json_t **out_trailer, rabbet_error *error) {
    if (rest.size < sizeof(uint64_t) || number_at(rest, 0) > rest.size - sizeof(uint64_t))
        return fail(error, RABBET_CORRUPT_MODEL, "the RKNN file is cut short in the list of its inputs and outputs");
    size_t size = (size_t)number_at(rest, 0);
    if (size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the RKNN file has %zu bytes of JSON; the limit is %d", size,
                    LIMIT_RECORD_BYTES);
    const char *text = (const char *)rest.bytes + sizeof(uint64_t);
    rabbet_status status =
        json_malformed_as(json_read(text, strnlen(text, size), 0, out_trailer, error), RABBET_CORRUPT_MODEL);
    return status == RABBET_OK ? status : fail_within(error, status, "the RKNN file's JSON is damaged");
}

static rabbet_status unpack(mapping file, container *out_parts, json_t **out_trailer, rabbet_error *error) {
    if (!matches(file) || file.size < HEADER_BYTES)
        return fail(error, RABBET_CORRUPT_MODEL, "the file has no whole RKNN header");
    uint64_t version = number_at(file, VERSION_OFFSET);
    if (is_encrypted(file)) {
        *out_parts = (container){version, {file.bytes, 0}};
        return number_at(file, ENCRYPTED_SIZE_OFFSET) < file.size
                   ? RABBET_OK
                   : fail(error, RABBET_CORRUPT_MODEL, "the encrypted RKNN file is cut short");
    }
    if (version < OLDEST_VERSION)
        return fail(error, RABBET_UNSUPPORTED,
                    "the RKNN container has version %" PRIu64
                    "; rabbet reads %d and later, as rknn-toolkit2 writes them",
                    version, OLDEST_VERSION);
    uint64_t size = number_at(file, BODY_SIZE_OFFSET);
    if (size > file.size - HEADER_BYTES)
        return fail(error, RABBET_CORRUPT_MODEL, "the RKNN file is cut short: its body has %zu of %" PRIu64 " bytes",
                    file.size - HEADER_BYTES, size);
    *out_parts = (container){version, {file.bytes + HEADER_BYTES, (size_t)size}};
    size_t end = HEADER_BYTES + (size_t)size;
    return parse_trailer((mapping){file.bytes + end, file.size - end}, out_trailer, error);
}

static const char *find_text(mapping body, size_t start, const char *text) {
    return memmem(body.bytes + start, body.size - start, text, strlen(text));
}

static const char *framework_of(const json_t *trailer) {
    return json_text_at(trailer, "ori_network_platform");
}

/* The toolkit has their types start with "cst". In the body each is a string, after its length and before a zero. */
static void list_custom_operators(mapping body, char *text, size_t capacity) {
    const char *start = (const char *)body.bytes;
    for (const char *found = find_text(body, 0, "cst"); found;
         found = find_text(body, (size_t)(found - start) + 1, "cst")) {
        size_t offset = (size_t)(found - start);
        size_t length = strnlen(found, size_min(body.size - offset, LONGEST_NAME));
        uint32_t stated = 0;
        if (offset >= sizeof stated)
            memcpy(&stated, found - sizeof stated, sizeof stated);
        if (stated == length && offset + length < body.size && !found[length] && found[3] >= 'A' && found[3] <= 'Z' &&
            file_is_plain_text((mapping){(const uint8_t *)found, length}) && !strstr(text, found))
            text_append_item(text, capacity, found);
    }
}

static rknn_origin origin_of(const container *parts, const json_t *trailer) {
    rknn_origin origin = {.shapes = find_text(parts->body, 0, "'dynamic_shapes': {}")  ? RKNN_SHAPES_ONE
                                    : find_text(parts->body, 0, "'dynamic_shapes': {") ? RKNN_SHAPES_LISTED
                                                                                       : RKNN_SHAPES_UNKNOWN};
    text_append(origin.toolkit, sizeof origin.toolkit, "%s", json_text_at(trailer, "version"));
    origin.is_encrypted = !trailer;
    list_custom_operators(parts->body, origin.custom_operators, sizeof origin.custom_operators);
    const json_t *chips = json_object_get(trailer, "target_platform");
    for (size_t i = 0; i < json_array_size(chips); i++)
        if (json_is_string(json_array_get(chips, i)))
            text_append_item(origin.chips, sizeof origin.chips, json_string_value(json_array_get(chips, i)));
    return origin;
}

/* The text between the last `quote` and `end`. */
static void copy_name_before(mapping body, const char *end, char quote, char name[LONGEST_NAME + 1]) {
    size_t length = 0;
    while (length < size_min((size_t)(end - (const char *)body.bytes), LONGEST_NAME) && *(end - length - 1) != quote)
        length++;
    memcpy(name, end - length, length);
    name[length] = '\0';
}

/* The JSON gives only quantised types. The compiler notes all of them in the body, as "NAME": {"dtype": "TYPE". */
static bool collect_noted_types(mapping body, arena *memory, name_map *types) {
    static const char marker[] = "\": {\"dtype\": \"";
    const char *start = (const char *)body.bytes;
    for (const char *found = find_text(body, 0, marker); found && types->count < LIMIT_PORTS;
         found = find_text(body, (size_t)(found - start) + 1, marker)) {
        const char *type = found + strlen(marker);
        const char *end = memchr(type, '"', size_min(body.size - (size_t)(type - start), LONGEST_TYPE_NAME));
        char name[LONGEST_NAME + 1];
        copy_name_before(body, found, '"', name);
        if (!end)
            continue;
        const char *key = arena_string(memory, name);
        const char *text = arena_format(memory, "%.*s", (int)(end - type), type);
        /* Weights that happen to look like a note need not be UTF-8, and are then left out. */
        if (!key || !text || (text_is_utf8(key) && text_is_utf8(text) && !name_map_put(types, memory, key, text)))
            return false;
    }
    return true;
}

/* The toolkit turns an NHWC input into NCHW, lists it so, and notes 'NAME': {..., 'layout_ori': 'nhwc'. Older ones note
 * nothing, which leaves the custom of the framework. */
static json_t *collect_channels_last(mapping body, const json_t *trailer) {
    static const char marker[] = "'layout_ori': '";
    const char *start = (const char *)body.bytes;
    const json_t *tensors = json_object_get(trailer, "norm_tensor");
    bool usually = strcasestr(framework_of(trailer), "tensorflow") || strcasestr(framework_of(trailer), "tflite");
    json_t *inputs = json_object();
    for (size_t i = 0; i < json_array_size(tensors); i++)
        if (json_object_set_new(inputs, json_text_at(json_array_get(tensors, i), "url"), json_boolean(usually)) != 0) {
            json_decref(inputs);
            return NULL;
        }
    for (const char *found = find_text(body, 0, marker); found;
         found = find_text(body, (size_t)(found - start) + 1, marker)) {
        size_t offset = (size_t)(found - start);
        size_t reach = size_min(offset, LONGEST_NOTE);
        const char *brace = memrchr(found - reach, '{', reach);
        char name[LONGEST_NAME + 1];
        if (!brace || (size_t)(brace - start) < strlen("': "))
            continue;
        copy_name_before(body, brace - strlen("': "), '\'', name);
        json_object_iter_set_new(inputs, json_object_iter_at(inputs, name),
                                 json_boolean(file_has_magic(body, offset + strlen(marker), "nhwc'")));
    }
    return inputs;
}

rabbet_status rknn_read_origin(mapping file, rknn_origin *out_origin, json_t **out_channels_last, rabbet_error *error) {
    container parts;
    json_auto_t *trailer = NULL;
    TRY(unpack(file, &parts, &trailer, error));
    *out_origin = origin_of(&parts, trailer);
    *out_channels_last = collect_channels_last(parts.body, trailer);
    return *out_channels_last ? RABBET_OK : fail_memory(error);
}

/* The JSON at `key` in a note, which is Python's text for a dictionary of numbers and lists. NULL if there is none. */
static json_t *list_in_note(mapping note, const char *key) {
    const char *found = find_text(note, 0, key);
    const char *list = found ? found + strlen(key) : NULL;
    return list ? json_loadb(list, note.size - (size_t)(list - (const char *)note.bytes), JSON_DISABLE_EOF_CHECK, NULL)
                : NULL;
}

/* The toolkit notes 'NAME': {..., 'mean': [...], 'std': [...], 'rgb2bgr': True}. The last says that the pictures it
 * calibrated on were turned to BGR before they were normalised. The runtime turns nothing. */
static void collect_pixel_notes(mapping body, json_t *by_name) {
    static const char marker[] = "'mean': ";
    const char *start = (const char *)body.bytes;
    for (const char *found = find_text(body, 0, marker); found && json_object_size(by_name) < LIMIT_PORTS;
         found = find_text(body, (size_t)(found - start) + 1, marker)) {
        size_t offset = (size_t)(found - start);
        const char *brace = memrchr(found - size_min(offset, LONGEST_NOTE), '{', size_min(offset, LONGEST_NOTE));
        const char *end = memchr(found, '}', size_min(body.size - offset, LONGEST_NOTE));
        char name[LONGEST_NAME + 1];
        if (!brace || !end || (size_t)(brace - start) < strlen("': "))
            continue;
        copy_name_before(body, brace - strlen("': "), '\'', name);
        mapping note = {(const uint8_t *)found, (size_t)(end - found)};
        json_object_set_new(by_name, name,
                            json_pack("[o?, o?, b]", list_in_note(note, marker), list_in_note(note, "'std': "),
                                      find_text(note, 0, "'rgb2bgr': True") != NULL));
    }
}

static rabbet_status add_port(port_list *list, const json_t *tensor, const notes *noted, bool is_input, arena *memory,
                              rabbet_error *error) {
    const char *name = json_text_at(tensor, "url");
    const char *type = json_text_at(json_object_get(tensor, "dtype"), "vx_type");
    type = type[0] ? type : name_map_get(&noted->types, name);
    rabbet_dtype dtype = type && type[0] ? dtype_from_name(type) : RABBET_FLOAT16;
    if (!dtype)
        return fail(error, RABBET_UNSUPPORTED, "'%.200s' has the unknown type '%.40s'", name, type);
    const json_t *sizes = json_object_get(tensor, "size");
    if (!json_is_array(sizes))
        return fail(error, RABBET_CORRUPT_MODEL, "'%.200s' has no shape", name);
    port *added;
    TRY(port_list_add(list, memory, name, dtype, json_array_size(sizes), &added, error));
    static const size_t nhwc_axes[] = {0, 2, 3, 1};
    bool turned = is_input && json_array_size(sizes) == COUNT_OF(nhwc_axes) &&
                  json_is_true(json_object_get(noted->channels_last, name));
    for (size_t axis = 0; axis < json_array_size(sizes); axis++) {
        json_int_t size = json_integer_value(json_array_get(sizes, turned ? nhwc_axes[axis] : axis));
        if (size < 1 || size > UINT32_MAX)
            return fail(error, RABBET_CORRUPT_MODEL, "axis %zu of '%.200s' has no size from 1 to %" PRIu32, axis, name,
                        UINT32_MAX);
        added->shape[axis] = size;
    }
    const json_t *pixels = is_input ? json_object_get(noted->pixels, name) : NULL;
    return port_set_pixels(added, memory, json_array_get(pixels, 0), json_array_get(pixels, 1),
                           json_is_true(json_array_get(pixels, 2)), turned, error);
}

static bool has_number(const json_t *object, const char *key, size_t number) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) && json_integer_value(value) == (json_int_t)number;
}

/* Each link of the graph joins the next input or output to a tensor, whose id is its place in the list. */
static rabbet_status add_ports(signature *entry, const json_t *trailer, const notes *noted, arena *memory,
                               rabbet_error *error) {
    const json_t *links = json_object_get(trailer, "graph");
    for (size_t i = 0; i < json_array_size(links); i++) {
        const json_t *link = json_array_get(links, i);
        const char *role = json_text_at(link, "left");
        port_list *list = text_equal(role, "input")    ? &entry->inputs
                          : text_equal(role, "output") ? &entry->outputs
                                                       : NULL;
        size_t id = (size_t)json_integer_value(json_object_get(link, "right_tensor_id"));
        const json_t *tensor = json_array_get(json_object_get(trailer, "norm_tensor"), id);
        if (!list || !has_number(link, "left_tensor_id", list->count) || !has_number(tensor, "tensor_id", id))
            return fail(error, RABBET_CORRUPT_MODEL, "link %zu of the RKNN file joins no input or output to a tensor",
                        i);
        TRY(add_port(list, tensor, noted, list == &entry->inputs, memory, error));
    }
    if (!entry->outputs.count || !has_number(trailer, "input_num", entry->inputs.count) ||
        !has_number(trailer, "output_num", entry->outputs.count))
        return fail(error, RABBET_CORRUPT_MODEL, "the RKNN file does not list all of its inputs and outputs");
    return RABBET_OK;
}

static rabbet_status add_facts(description *model, const container *parts, const json_t *trailer, arena *memory,
                               rabbet_error *error) {
    rknn_origin origin = origin_of(parts, trailer);
    char version[24];
    snprintf(version, sizeof version, "%" PRIu64, parts->version);
    const rabbet_option facts[] = {{"toolkit_version", origin.toolkit},
                                   {"target_platform", origin.chips},
                                   {"source_framework", framework_of(trailer)},
                                   {"container_version", version}};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        TRY(description_add_fact(model, memory, facts[i].key, facts[i].value, error));
    if (origin.shapes == RKNN_SHAPES_LISTED)
        TRY(description_add_fact(model, memory, "shapes", "one set of several", error));
    if (origin.custom_operators[0])
        TRY(description_add_fact(model, memory, "custom_operators", origin.custom_operators, error));
    model->node_count = json_array_size(json_object_get(trailer, "nodes"));
    model->producer = arena_format(memory, "rknn-toolkit2 %s", origin.toolkit);
    model->targets = arena_copy(memory, &(entry_target){&rknn_format, "npu"}, sizeof *model->targets);
    return model->producer && model->targets ? RABBET_OK : fail_memory(error);
}

static rabbet_status describe(mapping file, arena *memory, description *out, rabbet_error *error) {
    container parts;
    json_auto_t *trailer = NULL;
    TRY(unpack(file, &parts, &trailer, error));
    json_auto_t *channels_last = collect_channels_last(parts.body, trailer);
    json_auto_t *pixels = json_object();
    notes noted = {.channels_last = channels_last, .pixels = pixels};
    if (!channels_last || !pixels || !collect_noted_types(parts.body, memory, &noted.types))
        return fail_memory(error);
    signature *entry;
    TRY(description_add_entry(out, memory, "", &entry, error));
    /* Only the runtime can tell which other shapes were compiled in. */
    entry->resizable = true;
    if (is_encrypted(file)) {
        out->targets = arena_copy(memory, &(entry_target){&rknn_format, "npu"}, sizeof *out->targets);
        return out->targets ? description_add_fact(out, memory, "encrypted",
                                                   "only the runtime on a board can list its inputs and outputs", error)
                            : fail_memory(error);
    }
    collect_pixel_notes(parts.body, pixels);
    TRY(add_ports(entry, trailer, &noted, memory, error));
    return add_facts(out, &parts, trailer, memory, error);
}

const model_format rknn_format = {.name = "rknn", .matches = matches, .describe = describe};
