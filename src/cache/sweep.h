/* Removing leftovers from the cache's folder. Failures are ignored, since a later open tries again. */
#ifndef RABBET_CACHE_SWEEP_H
#define RABBET_CACHE_SWEEP_H

#include <stdbool.h>
#include <stdint.h>

/** Each note counts as at least a block, so this is room for 32,768 small ones. */
#define CACHE_NOTES_MAX_BYTES (UINT64_C(128) << 20)

/**
 * Removes the locks, staging folders and drafts of dead processes. It lists only parts that are nearly always empty, so
 * every open can afford it. True if a builder had died, perhaps before it could evict.
 */
bool cache_sweep(const char *dir);

/** Removes the notes that were used longest ago, until the rest fit. */
void cache_trim_notes(const char *dir, uint64_t max_bytes);

#endif
