/* Sweeping. The folder may hold the user's own files, so only what has the name and form of rabbet's is removed. */
#include "cache/sweep.h"

#include "base/text.h"
#include "cache/locks.h"
#include "platform/inode.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 4096
};

typedef struct sweep {
    const char *dir;
    bool builder_died;
} sweep;

static void clear_key_unless_locked(sweep *state, const digest *key) {
    key_lock lock;
    path_buffer staging;
    if (key_lock_try(state->dir, key, &lock, NULL) != RABBET_OK || lock.file < 0)
        return;
    if (path_format(&staging, NULL, "%s/staging/%s", state->dir, key->hex) == RABBET_OK &&
        inode_examine(staging.text).is_folder)
        folder_remove(staging.text);
    key_lock_release(&lock);
    state->builder_died = true;
}

static void sweep_lock(void *user, const char *path) {
    digest key;
    inode_facts facts = inode_examine(path);
    if (cache_key_of(path, &key) && facts.is_file && facts.size == 0)
        clear_key_unless_locked(user, &key);
}

static void sweep_staged(void *user, const char *path) {
    digest key;
    if (path_is_draft(path))
        folder_remove(path);
    else if (cache_key_of(path, &key) && inode_examine(path).is_folder)
        clear_key_unless_locked(user, &key);
}

bool cache_sweep(const char *dir) {
    sweep state = {.dir = dir};
    cache_visit_part(dir, "staging", sweep_staged, &state, NULL);
    cache_visit_part(dir, "locks", sweep_lock, &state, NULL);
    return state.builder_died;
}

typedef struct note_file {
    const char *path;
    uint64_t bytes;
    int64_t used_ns;
} note_file;

typedef struct note_list {
    arena memory;
    note_file *items;
    size_t count;
    uint64_t total_bytes;
} note_list;

static void add_note(void *user, const char *path) {
    note_list *notes = user;
    inode_facts facts = inode_examine(path);
    if (!facts.is_file || !text_ends_with(path, CACHE_NOTE_SUFFIX))
        return;
    note_file note = {arena_string(&notes->memory, path), facts.size > BLOCK_BYTES ? facts.size : BLOCK_BYTES,
                      facts.modified_ns};
    note_file *items = note.path ? arena_grow(&notes->memory, notes->items, notes->count, sizeof note) : NULL;
    if (!items)
        return;
    notes->items = items;
    items[notes->count++] = note;
    notes->total_bytes += note.bytes;
}

static int compare_oldest_first(const void *left, const void *right) {
    const note_file *a = left;
    const note_file *b = right;
    return (a->used_ns > b->used_ns) - (a->used_ns < b->used_ns);
}

void cache_trim_notes(const char *dir, uint64_t max_bytes) {
    note_list notes = {0};
    cache_visit_part(dir, "notes", add_note, &notes, NULL);
    if (notes.total_bytes > max_bytes)
        qsort(notes.items, notes.count, sizeof *notes.items, compare_oldest_first);
    for (size_t i = 0; i < notes.count && notes.total_bytes > max_bytes; i++) {
        unlink(notes.items[i].path);
        notes.total_bytes -= notes.items[i].bytes;
    }
    arena_free(&notes.memory);
}
