/* Eviction. There is no index to keep in step: the entries' folders are the record. */
#include "cache/eviction.h"

#include "base/error.h"
#include "cache/locks.h"
#include "platform/inode.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct stocktaking {
    cache_stock *stock;
    bool out_of_memory;
} stocktaking;

static void add_item(void *user, const char *path) {
    stocktaking *task = user;
    cache_stock *stock = task->stock;
    inode_facts facts = inode_examine(path);
    stock_item item = {.used_ns = facts.modified_ns};
    if (task->out_of_memory || !facts.is_folder || !cache_key_of(path, &item.key))
        return;
    stock_item *items = arena_grow(&stock->memory, stock->items, stock->count, sizeof item);
    task->out_of_memory = !items;
    if (!items)
        return;
    item.bytes = folder_tree_size(path);
    items[stock->count++] = item;
    stock->items = items;
    stock->total_bytes += item.bytes;
}

static int compare_newest_first(const void *left, const void *right) {
    const stock_item *a = left;
    const stock_item *b = right;
    return a->used_ns == b->used_ns ? strcmp(a->key.hex, b->key.hex) : a->used_ns > b->used_ns ? -1 : 1;
}

rabbet_status stock_take(const char *dir, cache_stock *out_stock, rabbet_error *error) {
    *out_stock = (cache_stock){.dir = dir};
    stocktaking task = {.stock = out_stock};
    TRY(cache_visit_part(dir, "entries", add_item, &task, error));
    if (task.out_of_memory)
        return fail_memory(error);
    if (out_stock->count)
        qsort(out_stock->items, out_stock->count, sizeof *out_stock->items, compare_newest_first);
    return RABBET_OK;
}

void stock_free(cache_stock *stock) {
    arena_free(&stock->memory);
}

static rabbet_status move_aside(const char *dir, const char *folder, path_buffer *out_draft, rabbet_error *error) {
    path_buffer beside;
    TRY(path_format(&beside, error, "%s/staging/%s", dir, path_last_part(folder)));
    TRY(path_make_draft(out_draft, beside.text, error));
    TRY(cache_make_part(dir, "staging", error));
    return rename(folder, out_draft->text) == 0 ? RABBET_OK : fail_system(error, "cannot remove '%s'", folder);
}

rabbet_status cache_discard(const char *dir, const char *folder, int *lock, rabbet_error *error) {
    path_buffer draft;
    rabbet_status status = move_aside(dir, folder, &draft, error);
    bool moved = status == RABBET_OK;
    /* Even a new name needs room. And an overlay, as in a container, cannot move a folder of its image. */
    if (!moved && (errno == ENOSPC || errno == EDQUOT || errno == EXDEV)) {
        folder_remove(folder);
        status = path_leads_to(folder, *lock) ? status : RABBET_OK;
    }
    entry_end_claim(lock);
    if (moved)
        folder_remove(draft.text);
    return status;
}

static rabbet_status evict_unless_held(const char *dir, stock_item *item, rabbet_error *error) {
    path_buffer folder;
    int claim;
    TRY(path_format(&folder, error, "%s/entries/%s", dir, item->key.hex));
    rabbet_status status = entry_claim(folder.text, &claim, error);
    if (status == RABBET_OK && claim < 0)
        return RABBET_OK;
    if (status == RABBET_OK)
        status = cache_discard(dir, folder.text, &claim, error);
    item->removed = status == RABBET_OK || status == RABBET_NOT_FOUND;
    return item->removed ? RABBET_OK : status;
}

rabbet_status stock_trim(cache_stock *stock, uint64_t max_bytes, rabbet_error *error) {
    rabbet_status first_failure = RABBET_OK;
    for (size_t left = stock->count; left && (stock->total_bytes > max_bytes || !max_bytes); left--) {
        stock_item *item = &stock->items[left - 1];
        rabbet_status status = evict_unless_held(stock->dir, item, first_failure == RABBET_OK ? error : NULL);
        first_failure = first_failure == RABBET_OK ? status : first_failure;
        stock->total_bytes -= item->removed ? item->bytes : 0;
    }
    return first_failure;
}
