/* A hash table from names to pointers, which lives in an arena. It also serves as a set of names. */
#ifndef RABBET_BASE_NAME_MAP_H
#define RABBET_BASE_NAME_MAP_H

#include "base/arena.h"

#include <stdbool.h>

/** Zero is an empty map. */
typedef struct name_map {
    struct name_map_entry *entries;
    size_t count;
    size_t capacity;
} name_map;

/** NULL if the map lacks the name, or if `name` is NULL. */
void *name_map_get(const name_map *map, const char *name);

/** Adds or replaces an item, which is not NULL, and borrows the name. False when memory has run out. */
bool name_map_put(name_map *map, arena *memory, const char *name, const void *item);

/** For a map that is used as a set. */
static inline bool name_map_add(name_map *map, arena *memory, const char *name) {
    return name_map_put(map, memory, name, name);
}

#endif
