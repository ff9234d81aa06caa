/* rabbet verify */
#include "analysis/tally.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/checking.h"

#include <string.h>
#include <unistd.h>

static rabbet_status verify(invocation *call, study *work, json_t **out_report, rabbet_error *error) {
    const flags *given = &call->options;
    rabbet_preprocessing own = {sizeof own,        given->layout,    given->mean.items,
                                given->mean.count, given->std.items, given->std.count};
    rabbet_preprocessing other = {sizeof other,
                                  given->against_layout,
                                  given->against_mean.items,
                                  given->against_mean.count,
                                  given->against_std.items,
                                  given->against_std.count};
    rabbet_verify_options options = {
        .struct_size = sizeof options,
        .locate = given->locate,
        .repro_dir = given->repro_dir,
        .against = given->against,
        .against_model = given->against_model,
        .preprocessing = &own,
        .against_preprocessing = &other,
        .output_map = given->output_map.items,
        .output_map_count = given->output_map.count,
    };
    return verify_study(work, &options, out_report, error);
}

static void show_output(table *rows, const json_t *output, bool has_many) {
    const json_t *median = json_object_get(output, "median");
    const json_t *passing = json_object_get(output, "passing_atol");
    const char *passing_text =
        json_is_number(passing) ? table_text(rows, "%.3g", round_up_to_digits(json_number_value(passing), 3)) : "-";
    table_row(rows, "%s\t%s\t%s\t%s\t%s\t%s\t%s%s%s", json_text_at(output, "name"),
              figure_at(rows, output, "max_abs", 3), figure_at(rows, output, "mean_abs", 3),
              figure_at(rows, output, "rel_l2", 3), figure_at(rows, output, "cosine", 8), passing_text,
              json_text_at(output, "verdict"), has_many ? "; the worst is " : "",
              has_many ? json_text_at(output, "sample") : "");
    if (has_many)
        table_row(rows, " median\t%s\t\t%s\t%s", figure_at(rows, median, "max_abs", 3),
                  figure_at(rows, median, "rel_l2", 3), figure_at(rows, median, "cosine", 8));
}

static void show_location(invocation *call) {
    const json_t *found = json_object_get(call->report, "first_divergence");
    const json_t *part = json_object_get(found, "part");
    table *rows = &call->rows;
    if (json_object_get(call->report, "not_located"))
        table_row(rows, "no node is named: %s", json_text_at(call->report, "not_located"));
    if (!json_is_object(found))
        return;
    table_row(rows, "first divergence: %s (%s), found by %s", json_text_at(found, "node"), json_text_at(found, "op"),
              strcmp(json_text_at(found, "method"), "exposure") == 0 ? "comparing intermediate tensors"
                                                                     : "bisecting the graph");
    for (size_t i = 0; json_array_size(part) > 1 && i < json_array_size(part); i++)
        table_row(rows, " it takes %s (%s)", json_text_at(json_array_get(part, i), "node"),
                  json_text_at(json_array_get(part, i), "op"));
    json_int_t left_out = json_integer_value(json_object_get(found, "part_size")) - (json_int_t)json_array_size(part);
    if (left_out > 0)
        table_row(rows, "%s", table_text(rows, " and %lld more nodes", (long long)left_out));
    if (call->options.repro_dir)
        table_row(rows, "that part is saved in %s%s", call->options.repro_dir,
                  json_is_true(json_object_get(found, "reproduces")) ? "" : ", but alone it does NOT show the fault");
}

static void show_growth(invocation *call) {
    const json_t *found = json_object_get(call->report, "error_growth");
    const json_t *layers = json_object_get(found, "layers");
    table *rows = &call->rows;
    if (!found)
        return;
    table_row(rows, "%s", "");
    table_row(rows, "%s",
              table_text(rows, "the error grows most at these %zu of the %lld tensors that were compared",
                         json_array_size(layers), (long long)json_integer_value(json_object_get(found, "compared"))));
    table_row(rows, "NODE\tOP\tREL L2\tGROWTH");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        table_row(rows, "%s\t%s\t%s\t%s", json_text_at(layer, "node"), json_text_at(layer, "op"),
                  figure_at(rows, layer, "rel_l2", 3), figure_at(rows, layer, "growth", 3));
    }
}

static void show_generated_shapes(invocation *call) {
    const char *name;
    json_t *shape;
    json_object_foreach (json_object_get(call->report, "generated_shapes"), name, shape) {
        char sizes[256] = "";
        for (size_t axis = 0; axis < json_array_size(shape); axis++)
            text_append(sizes, sizeof sizes, "%s%lld", axis ? ", " : "",
                        (long long)json_integer_value(json_array_get(shape, axis)));
        table_row(&call->rows, "the input %s has the shape [%s]", name, sizes);
    }
}

rabbet_status command_verify(invocation *call, rabbet_error *error) {
    call->verifies = true;
    TRY(invocation_study(call, verify, error));
    table *rows = &call->rows;
    const json_t *outputs = json_object_get(call->report, "outputs");
    if (json_array_size(outputs)) {
        table_row(rows, "%s", "");
        table_row(rows, "OUTPUT\tMAX ABS\tMEAN ABS\tREL L2\tCOSINE\tPASSING ATOL\tVERDICT");
    }
    for (size_t i = 0; i < json_array_size(outputs); i++)
        show_output(rows, json_array_get(outputs, i), json_integer_value(json_object_get(call->report, "samples")) > 1);
    table_row(rows, "%s", "");
    table_row(rows, "%s", json_text_at(call->report, "summary"));
    show_generated_shapes(call);
    show_random_nodes(call);
    show_location(call);
    show_growth(call);
    return RABBET_OK;
}
