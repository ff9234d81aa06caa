/* PEFT's rank_pattern and alpha_pattern: numbers by the patterns of the modules that they are for. */
#ifndef RABBET_ADAPTER_PATTERN_MAP_H
#define RABBET_ADAPTER_PATTERN_MAP_H

#include "base/json.h"
#include "rabbet/error.h"

typedef struct pattern_map pattern_map;

/** Borrows `numbers`, which is an object of numbers, null or NULL. */
rabbet_status pattern_map_create(json_t *numbers, pattern_map **out_map, rabbet_error *error);
void pattern_map_destroy(pattern_map *map);

/**
 * As in PEFT, the first key in the file that matches wins, or else a key that is the path letter for letter. Without
 * either, `*value` is left as it is. All the look-ups in one map share a limit on their work.
 */
rabbet_status pattern_map_look_up(pattern_map *map, const char *path, double *value, rabbet_error *error);

#endif
