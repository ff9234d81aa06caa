/* Planning a model's slots or merge, before it is compiled. */
#include "runtime/adapting.h"

#include "adapter/slots.h"
#include "base/error.h"

#include <math.h>

static rabbet_status check_options(const rabbet_open_options *options, rabbet_error *error) {
    bool must_merge = options->merge_adapter;
    for (size_t i = 0; i < options->adapter_count; i++) {
        if (!options->adapters || !options->adapters[i])
            return fail(error, RABBET_INVALID_ARGUMENT, "an adapter in the options is NULL");
        must_merge |= adapter_must_be_merged(options->adapters[i]);
    }
    if (must_merge && options->adapter_count != 1)
        return fail(error, RABBET_INVALID_ARGUMENT, "a merge takes one adapter, not %zu%s", options->adapter_count,
                    options->merge_adapter ? "" : ", and DoRA is always merged");
    if (options->adapter_scale && !isfinite(*options->adapter_scale))
        return fail(error, RABBET_INVALID_ARGUMENT, "the adapter's scale is not a finite number");
    return RABBET_OK;
}

rabbet_status adapting_init(adapting *plan, const rabbet_open_options *options, arena *memory, rabbet_error *error) {
    TRY(check_options(options, error));
    plan->adapters = arena_array(memory, options->adapter_count, sizeof(const rabbet_adapter *));
    plan->slots = options->adapter_slots ? arena_string(memory, options->adapter_slots) : NULL;
    if (!plan->adapters || (options->adapter_slots && !plan->slots))
        return fail_memory(error);
    for (; plan->count < options->adapter_count; plan->count++) {
        plan->adapters[plan->count] = options->adapters[plan->count];
        reference_add(&options->adapters[plan->count]->references);
    }
    plan->merge = options->merge_adapter || (plan->count && adapter_must_be_merged(plan->adapters[0]));
    plan->scale = options->adapter_scale ? *options->adapter_scale : 1;
    if (!options->adapter_map)
        return RABBET_OK;
    plan->map_path = arena_string(memory, options->adapter_map);
    return plan->map_path ? module_map_read(plan->map_path, &plan->map, error) : fail_memory(error);
}

void adapting_destroy(adapting *plan) {
    for (size_t i = 0; i < plan->count; i++)
        rabbet_adapter_release((rabbet_adapter *)plan->adapters[i]);
    json_decref(plan->map);
    json_decref(plan->survey);
    rabbet_tensor_release(plan->merge_values);
}

static rabbet_status plan_merge(adapting *plan, const module_table *table, model_source *source, progress *work,
                                json_t *choices, rabbet_error *error) {
    json_auto_t *changes = NULL;
    digest values;
    rabbet_adapter *loaded;
    TRY(adapter_load(plan->adapters[0], &loaded, error));
    plan->merged = adapter_identity(loaded);
    rabbet_status status =
        lora_plan_merge(table, loaded, plan->scale, work->sink, &changes, &plan->merge_values, error);
    rabbet_adapter_release(loaded);
    TRY(status);
    source->attachment = (mapping){plan->merge_values->data, plan->merge_values->byte_size};
    TRY(identify_bytes(source->attachment, plan->adapters[0]->name, work, &values, error));
    return json_object_update_new(choices, json_pack("{s:O, s:s}", "merge", changes, "merge_values", values.hex)) == 0
               ? RABBET_OK
               : fail_memory(error);
}

static rabbet_status plan_for_onnx(adapting *plan, model_source *source, progress *work, json_t *choices,
                                   rabbet_error *error) {
    module_table table;
    TRY(module_table_from_json(plan->survey, plan->map, &source->memory, &table, error));
    if (plan->merge)
        TRY(plan_merge(plan, &table, source, work, choices, error));
    if (json_is_true(json_object_get(plan->survey, "prepared")))
        return json_object_set_new(choices, "lora_inputs", json_true()) == 0 ? RABBET_OK : fail_memory(error);
    if (plan->merge && !plan->slots)
        return RABBET_OK;
    json_t *slots;
    TRY(lora_plan_slots(&table, plan->adapters, plan->merge ? 0 : plan->count, plan->slots, &slots, error));
    return json_object_set_new(choices, "slots", slots) == 0 ? RABBET_OK : fail_memory(error);
}

rabbet_status adapting_plan(adapting *plan, model_source *source, const compile_environment *environment,
                            json_t *choices, rabbet_error *error) {
    if (!plan->count && !plan->slots)
        return RABBET_OK;
    if (source->format != &onnx_format)
        return plan->merge || plan->slots
                   ? fail(error, RABBET_UNSUPPORTED,
                          "only an ONNX model can %s; this %s model takes adapters only through LoRA inputs of its own",
                          plan->merge ? "have an adapter merged, as DoRA must be" : "be given slots",
                          source->format->name)
                   : RABBET_OK;
    TRY(source_survey(source, environment, &plan->survey, error));
    return plan_for_onnx(plan, source, environment->work, choices, error);
}
