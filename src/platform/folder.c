/* Paths, folders and locks, on any POSIX system. */
#include "platform/folder.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DRAFT_MARK ".rabbet-draft-"

enum {
    MOST_DEPTH = 128,
    LEAST_FREE_BYTES = 4 << 20,
    LEAST_FREE_FILES = 16
};

rabbet_status path_format(path_buffer *path, rabbet_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path->text, sizeof path->text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path->text)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the path '%.80s...' is longer than %d bytes", path->text,
                    PATH_MAX - 1);
    return RABBET_OK;
}

rabbet_status path_make_absolute(path_buffer *absolute, const char *path, rabbet_error *error) {
    if (path[0] == '/')
        return path_format(absolute, error, "%s", path);
    path_buffer current;
    if (!getcwd(current.text, sizeof current.text))
        return fail_system(error, "cannot find the working directory, which '%s' is relative to", path);
    return path_format(absolute, error, "%s/%s", current.text, path);
}

rabbet_status path_resolve(path_buffer *resolved, const char *path, rabbet_error *error) {
    return realpath(path, resolved->text) ? RABBET_OK : fail_system(error, "cannot open '%s'", path);
}

void path_to_parent(path_buffer *path) {
    char *slash = strrchr(path->text, '/');
    if (slash)
        slash[slash == path->text] = '\0';
}

const char *path_last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_is_inside(const char *path, const char *folder) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || strcmp(folder, "/") == 0);
}

bool path_leads_to(const char *path, int descriptor) {
    struct stat named;
    struct stat opened;
    return lstat(path, &named) == 0 && fstat(descriptor, &opened) == 0 && named.st_dev == opened.st_dev &&
           named.st_ino == opened.st_ino;
}

rabbet_status path_make_draft(path_buffer *draft, const char *beside, rabbet_error *error) {
    static _Atomic unsigned serial;
    return path_format(draft, error, "%s" DRAFT_MARK "%d-%u-%llx", beside, getpid(), serial++,
                       (unsigned long long)clock_ns());
}

bool path_is_draft(const char *path) {
    return strstr(path_last_part(path), DRAFT_MARK) != NULL;
}

rabbet_status folder_make(const char *path, folder_access access, rabbet_error *error) {
    path_buffer part;
    TRY(path_format(&part, error, "%s/", path));
    for (char *slash = strchr(part.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(part.text, access) != 0 && errno != EEXIST)
            return fail_system(error, "cannot make the folder '%s'", part.text);
        *slash = '/';
    }
    return RABBET_OK;
}

int folder_open(const char *path) {
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static const char *next_name(DIR *folder) {
    for (const struct dirent *item = readdir(folder); item; item = readdir(folder))
        if (strcmp(item->d_name, ".") != 0 && strcmp(item->d_name, "..") != 0)
            return item->d_name;
    return NULL;
}

rabbet_status folder_visit(const char *path, folder_visitor *visit, void *user, rabbet_error *error) {
    DIR *folder = opendir(path);
    if (!folder)
        return fail_system(error, "cannot list '%s'", path);
    for (const char *name = next_name(folder); name; name = next_name(folder)) {
        path_buffer item;
        if (path_format(&item, NULL, "%s/%s", path, name) == RABBET_OK)
            visit(user, item.text);
    }
    closedir(folder);
    return RABBET_OK;
}

static rabbet_status collect_names(DIR *folder, size_t limit, arena *memory, const char ***names, size_t *count,
                                   rabbet_error *error) {
    for (const char *name = next_name(folder); name; name = next_name(folder)) {
        if (*count == limit)
            return fail(error, RABBET_LIMIT_EXCEEDED, "a folder holds more than %zu files", limit);
        const char *copy = arena_string(memory, name);
        *names = arena_grow(memory, *names, *count, sizeof **names);
        if (!copy || !*names)
            return fail_memory(error);
        (*names)[(*count)++] = copy;
    }
    if (*count)
        qsort(*names, *count, sizeof **names, text_compare);
    return RABBET_OK;
}

rabbet_status folder_list(const char *path, size_t limit, arena *memory, const char ***out_names, size_t *out_count,
                          rabbet_error *error) {
    *out_names = NULL;
    *out_count = 0;
    DIR *folder = opendir(path);
    if (!folder)
        return fail_system(error, "cannot list '%s'", path);
    rabbet_status status = collect_names(folder, limit, memory, out_names, out_count, error);
    closedir(folder);
    return status;
}

uint64_t folder_size(const char *path, size_t limit) {
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    uint64_t total = 0;
    size_t count = 0;
    for (const char *name = next_name(folder); name && total != UINT64_MAX; name = next_name(folder)) {
        struct stat facts;
        if (++count > limit)
            total = UINT64_MAX;
        else if (fstatat(dirfd(folder), name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
                 __builtin_add_overflow(total, facts.st_size, &total))
            total = UINT64_MAX - 1;
    }
    closedir(folder);
    return total;
}

/* Not through a link. */
static DIR *open_listing_at(int parent, const char *path) {
    int descriptor = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (!folder && descriptor >= 0)
        close(descriptor);
    return folder;
}

static uint64_t tree_size_at(int parent, const char *path, int depth_left) {
    DIR *folder = open_listing_at(parent, path);
    if (!folder)
        return 0;
    uint64_t total = 0;
    for (const char *name = next_name(folder); name; name = next_name(folder)) {
        struct stat facts;
        if (fstatat(dirfd(folder), name, &facts, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (!S_ISDIR(facts.st_mode))
            total += (uint64_t)facts.st_size;
        else if (depth_left)
            total += tree_size_at(dirfd(folder), name, depth_left - 1);
    }
    closedir(folder);
    return total;
}

uint64_t folder_tree_size(const char *path) {
    return tree_size_at(AT_FDCWD, path, MOST_DEPTH);
}

/* A user's quota is in no figure that every file system gives, so this tries to take the room. */
static bool quota_is_spent(const char *folder) {
    static const char zeros[4096];
    path_buffer probe;
    if (path_format(&probe, NULL, "%s/" DRAFT_MARK "room", folder) != RABBET_OK)
        return false;
    int file = open(probe.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    bool fits = file >= 0;
    for (size_t size = 0; fits && size < LEAST_FREE_BYTES; size += sizeof zeros)
        fits = file_write(file, zeros, sizeof zeros);
    /* NFS hears of it only when the bytes reach the server. */
    bool spent = !(fits && fsync(file) == 0) && errno == EDQUOT;
    file_close(&file);
    unlink(probe.text);
    return spent;
}

bool folder_is_full(const char *path) {
    struct statvfs facts;
    if (statvfs(path, &facts) != 0)
        return false;
    /* A file system that does not count its files gives 0 for both. */
    return (uint64_t)facts.f_bavail * facts.f_frsize < LEAST_FREE_BYTES ||
           (facts.f_files && facts.f_favail < LEAST_FREE_FILES) || quota_is_spent(path);
}

/* Only a folder's device tells of a mount: on an overlay, each file may have that of its layer. */
static void remove_at(int parent, const char *path, dev_t device, int depth_left) {
    struct stat facts;
    if (fstatat(parent, path, &facts, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    bool is_folder = S_ISDIR(facts.st_mode);
    DIR *folder = is_folder && facts.st_dev == device && depth_left ? open_listing_at(parent, path) : NULL;
    if (folder) {
        for (const char *name = next_name(folder); name; name = next_name(folder))
            remove_at(dirfd(folder), name, device, depth_left - 1);
        closedir(folder);
    }
    unlinkat(parent, path, is_folder ? AT_REMOVEDIR : 0);
}

rabbet_status folder_mark(const char *path, rabbet_error *error) {
    path_buffer mark;
    int file;
    TRY(path_format(&mark, error, "%s/" FOLDER_MARK, path));
    TRY(lock_open_file(mark.text, &file, error));
    close(file);
    return RABBET_OK;
}

bool folder_has_mark(const char *path) {
    path_buffer mark;
    return path_format(&mark, NULL, "%s/" FOLDER_MARK, path) == RABBET_OK && access(mark.text, F_OK) == 0;
}

bool folder_unmark(const char *path) {
    path_buffer mark;
    return path_format(&mark, NULL, "%s/" FOLDER_MARK, path) == RABBET_OK && unlink(mark.text) == 0;
}

static void remove_file(void *first_errno, const char *path) {
    if (strcmp(path_last_part(path), FOLDER_MARK) != 0 && unlink(path) != 0 && !*(int *)first_errno)
        *(int *)first_errno = errno;
}

rabbet_status folder_clear(const char *path, rabbet_error *error) {
    int first_errno = 0;
    TRY(folder_visit(path, remove_file, &first_errno, error));
    errno = first_errno;
    return first_errno ? fail_system(error, "cannot empty '%s'", path) : RABBET_OK;
}

void folder_remove(const char *path) {
    struct stat facts;
    if (lstat(path, &facts) == 0)
        remove_at(AT_FDCWD, path, facts.st_dev, MOST_DEPTH);
}

rabbet_status lock_open_file(const char *path, int *out_file, rabbet_error *error) {
    *out_file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return *out_file >= 0 ? RABBET_OK : fail_system(error, "cannot write '%s'", path);
}

bool lock_try(int descriptor, lock_kind kind) {
    return flock(descriptor, (kind == LOCK_SHARED ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void lock_release(int descriptor) {
    flock(descriptor, LOCK_UN);
}
