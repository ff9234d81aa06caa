/* Finding and publishing entries. */
#include "cache/store.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "cache/eviction.h"
#include "cache/file_checksum.h"
#include "cache/locks.h"
#include "cache/record.h"
#include "formats/file_tree.h"
#include "platform/file.h"
#include "platform/inode.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char manifest_name[] = "manifest.json";

static rabbet_status check_file(int folder, const char *name, const char *expected, uint32_t threads,
                                const progress *work, rabbet_error *error) {
    int file;
    checksum sum;
    TRY(file_open(folder, name, O_NOFOLLOW, &file, error));
    rabbet_status status = inode_is_exposed(file) ? fail(error, RABBET_CORRUPT_DATA, "other users can write '%s'", name)
                                                  : file_checksum(file, name, threads, work, &sum, error);
    close(file);
    TRY(status);
    return text_equal(sum.hex, expected) ? RABBET_OK
                                         : fail(error, RABBET_CORRUPT_DATA, "'%s' does not match its checksum", name);
}

/* With 0 threads, only the manifest. */
static rabbet_status verify(cache_entry *entry, const digest *key, uint32_t threads, const progress *work,
                            rabbet_error *error) {
    json_auto_t *manifest = NULL;
    if (inode_is_exposed(entry->hold))
        return fail(error, RABBET_CORRUPT_METADATA, "other users can write its folder");
    TRY(record_read(entry->hold, manifest_name, &manifest, error));
    if (strcmp(json_text_at(manifest, "key"), key->hex) != 0)
        return fail(error, RABBET_CORRUPT_METADATA, "its manifest is another entry's");
    entry->facts = json_incref(json_object_get(manifest, "facts"));
    const char *name;
    json_t *expected;
    json_t *files = threads ? json_object_get(manifest, "files") : NULL;
    json_object_foreach (files, name, expected)
        TRY(check_file(entry->hold, name, json_string_value(expected), threads, work, error));
    return RABBET_OK;
}

static rabbet_status hold_and_verify(const char *dir, const digest *key, uint32_t threads, const progress *work,
                                     cache_entry *out_entry, rabbet_error *error) {
    *out_entry = (cache_entry){.hold = -1};
    if (path_format(&out_entry->folder, error, "%s/entries/%s", dir, key->hex) != RABBET_OK)
        return RABBET_CACHE_UNAVAILABLE;
    TRY(entry_hold(out_entry->folder.text, &out_entry->hold, error));
    rabbet_status status = verify(out_entry, key, threads, work, error);
    /* A file that is missing from an entry is damage, not a plain miss. */
    return status == RABBET_NOT_FOUND ? RABBET_CORRUPT_DATA : status;
}

rabbet_status cache_find(const char *dir, const digest *key, uint32_t threads, const progress *work,
                         cache_entry *out_entry, rabbet_error *error) {
    rabbet_status status = hold_and_verify(dir, key, threads, work, out_entry, error);
    if (status != RABBET_OK)
        cache_entry_close(out_entry);
    return status;
}

rabbet_status cache_inspect(const char *dir, const digest *key, uint32_t threads, json_t **out_facts,
                            rabbet_error *error) {
    cache_entry entry;
    rabbet_status status = hold_and_verify(dir, key, threads, &(progress){0}, &entry, error);
    *out_facts = json_incref(entry.facts);
    cache_entry_close(&entry);
    return status;
}

void cache_entry_close(cache_entry *entry) {
    file_close(&entry->hold);
    json_decref(entry->facts);
    entry->facts = NULL;
}

rabbet_status cache_stage(const char *dir, const digest *key, path_buffer *out_staging, rabbet_error *error) {
    TRY(cache_prepare_path(dir, "staging", key, out_staging, error));
    /* Whatever is there was left by a process that died holding the lock. */
    folder_remove(out_staging->text);
    if (mkdir(out_staging->text, FOLDER_PRIVATE) != 0)
        return fail_system(error, "cannot make the folder '%s'", out_staging->text);
    rabbet_status status = folder_mark(out_staging->text, error);
    if (status != RABBET_OK)
        folder_remove(out_staging->text);
    return status;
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
    /* A vendor picks its own modes. */
    inode_make_private(file);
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
        if (strcmp(tree.paths[i], FOLDER_MARK) != 0)
            TRY(seal_file(entry->hold, tree.paths[i], threads, work, sums, error));
    json_auto_t *manifest = json_pack("{s:s, s:O, s:O}", "key", key->hex, "files", sums, "facts", entry->facts);
    path_buffer path;
    TRY(path_format(&path, error, "%s/%s", entry->folder.text, manifest_name));
    char *text = record_encode(manifest);
    rabbet_status status = text ? file_create(path.text, text, strlen(text), error) : fail_memory(error);
    free(text);
    TRY(status);
    return seal_file(entry->hold, manifest_name, threads, work, NULL, error);
}

/* What is there was found unusable under the lock. A process that has it loaded keeps its mapped files. */
static rabbet_status clear_place(const char *dir, const char *target, rabbet_error *error) {
    int hold;
    rabbet_status status = entry_hold(target, &hold, error);
    if (status != RABBET_NOT_FOUND)
        return status == RABBET_OK ? cache_discard(dir, target, &hold, error) : status;
    unlink(target);
    return RABBET_OK;
}

static rabbet_status move_into_place(const char *dir, const digest *key, cache_entry *entry, rabbet_error *error) {
    path_buffer target;
    TRY(cache_prepare_path(dir, "entries", key, &target, error));
    TRY(clear_place(dir, target.text, error));
    inode_touch(entry->hold, ".");
    if (rename(entry->folder.text, target.text) != 0)
        return fail_system(error, "cannot make '%s'", target.text);
    entry->folder = target;
    return RABBET_OK;
}

rabbet_status cache_publish(const char *dir, const digest *key, uint32_t threads, const progress *work,
                            cache_entry *entry, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = entry_hold(entry->folder.text, &entry->hold, error);
    if (status == RABBET_OK)
        status = seal(entry, key, threads, work, &memory, error);
    if (status != RABBET_CANCELLED && !folder_unmark(entry->folder.text)) {
        status = fail(error, RABBET_CACHE_WRITE_FAILED, "files were removed from '%s'", entry->folder.text);
        cache_entry_close(entry);
    }
    if (status == RABBET_OK)
        status = move_into_place(dir, key, entry, error);
    arena_free(&memory);
    return status == RABBET_OK || status == RABBET_CANCELLED ? status : RABBET_CACHE_WRITE_FAILED;
}
