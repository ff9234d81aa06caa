/* Additions to Jansson. */
#ifndef RABBET_BASE_JSON_H
#define RABBET_BASE_JSON_H

#include "base/arena.h"

#include <jansson.h>
#include <stdint.h>

/** A string for people to read: bytes that are not UTF-8 become '?'. NULL when memory has run out. */
json_t *json_readable(const char *text);

/** An array of `count` strings, through json_readable. */
json_t *json_readable_array(const char *const *texts, size_t count);

/** Null for NaN and the infinities, which JSON lacks. */
json_t *json_measure(double value);
json_t *json_sizes(const int64_t *sizes, size_t count);

/** A path, which may hold any bytes, as a string that json_path_value turns back. JSON's null for NULL. */
json_t *json_path(const char *path);

/** NULL for null, and when memory has run out. */
const char *json_path_value(const json_t *json, arena *memory);

/** The string under `key`, or "" when there is none. */
const char *json_text_at(const json_t *object, const char *key);

/** Appends and takes `item`. If either is NULL or memory runs out, frees both and returns NULL, so calls can chain. */
json_t *json_push(json_t *array, json_t *item);

#endif
