/* The cache folder and its parts.
 *
 *     entries/KEY/   manifest.json and the artefacts; the folder's time is that of its last use
 *     staging/KEY/   an entry being built, by whoever holds locks/KEY
 *     staging/DRAFT  a small file on its way in, or an entry on its way out; anybody may remove it
 *     locks/KEY      see locks.h
 *     notes/         see notes.h
 *     tuned/         the user's choices, which nothing here removes
 */
#ifndef RABBET_CACHE_LAYOUT_H
#define RABBET_CACHE_LAYOUT_H

#include "base/digest.h"
#include "platform/folder.h"

/** It tells a note, however damaged, from a file of the user's. */
#define CACHE_NOTE_SUFFIX ".rabbet-note"

/** RABBET_CACHE_DIR, else rabbet/ in the user's cache folder. */
rabbet_status cache_default_dir(path_buffer *out_dir, rabbet_error *error);

/** RABBET_CACHE_UNAVAILABLE if another user can write the folder or a part. One that is absent is fine. */
rabbet_status cache_check_trust(const char *dir, rabbet_error *error);

/**
 * All that rabbet makes in the cache is private, since it tells of models that may be. The folder itself may have been
 * made by somebody else, for everybody to read.
 */
rabbet_status cache_make_part(const char *dir, const char *part, rabbet_error *error);

/** Makes dir/part, and gives the path of the key's item in it. */
rabbet_status cache_prepare_path(const char *dir, const char *part, const digest *key, path_buffer *out_path,
                                 rabbet_error *error);

/** Visits what is in a part, which may be absent. */
rabbet_status cache_visit_part(const char *dir, const char *part, folder_visitor *visit, void *user,
                               rabbet_error *error);

/** False unless the path's last part is a key. */
bool cache_key_of(const char *path, digest *out_key);

/** Replaces a small file in a part, so that readers see all of the old or all of the new. It does not sync. */
rabbet_status cache_put_file(const char *dir, const char *part, const char *name, const char *text,
                             rabbet_error *error);

#endif
