/* What the tests of the adapter readers share. */
#ifndef RABBET_TESTS_ADAPTER_READING_H
#define RABBET_TESTS_ADAPTER_READING_H

#include "adapter/adapter.h"
#include "base/json.h"
#include "base/text.h"
#include "support/decoders.h"
#include "support/files.h"
#include "support/suite.h"
#include "tensor/tensor.h"

/** What was opened last. Each open releases the one before. */
static rabbet_adapter *opened;

static inline rabbet_status open_adapter_source(fixture *test, rabbet_source source, const char *config, double scale) {
    rabbet_adapter_release(opened);
    source.struct_size = sizeof source;
    rabbet_adapter_options options = {sizeof options, config, scale};
    return rabbet_adapter_open_source(&source, &options, &opened, &test->error);
}

static inline rabbet_status open_adapter(fixture *test, const char *path) {
    rabbet_adapter_release(opened);
    return rabbet_adapter_open(path, NULL, &opened, &test->error);
}

static inline rabbet_source bytes_source(const void *bytes, size_t size) {
    return (rabbet_source){.kind = RABBET_SOURCE_BYTES, .bytes = bytes, .byte_size = size};
}

/** The path lasts until the next call. */
static inline const char *shared_lora(const char *name) {
    static test_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", shared_folder("lora"), name);
    return path.text;
}

/** A NULL phrase means that there is no flaw. */
static inline void expect_flaw(const char *flaw, const char *phrase) {
    expect_that(phrase ? flaw && strstr(flaw, phrase) : !flaw, "expected \"%s\", but got \"%s\"", phrase ? phrase : "",
                flaw ? flaw : "");
}

static inline const lora_change *change_at(const char *path) {
    const lora_change *found = bsearch(&path, opened->changes, opened->change_count, sizeof *found, text_compare);
    expect_that(found, "there is no change to '%s'", path);
    return found;
}

/** JSON with single quotes, which are easier to read in C. The text lasts until the next call. */
static inline const char *requote(const char *text) {
    static char json[4096];
    snprintf(json, sizeof json, "%s", text);
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    return json;
}

/** Zeros follow the header. The bytes last until the next call. */
static inline rabbet_source safetensors_with_header(const char *header, size_t data_size) {
    static uint8_t bytes[1 << 16];
    uint64_t size = strlen(header);
    expect(sizeof size + size + data_size <= sizeof bytes);
    memset(mempcpy(mempcpy(bytes, &size, sizeof size), header, size), 0, data_size);
    return bytes_source(bytes, sizeof size + size + data_size);
}

/** Float32 tensors from an object of names and shapes, such as "{'x': [2, 3]}". */
static inline rabbet_source safetensors_of(const char *shapes) {
    json_auto_t *header = json_loads(requote(shapes), 0, NULL);
    expect_that(header, "not JSON: %s", shapes);
    json_int_t end = 0;
    const char *name;
    json_t *shape;
    json_object_foreach (header, name, shape) {
        json_int_t size = sizeof(float);
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            size *= json_integer_value(json_array_get(shape, axis));
        json_object_set_new(
            header, name, json_pack("{ss sO s[II]}", "dtype", "F32", "shape", shape, "data_offsets", end, end + size));
        end += size;
    }
    char text[8192] = "";
    expect(json_dumpb(header, text, sizeof text - 1, 0) < sizeof text);
    return safetensors_with_header(text, (size_t)end);
}

#endif
