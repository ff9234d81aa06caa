/* The public calls that manage the cache, and their report. */
#include "rabbet/cache.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "cache/eviction.h"
#include "cache/locks.h"
#include "cache/store.h"
#include "cache/sweep.h"
#include "platform/scratch.h"
#include "runtime/context.h"

#include <stdlib.h>

typedef struct owned_report {
    rabbet_cache_report shown;
    arena memory;
} owned_report;

typedef struct cache_request {
    bool verifies;
    bool removes;
    uint64_t entry_bytes;
    uint64_t note_bytes;
} cache_request;

static rabbet_status find_use(const char *dir, const digest *key, bool *out_in_use, rabbet_error *error) {
    path_buffer folder;
    int claim;
    TRY(path_format(&folder, error, "%s/entries/%s", dir, key->hex));
    TRY(entry_claim(folder.text, &claim, error));
    *out_in_use = claim < 0;
    entry_end_claim(&claim);
    return RABBET_OK;
}

/* RABBET_NOT_FOUND if the entry has gone since the stock was taken. */
static rabbet_status describe(const rabbet_context *context, const stock_item *item, bool verifies, arena *memory,
                              rabbet_cache_entry *out_entry, rabbet_error *error) {
    bool in_use;
    json_auto_t *facts = NULL;
    rabbet_error problem;
    TRY(find_use(context->cache_dir, &item->key, &in_use, error));
    rabbet_status status =
        cache_inspect(context->cache_dir, &item->key, verifies ? context->threads : 0, &facts, &problem);
    if (status == RABBET_NOT_FOUND || status == RABBET_OUT_OF_MEMORY || status == RABBET_CACHE_UNAVAILABLE)
        return error_forward(error, status, &problem);
    /* Another release's entry is not damaged for being unreadable here. */
    bool damaged = status != RABBET_OK && status != RABBET_UNSUPPORTED;
    const json_t *recipe = json_object_get(facts, "recipe");
    *out_entry = (rabbet_cache_entry){
        .struct_size = sizeof *out_entry,
        .in_use = in_use,
        .key = arena_string(memory, item->key.hex),
        .source = arena_string(memory, json_text_at(facts, "source")),
        .backend = arena_string(memory, json_text_at(recipe, "backend")),
        .device = arena_string(memory, json_text_at(recipe, "device_kind")),
        .bytes = item->bytes,
        .last_used_ms = item->used_ns / (int64_t)NS_PER_MS,
        .damage = damaged ? arena_string(memory, problem.message) : NULL,
    };
    bool whole = out_entry->key && out_entry->source && out_entry->backend && out_entry->device;
    return whole && damaged == (out_entry->damage != NULL) ? RABBET_OK : fail_memory(error);
}

static void count_choice(void *count, const char *path) {
    *(size_t *)count += text_ends_with(path, ".json");
}

static rabbet_status fill_report(const rabbet_context *context, const cache_stock *stock, bool verifies,
                                 owned_report *report, rabbet_error *error) {
    rabbet_cache_entry *entries = arena_array(&report->memory, stock->count, sizeof *entries);
    const rabbet_cache_entry **views = arena_array(&report->memory, stock->count, sizeof(const rabbet_cache_entry *));
    rabbet_cache_report *shown = &report->shown;
    *shown = (rabbet_cache_report){.struct_size = sizeof *shown,
                                   .dir = arena_string(&report->memory, stock->dir),
                                   .max_bytes = context->cache_max_bytes,
                                   .entries = views};
    if (!entries || !views || !shown->dir)
        return fail_memory(error);
    for (size_t i = 0; i < stock->count; i++) {
        const stock_item *item = &stock->items[i];
        shown->removed_count += item->removed;
        shown->removed_bytes += item->removed ? item->bytes : 0;
        rabbet_status status =
            item->removed ? RABBET_NOT_FOUND : describe(context, item, verifies, &report->memory, &entries[i], error);
        if (status == RABBET_NOT_FOUND)
            continue;
        TRY(status);
        views[shown->entry_count++] = &entries[i];
        shown->total_bytes += item->bytes;
        shown->damaged_count += entries[i].damage != NULL;
    }
    return cache_visit_part(stock->dir, "tuned", count_choice, &shown->tuned_count, error);
}

static rabbet_status make_report(const rabbet_context *context, const cache_stock *stock, bool verifies,
                                 rabbet_cache_report **out_report, rabbet_error *error) {
    owned_report *report = calloc(1, sizeof *report);
    if (!report)
        return fail_memory(error);
    rabbet_status status = fill_report(context, stock, verifies, report, error);
    if (status == RABBET_OK)
        *out_report = &report->shown;
    else
        rabbet_cache_report_release(&report->shown);
    return status;
}

static rabbet_status remove_surplus(cache_stock *stock, const cache_request *request, rabbet_error *error) {
    cache_sweep(stock->dir);
    scratch_sweep();
    cache_trim_notes(stock->dir, request->note_bytes);
    if (stock_trim(stock, request->entry_bytes, error) != RABBET_OK)
        return fail_within(error, RABBET_CACHE_WRITE_FAILED, "the cache cannot be changed");
    return RABBET_OK;
}

static rabbet_status manage(const rabbet_context *context, cache_request request, rabbet_cache_report **out_report,
                            rabbet_error *error) {
    if (out_report)
        *out_report = NULL;
    if (!context || (!out_report && !request.removes))
        return fail(error, RABBET_INVALID_ARGUMENT, "the context or out_report is NULL");
    TRY(context_check_cache(context, error));
    cache_stock stock;
    rabbet_status status = stock_take(context->cache_dir, &stock, error);
    if (status != RABBET_OK && status != RABBET_OUT_OF_MEMORY)
        status = fail_within(error, RABBET_CACHE_UNAVAILABLE, "the cache cannot be read");
    if (status == RABBET_OK && request.removes)
        status = remove_surplus(&stock, &request, error);
    if (status == RABBET_OK && out_report)
        status = make_report(context, &stock, request.verifies, out_report, error);
    stock_free(&stock);
    return status;
}

rabbet_status rabbet_cache_list(rabbet_context *context, rabbet_cache_report **out_report, rabbet_error *error) {
    return manage(context, (cache_request){0}, out_report, error);
}

rabbet_status rabbet_cache_verify(rabbet_context *context, rabbet_cache_report **out_report, rabbet_error *error) {
    return manage(context, (cache_request){.verifies = true}, out_report, error);
}

rabbet_status rabbet_cache_prune(rabbet_context *context, uint64_t max_bytes, rabbet_cache_report **out_report,
                                 rabbet_error *error) {
    cache_request request = {.removes = true,
                             .entry_bytes = max_bytes || !context ? max_bytes : context->cache_max_bytes,
                             .note_bytes = CACHE_NOTES_MAX_BYTES};
    return manage(context, request, out_report, error);
}

rabbet_status rabbet_cache_purge(rabbet_context *context, rabbet_cache_report **out_report, rabbet_error *error) {
    return manage(context, (cache_request){.removes = true}, out_report, error);
}

void rabbet_cache_report_release(rabbet_cache_report *report) {
    if (!report)
        return;
    owned_report *owned = (owned_report *)report;
    arena_free(&owned->memory);
    free(owned);
}
