/* The file operations that only Linux has. */
#include "platform/file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

rabbet_status file_from_bytes(const void *bytes, size_t size, int *out_file, rabbet_error *error) {
    *out_file = memfd_create("rabbet-model", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*out_file >= 0 && file_write(*out_file, bytes, size) &&
        fcntl(*out_file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        return RABBET_OK;
    rabbet_status status = fail_system(error, "cannot copy the model for the worker");
    file_close(out_file);
    return status;
}

bool file_watch_mapped_writes(int file) {
    struct statfs system;
    /* These never write pages out, so a mapping that has only been read is writable already. */
    if (fstatfs(file, &system) != 0 || system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC ||
        system.f_type == HUGETLBFS_MAGIC)
        return false;
    /* A file system that cannot sync at all is one that cannot be written. */
    return fdatasync(file) == 0 || errno == EINVAL || errno == EROFS;
}

void file_begin_sync(int file) {
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool file_make_pipe(int out_ends[2]) {
    return pipe2(out_ends, O_CLOEXEC) == 0;
}
