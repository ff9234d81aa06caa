/* Choosing slots, and gathering the values of a merge. */
#include "adapter/slots.h"

#include "adapter/pattern.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <string.h>

#define ALL_LINEAR "all-linear"

typedef struct wanted_slots {
    bool *branches;
    bool *heads;
    size_t count;
} wanted_slots;

static const char *name_of(const lora_module *module) {
    return module->path[0] ? module->path : module->alias;
}

static const char *last_part(const lora_module *module) {
    const char *dot = strrchr(name_of(module), '.');
    return dot ? dot + 1 : name_of(module);
}

/* A head may hold several layers, as RoBERTa's classifier.dense and classifier.out_proj. */
static bool is_in_head(const lora_module *module) {
    static const char *const heads[] = {"classifier", "pre_classifier", "qa_outputs", "score"};
    const char *name = name_of(module);
    const char *last = last_part(module);
    const char *dot = last > name ? memrchr(name, '.', (size_t)(last - name) - 1) : NULL;
    const char *parent = dot ? dot + 1 : name;
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (text_equal(last, heads[i]) ||
            (strncmp(parent, heads[i], strlen(heads[i])) == 0 && parent[strlen(heads[i])] == '.'))
            return true;
    return false;
}

/* As in PEFT, all-linear leaves out the output layer, and a task's head is replaced as a whole. */
static rabbet_status want_matching(const module_table *table, module_pattern *pattern, wanted_slots *wanted,
                                   bool *out_any, rabbet_error *error) {
    for (const lora_module *module = table->items; module < table->items + table->count; module++) {
        bool matches = module->kind == LORA_LINEAR && name_of(module)[0] && strcmp(last_part(module), "lm_head") != 0;
        if (pattern)
            TRY(module_pattern_match(pattern, name_of(module), &matches, error));
        if (!matches || module->obstacle)
            continue;
        wanted->branches[module->branch] = *out_any = true;
        wanted->heads[module->branch] |= is_in_head(module) && !module->has_fused_bias;
    }
    return RABBET_OK;
}

static rabbet_status want_pattern(const module_table *table, const char *text, wanted_slots *wanted,
                                  rabbet_error *error) {
    module_pattern *pattern = NULL;
    bool any = false;
    if (strcmp(text, ALL_LINEAR) != 0)
        TRY(module_pattern_create(text, &pattern, error));
    rabbet_status status = want_matching(table, pattern, wanted, &any, error);
    if (pattern)
        module_pattern_destroy(pattern);
    TRY(status);
    return any ? RABBET_OK
               : fail(error, RABBET_ADAPTER_MISMATCH,
                      "no layer matches the slots '%.200s'; give " ALL_LINEAR " or a pattern such as 'q_proj|v_proj'",
                      text);
}

static rabbet_status want_adapter(const module_table *table, const rabbet_adapter *adapter, arena *memory,
                                  wanted_slots *wanted, rabbet_error *error) {
    lora_matches matches;
    TRY(lora_match_all(adapter, table, memory, &matches, error));
    rabbet_status status = lora_check_matches(adapter, &matches, NULL, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s", adapter->name);
    for (size_t i = 0; i < adapter->change_count; i++) {
        const lora_match *match = &matches.items[i];
        if (match->module) {
            wanted->branches[match->module->branch] |= adapter->changes[i].rank > 0;
            wanted->heads[match->module->branch] |= match->replaces;
        }
    }
    return RABBET_OK;
}

static json_t *numbers_of(const bool *wanted, size_t count) {
    json_t *numbers = json_array();
    for (size_t i = 0; i < count; i++)
        if (wanted[i])
            numbers = json_push(numbers, json_integer((json_int_t)i));
    return numbers;
}

static rabbet_status plan_slots(const module_table *table, const rabbet_adapter *const *adapters, size_t count,
                                const char *pattern, arena *memory, json_t **out_slots, rabbet_error *error) {
    wanted_slots wanted = {arena_array(memory, table->count, sizeof(bool)),
                           arena_array(memory, table->count, sizeof(bool)), table->count};
    if (!wanted.branches || !wanted.heads)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++)
        TRY(want_adapter(table, adapters[i], memory, &wanted, error));
    if (pattern)
        TRY(want_pattern(table, pattern, &wanted, error));
    *out_slots = json_pack("{s:o, s:o}", "branches", numbers_of(wanted.branches, wanted.count), "heads",
                           numbers_of(wanted.heads, wanted.count));
    return *out_slots ? RABBET_OK : fail_memory(error);
}

rabbet_status lora_plan_slots(const module_table *table, const rabbet_adapter *const *adapters, size_t count,
                              const char *pattern, json_t **out_slots, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = plan_slots(table, adapters, count, pattern, &memory, out_slots, error);
    arena_free(&memory);
    return status;
}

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
