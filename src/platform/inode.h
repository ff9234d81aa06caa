/* What the file system records of a file or folder: its kind, its time, and who can write it. */
#ifndef RABBET_PLATFORM_INODE_H
#define RABBET_PLATFORM_INODE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct inode_facts {
    bool is_file;
    bool is_folder;
    uint64_t size;
    /** Since 1970. */
    int64_t modified_ns;
} inode_facts;

/** A link is neither a file nor a folder. Nor is a path that cannot be examined. */
inode_facts inode_examine(const char *path);

/** Sets the time of modification to now, if the user may. `path` is relative to `folder` or AT_FDCWD. */
void inode_touch(int folder, const char *path);

/** Whether a user other than this one and root can change an open file or folder. */
bool inode_is_exposed(int descriptor);

/** The same for the folder that a path leads to. False if there is none. */
bool inode_folder_is_exposed(const char *path);

/** Lets only its owner read and write an open file. */
void inode_make_private(int file);

#endif
