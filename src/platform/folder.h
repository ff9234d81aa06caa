/* Paths, folders and locks. */
#ifndef RABBET_PLATFORM_FOLDER_H
#define RABBET_PLATFORM_FOLDER_H

#include "base/arena.h"
#include "rabbet/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct path_buffer {
    char text[PATH_MAX];
} path_buffer;

__attribute__((format(printf, 3, 4))) rabbet_status path_format(path_buffer *path, rabbet_error *error,
                                                                const char *format, ...);

/** Puts the working directory before a relative path. Links are left as they are. */
rabbet_status path_make_absolute(path_buffer *absolute, const char *path, rabbet_error *error);

/** Resolves every link. The path must exist. */
rabbet_status path_resolve(path_buffer *resolved, const char *path, rabbet_error *error);

/** Drops the last part of an absolute path. */
void path_to_parent(path_buffer *path);

const char *path_last_part(const char *path);

/** Whether `path` lies below `folder`. Both are resolved. */
bool path_is_inside(const char *path, const char *folder);

/** Whether `path` still names what `descriptor` has open. */
bool path_leads_to(const char *path, int descriptor);

/** A path next to `beside` that nobody else will choose, and that path_is_draft recognises. */
rabbet_status path_make_draft(path_buffer *draft, const char *beside, rabbet_error *error);
bool path_is_draft(const char *path);

typedef enum folder_access {
    FOLDER_PRIVATE = 0700,
    FOLDER_ORDINARY = 0777,
} folder_access;

/** Makes the folder and those above it, unless they exist. */
rabbet_status folder_make(const char *path, folder_access access, rabbet_error *error);

/** A descriptor of the folder, but not through a link; or -1 with errno set. */
int folder_open(const char *path);

typedef void folder_visitor(void *user, const char *path);

/** Gives the path of each item, in no order. The visitor may remove it. */
rabbet_status folder_visit(const char *path, folder_visitor *visit, void *user, rabbet_error *error);

/** The names in a folder, sorted. More than `limit` of them is RABBET_LIMIT_EXCEEDED. */
rabbet_status folder_list(const char *path, size_t limit, arena *memory, const char ***out_names, size_t *out_count,
                          rabbet_error *error);

/** The bytes in the folder's own files; UINT64_MAX if it has more than `limit` of them. */
uint64_t folder_size(const char *path, size_t limit);

/** The bytes in all files below the folder, following no links. */
uint64_t folder_tree_size(const char *path);

/** Whether next to no room is left for bytes or for files, on the folder's file system or in the user's quota. */
bool folder_is_full(const char *path);

/**
 * A folder's mark is an empty file that rabbet leaves alone while it works there. If the mark has gone, somebody else
 * has been deleting the folder's files.
 */
#define FOLDER_MARK ".in-use"
rabbet_status folder_mark(const char *path, rabbet_error *error);
bool folder_has_mark(const char *path);
/** False if the mark had gone. */
bool folder_unmark(const char *path);

/** Removes the files in a folder that holds nothing else, except for its mark. */
rabbet_status folder_clear(const char *path, rabbet_error *error);

/** Removes a tree as far as it can, following no links and entering no mounts. */
void folder_remove(const char *path);

typedef enum lock_kind {
    LOCK_SHARED,
    LOCK_EXCLUSIVE,
} lock_kind;

/** Opens a private file to lock, and makes it if need be. */
rabbet_status lock_open_file(const char *path, int *out_file, rabbet_error *error);

/**
 * Locks an open file or folder until its descriptor closes, against threads as well as processes. False if somebody
 * holds a lock that conflicts. On a file system without locks it succeeds.
 */
bool lock_try(int descriptor, lock_kind kind);

/** Closing alone would leave the lock held by any child that the host has forked meanwhile. */
void lock_release(int descriptor);

#endif
