/* Open addressing in a table that is at most half full, and a trie whose edges are kept in one. */
#include "text/trie.h"

#include <stdlib.h>

bool pair_map_reserve(pair_map *map, size_t count) {
    pair_map larger = {.count = map->count, .bits = map->bits ? map->bits : 4};
    while (2 * count > (size_t)1 << larger.bits)
        larger.bits++;
    if (larger.bits == map->bits)
        return true;
    larger.entries = calloc((size_t)1 << larger.bits, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; map->count && i < (size_t)1 << map->bits; i++)
        if (map->entries[i].value)
            *pair_map_entry(&larger, map->entries[i].first, map->entries[i].second) = map->entries[i];
    free(map->entries);
    *map = larger;
    return true;
}

bool pair_map_put(pair_map *map, uint32_t first, uint32_t second, uint32_t value) {
    if (!pair_map_reserve(map, map->count + 1))
        return false;
    pair_entry *entry = pair_map_entry(map, first, second);
    map->count += !entry->value;
    *entry = (pair_entry){first, second, value};
    return true;
}

void pair_map_free(pair_map *map) {
    free(map->entries);
    *map = (pair_map){0};
}

uint32_t trie_walk(const trie *self, uint32_t node, text_view text) {
    for (size_t i = 0; i < text.size; i++) {
        node = trie_step(self, node, text.bytes[i]);
        if (!node)
            break;
    }
    return node;
}

bool trie_put(trie *self, text_view text, int32_t id) {
    uint32_t node = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint32_t next = trie_step(self, node, text.bytes[i]);
        if (!next) {
            buffer_add(&self->ids, &(int32_t){NO_TOKEN}, sizeof(int32_t));
            next = (uint32_t)(self->ids.size / sizeof(int32_t));
            if (self->ids.failed || !pair_map_put(&self->edges, node, (unsigned char)text.bytes[i], next))
                return false;
        }
        node = next;
    }
    if (node)
        ((int32_t *)self->ids.bytes)[node - 1] = id;
    return true;
}

void trie_free(trie *self) {
    pair_map_free(&self->edges);
    buffer_free(&self->ids);
}
