/* The store: folders of files under keys. It knows nothing of models. */
#ifndef RABBET_CACHE_STORE_H
#define RABBET_CACHE_STORE_H

#include "base/digest.h"
#include "base/json.h"
#include "base/observer.h"
#include "cache/layout.h"

typedef struct cache_entry {
    path_buffer folder;
    /** Holds the shared lock; -1 if there is none. */
    int hold;
    /** What the builder stored beside the files. */
    json_t *facts;
} cache_entry;

/**
 * Verifies every checksum. RABBET_NOT_FOUND is a plain miss, and RABBET_UNSUPPORTED an entry of another format version.
 * Any other failure says what is wrong. It is for the caller to record a use.
 */
rabbet_status cache_find(const char *dir, const digest *key, uint32_t threads, const progress *work,
                         cache_entry *out_entry, rabbet_error *error);
void cache_entry_close(cache_entry *entry);

/**
 * Like a find that keeps only the facts, which a damaged file leaves set. With 0 threads it reads only the manifest.
 */
rabbet_status cache_inspect(const char *dir, const digest *key, uint32_t threads, json_t **out_facts,
                            rabbet_error *error);

/** With the key's lock held: makes a staging folder that holds only its mark. */
rabbet_status cache_stage(const char *dir, const digest *key, path_buffer *out_staging, rabbet_error *error);

/** Sets the disk to work on a staging folder, so that publishing it later waits less. */
void cache_begin_sync(const char *staging);

/** Fails unless the folder holds only plain files. For folders that a worker filled. Names that stand for paths, as
 * formats/file_tree.h has them, become those paths. */
rabbet_status cache_vet(const char *staging, rabbet_error *error);

/**
 * With the key's lock held: writes the manifest, syncs, and moves the entry's folder from staging into place, over a
 * damaged one if need be. After RABBET_CACHE_WRITE_FAILED the files are still in staging, unless somebody has removed
 * any: then the entry is closed.
 */
rabbet_status cache_publish(const char *dir, const digest *key, uint32_t threads, const progress *work,
                            cache_entry *entry, rabbet_error *error);

#endif
