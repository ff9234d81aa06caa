/* rabbet cache */
#include "cli/cache.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <time.h>

const char cache_actions[] = "Actions:\n"
                             "  list     show each compiled model, the most recently used first\n"
                             "  verify   also check every file, and exit with 3 if one is damaged\n"
                             "  prune    remove the least recently used until the rest fit in --max-size\n"
                             "  purge    remove all that no process is using, but keep the choices of 'tune'\n\n";

rabbet_status cache_check_usage(const flags *options, rabbet_error *error) {
    static const char *const names[] = {"list", "verify", "prune", "purge", NULL};
    const char *action = options->operands.items[0];
    if (!text_in_list(action, names))
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is not list, verify, prune or purge", action);
    if (options->max_size && !text_equal(action, "prune"))
        return fail(error, RABBET_INVALID_ARGUMENT, "only prune takes --max-size");
    return RABBET_OK;
}

static const char *size_text(table *rows, uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return table_text(rows, "%" PRIu64 " B", bytes);
    double size = (double)bytes / 1024;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    return table_text(rows, "%.1f %s", size, units[unit]);
}

static const char *count_text(table *rows, size_t count) {
    return table_text(rows, "%zu %s", count, count == 1 ? "entry" : "entries");
}

static const char *or_dash(const char *text) {
    return text[0] ? text : "-";
}

static void show_entry(table *rows, const rabbet_cache_entry *entry) {
    time_t seconds = (time_t)(entry->last_used_ms / 1000);
    struct tm local;
    char used[32] = "-";
    if (localtime_r(&seconds, &local))
        strftime(used, sizeof used, "%Y-%m-%d %H:%M", &local);
    const char *state = entry->damage ? "damaged" : entry->in_use ? "in use" : "-";
    table_row(rows, "%s\t%s\t%s\t%s\t%s\t%s\t%s", table_text(rows, "%.12s", entry->key), or_dash(entry->backend),
              or_dash(entry->device), size_text(rows, entry->bytes), used, state, or_dash(entry->source));
}

static void show_summary(table *rows, const rabbet_cache_report *report, bool removes) {
    for (size_t i = 0; i < report->entry_count; i++)
        if (report->entries[i]->damage)
            table_row(rows, "%s is damaged, and will be compiled again when it is opened: %s",
                      table_text(rows, "%.12s", report->entries[i]->key), report->entries[i]->damage);
    if (removes)
        table_row(rows, "removed %s, %s", count_text(rows, report->removed_count),
                  size_text(rows, report->removed_bytes));
    table_row(rows, "%s%s, %s of %s, in %s", removes ? "kept " : "", count_text(rows, report->entry_count),
              size_text(rows, report->total_bytes), size_text(rows, report->max_bytes), report->dir);
    if (report->tuned_count)
        table_row(rows, "%s%s of 'rabbet tune'; to forget them, remove %s/tuned", removes ? "kept " : "",
                  table_text(rows, "%zu choice%s", report->tuned_count, report->tuned_count == 1 ? "" : "s"),
                  report->dir);
}

static json_t *entry_to_json(const rabbet_cache_entry *entry) {
    return json_pack("{s:s, s:s, s:s, s:s, s:I, s:I, s:b, s:o}", "key", entry->key, "source", entry->source, "backend",
                     entry->backend, "device", entry->device, "bytes", (json_int_t)entry->bytes, "last_used_ms",
                     (json_int_t)entry->last_used_ms, "in_use", entry->in_use, "damage",
                     entry->damage ? json_readable(entry->damage) : json_null());
}

static rabbet_status show_report(invocation *call, const rabbet_cache_report *report, bool removes,
                                 rabbet_error *error) {
    json_t *entries = json_array();
    if (report->entry_count)
        table_row(&call->rows, "KEY\tBACKEND\tDEVICE\tSIZE\tLAST USE\tSTATE\tSOURCE");
    for (size_t i = 0; i < report->entry_count; i++) {
        show_entry(&call->rows, report->entries[i]);
        entries = json_push(entries, entry_to_json(report->entries[i]));
    }
    show_summary(&call->rows, report, removes);
    json_t *fields = json_pack(
        "{s:o, s:I, s:I, s:o, s:I, s:I, s:I, s:I}", "dir", json_readable(report->dir), "max_bytes",
        (json_int_t)report->max_bytes, "total_bytes", (json_int_t)report->total_bytes, "entries", entries,
        "damaged_count", (json_int_t)report->damaged_count, "removed_count", (json_int_t)report->removed_count,
        "removed_bytes", (json_int_t)report->removed_bytes, "tuned_count", (json_int_t)report->tuned_count);
    return report_add(call, fields, error);
}

rabbet_status command_cache(invocation *call, rabbet_error *error) {
    const char *action = call->options.operands.items[0];
    bool verifies = text_equal(action, "verify");
    bool prunes = text_equal(action, "prune");
    bool purges = text_equal(action, "purge");
    rabbet_cache_report *report;
    TRY(invocation_create_context(call, error));
    TRY(verifies ? rabbet_cache_verify(call->context, &report, error)
        : prunes ? rabbet_cache_prune(call->context, call->options.max_size, &report, error)
        : purges ? rabbet_cache_purge(call->context, &report, error)
                 : rabbet_cache_list(call->context, &report, error));
    call->disagreement = verifies && report->damaged_count;
    rabbet_status status = show_report(call, report, prunes || purges, error);
    rabbet_cache_report_release(report);
    return status;
}
