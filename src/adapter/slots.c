/* Choosing slots. */
#include "adapter/slots.h"

#include "adapter/pattern.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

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
