/* The cache's small files: JSON with a format version and a checksum of its own. */
#ifndef RABBET_CACHE_RECORD_H
#define RABBET_CACHE_RECORD_H

#include "base/json.h"
#include "rabbet/error.h"

enum {
    CACHE_FORMAT_VERSION = 1
};

/**
 * `folder` may be AT_FDCWD. A record of another version is RABBET_UNSUPPORTED. One that is damaged, or that other users
 * can write, is RABBET_CORRUPT_METADATA.
 */
rabbet_status record_read(int folder, const char *path, json_t **out_content, rabbet_error *error);

/** The text of a record, which the caller frees. NULL if `content` is, or memory has run out. */
char *record_encode(const json_t *content);

#endif
