/* rabbet inspect */
#include "cli/command.h"

#include "base/error.h"
#include "compile/source.h"

#include <string.h>

static json_t *describe_ports(table *rows, const char *heading, const port_list *list) {
    table_row(rows, "%s", "");
    table_row(rows, "%s\tTYPE\tSHAPE", heading);
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const rabbet_port *info = list->ports[i];
        table_row(rows, "%s\t%s\t%s", info->name, rabbet_dtype_name(info->dtype), strchr(port_format(info).text, '['));
        array = json_push(array, json_described(info->name, info->dtype, info->rank, info->shape, info->symbols));
    }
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

static rabbet_status describe(invocation *call, const char *path, mapping file, rabbet_error *error) {
    const model_format *format;
    description model;
    path_buffer absolute;
    TRY(path_make_absolute(&absolute, path, error));
    TRY(format_recognise(file, &format, error));
    TRY(format_describe(format, file, &call->options.memory, &model, error));
    if (model.obstacle)
        say("warning: rabbet cannot run this model: %s", model.obstacle);
    table *rows = &call->rows;
    table_row(rows, "%s",
              table_text(rows, "%s model of %zu node%s%s%s", format->name, model.node_count,
                         model.node_count == 1 ? "" : "s", model.producer ? ", written by " : "",
                         model.producer ? model.producer : ""));
    json_t *files = describe_files(rows, absolute.text, format, &model);
    json_t *inputs = describe_ports(rows, "INPUT", &model.ports.inputs);
    json_t *outputs = describe_ports(rows, "OUTPUT", &model.ports.outputs);
    return report_add(call,
                      json_pack("{s:s, s:o, s:I, s:o, s:o, s:o}", "format", format->name, "producer",
                                model.producer ? json_readable(model.producer) : json_null(), "nodes",
                                (json_int_t)model.node_count, "external_files", files, "inputs", inputs, "outputs",
                                outputs),
                      error);
}

rabbet_status command_inspect(invocation *call, rabbet_error *error) {
    const char *path = call->options.operands.items[0];
    mapping file;
    TRY(file_map_path(path, &file, error));
    rabbet_status status = describe(call, path, file, error);
    file_unmap(&file);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", path);
}
