/* The two tables of a vocabulary: from a pair of numbers to a number, and on top of that from a string to its id. */
#ifndef RABBET_TEXT_TRIE_H
#define RABBET_TEXT_TRIE_H

#include "base/buffer.h"

#include <stdint.h>

typedef struct pair_entry {
    uint32_t first;
    uint32_t second;
    /** 0 in an empty entry. */
    uint32_t value;
} pair_entry;

/** Zero is an empty map. */
typedef struct pair_map {
    pair_entry *entries;
    size_t count;
    /** There are 2 to the power of this many entries. */
    unsigned bits;
} pair_map;

/* The table's address is mixed in, so that a file cannot be written to make its pairs collide. */
static inline pair_entry *pair_map_entry(const pair_map *map, uint32_t first, uint32_t second) {
    uint64_t hash = (((uint64_t)first << 32 | second) + (uintptr_t)map->entries) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t index = (hash ^ hash >> 32) * UINT64_C(0xbf58476d1ce4e5b9) >> (64 - map->bits);; index++) {
        pair_entry *entry = &map->entries[index & (((size_t)1 << map->bits) - 1)];
        if (!entry->value || (entry->first == first && entry->second == second))
            return entry;
    }
}

/** 0 if the map lacks the pair. */
static inline uint32_t pair_map_get(const pair_map *map, uint32_t first, uint32_t second) {
    return map->count ? pair_map_entry(map, first, second)->value : 0;
}

/* Each of the two returns false when memory has run out. */
bool pair_map_reserve(pair_map *map, size_t count);
/** Adds or replaces a value, which is not 0. */
bool pair_map_put(pair_map *map, uint32_t first, uint32_t second, uint32_t value);
void pair_map_free(pair_map *map);

enum {
    NO_TOKEN = -1
};

/** Zero is an empty trie. Its nodes are numbered from the root, which is 0. */
typedef struct trie {
    pair_map edges;
    /** For each node but the root, the id of the string that ends there, as an int32_t. */
    buffer ids;
} trie;

/** 0 if no string goes on from `node` with that byte. */
static inline uint32_t trie_step(const trie *self, uint32_t node, char byte) {
    return pair_map_get(&self->edges, node, (unsigned char)byte);
}

static inline int32_t trie_id(const trie *self, uint32_t node) {
    return node ? ((const int32_t *)self->ids.bytes)[node - 1] : NO_TOKEN;
}

/** The node that `text` leads to from `node`; 0 if there is none, and for no text from the root. */
uint32_t trie_walk(const trie *self, uint32_t node, text_view text);

static inline int32_t trie_find(const trie *self, text_view text) {
    return trie_id(self, trie_walk(self, 0, text));
}

/** Empty text is left out. False when memory has run out. */
bool trie_put(trie *self, text_view text, int32_t id);
void trie_free(trie *self);

#endif
