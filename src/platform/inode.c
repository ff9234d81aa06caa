/* Inodes, on any POSIX system. */
#include "platform/inode.h"

#include "base/clock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

inode_facts inode_examine(const char *path) {
    struct stat facts;
    if (lstat(path, &facts) != 0)
        return (inode_facts){0};
    return (inode_facts){
        .is_file = S_ISREG(facts.st_mode),
        .is_folder = S_ISDIR(facts.st_mode),
        .size = (uint64_t)facts.st_size,
        .modified_ns = (int64_t)timespec_to_ns(facts.st_mtim),
    };
}

void inode_touch(int folder, const char *path) {
    /* The kernel's own stamps move in ticks, which would leave quick uses in no order. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    utimensat(folder, path, times, AT_SYMLINK_NOFOLLOW);
}

/* An owner can always give itself the right to write. On Linux the group's bits also bound an access list. */
static bool lets_others_write(const struct stat *facts) {
    return (facts->st_uid != geteuid() && facts->st_uid != 0) || (facts->st_mode & (S_IWGRP | S_IWOTH));
}

bool inode_is_exposed(int descriptor) {
    struct stat facts;
    struct statvfs system;
    if (fstat(descriptor, &facts) == 0 && !lets_others_write(&facts))
        return false;
    return fstatvfs(descriptor, &system) != 0 || !(system.f_flag & ST_RDONLY);
}

bool inode_folder_is_exposed(const char *path) {
    struct stat facts;
    struct statvfs system;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode) || !lets_others_write(&facts))
        return false;
    return statvfs(path, &system) != 0 || !(system.f_flag & ST_RDONLY);
}

void inode_make_private(int file) {
    fchmod(file, 0600);
}
