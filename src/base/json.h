/* Additions to Jansson. */
#ifndef RABBET_BASE_JSON_H
#define RABBET_BASE_JSON_H

#include "base/arena.h"
#include "rabbet/error.h"

#include <jansson.h>
#include <stdint.h>

/** The significant digits of a real number in a report. */
enum {
    REPORT_DIGITS = 9
};

/** Reads an object or an array. `flags` are Jansson's. Bad text is RABBET_CORRUPT_DATA. */
rabbet_status json_read(const void *text, size_t size, size_t flags, json_t **out_json, rabbet_error *error);

/** The same, but with `out_used` anything may follow. */
rabbet_status json_read_start(const void *text, size_t size, size_t flags, size_t *out_used, json_t **out_json,
                              rabbet_error *error);

/** The status of a read, for a caller that has another one for bad text. */
static inline rabbet_status json_malformed_as(rabbet_status status, rabbet_status other) {
    return status == RABBET_CORRUPT_DATA ? other : status;
}

/** Takes Jansson's flags. The caller frees the text. NULL for NULL, and when memory has run out. */
char *json_write(const json_t *json, size_t flags);

/** A string for people to read: bytes that are not UTF-8 become '?'. NULL when memory has run out. */
json_t *json_readable(const char *text);

/** An array of `count` strings, through json_readable. */
json_t *json_readable_array(const char *const *texts, size_t count);

/** Null for NaN and the infinities, which JSON lacks. */
json_t *json_measure(double value);
json_t *json_sizes(const int64_t *sizes, size_t count);
/** Of finite floats, each in the fewest digits that give it back. */
json_t *json_floats(const float *values, size_t count);

/** A path, which may hold any bytes, as a string that json_path_value turns back. JSON's null for NULL. */
json_t *json_path(const char *path);

/** NULL for null, and when memory has run out. */
const char *json_path_value(const json_t *json, arena *memory);

/** The string under `key`, or "" when there is none. */
const char *json_text_at(const json_t *object, const char *key);

/** Appends and takes `item`. If either is NULL or memory runs out, frees both and returns NULL, so calls can chain. */
json_t *json_push(json_t *array, json_t *item);

#endif
