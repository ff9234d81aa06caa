/* Managing a context's cache. Any thread may call these, while any process opens and runs models.
 *
 * Each fails with RABBET_CACHE_UNAVAILABLE if the context has no cache, or one that other users can write. A folder
 * that does not exist is an empty cache. Nothing that rabbet did not create is counted or removed.
 */
#ifndef RABBET_CACHE_H
#define RABBET_CACHE_H

#include "rabbet/context.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A compiled model. The texts are "" where they are not known. */
typedef struct rabbet_cache_entry {
    uint32_t struct_size;
    /** A model of some process has it open. */
    bool in_use;
    const char *key;
    /** The path of the model that it was compiled from. Bytes that are not UTF-8 have become '?'. */
    const char *source;
    const char *backend;
    const char *device;
    uint64_t bytes;
    /** When a model last opened or released it, in milliseconds since 1970. */
    int64_t last_used_ms;
    /** What is wrong with it, or NULL. Only rabbet_cache_verify looks beyond the manifest. */
    const char *damage;
} rabbet_cache_entry;

/** The cache as a call left it. It needs nothing else to stay alive. */
typedef struct rabbet_cache_report {
    uint32_t struct_size;
    const char *dir;
    /** The context's limit, and what the entries take. */
    uint64_t max_bytes;
    uint64_t total_bytes;
    /** The most recently used first. */
    const rabbet_cache_entry *const *entries;
    size_t entry_count;
    size_t damaged_count;
    size_t removed_count;
    uint64_t removed_bytes;
    /** The choices that tuning stored. No call removes them. */
    size_t tuned_count;
} rabbet_cache_report;

/** Changes nothing, and is not a use of any entry. */
RABBET_API rabbet_status rabbet_cache_list(rabbet_context *context, rabbet_cache_report **out_report,
                                           rabbet_error *error);

/** The same, and checks every file's checksum. Damage is in the report, and is not a failure. */
RABBET_API rabbet_status rabbet_cache_verify(rabbet_context *context, rabbet_cache_report **out_report,
                                             rabbet_error *error);

/**
 * Removes what killed processes left. Then removes the least recently used entries, but none in use, until the rest fit
 * in `max_bytes`, or in the context's limit for 0. RABBET_CACHE_WRITE_FAILED if one cannot be removed. `out_report` may
 * be NULL.
 */
RABBET_API rabbet_status rabbet_cache_prune(rabbet_context *context, uint64_t max_bytes,
                                            rabbet_cache_report **out_report, rabbet_error *error);

/** Like a prune that leaves only the entries in use. It also forgets files' digests and models' failures. */
RABBET_API rabbet_status rabbet_cache_purge(rabbet_context *context, rabbet_cache_report **out_report,
                                            rabbet_error *error);

RABBET_API void rabbet_cache_report_release(rabbet_cache_report *report);

#ifdef __cplusplus
}
#endif

#endif
