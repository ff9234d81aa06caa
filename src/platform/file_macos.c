/* The file operations that differ on macOS. */
#include "platform/file.h"

#include "base/error.h"
#include "platform/folder.h"
#include "platform/scratch.h"

#include <fcntl.h>
#include <unistd.h>

static rabbet_status copy_into(const char *folder, const void *bytes, size_t size, int *out_file, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/model", folder));
    TRY(file_create(path.text, bytes, size, error));
    return file_open(AT_FDCWD, path.text, O_NOFOLLOW, out_file, error);
}

/* There are no seals, but nobody can change a file that has no name and is open only for reading. */
rabbet_status file_from_bytes(const void *bytes, size_t size, int *out_file, rabbet_error *error) {
    *out_file = -1;
    scratch_folder folder;
    rabbet_status status = scratch_make(&folder, error);
    if (status == RABBET_OK) {
        status = copy_into(folder.path, bytes, size, out_file, error);
        scratch_remove(&folder);
    }
    return status == RABBET_OK ? status : fail_within(error, status, "cannot copy the model for the worker");
}

/* The times move only when the writer syncs or unmaps, which no other process can bring about. */
bool file_watch_mapped_writes(int file) {
    (void)file;
    return false;
}

/* Every call that writes a file out also waits for it. */
void file_begin_sync(int file) {
    (void)file;
}

/* A program that another thread starts between these calls does inherit the pipe. */
bool file_make_pipe(int out_ends[2]) {
    if (pipe(out_ends) != 0)
        return false;
    fcntl(out_ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(out_ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}
