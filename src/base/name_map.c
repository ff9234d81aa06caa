/* Open addressing with linear probing, in a table that is at most half full. */
#include "base/name_map.h"

#include <stdint.h>
#include <string.h>
#include <xxhash.h>

enum {
    FIRST_CAPACITY = 16
};

struct name_map_entry {
    const char *name;
    const void *item;
};

/* Returns the entry that holds the name, or the empty one where it belongs. The table's address seeds the hash, so a
 * file cannot be written to make its names collide. */
static struct name_map_entry *find(const name_map *map, const char *name) {
    size_t index = XXH3_64bits_withSeed(name, strlen(name), (uintptr_t)map->entries);
    for (;; index++) {
        struct name_map_entry *entry = &map->entries[index & (map->capacity - 1)];
        if (!entry->name || strcmp(entry->name, name) == 0)
            return entry;
    }
}

void *name_map_get(const name_map *map, const char *name) {
    return map->count && name ? (void *)find(map, name)->item : NULL;
}

bool name_map_put(name_map *map, arena *memory, const char *name, const void *item) {
    if (2 * map->count >= map->capacity) {
        name_map larger = {.count = map->count, .capacity = map->capacity ? 4 * map->capacity : FIRST_CAPACITY};
        larger.entries = arena_array(memory, larger.capacity, sizeof *larger.entries);
        if (!larger.entries)
            return false;
        for (size_t i = 0; i < map->capacity; i++)
            if (map->entries[i].name)
                *find(&larger, map->entries[i].name) = map->entries[i];
        *map = larger;
    }
    struct name_map_entry *entry = find(map, name);
    map->count += !entry->name;
    *entry = (struct name_map_entry){name, item};
    return true;
}
