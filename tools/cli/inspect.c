/* rabbet inspect */
#include "cli/command.h"

#include "adapter/adapter.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/inspect_bundle.h"
#include "cli/lora.h"
#include "compile/source.h"
#include "formats/coreml/coreml.h"
#include "formats/impostor.h"
#include "formats/model_folder.h"
#include "rewrite/rewrite.h"

#include <string.h>
#include <sys/stat.h>

static json_t *describe_quantization(const rabbet_port *info) {
    json_t *scales = json_array();
    json_t *zero_points = json_array();
    for (size_t i = 0; i < info->channel_count; i++) {
        scales = json_push(scales, json_measure(info->scales[i]));
        zero_points = json_push(zero_points, json_integer(info->zero_points[i]));
    }
    return json_pack("{s:{s:o, s:o, s:I}}", "quantization", "scales", scales, "zero_points", zero_points,
                     "channel_axis", (json_int_t)info->channel_axis);
}

static const char *quantization_text(table *rows, const rabbet_port *info) {
    if (info->channel_count == 1)
        return table_text(rows, "scale %g, zero point %d", (double)info->scales[0], info->zero_points[0]);
    return table_text(rows, "%zu scales along axis %zu", info->channel_count, info->channel_axis);
}

static json_t *describe_pixels(const rabbet_port *info, char *text, size_t capacity) {
    for (size_t i = 0; i < info->mean_count; i++)
        text_append(text, capacity, "%s%g", i ? "," : text[0] ? "; mean " : "mean ", (double)info->mean[i]);
    for (size_t i = 0; i < info->mean_count; i++)
        text_append(text, capacity, "%s%g", i ? "," : "; std ", (double)info->std[i]);
    if (info->channel_order)
        text_append(text, capacity, "; %s", info->channel_order);
    return json_pack("{s:o, s:o, s:s*}", "mean", json_floats(info->mean, info->mean_count), "std",
                     json_floats(info->std, info->mean_count), "channel_order", info->channel_order);
}

static json_t *describe_ports(table *rows, const char *heading, const port_list *list) {
    table_row(rows, "%s", "");
    table_row(rows, "%s\tTYPE\tSHAPE", heading);
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const rabbet_port *info = list->ports[i];
        type_text type = port_format(info);
        json_t *described = json_described(info->name, info->dtype, info->rank, info->shape, info->symbols);
        char notes[512] = "";
        if (info->channel_count) {
            text_append(notes, sizeof notes, "%s", quantization_text(rows, info));
            json_object_update_new(described, describe_quantization(info));
        }
        if (info->mean_count)
            json_object_update_new(described, describe_pixels(info, notes, sizeof notes));
        table_row(rows, notes[0] ? "%s\t%s\t%s\t%s" : "%s\t%s\t%s", info->name, rabbet_dtype_name(info->dtype),
                  strchr(type.text, '['), notes);
        array = json_push(array, described);
    }
    return array;
}

static json_t *describe_entry(table *rows, const signature *entry) {
    if (entry->info.name[0]) {
        table_row(rows, "%s", "");
        table_row(rows, "entry %s", entry->name);
    }
    if (entry->obstacle)
        say("warning: rabbet cannot run %s: %s", entry->info.name[0] ? entry->name : "this model", entry->obstacle);
    json_t *inputs = describe_ports(rows, "INPUT", &entry->inputs);
    json_t *outputs = describe_ports(rows, "OUTPUT", &entry->outputs);
    return json_pack("{s:s, s:o, s:o, s:b, s:b}", "name", entry->info.name, "inputs", inputs, "outputs", outputs,
                     "stateful", entry->has_variables, "runnable", !entry->obstacle);
}

static json_t *describe_operators(table *rows, const description *model) {
    json_t *array = json_array();
    for (size_t i = 0; i < model->operator_count; i++) {
        const operator_count *kind = &model->operators[i];
        if (i == 0) {
            table_row(rows, "%s", "");
            table_row(rows, "OPERATOR\tCOUNT");
        }
        table_row(rows, "%s\t%s", kind->name, table_text(rows, "%zu", kind->count));
        array = json_push(array,
                          json_pack("{s:o, s:I}", "name", json_readable(kind->name), "count", (json_int_t)kind->count));
    }
    return array;
}

static json_t *describe_delegate(table *rows, const delegate_note *note) {
    char text[256] = "";
    json_t *specs = json_array();
    for (size_t i = 0; i < note->spec_count; i++) {
        const rabbet_option *spec = &note->specs[i];
        text_append(text, sizeof text, "%s%s=%s", i ? ", " : "", spec->key, spec->value);
        specs = json_push(
            specs, json_pack("{s:o, s:o}", "key", json_readable(spec->key), "value", json_readable(spec->value)));
    }
    table_row(rows, "%s\t%s\t%s\t%s", note->id, table_text(rows, "%zu", note->byte_size),
              note->written_by ? note->written_by : "-", text[0] ? text : "-");
    return json_pack("{s:o, s:I, s:o, s:o}", "id", json_readable(note->id), "bytes", (json_int_t)note->byte_size,
                     "written_by", note->written_by ? json_readable(note->written_by) : json_null(), "specs", specs);
}

static json_t *describe_delegates(table *rows, const description *model) {
    if (model->delegate_count) {
        table_row(rows, "%s", "");
        table_row(rows, "DELEGATE\tBYTES\tWRITTEN BY\tSPECS");
    }
    json_t *array = json_array();
    for (size_t i = 0; i < model->delegate_count; i++)
        array = json_push(array, describe_delegate(rows, &model->delegates[i]));
    return array;
}

/* A file that is missing does not stop the description, but is told of. */
static json_t *describe_files(table *rows, const char *model_path, const model_format *format,
                              const description *model) {
    json_t *array = json_array();
    for (size_t i = 0; i < model->file_count; i++) {
        path_buffer path = {""};
        int file;
        rabbet_error problem;
        bool usable = source_open_external(model_path, format, &model->files[i], &path, &file, &problem) == RABBET_OK;
        file_close(&file);
        if (!usable)
            say("warning: %s", problem.message);
        const char *name = model->files[i].name[0] ? model->files[i].name : path_last_part(path.text);
        table_row(rows, "%s", table_text(rows, "weights in %s%s", name, usable ? "" : " (not usable)"));
        array = json_push(array, json_pack("{s:o, s:b}", "name", json_readable(name), "usable", usable));
    }
    return array;
}

/* With --entry, that one alone. */
static rabbet_status report_entries(invocation *call, const entry_list *entries, rabbet_error *error) {
    json_auto_t *array = json_array();
    json_t *chosen = NULL;
    for (size_t i = 0; i < entries->count; i++) {
        if (call->options.entry && i != entries->chosen)
            continue;
        json_t *entry = describe_entry(&call->rows, &entries->items[i]);
        if (json_array_append_new(array, entry) != 0)
            return fail_memory(error);
        chosen = i == entries->chosen ? entry : chosen;
    }
    return report_add(call,
                      json_pack("{s:O, s:O, s:O}", "inputs", json_object_get(chosen, "inputs"), "outputs",
                                json_object_get(chosen, "outputs"), "entries", array),
                      error);
}

/* The passes run as they would for ONNX Runtime's CPU, without reading any weights. */
static rabbet_status report_layers(invocation *call, mapping file, const model_format *format, rabbet_error *error) {
    if (format != &onnx_format)
        return fail(error, RABBET_INVALID_ARGUMENT, "--layers is for ONNX models, and this one is %s", format->name);
    rewrite_settings settings = {.runs_own_operators = true,
                                 .optimizes = true,
                                 .speed_passes = true,
                                 .only_plans = true,
                                 .sink = &(observer){0}};
    rewritten plan;
    TRY(rewrite_onnx(file, &settings, &call->options.memory, &plan, error));
    json_t *layers = json_array();
    table_row(&call->rows, "%s", "");
    table_row(&call->rows, "%s", plan.layer_count ? "LAYER\tOPERATOR\tRUNS ON" : "no layer suits rabbet's own kernels");
    for (const layer_note *note = plan.layers; note && note < plan.layers + plan.layer_count; note++) {
        table_row(&call->rows, "%s\t%s\t%s", note->name, note->op_type,
                  note->reason ? table_text(&call->rows, "ONNX Runtime, since %s", note->reason) : "rabbet");
        layers = json_push(layers, json_pack("{s:o, s:o, s:b, s:o}", "name", json_readable(note->name), "op",
                                             json_readable(note->op_type), "taken", !note->reason, "reason",
                                             note->reason ? json_readable(note->reason) : json_null()));
    }
    return report_add(call, json_pack("{s:o}", "layers", layers), error);
}

/* A Core ML blob need not start in any known way, but it ends with its index. So may a program that holds one. */
static rabbet_status recognise(mapping file, const model_format **out_format, rabbet_error *error) {
    rabbet_status status = format_recognise(file, out_format, error);
    size_t length = strlen(COREML_BLOB_END);
    if (status == RABBET_OK || file.size < length || !file_has_magic(file, file.size - length, COREML_BLOB_END))
        return status;
    *out_format = &coreml_blob_format;
    return RABBET_OK;
}

/* Without a format, the file's is recognised. */
static rabbet_status describe(invocation *call, const char *path, mapping file, const model_format *format,
                              rabbet_error *error) {
    description model;
    path_buffer absolute;
    TRY(path_make_absolute(&absolute, path, error));
    if (!format)
        TRY(recognise(file, &format, error));
    TRY(format_describe(format, file, &call->options.memory, &model, error));
    TRY(signature_show_aliases(chosen_entry(&model.entries), &call->options.memory, error));
    if (call->options.entry)
        TRY(entry_list_find(&model.entries, call->options.entry, &model.entries.chosen, error));
    table *rows = &call->rows;
    table_row(rows, "%s",
              table_text(rows, "%s model of %zu node%s%s%s", format->name, model.node_count,
                         model.node_count == 1 ? "" : "s", model.producer ? ", written by " : "",
                         model.producer ? model.producer : ""));
    for (size_t i = 0; i < model.fact_count; i++) {
        table_row(rows, "%s\t%s", model.facts[i].key, model.facts[i].value);
        TRY(report_add(call, json_pack("{s:o}", model.facts[i].key, json_readable(model.facts[i].value)), error));
    }
    if (format == &litertlm_format)
        TRY(inspect_bundle(call, file, error));
    json_t *files = describe_files(rows, absolute.text, format, &model);
    TRY(report_add(call,
                   json_pack("{s:s, s:o, s:I, s:o}", "format", format->name, "producer",
                             model.producer ? json_readable(model.producer) : json_null(), "nodes",
                             (json_int_t)model.node_count, "external_files", files),
                   error));
    TRY(report_entries(call, &model.entries, error));
    json_t *operators = describe_operators(rows, &model);
    json_t *delegates = describe_delegates(rows, &model);
    TRY(report_add(call, json_pack("{s:o, s:o}", "operators", operators, "delegates", delegates), error));
    return call->options.layers ? report_layers(call, file, format, error) : RABBET_OK;
}

static bool is_folder(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

rabbet_status command_inspect(invocation *call, rabbet_error *error) {
    const char *path = call->options.operands.items[0];
    const char *lora = call->options.lora;
    mapping file = {0};
    const model_format *format;
    path_buffer main_file;
    TRY(model_folder_recognise(path, &format, &main_file, error));
    if (!lora && !is_folder(main_file.text))
        TRY(file_map_path(main_file.text, &file, error));
    rabbet_status status;
    if (lora || is_folder(main_file.text) || (!format && adapter_matches(file))) {
        status = invocation_open_adapter(call, lora ? lora : path, error);
        status = status == RABBET_OK ? inspect_adapter(call, lora ? main_file.text : NULL, error) : status;
    } else {
        status = describe(call, main_file.text, file, format, error);
        status = status == RABBET_OK ? status : fail_within(error, status, "%s", path);
    }
    file_unmap(&file);
    return status;
}
