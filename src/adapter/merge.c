/* Gathering the values of a merge. */
#include "adapter/slots.h"

#include "base/checked.h"
#include "base/error.h"
#include "tensor/tensor.h"

bool adapter_must_be_merged(const rabbet_adapter *adapter) {
    for (size_t i = 0; i < adapter->change_count; i++)
        if (adapter->changes[i].magnitude)
            return true;
    return false;
}

/* Counts the values, and writes them unless `values` is NULL. */
static size_t gather(const lora_change *change, const lora_match *match, double scale, float *values) {
    size_t inputs = module_inputs(match->module);
    size_t outputs = module_outputs(match->module);
    if (values && change->rank) {
        factor_scatter(change->a, change->rank, (float)(scale * change->scale), (matrix_view){values, inputs, 1});
        factor_scatter(change->b, change->rank, 1, (matrix_view){values + change->rank * inputs, outputs, 1});
    }
    size_t count = change->rank * (inputs + outputs);
    const rabbet_tensor *rest[] = {change->magnitude, match->replaces ? change->weight : NULL,
                                   match->replaces ? change->bias : NULL};
    for (size_t i = 0; i < COUNT_OF(rest); i++) {
        if (values && rest[i])
            values_read(rest[i], 0, tensor_element_count(rest[i]), values + count);
        count += rest[i] ? tensor_element_count(rest[i]) : 0;
    }
    return count;
}

static rabbet_status plan_merge(const rabbet_adapter *adapter, const lora_matches *matches, double scale,
                                json_t **out_merge, rabbet_tensor **out_values, rabbet_error *error) {
    json_auto_t *merge = json_array();
    size_t total = 0;
    for (size_t i = 0; i < adapter->change_count; i++) {
        const lora_change *change = &adapter->changes[i];
        const lora_match *match = &matches->items[i];
        if (!match->module)
            continue;
        if (match->module->is_quantised && (change->rank || match->replaces))
            return fail(error, RABBET_ADAPTER_MISMATCH,
                        "module '%s': its weight is quantised, so nothing can be merged into it%s", change->path,
                        change->magnitude ? ", as DoRA must be" : "");
        total += gather(change, match, scale, NULL);
        merge =
            json_push(merge, json_pack("{s:I, s:I, s:I, s:I, s:b, s:b, s:b}", "branch",
                                       (json_int_t)match->module->branch, "offset", (json_int_t)match->module->offset,
                                       "outputs", (json_int_t)module_outputs(match->module), "rank",
                                       (json_int_t)change->rank, "magnitude", change->magnitude != NULL, "weight",
                                       match->replaces, "bias", match->replaces && change->bias));
    }
    if (!merge)
        return fail_memory(error);
    TRY(tensor_create(RABBET_FLOAT32, 1, &(int64_t){(int64_t)total}, out_values, error));
    float *values = (*out_values)->data;
    for (size_t i = 0; i < adapter->change_count; i++)
        if (matches->items[i].module)
            values += gather(&adapter->changes[i], &matches->items[i], scale, values);
    *out_merge = json_incref(merge);
    return RABBET_OK;
}

rabbet_status lora_plan_merge(const module_table *table, const rabbet_adapter *adapter, double scale,
                              const observer *sink, json_t **out_merge, rabbet_tensor **out_values,
                              rabbet_error *error) {
    arena memory = {0};
    lora_matches matches;
    rabbet_status status = lora_match_all(adapter, table, &memory, &matches, error);
    if (status == RABBET_OK)
        status = lora_check_matches(adapter, &matches, sink, error);
    if (status == RABBET_OK)
        status = plan_merge(adapter, &matches, scale, out_merge, out_values, error);
    arena_free(&memory);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", adapter->name);
}
