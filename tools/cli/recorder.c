/* Chrome traces, and totals for each operator. */
#include "cli/recorder.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "platform/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MOST_TRACED_EVENTS = 500000,
    SHOWN_OPERATORS = 15
};

/* Operators have a track of their own, since a vendor's clock need not nest them in their run exactly. */
static json_t *trace_event(const rabbet_event *event) {
    bool is_operator = event->stage == RABBET_STAGE_OPERATOR;
    json_t *facts = is_operator ? json_pack("{s:o, s:o}", "type", json_readable(event->operator_type), "device",
                                            json_readable(event->device))
                                : json_pack("{s:o}", "detail", json_readable(event->detail));
    return json_pack("{s:o, s:s, s:s, s:f, s:f, s:i, s:i, s:o}", "name",
                     json_readable(is_operator ? event->detail : rabbet_stage_name(event->stage)), "cat",
                     rabbet_stage_name(event->stage), "ph", "X", "ts", (double)event->start_ns / 1000, "dur",
                     (double)event->duration_ns / 1000, "pid", 1, "tid", 1 + is_operator, "args", facts);
}

static bool add_to_total(recorder *events, const rabbet_event *event) {
    char key[1024];
    snprintf(key, sizeof key, "%.900s %s", event->detail, event->operator_type);
    events->operators = events->operators ? events->operators : json_object();
    if (!json_object_get(events->operators, key) &&
        json_object_set_new_nocheck(events->operators, key,
                                    json_pack("{s:o, s:o, s:o, s:f, s:f}", "name", json_readable(event->detail), "op",
                                              json_readable(event->operator_type), "device",
                                              json_readable(event->device), "ms", 0.0, "share", 0.0)) != 0)
        return false;
    json_t *ms = json_object_get(json_object_get(events->operators, key), "ms");
    json_real_set(ms, json_real_value(ms) + ns_to_ms(event->duration_ns));
    json_real_set(json_object_get(json_object_get(events->operators, key), "share"), event->estimated_share);
    return true;
}

void recorder_add(recorder *events, const rabbet_event *event) {
    pthread_mutex_lock(&events->lock);
    if (events->trace)
        events->incomplete |= json_array_size(events->trace) == MOST_TRACED_EVENTS ||
                              json_array_append_new(events->trace, trace_event(event)) != 0;
    if (event->stage == RABBET_STAGE_OPERATOR && events->runs)
        events->incomplete |= !add_to_total(events, event);
    events->runs += event->stage == RABBET_STAGE_RUN;
    pthread_mutex_unlock(&events->lock);
}

void recorder_forget_totals(recorder *events) {
    json_object_clear(events->operators);
}

rabbet_status recorder_check_path(const char *path, rabbet_error *error) {
    static const char start[] = "{\"traceEvents\"";
    struct stat facts;
    mapping file;
    if (stat(path, &facts) != 0 || !S_ISREG(facts.st_mode) || !facts.st_size)
        return RABBET_OK;
    TRY(file_map_path(path, &file, error));
    bool is_trace = file.size >= strlen(start) && memcmp(file.bytes, start, strlen(start)) == 0;
    file_unmap(&file);
    return is_trace ? RABBET_OK
                    : fail(error, RABBET_INVALID_ARGUMENT, "--trace would overwrite '%s', which is no trace", path);
}

rabbet_status recorder_write_trace(const recorder *events, const char *path, rabbet_error *error) {
    json_auto_t *document = json_pack("{s:O, s:s}", "traceEvents", events->trace, "displayTimeUnit", "ms");
    if (!document)
        return fail_memory(error);
    if (events->incomplete)
        say("warning: the trace ends after %zu events", json_array_size(events->trace));
    return json_dump_file(document, path, JSON_COMPACT | JSON_ENSURE_ASCII) == 0
               ? RABBET_OK
               : fail_system(error, "cannot write '%s'", path);
}

static double number_at(const json_t *total, const char *key) {
    return json_real_value(json_object_get(total, key));
}

static int costliest_first(const void *left, const void *right) {
    double a = number_at(*(json_t *const *)left, "share");
    double b = number_at(*(json_t *const *)right, "share");
    return (a < b) - (a > b);
}

static void add_number(json_t *total, const char *key, double number) {
    json_real_set(json_object_get(total, key), number_at(total, key) + number);
}

/* Takes the totals of the operators, and overwrites that array with those of their types. */
static json_t *show_types(json_t **totals, size_t count, const char *unit, table *rows) {
    json_auto_t *by_type = json_object();
    size_t type_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *node = totals[i];
        const char *name = json_text_at(node, "op");
        if (!json_object_get(by_type, name)) {
            totals[type_count] = json_pack("{s:s, s:i, s:f, s:f}", "op", name, "count", 0, "ms", 0.0, "share", 0.0);
            if (json_object_set_new(by_type, name, totals[type_count++]) != 0)
                return NULL;
        }
        json_t *type = json_object_get(by_type, name);
        json_integer_set(json_object_get(type, "count"), json_integer_value(json_object_get(type, "count")) + 1);
        add_number(type, "ms", number_at(node, "ms"));
        add_number(type, "share", number_at(node, "share"));
    }
    qsort(totals, type_count, sizeof(json_t *), costliest_first);
    table_row(rows, "%s", "");
    table_row(rows, "ALL OF A TYPE\tCOUNT\t\t%s\tSHARE", unit);
    json_t *list = json_array();
    for (size_t i = 0; i < type_count; i++) {
        list = json_push(list, json_incref(totals[i]));
        table_row(rows, "%s\t%s\t\t%s\t%s", json_text_at(totals[i], "op"),
                  table_text(rows, "%" JSON_INTEGER_FORMAT, json_integer_value(json_object_get(totals[i], "count"))),
                  table_text(rows, "%.3f", number_at(totals[i], "ms")),
                  table_text(rows, "%.1f%%", 100 * number_at(totals[i], "share")));
    }
    return list;
}

json_t *recorder_show_profile(const recorder *events, size_t rounds, table *rows) {
    const char *unit = rounds ? "MS A ROUND" : "MS A RUN";
    json_t **totals = arena_array(&rows->memory, json_object_size(events->operators), sizeof(json_t *));
    size_t count = 0;
    double all_ms = 0;
    const char *key;
    json_t *total;
    if (!totals)
        return NULL;
    json_object_foreach (events->operators, key, total)
        all_ms += number_at(totals[count++] = total, "ms");
    for (size_t i = 0; all_ms > 0 && i < count; i++) {
        json_real_set(json_object_get(totals[i], "share"), number_at(totals[i], "ms") / all_ms);
        json_real_set(json_object_get(totals[i], "ms"),
                      number_at(totals[i], "ms") / (double)(rounds ? rounds : events->runs - 1));
    }
    qsort(totals, count, sizeof(json_t *), costliest_first);
    table_row(rows, "%s", "");
    table_row(rows, "OPERATOR\tTYPE\tDEVICE\t%s\tSHARE", unit);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        list = json_push(list, json_incref(totals[i]));
        if (i < SHOWN_OPERATORS)
            table_row(rows, "%s\t%s\t%s\t%s\t%s", json_text_at(totals[i], "name"), json_text_at(totals[i], "op"),
                      json_text_at(totals[i], "device"), table_text(rows, "%.3f", number_at(totals[i], "ms")),
                      table_text(rows, "%.1f%%", 100 * number_at(totals[i], "share")));
    }
    if (count > SHOWN_OPERATORS)
        table_row(rows, "%s", table_text(rows, "and %zu more, which --json lists", count - SHOWN_OPERATORS));
    return json_pack("{s:o, s:o}", "operators", list, "operator_types", show_types(totals, count, unit, rows));
}
