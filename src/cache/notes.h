/* Notes: small facts that save work and can be lost at any time. `cache_dir` is NULL when the cache is off. */
#ifndef RABBET_CACHE_NOTES_H
#define RABBET_CACHE_NOTES_H

#include "base/digest.h"
#include "base/json.h"
#include "base/observer.h"
#include "platform/file.h"

/** NULL if there is no sound note of that kind and name. */
json_t *note_read(const char *cache_dir, const char *kind, const char *name);

/** Ignores a failure to write, since the next open can work this out again. */
void note_write(const char *cache_dir, const char *kind, const char *name, json_t *content);

typedef struct file_identity {
    digest content;
    file_stamp stamp;
    /** An unchanged stamp proves unchanged content. */
    bool stamp_is_proof;
} file_identity;

/**
 * Digests a file, unless a note has the digest for this very stamp. Where the stamp is no proof, the note counts only
 * if the file still has the checksum that was noted with it.
 */
rabbet_status identify_file(const char *cache_dir, int file, const char *name, progress *work,
                            file_identity *out_identity, rabbet_error *error);

rabbet_status identify_bytes(mapping bytes, const char *name, progress *work, digest *out_digest, rabbet_error *error);

#endif
