/* Additions to Jansson. */
#include "base/json.h"

#include "base/error.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *json_readable(const char *text) {
    char *copy = strdup(text);
    if (!copy)
        return NULL;
    for (char *at = copy; *at; at += text_character_size(at))
        if (!text_character_size(at))
            *at = '?';
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *json_readable_array(const char *const *texts, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = json_push(array, json_readable(texts[i]));
    return array;
}

/* Each byte becomes the character with its number, as in Latin-1. */
json_t *json_path(const char *path) {
    if (!path)
        return json_null();
    char *text = malloc(2 * strlen(path) + 1);
    if (!text)
        return NULL;
    size_t length = 0;
    for (const unsigned char *byte = (const unsigned char *)path; *byte; byte++) {
        if (*byte >= 0x80)
            text[length++] = (char)(0xc0 | *byte >> 6);
        text[length++] = (char)(*byte >= 0x80 ? *byte & 0xbf : *byte);
    }
    json_t *string = json_stringn(text, length);
    free(text);
    return string;
}

const char *json_path_value(const json_t *json, arena *memory) {
    const unsigned char *text = (const unsigned char *)json_string_value(json);
    char *path = text ? arena_array(memory, json_string_length(json) + 1, 1) : NULL;
    for (size_t length = 0; path && *text; text += *text >= 0x80 ? 2 : 1)
        path[length++] = (char)(*text >= 0x80 ? *text << 6 | (text[1] & 0x3f) : *text);
    return path;
}

const char *json_text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

json_t *json_push(json_t *array, json_t *item) {
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_sizes(const int64_t *sizes, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = json_push(array, json_integer(sizes[i]));
    return array;
}

rabbet_status json_read_start(const void *text, size_t size, size_t flags, size_t *out_used, json_t **out_json,
                              rabbet_error *error) {
    json_error_t problem = {0};
    *out_json = json_loadb(size ? text : "", size, flags | (out_used ? JSON_DISABLE_EOF_CHECK : 0), &problem);
    if (out_used)
        *out_used = (size_t)problem.position;
    if (*out_json)
        return RABBET_OK;
    /* Jansson has no words for a value that it could not allocate. */
    if (!problem.text[0] || json_error_code(&problem) == json_error_out_of_memory)
        return fail_memory(error);
    return fail(error, RABBET_CORRUPT_DATA, "line %d: %s", problem.line, problem.text);
}

rabbet_status json_read(const void *text, size_t size, size_t flags, json_t **out_json, rabbet_error *error) {
    return json_read_start(text, size, flags, NULL, out_json, error);
}

char *json_write(const json_t *json, size_t flags) {
    /* Writing into a buffer that is large enough leaves no growth to fail. */
    size_t size = json ? json_dumpb(json, NULL, 0, flags) : 0;
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (text && json_dumpb(json, text, size, flags) == size)
        return text;
    free(text);
    return NULL;
}

json_t *json_floats(const float *values, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) {
        char text[32];
        int digits = 6;
        do
            snprintf(text, sizeof text, "%.*g", digits++, (double)values[i]);
        while (digits <= 9 && strtof(text, NULL) != values[i]);
        array = json_push(array, json_real(strtod(text, NULL)));
    }
    return array;
}
