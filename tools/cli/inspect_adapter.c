/* rabbet inspect, of an adapter. Like the rest of inspect, it reads the model itself and needs no runtime. */
#include "adapter/fit.h"
#include "base/error.h"
#include "cli/lora.h"
#include "compile/source.h"
#include "rewrite/rewrite.h"

#include <string.h>

/** A model's side of the match. */
typedef struct target {
    json_t *survey;
    json_t *map;
    module_table table;
    /** For a prepared model; otherwise NULL. */
    const port_list *inputs;
    lora_matches matches;
} target;

/* A graph with defaults for its LoRA inputs shows them only once those are gone. */
static rabbet_status survey_model(invocation *call, const char *path, mapping *file, target *model,
                                  rabbet_error *error) {
    arena *memory = &call->options.memory;
    path_buffer folder;
    path_buffer absolute;
    description described;
    TRY(path_make_absolute(&absolute, path, error));
    TRY(format_describe(&onnx_format, *file, memory, &described, error));
    for (size_t i = 0; i < described.file_count; i++) {
        int weights;
        TRY(source_open_external(absolute.text, &onnx_format, &described.files[i], &folder, &weights, error));
        file_close(&weights);
    }
    path_to_parent(&absolute);
    TRY(survey_onnx(*file, absolute.text, memory, &model->survey, error));
    rewritten exposed;
    TRY(rewrite_onnx(*file,
                     &(rewrite_settings){.lora_inputs = json_is_true(json_object_get(model->survey, "prepared"))},
                     memory, &exposed, error));
    *file = exposed.written.model;
    return RABBET_OK;
}

/* Without --entry, the first that has LoRA inputs. */
static rabbet_status choose_inputs(const invocation *call, entry_list *entries, const port_list **out_inputs,
                                   rabbet_error *error) {
    for (size_t i = entries->count; i-- > 0;)
        for (size_t j = 0; j < entries->items[i].inputs.count; j++)
            if (input_is_for_adapters(entries->items[i].inputs.ports[j]->name))
                entries->chosen = i;
    if (call->options.entry)
        TRY(entry_list_find(entries, call->options.entry, &entries->chosen, error));
    *out_inputs = &chosen_entry(entries)->inputs;
    return RABBET_OK;
}

static rabbet_status read_model(invocation *call, const char *path, mapping file, target *model, rabbet_error *error) {
    arena *memory = &call->options.memory;
    const model_format *format;
    TRY(format_recognise(file, &format, error));
    if (call->options.lora_map)
        TRY(module_map_read(call->options.lora_map, &model->map, error));
    if (format == &onnx_format)
        TRY(survey_model(call, path, &file, model, error));
    if (model->survey && !json_is_true(json_object_get(model->survey, "prepared"))) {
        TRY(module_table_from_json(model->survey, model->map, memory, &model->table, error));
    } else {
        description described;
        TRY(format_describe(format, file, memory, &described, error));
        TRY(choose_inputs(call, &described.entries, &model->inputs, error));
        TRY(prepared_modules(model->inputs, memory, &model->table, error));
    }
    return lora_match_all(call->adapter, &model->table, memory, &model->matches, error);
}

/* From each tensor's address to its change's number. */
static json_t *index_changes(const rabbet_adapter *adapter, table *rows) {
    json_t *indices = json_object();
    for (size_t i = 0; i < adapter->change_count; i++) {
        const lora_change *change = &adapter->changes[i];
        const rabbet_tensor *tensors[] = {change->a.tensor, change->b.tensor, change->magnitude,
                                          change->weight,   change->bias,     change->base_weight};
        for (size_t j = 0; j < sizeof tensors / sizeof(const rabbet_tensor *); j++)
            json_object_set_new(indices, table_text(rows, "%p", (const void *)tensors[j]), json_integer((json_int_t)i));
    }
    return indices;
}

static json_t *describe_match(const target *model, const rabbet_named_tensor *named, const json_t *change) {
    const lora_match *match = change ? &model->matches.items[json_integer_value(change)] : NULL;
    const lora_module *module = match ? match->module : NULL;
    const char *state = "matched";
    const char *detail = named->name;
    if (model->inputs && prepared_input_for(model->inputs, named) != PORT_NOT_FOUND)
        return json_pack("{s:s, s:s}", "match", state, "detail", detail);
    if (!match || match->refusal) {
        state = "refused";
        detail = match ? match->refusal : "it belongs to no module that rabbet can apply";
    } else if (module) {
        detail = module->a_input ? module->a_input->name : module->names[module->names[0][0] ? 0 : 1];
    } else {
        state = "dropped";
        detail = "the export has no such module";
    }
    return json_pack("{s:s, s:o}", "match", state, "detail", json_readable(detail));
}

static rabbet_status report_tensors(invocation *call, const target *model, rabbet_error *error) {
    const rabbet_adapter *adapter = call->adapter;
    table *rows = &call->rows;
    json_auto_t *changes = index_changes(adapter, rows);
    json_t *tensors = json_array();
    table_row(rows, "%s", "");
    table_row(rows, "TENSOR\tTYPE\tSHAPE\t%s", model ? "MATCH" : "");
    for (size_t i = 0; i < adapter->info.tensor_count; i++) {
        const rabbet_named_tensor *named = &adapter->tensors[i];
        const rabbet_tensor *tensor = named->tensor;
        json_t *item = json_described(named->name, tensor->dtype, tensor->rank, tensor->shape, NULL);
        if (model)
            json_object_update_new(
                item,
                describe_match(model, named, json_object_get(changes, table_text(rows, "%p", (const void *)tensor))));
        table_row(rows, "%s\t%s\t%s\t%s", named->name, rabbet_dtype_name(tensor->dtype),
                  strchr(tensor_format(tensor).text, '['),
                  model ? table_text(rows, "%s: %s", json_text_at(item, "match"), json_text_at(item, "detail")) : "");
        tensors = json_push(tensors, item);
    }
    return report_add(call, json_pack("{s:o}", "tensors", tensors), error);
}

static rabbet_status report(invocation *call, const target *model, rabbet_error *error) {
    const rabbet_adapter *adapter = call->adapter;
    const rabbet_adapter_info *info = &adapter->info;
    if (adapter->obstacle)
        say("warning: rabbet cannot apply this adapter: %s", adapter->obstacle);
    table_row(&call->rows, "%s",
              table_text(&call->rows, "%s adapter of rank %zu, with %zu tensor%s", info->format, info->rank,
                         info->tensor_count, info->tensor_count == 1 ? "" : "s"));
    TRY(report_add(call,
                   json_pack("{s:s, s:I, s:o}", "format", info->format, "rank", (json_int_t)info->rank, "obstacle",
                             adapter->obstacle ? json_readable(adapter->obstacle) : json_null()),
                   error));
    return report_tensors(call, model, error);
}

rabbet_status inspect_adapter(invocation *call, const char *model_path, rabbet_error *error) {
    if (!model_path)
        return report(call, NULL, error);
    mapping file;
    target model = {0};
    TRY(file_map_path(model_path, &file, error));
    rabbet_status status = read_model(call, model_path, file, &model, error);
    status = status == RABBET_OK ? report(call, &model, error) : fail_within(error, status, "%s", model_path);
    json_decref(model.survey);
    json_decref(model.map);
    file_unmap(&file);
    return status;
}
