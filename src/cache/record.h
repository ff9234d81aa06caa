/* The cache's small files: JSON with a format version and a checksum of its own. */
#ifndef RABBET_CACHE_RECORD_H
#define RABBET_CACHE_RECORD_H

#include "base/json.h"
#include "rabbet/error.h"

enum {
    CACHE_FORMAT_VERSION = 1
};

/** `folder` may be AT_FDCWD. A record that is damaged or of another version is RABBET_CORRUPT_METADATA. */
rabbet_status record_read(int folder, const char *path, json_t **out_content, rabbet_error *error);

/** Atomic, but not synced. `content` may be NULL, which counts as running out of memory. */
rabbet_status record_write(const char *path, json_t *content, rabbet_error *error);

#endif
