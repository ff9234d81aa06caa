/* The store: folders of files under keys. It knows nothing of models.
 *
 *     entries/KEY/   manifest.json and the artefacts; whoever uses it holds a shared lock on the folder
 *     staging/KEY/   an entry being built, by whoever holds the lock on locks/KEY
 *     notes/         see notes.h
 */
#ifndef RABBET_CACHE_STORE_H
#define RABBET_CACHE_STORE_H

#include "base/digest.h"
#include "base/json.h"
#include "base/observer.h"
#include "platform/folder.h"

/** RABBET_CACHE_DIR, else rabbet/ in the user's cache folder. */
rabbet_status cache_default_dir(path_buffer *out_dir, rabbet_error *error);

/** The cache folder, if this makes it, is private. What is inside is not, so that one chmod shares it all. */
rabbet_status cache_make_part(const char *dir, const char *part, rabbet_error *error);

typedef struct cache_entry {
    path_buffer folder;
    /** Holds the shared lock; -1 if there is none. */
    int hold;
    /** What the builder stored beside the files. */
    json_t *facts;
} cache_entry;

/** Verifies every checksum. RABBET_NOT_FOUND is a plain miss; any other failure says what is wrong with the entry. */
rabbet_status cache_find(const char *dir, const digest *key, uint32_t threads, const progress *work,
                         cache_entry *out_entry, rabbet_error *error);
void cache_entry_close(cache_entry *entry);

/** Waits for the right to build `key`. Unlock it even after a failure. */
rabbet_status cache_lock(const char *dir, const digest *key, uint64_t timeout_ms, progress *work, int *out_lock,
                         rabbet_error *error);

void cache_unlock(int *lock);

/** With the lock held: makes an empty staging folder. */
rabbet_status cache_stage(const char *dir, const digest *key, path_buffer *out_staging, rabbet_error *error);

/** Sets the disk to work on a staging folder, so that publishing it later waits less. */
void cache_begin_sync(const char *staging);

/** Fails unless the folder holds only plain files. For folders that a worker filled. Names that stand for paths, as
 * formats/file_tree.h has them, become those paths. */
rabbet_status cache_vet(const char *staging, rabbet_error *error);

/**
 * With the lock held: writes the manifest, syncs, and moves the entry's folder from staging into place, over a damaged
 * one if need be. After RABBET_CACHE_WRITE_FAILED the files are still in staging.
 */
rabbet_status cache_publish(const char *dir, const digest *key, uint32_t threads, const progress *work,
                            cache_entry *entry, rabbet_error *error);

#endif
