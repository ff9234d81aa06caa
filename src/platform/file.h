/* Regular files: opening, mapping, writing, and noticing change. */
#ifndef RABBET_PLATFORM_FILE_H
#define RABBET_PLATFORM_FILE_H

#include "rabbet/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** macOS refuses a read or a write of more than INT_MAX bytes, where Linux does a part of it. */
#define MOST_BYTES_A_CALL ((size_t)1 << 30)

/** What changes when a file does. Nobody can set ctime back. */
typedef struct file_stamp {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t modified_ns;
    int64_t changed_ns;
} file_stamp;

/** Zero is an empty mapping. */
typedef struct mapping {
    const uint8_t *bytes;
    size_t size;
} mapping;

/** Bytes under a name, such as a compile spec of a program. They need not be text, nor end with a NUL. */
typedef struct named_bytes {
    const char *name;
    mapping bytes;
} named_bytes;

/** Opens a regular file to read, relative to `folder` or AT_FDCWD. Never blocks on a FIFO. `flags` adds to open's. */
rabbet_status file_open(int folder, const char *path, int flags, int *out_file, rabbet_error *error);

/** Closes the descriptor unless it is negative, and sets it to -1. */
void file_close(int *file);

/** Fails unless `file` is a regular file. */
rabbet_status file_get_stamp(int file, const char *name, file_stamp *out_stamp, rabbet_error *error);
bool file_stamps_equal(const file_stamp *a, const file_stamp *b);

/** Whether any later call to write must alter the stamp: it has a true ctime, older than the file system's tick. */
bool file_stamp_is_settled(const file_stamp *stamp);

/**
 * A store through a shared mapping moves the file's times only if the page was clean. This writes the dirty pages out,
 * so that any later store does. False if the file system cannot be made to notice such stores.
 */
bool file_watch_mapped_writes(int file);

/** Maps the whole file, read-only. The mapping outlives the descriptor. */
rabbet_status file_map(int file, const char *name, mapping *out_mapping, rabbet_error *error);
rabbet_status file_map_path(const char *path, mapping *out_mapping, rabbet_error *error);
void file_unmap(mapping *mapped);
/** Takes a mapped file out of resident memory. It is read again if it is touched. */
void file_forget_pages(mapping mapped);

/** Reads exactly `size` bytes at `offset`. */
rabbet_status file_read(int file, const char *name, uint64_t offset, void *bytes, size_t size, rabbet_error *error);

/** Writes everything, or returns false with errno set. */
bool file_write(int file, const void *bytes, size_t size);

/** Makes a file that does not exist yet. */
rabbet_status file_create(const char *path, const void *bytes, size_t size, rabbet_error *error);

/** Replaces the file at `path`, so that readers see all of the old or all of the new. It does not sync. */
rabbet_status file_replace(const char *path, const void *bytes, size_t size, rabbet_error *error);

/** The same for a file that only its owner may read. The draft is next to `beside`, on the same file system. */
rabbet_status file_replace_privately(const char *path, const char *beside, const void *bytes, size_t size,
                                     rabbet_error *error);

/** A nameless copy of `bytes` that nobody can change. */
rabbet_status file_from_bytes(const void *bytes, size_t size, int *out_file, rabbet_error *error);

/** A pipe that programs started later do not inherit. False with errno set. */
bool file_make_pipe(int out_ends[2]);

/** Starts writing the file to disk without waiting, where the system can. */
void file_begin_sync(int file);

#endif
