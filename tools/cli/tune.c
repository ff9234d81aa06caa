/* rabbet tune */
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/checking.h"

#include <unistd.h>

static rabbet_status tune(invocation *call, study *work, json_t **out_report, rabbet_error *error) {
    const flags *given = &call->options;
    rabbet_tune_options options = {
        .struct_size = sizeof options,
        .goal = given->goal_is_startup ? RABBET_GOAL_STARTUP : RABBET_GOAL_LATENCY,
        .budget_ms = seconds_to_ms(given->seconds),
        .allow_lower_precision = given->allow_lower_precision,
        .allow_fixed_shapes = given->allow_fixed_shapes,
        .store_generated = given->store_generated,
    };
    work->show_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    rabbet_status status = tune_study(work, &options, out_report, error);
    show_progress(NULL);
    return status;
}

static void show_candidate(invocation *call, const json_t *row) {
    table *rows = &call->rows;
    char settings[256] = "";
    const char *key;
    json_t *value;
    if (json_is_true(json_object_get(row, "default")))
        text_append_item(settings, sizeof settings, "default");
    if (!json_is_true(json_object_get(row, "optimize")))
        text_append_item(settings, sizeof settings, "unoptimised");
    if (json_object_size(json_object_get(row, "shapes")))
        text_append_item(settings, sizeof settings, "fixed shapes");
    json_object_foreach (json_object_get(row, "options"), key, value)
        text_append_item(settings, sizeof settings, table_text(rows, "%s=%s", key, json_string_value(value)));
    const char *outcome =
        json_equal(row, json_object_get(call->report, "chosen")) ? "chosen" : json_text_at(row, "reason");
    const json_t *spread = json_object_get(row, "spread_ms");
    const char *quartiles = json_is_array(spread)
                                ? table_text(rows, "%.4g to %.4g", json_number_value(json_array_get(spread, 0)),
                                             json_number_value(json_array_get(spread, 1)))
                                : "-";
    table_row(rows, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s", json_text_at(row, "backend"), json_text_at(row, "device"),
              figure_at(rows, row, "threads", 9), json_text_at(row, "precision"), settings[0] ? settings : "-",
              figure_at(rows, row, call->options.goal_is_startup ? "startup_ms" : "run_ms", 4), quartiles, outcome);
}

rabbet_status command_tune(invocation *call, rabbet_error *error) {
    TRY(invocation_study(call, tune, error));
    table *rows = &call->rows;
    const json_t *candidates = json_object_get(call->report, "candidates");
    table_row(rows, "%s", "");
    table_row(rows, "BACKEND\tDEVICE\tTHREADS\tPRECISION\tSETTINGS\t%s\tQUARTILES\tOUTCOME",
              call->options.goal_is_startup ? "STARTUP MS" : "RUN MS");
    for (size_t i = 0; i < json_array_size(candidates); i++)
        show_candidate(call, json_array_get(candidates, i));
    table_row(rows, "%s", "");
    bool could_store = !call->disagreement && json_is_true(json_object_get(call->report, "generated")) &&
                       !call->options.store_generated;
    table_row(rows, "%s%s", json_text_at(call->report, "summary"), could_store ? "; give inputs, or --store" : "");
    show_random_nodes(call);
    return RABBET_OK;
}
