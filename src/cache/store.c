/* Finding, locking and publishing entries. */
#include "cache/store.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "cache/file_checksum.h"
#include "cache/record.h"
#include "formats/file_tree.h"
#include "platform/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char manifest_name[] = "manifest.json";

rabbet_status cache_default_dir(path_buffer *out_dir, rabbet_error *error) {
    const char *named = secure_getenv("RABBET_CACHE_DIR");
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (named && named[0])
        return path_make_absolute(out_dir, named, error);
    if (caches && caches[0] == '/')
        return path_format(out_dir, error, "%s/rabbet", caches);
    if (home && home[0] == '/')
        return path_format(out_dir, error, "%s/.cache/rabbet", home);
    return fail(error, RABBET_CACHE_UNAVAILABLE, "there is no cache folder: set HOME or RABBET_CACHE_DIR");
}

static rabbet_status hold_folder(cache_entry *entry, rabbet_error *error) {
    entry->hold = open(entry->folder.text, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (entry->hold < 0 && errno == EACCES)
        return fail(error, RABBET_CACHE_UNAVAILABLE, "this user may not read '%s'", entry->folder.text);
    if (entry->hold < 0 || !lock_try(entry->hold, LOCK_SHARED))
        return fail(error, RABBET_NOT_FOUND, "the cache has no entry '%s'", entry->folder.text);
    return RABBET_OK;
}

static rabbet_status sum_file(int folder, const char *name, uint32_t threads, const progress *work, checksum *out_sum,
                              rabbet_error *error) {
    int file;
    TRY(file_open(folder, name, O_NOFOLLOW, &file, error));
    rabbet_status status = file_checksum(file, name, threads, work, out_sum, error);
    close(file);
    return status;
}

static rabbet_status verify(cache_entry *entry, const digest *key, uint32_t threads, const progress *work,
                            rabbet_error *error) {
    json_auto_t *manifest = NULL;
    TRY(record_read(entry->hold, manifest_name, &manifest, error));
    if (strcmp(json_text_at(manifest, "key"), key->hex) != 0)
        return fail(error, RABBET_CORRUPT_METADATA, "its manifest is another entry's");
    const char *name;
    json_t *expected;
    json_t *files = json_object_get(manifest, "files");
    json_object_foreach (files, name, expected) {
        checksum sum;
        TRY(sum_file(entry->hold, name, threads, work, &sum, error));
        if (!json_is_string(expected) || strcmp(sum.hex, json_string_value(expected)) != 0)
            return fail(error, RABBET_CORRUPT_DATA, "'%s' does not match its checksum", name);
    }
    entry->facts = json_incref(json_object_get(manifest, "facts"));
    return RABBET_OK;
}

rabbet_status cache_find(const char *dir, const digest *key, uint32_t threads, const progress *work,
                         cache_entry *out_entry, rabbet_error *error) {
    *out_entry = (cache_entry){.hold = -1};
    rabbet_status status = path_format(&out_entry->folder, error, "%s/entries/%s", dir, key->hex);
    if (status == RABBET_OK)
        status = hold_folder(out_entry, error);
    if (status == RABBET_OK) {
        status = verify(out_entry, key, threads, work, error);
        /* A file that is missing from an entry is damage, not a plain miss. */
        status = status == RABBET_NOT_FOUND ? RABBET_CORRUPT_DATA : status;
    }
    if (status != RABBET_OK)
        cache_entry_close(out_entry);
    return status;
}

void cache_entry_close(cache_entry *entry) {
    file_close(&entry->hold);
    json_decref(entry->facts);
    entry->facts = NULL;
}

rabbet_status cache_make_part(const char *dir, const char *part, rabbet_error *error) {
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", dir, part));
    TRY(folder_make(dir, FOLDER_PRIVATE, error));
    return folder_make(path.text, FOLDER_READABLE, error);
}

/* Makes dir/part, and gives the path of the key's item in it. */
static rabbet_status prepare_path(const char *dir, const char *part, const digest *key, path_buffer *out_path,
                                  rabbet_error *error) {
    TRY(cache_make_part(dir, part, error));
    return path_format(out_path, error, "%s/%s/%s", dir, part, key->hex);
}

rabbet_status cache_lock(const char *dir, const digest *key, uint64_t timeout_ms, progress *work, int *out_lock,
                         rabbet_error *error) {
    path_buffer path;
    *out_lock = -1;
    TRY(prepare_path(dir, "locks", key, &path, error));
    *out_lock = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*out_lock < 0)
        return fail_system(error, "cannot write '%s'", path.text);
    uint64_t start_ns = clock_ns();
    /* Polled, since a blocked flock could not be cancelled. */
    for (bool waiting = false; !lock_try(*out_lock, LOCK_EXCLUSIVE); waiting = true) {
        if (!waiting)
            progress_begin(work, RABBET_STAGE_WAIT);
        TRY(progress_check(work, error));
        if ((clock_ns() - start_ns) / NS_PER_MS > timeout_ms)
            return fail(error, RABBET_TIMED_OUT,
                        "another process has been compiling it for longer than the time limit");
        usleep(PROGRESS_POLL_MS * 1000);
    }
    return RABBET_OK;
}

void cache_unlock(int *lock) {
    if (*lock >= 0)
        lock_release(*lock);
    file_close(lock);
}

rabbet_status cache_stage(const char *dir, const digest *key, path_buffer *out_staging, rabbet_error *error) {
    TRY(prepare_path(dir, "staging", key, out_staging, error));
    /* Whatever is there was left by a process that died holding the lock. */
    folder_remove(out_staging->text);
    return mkdir(out_staging->text, FOLDER_READABLE) == 0
               ? RABBET_OK
               : fail_system(error, "cannot make the folder '%s'", out_staging->text);
}

void cache_begin_sync(const char *staging) {
    arena memory = {0};
    const char **names;
    size_t count;
    bool listed = folder_list(staging, LIMIT_ARTEFACTS, &memory, &names, &count, NULL) == RABBET_OK;
    for (size_t i = 0; listed && i < count; i++) {
        const char *path = arena_format(&memory, "%s/%s", staging, names[i]);
        int file = -1;
        if (path && file_open(AT_FDCWD, path, O_NOFOLLOW, &file, NULL) == RABBET_OK)
            file_begin_sync(file);
        file_close(&file);
    }
    arena_free(&memory);
}

static rabbet_status vet_names(const char *staging, const char *const *names, size_t count, rabbet_error *error) {
    for (size_t i = 0; i < count; i++) {
        path_buffer path;
        struct stat facts;
        TRY(path_format(&path, error, "%s/%s", staging, names[i]));
        if (lstat(path.text, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_nlink != 1 ||
            !text_is_utf8(names[i]) || strcmp(names[i], manifest_name) == 0)
            return fail(error, RABBET_COMPILE_FAILED, "the compiler left '%s', which is not a plain file of its own",
                        names[i]);
    }
    return RABBET_OK;
}

/* Gives a file whose name stands for a path that path. */
static rabbet_status unfold(const char *staging, const char *name, rabbet_error *error) {
    path_buffer relative;
    path_buffer flat;
    path_buffer nested;
    TRY(path_format(&relative, error, "%s", name));
    TRY(path_format(&flat, error, "%s/%s", staging, name));
    for (char *separator = relative.text; (separator = strchr(separator, TREE_FLAT_SEPARATOR));)
        *separator = '/';
    if (!tree_path_is_safe(relative.text))
        return fail(error, RABBET_COMPILE_FAILED, "the compiler left '%s', which is not a safe name", name);
    if (tree_prepare_path(staging, relative.text, &nested, error) != RABBET_OK || rename(flat.text, nested.text) != 0)
        return fail(error, RABBET_CACHE_WRITE_FAILED, "cannot make '%s/%s'", staging, relative.text);
    return RABBET_OK;
}

rabbet_status cache_vet(const char *staging, rabbet_error *error) {
    arena memory = {0};
    const char **names;
    size_t count;
    rabbet_status status = folder_list(staging, LIMIT_ARTEFACTS, &memory, &names, &count, error);
    if (status == RABBET_OK)
        status = vet_names(staging, names, count, error);
    for (size_t i = 0; status == RABBET_OK && i < count; i++)
        if (strchr(names[i], TREE_FLAT_SEPARATOR))
            status = unfold(staging, names[i], error);
    arena_free(&memory);
    return status;
}

/* `sums` may be NULL. */
static rabbet_status seal_file(int folder, const char *name, uint32_t threads, const progress *work, json_t *sums,
                               rabbet_error *error) {
    int file;
    checksum sum;
    TRY(file_open(folder, name, O_NOFOLLOW, &file, error));
    rabbet_status status = sums ? file_checksum(file, name, threads, work, &sum, error) : RABBET_OK;
    if (status == RABBET_OK && sums && json_object_set_new(sums, name, json_string(sum.hex)) != 0)
        status = fail_memory(error);
    if (status == RABBET_OK && fsync(file) != 0)
        status = fail_system(error, "cannot write '%s'", name);
    close(file);
    return status;
}

static rabbet_status seal(const cache_entry *entry, const digest *key, uint32_t threads, const progress *work,
                          arena *memory, rabbet_error *error) {
    file_tree tree;
    TRY(tree_list(entry->folder.text, memory, &tree, error));
    json_auto_t *sums = json_object();
    if (!sums)
        return fail_memory(error);
    for (size_t i = 0; i < tree.count; i++)
        TRY(seal_file(entry->hold, tree.paths[i], threads, work, sums, error));
    json_auto_t *manifest = json_pack("{s:s, s:O, s:O}", "key", key->hex, "files", sums, "facts", entry->facts);
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", entry->folder.text, manifest_name));
    TRY(record_write(path.text, manifest, error));
    return seal_file(entry->hold, manifest_name, threads, work, NULL, error);
}

static rabbet_status move_into_place(const char *dir, const digest *key, cache_entry *entry, rabbet_error *error) {
    path_buffer target;
    TRY(prepare_path(dir, "entries", key, &target, error));
    /* Anything there was found unusable under the lock. A process that has it loaded keeps its mapped files. */
    folder_remove(target.text);
    if (rename(entry->folder.text, target.text) != 0)
        return fail_system(error, "cannot make '%s'", target.text);
    entry->folder = target;
    return RABBET_OK;
}

rabbet_status cache_publish(const char *dir, const digest *key, uint32_t threads, const progress *work,
                            cache_entry *entry, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = hold_folder(entry, error);
    if (status == RABBET_OK)
        status = seal(entry, key, threads, work, &memory, error);
    if (status == RABBET_OK)
        status = move_into_place(dir, key, entry, error);
    arena_free(&memory);
    return status == RABBET_OK || status == RABBET_CANCELLED ? status : RABBET_CACHE_WRITE_FAILED;
}
