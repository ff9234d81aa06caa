/* rabbet run */
#include "cli/command.h"

#include "analysis/judge.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/data_dir.h"
#include "cli/inputs.h"
#include "cli/media.h"
#include "cli/series.h"
#include "cli/top.h"
#include "files/npy.h"
#include "platform/folder.h"
#include "runtime/state/state.h"
#include "tensor/dtype.h"
#include "tensor/element.h"

#include <string.h>

enum {
    SHOWN_VALUES = 6
};

/* Jansson's integers are signed, so the upper half of uint64 is rounded. */
static json_t *json_element(number value) {
    bool negative = value.real < 0;
    if (value.is_integer && (negative || value.magnitude <= INT64_MAX))
        return json_integer((json_int_t)(negative ? 0 - value.magnitude : value.magnitude));
    return json_measure(value.real);
}

static json_t *first_values(const rabbet_tensor *tensor, char *text, size_t capacity) {
    rabbet_dtype dtype;
    size_t count = element_view(tensor, &dtype);
    json_t *values = json_array();
    for (size_t i = 0; i < count && i < SHOWN_VALUES; i++) {
        number value = element_load(dtype, tensor->data, i);
        text_append_item(text, capacity, number_format(value, 6).text);
        values = json_push(values, json_element(value));
    }
    if (count > SHOWN_VALUES)
        text_append_item(text, capacity, "...");
    return values;
}

static rabbet_status report_output(invocation *call, const char *name, const char *file_name, bool has_row,
                                   json_t *outputs, rabbet_error *error) {
    const rabbet_tensor *tensor = rabbet_session_output(call->session, name);
    path_buffer path;
    const char *dir = call->options.output_dir;
    if (dir) {
        TRY(path_format(&path, error, "%s%s%s", dir, text_ends_with(dir, "/") ? "" : "/", file_name));
        TRY(npy_write(path.text, tensor, error));
    }
    char text[256] = "";
    json_t *output = json_described(name, tensor->dtype, tensor->rank, tensor->shape, NULL);
    json_t *more = json_pack("{s:o, s:o}", "file", dir ? json_readable(path.text) : json_null(), "first_values",
                             first_values(tensor, text, sizeof text));
    if (has_row)
        table_row(&call->rows, "%s\t%s\t%s\t%s", name, rabbet_dtype_name(tensor->dtype),
                  strchr(tensor_format(tensor).text, '['), text);
    bool complete = json_object_update_new(output, more) == 0;
    return json_array_append_new(outputs, output) == 0 && complete ? RABBET_OK : fail_memory(error);
}

/* --top and --output-wav. */
static rabbet_status interpret_output(invocation *call, const rabbet_port *chosen, rabbet_error *error) {
    const flags *options = &call->options;
    const rabbet_tensor *tensor = rabbet_session_output(call->session, chosen->name);
    rabbet_tensor *real;
    TRY(tensor_to_real(chosen, tensor, &real, error));
    bool are_integers = dtype_is_exact(tensor->dtype) && !chosen->channel_count;
    rabbet_status status = options->top || options->labels ? report_top(call, real, are_integers, error) : RABBET_OK;
    for (size_t i = tensor->dtype == RABBET_INT16 && !chosen->channel_count ? tensor_element_count(real) : 0; i-- > 0;)
        ((float *)real->data)[i] /= 32768;
    if (status == RABBET_OK && options->output_wav)
        status = sound_write(options->output_wav, real, options->sample_rate, error);
    rabbet_tensor_release(real);
    return status == RABBET_OK ? status : fail_within(error, status, "output '%s'", chosen->name);
}

/* Sets NULL if no flag needs one. */
static rabbet_status choose_output(invocation *call, const rabbet_port **out_chosen, rabbet_error *error) {
    const flags *options = &call->options;
    const port_list *ports = &invocation_ports(call)->outputs;
    size_t index = 0;
    if (options->output)
        TRY(port_list_require(ports, "output", options->output, &index, error));
    if (options->output_wav && !options->sample_rate)
        return fail(error, RABBET_INVALID_ARGUMENT, "--output-wav needs --sample-rate, as no input is a sound");
    *out_chosen = ports->count && (options->top || options->labels || options->output_wav) ? ports->ports[index] : NULL;
    return RABBET_OK;
}

/* A decoder has dozens of outputs for its state, which would bury its logits. */
static rabbet_status report_outputs(invocation *call, json_t *outputs, rabbet_error *error) {
    const port_list *ports = &invocation_ports(call)->outputs;
    const session_state *state = call->session->state;
    const char **file_names = data_file_names(ports, &call->options.memory);
    table *rows = &call->rows;
    if (!file_names)
        return fail_memory(error);
    table_row(rows, "OUTPUT\tTYPE\tSHAPE\tFIRST VALUES");
    for (size_t i = 0; i < ports->count; i++)
        TRY(report_output(call, ports->ports[i]->name, file_names[i],
                          state->count < 2 || !call->session->outputs[i].slot, outputs, error));
    if (state->count > 1)
        table_row(rows, "%s",
                  table_text(rows, "and %zu outputs of state, from %s to %s, which --json lists", state->count,
                             state->slots[0].names.output, state->slots[state->count - 1].names.output));
    return RABBET_OK;
}

static rabbet_status run_once(invocation *call, rabbet_error *error) {
    TRY(inputs_replace(call, call->options.random, error));
    const rabbet_port *chosen;
    TRY(choose_output(call, &chosen, error));
    if (call->options.output_dir)
        TRY(folder_make(call->options.output_dir, FOLDER_ORDINARY, error));
    uint64_t start_ns = clock_ns();
    TRY(rabbet_session_run(call->session, error));
    double run_ms = ns_to_ms(clock_ns() - start_ns);

    table_row(&call->rows, "%s", table_text(&call->rows, "ran in %.3f ms", run_ms));
    table_row(&call->rows, "%s", "");
    json_auto_t *outputs = json_array();
    TRY(report_outputs(call, outputs, error));
    if (chosen)
        TRY(interpret_output(call, chosen, error));
    return report_add(call, json_pack("{s:f, s:O}", "run_ms", run_ms, "outputs", outputs), error);
}

/* Each file gets the flags as they were given, fresh state, and a report of its own, which is returned. */
static json_t *run_on_file(invocation *call, const series *files, size_t index) {
    const char *file = files->files.items[index];
    flags given = call->options;
    json_t *whole = call->report;
    flags *options = &call->options;
    rabbet_error error;
    options->memory = (arena){0};
    call->report = json_pack("{s:o}", "input", json_readable(file));
    const char *argument = arena_format(&options->memory, "%s%s", files->prefix, file);
    options->inputs.items[files->argument] = argument;
    if (given.output_dir)
        options->output_dir = arena_format(&options->memory, "%s%s%s", given.output_dir,
                                           text_ends_with(given.output_dir, "/") ? "" : "/", path_last_part(file));
    table_row(&call->rows, "%s", "");
    table_row(&call->rows, "%s:", file);
    rabbet_status status = !argument || (given.output_dir && !options->output_dir) ? fail_memory(&error)
                           : index ? rabbet_session_reset(call->session, &error)
                                   : RABBET_OK;
    if (status != RABBET_OK || run_once(call, &error) != RABBET_OK) {
        call->some_failed = true;
        say("error: %s%s%s", strstr(error.message, file) ? "" : file, strstr(error.message, file) ? "" : ": ",
            error.message);
        table_row(&call->rows, "%s", "failed");
        json_object_set_new(call->report, "error", json_readable(error.message));
    }
    json_t *own = call->report;
    arena_free(&options->memory);
    call->options = given;
    call->report = whole;
    return own;
}

rabbet_status command_run(invocation *call, rabbet_error *error) {
    series files;
    TRY(invocation_open(call, false, error));
    TRY(inputs_begin(call, error));
    TRY(series_find(call, &files, error));
    if (!files.files.count)
        return run_once(call, error);
    json_auto_t *results = json_array();
    size_t failures = 0;
    for (size_t i = 0; i < files.files.count; i++) {
        json_t *result = run_on_file(call, &files, i);
        failures += json_object_get(result, "error") != NULL;
        results = json_push(results, result);
    }
    if (failures == files.files.count)
        return fail(error, RABBET_INVALID_ARGUMENT, "none of the files could be run");
    return report_add(call, json_pack("{s:O}", "results", results), error);
}
