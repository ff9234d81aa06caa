/* Fitting an adapter to each of a model's entries. */
#include "runtime/fitted.h"

#include "base/error.h"
#include "base/text.h"
#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

static size_t count_lora_inputs(const port_list *ports) {
    size_t count = 0;
    for (size_t i = 0; i < ports->count; i++)
        count += input_is_for_adapters(ports->ports[i]->name);
    return count;
}

/* A prefill and its decode take the same values. */
static bool share_values(const port_list *from, const fitted_entry *source, const port_list *to, fitted_entry *target) {
    if (source->refusal || count_lora_inputs(from) != count_lora_inputs(to))
        return false;
    for (size_t i = 0; i < to->count; i++) {
        const rabbet_port *info = to->ports[i];
        if (!input_is_for_adapters(info->name))
            continue;
        size_t index = port_list_find(from, info->name);
        if (index == PORT_NOT_FOUND || strcmp(port_format(info).text, port_format(from->ports[index]).text) != 0) {
            memset(target->inputs, 0, to->count * sizeof *target->inputs);
            return false;
        }
        target->inputs[i] = source->inputs[index];
    }
    target->is_unscalable = source->is_unscalable;
    return true;
}

static rabbet_status refuse_plain_entry(const rabbet_model *model, rabbet_error *error) {
    char names[512] = "";
    for (size_t i = 0; i < model->entries.count; i++)
        if (count_lora_inputs(&model->entries.items[i].inputs))
            text_append_item(names, sizeof names, model->entries.items[i].info.name);
    if (names[0])
        return fail(error, RABBET_ADAPTER_MISMATCH, "this entry has no LoRA inputs; these have: %s", names);
    return fail(error, RABBET_ADAPTER_MISMATCH, "the model has no %s",
                strcmp(model->info.format, onnx_format.name) == 0
                    ? "slots; open it with this adapter, or with a pattern of slots"
                    : "LoRA inputs, and only an ONNX model can be given slots");
}

static rabbet_status fill(const rabbet_model *model, fitting *work, rabbet_error *error) {
    if (!model->survey || json_is_true(json_object_get(model->survey, "prepared")))
        return count_lora_inputs(work->ports) ? lora_fit_prepared(work, error) : refuse_plain_entry(model, error);
    module_table table;
    TRY(module_table_from_json(model->survey, model->map, &work->scratch, &table, error));
    return lora_fit_modules(work, &table, error);
}

static rabbet_status fit_entry(rabbet_fitted_adapter *fitted, const rabbet_adapter *adapter, size_t index,
                               rabbet_error *error) {
    const rabbet_model *model = fitted->model;
    const port_list *ports = &model->entries.items[index].inputs;
    fitted_entry *entry = &fitted->entries[index];
    entry->inputs = arena_array(&fitted->memory, ports->count, sizeof *entry->inputs);
    if (!entry->inputs)
        return fail_memory(error);
    for (size_t i = 0; i < index; i++)
        if (fitted->entries[i].owns_tensors &&
            share_values(&model->entries.items[i].inputs, &fitted->entries[i], ports, entry))
            return RABBET_OK;
    fitting work = {.adapter = adapter, .ports = ports, .inputs = entry->inputs, .sink = &model->context->sink};
    rabbet_status status = fill(model, &work, error);
    arena_free(&work.scratch);
    entry->owns_tensors = true;
    entry->is_unscalable = work.is_unscalable;
    if (status != RABBET_ADAPTER_MISMATCH)
        return status;
    entry->refusal = arena_format(&fitted->memory, "%s: %s", adapter->name, error->message);
    return entry->refusal ? RABBET_OK : fail_memory(error);
}

static rabbet_status fit(rabbet_fitted_adapter *fitted, const rabbet_adapter *adapter, rabbet_error *error) {
    const rabbet_model *model = fitted->model;
    fitted->identity = adapter_identity(adapter);
    if (model->info.adapter_merged && strcmp(model->merged.hex, fitted->identity.hex) == 0)
        return fail(error, RABBET_ADAPTER_MISMATCH, "%s: it is merged into this model already", adapter->name);
    fitted->entries = arena_array(&fitted->memory, model->entries.count, sizeof *fitted->entries);
    if (!fitted->entries)
        return fail_memory(error);
    const char *refusal = NULL;
    bool any = false;
    for (size_t i = 0; i < model->entries.count; i++) {
        TRY(fit_entry(fitted, adapter, i, error));
        any |= !fitted->entries[i].refusal;
        if (!refusal || count_lora_inputs(&model->entries.items[i].inputs))
            refusal = fitted->entries[i].refusal;
    }
    return any ? RABBET_OK : fail(error, RABBET_ADAPTER_MISMATCH, "%s", refusal);
}

rabbet_status rabbet_model_fit_adapter(rabbet_model *model, const rabbet_adapter *adapter,
                                       rabbet_fitted_adapter **out_fitted, rabbet_error *error) {
    if (out_fitted)
        *out_fitted = NULL;
    if (!model || !adapter || !out_fitted)
        return fail(error, RABBET_INVALID_ARGUMENT, "the model, the adapter or out_fitted is NULL");
    rabbet_fitted_adapter *fitted = calloc(1, sizeof *fitted);
    if (!fitted)
        return fail_memory(error);
    reference_add(&model->references);
    fitted->references = 1;
    fitted->model = model;
    rabbet_error cause = {0};
    rabbet_adapter *loaded;
    rabbet_status status = adapter_load(adapter, &loaded, &cause);
    if (status == RABBET_OK)
        status = fit(fitted, loaded, &cause);
    rabbet_adapter_release(loaded);
    if (status == RABBET_OK)
        *out_fitted = fitted;
    else
        rabbet_fitted_adapter_release(fitted);
    return error_forward(error, status, &cause);
}

void rabbet_fitted_adapter_release(rabbet_fitted_adapter *fitted) {
    if (!fitted || !reference_drop(&fitted->references))
        return;
    const entry_list *entries = &fitted->model->entries;
    for (size_t i = 0; fitted->entries && i < entries->count; i++)
        for (size_t j = 0; fitted->entries[i].owns_tensors && j < entries->items[i].inputs.count; j++)
            rabbet_tensor_release(fitted->entries[i].inputs[j].tensor);
    arena_free(&fitted->memory);
    rabbet_model_release(fitted->model);
    free(fitted);
}
