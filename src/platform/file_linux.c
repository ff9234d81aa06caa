/* The file operations that only Linux has. */
#include "platform/file.h"

#include "base/error.h"

#include <fcntl.h>
#include <sys/mman.h>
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

void file_begin_sync(int file) {
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
}

bool file_make_pipe(int out_ends[2]) {
    return pipe2(out_ends, O_CLOEXEC) == 0;
}
