/* Taking stock of the entries, and removing those that were used longest ago. */
#ifndef RABBET_CACHE_EVICTION_H
#define RABBET_CACHE_EVICTION_H

#include "cache/layout.h"

#define CACHE_DEFAULT_MAX_BYTES (UINT64_C(10) << 30)

typedef struct stock_item {
    digest key;
    uint64_t bytes;
    /** Since 1970. */
    int64_t used_ns;
    /** By stock_trim, or by somebody else while that ran. */
    bool removed;
} stock_item;

/** The entries at one moment, the most recently used first. */
typedef struct cache_stock {
    const char *dir;
    arena memory;
    stock_item *items;
    size_t count;
    /** Of those that are not removed. */
    uint64_t total_bytes;
} cache_stock;

/** Reads no file, so it counts damaged entries and those of other releases too. Free it even after a failure. */
rabbet_status stock_take(const char *dir, cache_stock *out_stock, rabbet_error *error);
void stock_free(cache_stock *stock);

/**
 * Removes entries that nobody holds until the rest fit in `max_bytes`; all of them for 0. It goes on past one that
 * cannot be removed, and then reports it.
 */
rabbet_status stock_trim(cache_stock *stock, uint64_t max_bytes, rabbet_error *error);

/** Takes a folder that the caller has claimed or holds out of the entries, in one step, and ends that lock. */
rabbet_status cache_discard(const char *dir, const char *folder, int *lock, rabbet_error *error);

#endif
