/* Regular files, on any POSIX system. */
#include "platform/file.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "platform/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const int64_t ns_per_second = 1000 * NS_PER_MS;

static int64_t to_ns(struct timespec time) {
    return (int64_t)timespec_to_ns(time);
}

rabbet_status file_open(int folder, const char *path, int flags, int *out_file, rabbet_error *error) {
    *out_file = openat(folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    if (*out_file < 0)
        return fail_system(error, "cannot open '%s'", path);
    file_stamp stamp;
    rabbet_status status = file_get_stamp(*out_file, path, &stamp, error);
    if (status != RABBET_OK)
        file_close(out_file);
    return status;
}

void file_close(int *file) {
    if (*file >= 0)
        close(*file);
    *file = -1;
}

rabbet_status file_get_stamp(int file, const char *name, file_stamp *out_stamp, rabbet_error *error) {
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return fail_system(error, "cannot examine '%s'", name);
    if (!S_ISREG(facts.st_mode))
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is %s", name,
                    S_ISDIR(facts.st_mode) ? "a folder, not a file" : "not a regular file");
    *out_stamp = (file_stamp){
        .device = facts.st_dev,
        .inode = facts.st_ino,
        .size = (uint64_t)facts.st_size,
        .modified_ns = to_ns(facts.st_mtim),
        .changed_ns = to_ns(facts.st_ctim),
    };
    return RABBET_OK;
}

bool file_stamps_equal(const file_stamp *a, const file_stamp *b) {
    return a->device == b->device && a->inode == b->inode && a->size == b->size && a->modified_ns == b->modified_ns &&
           a->changed_ns == b->changed_ns;
}

bool file_stamp_is_settled(const file_stamp *stamp) {
    bool whole_seconds = stamp->changed_ns % ns_per_second == 0;
    /* SquashFS, FAT and the like give the mtime as the ctime, and every build of an image may have the same one. */
    if (whole_seconds && stamp->changed_ns == stamp->modified_ns)
        return false;
    /* Kernels stamp files from a clock that ticks every 10 ms at worst. FAT rounds to two seconds. */
    int64_t tick_ns = whole_seconds ? 3 * ns_per_second : 50 * (int64_t)NS_PER_MS;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return stamp->changed_ns < to_ns(now) - tick_ns;
}

rabbet_status file_map(int file, const char *name, mapping *out_mapping, rabbet_error *error) {
    *out_mapping = (mapping){0};
    file_stamp stamp;
    TRY(file_get_stamp(file, name, &stamp, error));
    if (stamp.size == 0)
        return RABBET_OK;
    void *bytes = mmap(NULL, stamp.size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return fail_system(error, "cannot map '%s'", name);
    *out_mapping = (mapping){bytes, stamp.size};
    return RABBET_OK;
}

rabbet_status file_map_path(const char *path, mapping *out_mapping, rabbet_error *error) {
    *out_mapping = (mapping){0};
    int file;
    TRY(file_open(AT_FDCWD, path, 0, &file, error));
    rabbet_status status = file_map(file, path, out_mapping, error);
    close(file);
    return status;
}

void file_forget_pages(mapping mapped) {
    if (mapped.size)
        madvise((void *)mapped.bytes, mapped.size, MADV_DONTNEED);
}

void file_unmap(mapping *mapped) {
    if (mapped->size)
        munmap((void *)mapped->bytes, mapped->size);
    *mapped = (mapping){0};
}

rabbet_status file_read(int file, const char *name, uint64_t offset, void *bytes, size_t size, rabbet_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(file, (char *)bytes + done, size_min(size - done, MOST_BYTES_A_CALL), (off_t)(offset + done));
        if (count == 0)
            return fail(error, RABBET_CORRUPT_DATA, "'%s' shrank while it was being read", name);
        if (count < 0 && errno != EINTR)
            return fail_system(error, "cannot read '%s'", name);
        done += count > 0 ? (size_t)count : 0;
    }
    return RABBET_OK;
}

bool file_write(int file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)bytes + done, size_min(size - done, MOST_BYTES_A_CALL));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static rabbet_status create_with_mode(const char *path, mode_t mode, const void *bytes, size_t size,
                                      rabbet_error *error) {
    int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    bool written = file >= 0 && file_write(file, bytes, size);
    return file >= 0 && close(file) == 0 && written ? RABBET_OK : fail_system(error, "cannot write '%s'", path);
}

rabbet_status file_create(const char *path, const void *bytes, size_t size, rabbet_error *error) {
    return create_with_mode(path, 0644, bytes, size, error);
}

static rabbet_status replace(const char *path, const char *beside, mode_t mode, const void *bytes, size_t size,
                             rabbet_error *error) {
    path_buffer draft;
    TRY(path_make_draft(&draft, beside, error));
    rabbet_status status = create_with_mode(draft.text, mode, bytes, size, error);
    if (status == RABBET_OK && rename(draft.text, path) != 0)
        status = fail_system(error, "cannot write '%s'", path);
    if (status != RABBET_OK)
        unlink(draft.text);
    return status;
}

rabbet_status file_replace(const char *path, const void *bytes, size_t size, rabbet_error *error) {
    return replace(path, path, 0644, bytes, size, error);
}

rabbet_status file_replace_privately(const char *path, const char *beside, const void *bytes, size_t size,
                                     rabbet_error *error) {
    return replace(path, beside, 0600, bytes, size, error);
}
