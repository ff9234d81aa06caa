/* Which of PEFT's settings rabbet accepts, and the scale that they give each module. */
#include "adapter/peft_config.h"

#include "adapter/pattern_map.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/impostor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LIMIT_CONFIG_BYTES = 16 << 20,
    /** PEFT's, for both r and lora_alpha. */
    DEFAULT_VALUE = 8
};

/* These describe the adapter, choose modules that its tensors name anyway, or matter only in training. */
static const char *const harmless_settings[] = {"auto_mapping",    "base_model_name_or_path",
                                                "revision",        "task_type",
                                                "inference_mode",  "peft_version",
                                                "target_modules",  "exclude_modules",
                                                "layers_pattern",  "layers_to_transform",
                                                "modules_to_save", "lora_dropout",
                                                "runtime_config",  NULL};

/* These have no effect without another setting, which is checked. */
static const char *const dependent_settings[] = {"megatron_core", "qalora_group_size", "eva_config", "corda_config",
                                                 "loftq_config",  "lora_ga_config",    NULL};

static bool is_unset(json_t *value) {
    return json_is_null(value) || json_is_false(value) || text_equal(json_string_value(value), "") ||
           (json_is_array(value) && !json_array_size(value)) || (json_is_object(value) && !json_object_size(value));
}

static bool is_number(json_t *value) {
    return json_is_number(value);
}

static bool is_rank(json_t *value) {
    return json_number_value(value) >= 1;
}

static bool is_flag(json_t *value) {
    return json_is_boolean(value) || json_is_null(value);
}

static bool is_lora(json_t *value) {
    return text_equal(json_string_value(value), "LORA");
}

static bool is_none(json_t *value) {
    return json_is_null(value) || text_equal(json_string_value(value), "none");
}

static bool is_number_map(json_t *value) {
    const char *key;
    json_t *item;
    json_object_foreach (value, key, item) {
        if (!json_is_number(item))
            return false;
    }
    return json_is_object(value) || json_is_null(value);
}

static bool keeps_base(json_t *value) {
    static const char *const methods[] = {"gaussian", "eva", "orthogonal", NULL};
    return is_flag(value) || (json_is_string(value) && text_in_list(json_string_value(value), methods));
}

typedef struct setting {
    const char *name;
    bool (*accepts)(json_t *value);
    const char *rule;
} setting;

static const setting settings[] = {
    {"peft_type", is_lora, "only LORA is implemented"},
    {"r", is_rank, "it must be a number, 1 or more"},
    {"lora_alpha", is_number, "it must be a number"},
    {"rank_pattern", is_number_map, "it must map patterns to numbers"},
    {"alpha_pattern", is_number_map, "it must map patterns to numbers"},
    {"use_rslora", is_flag, "it must be true or false"},
    {"use_dora", is_flag, "it must be true or false"},
    {"fan_in_fan_out", is_flag, "it must be true or false"},
    {"bias", is_none, "trained biases are not implemented"},
    {"init_lora_weights", keeps_base,
     "such an adapter may assume an altered base model; have PEFT convert it to plain LoRA as it saves"},
};

/* PEFT adds settings often, and any of them may change the result. */
static const setting unknown_setting = {"", is_unset, "that setting is not implemented"};

rabbet_status peft_config_parse(mapping text, json_t **out_config, rabbet_error *error) {
    *out_config = NULL;
    const char *impostor = impostor_explain(text);
    if (impostor)
        return fail(error, RABBET_CORRUPT_DATA, PEFT_CONFIG_FILE ": %s", impostor);
    if (text.size > LIMIT_CONFIG_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, PEFT_CONFIG_FILE " has %zu bytes; the limit is %d", text.size,
                    LIMIT_CONFIG_BYTES);
    text = file_skip_byte_order_mark(text);
    json_auto_t *config = NULL;
    rabbet_status status = json_read(text.bytes, text.size, 0, &config, error);
    if (status != RABBET_OK)
        return fail_within(error, status, PEFT_CONFIG_FILE " is not valid JSON");
    if (!json_is_object(config))
        return fail(error, RABBET_CORRUPT_DATA, PEFT_CONFIG_FILE " is not a JSON object");
    *out_config = json_incref(config);
    return RABBET_OK;
}

static rabbet_status check_setting(const char *name, json_t *value, rabbet_error *reason) {
    const setting *known = &unknown_setting;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(name, settings[i].name) == 0)
            known = &settings[i];
    if (known->accepts(value) || text_in_list(name, harmless_settings) || text_in_list(name, dependent_settings))
        return RABBET_OK;
    char *text = json_write(value, JSON_ENCODE_ANY);
    if (!text)
        return fail_memory(reason);
    error_set(reason, RABBET_UNSUPPORTED, "the config sets %.200s to %.200s; %s", name, text, known->rule);
    free(text);
    return RABBET_UNSUPPORTED;
}

rabbet_status peft_config_check(json_t *config, rabbet_error *reason) {
    /* The method comes first, since it explains any other complaint. */
    json_t *value = json_object_get(config, "peft_type");
    if (!value)
        return fail(reason, RABBET_UNSUPPORTED, "the config has no peft_type, so it is not one of PEFT's");
    TRY(check_setting("peft_type", value, reason));
    const char *name;
    json_object_foreach (config, name, value) {
        TRY(check_setting(name, value, reason));
    }
    return RABBET_OK;
}

static rabbet_status read_map(json_t *config, const char *name, pattern_map **out_map, rabbet_error *reason) {
    rabbet_status status = pattern_map_create(json_object_get(config, name), out_map, reason);
    return status == RABBET_OK ? status : fail_within(reason, status, "%s", name);
}

static double number_or_default(const json_t *config, const char *name) {
    const json_t *number = json_object_get(config, name);
    return number ? json_number_value(number) : DEFAULT_VALUE;
}

static rabbet_status apply_to_product(json_t *config, pattern_map *ranks, pattern_map *alphas, lora_change *change,
                                      rabbet_error *reason) {
    double rank = number_or_default(config, "r");
    double alpha = number_or_default(config, "lora_alpha");
    const char *target = change->target ? change->target : change->path;
    TRY(pattern_map_look_up(ranks, target, &rank, reason));
    TRY(pattern_map_look_up(alphas, target, &alpha, reason));
    if (rank != (double)change->rank)
        return fail(reason, RABBET_UNSUPPORTED,
                    "module '%.500s' has rank %zu, but the config's r and rank_pattern give it %g", change->path,
                    change->rank, rank);
    bool use_dora = json_is_true(json_object_get(config, "use_dora"));
    if (use_dora != (change->magnitude != NULL))
        return fail(reason, RABBET_UNSUPPORTED, "module '%.500s' has %s lora_magnitude_vector, but use_dora is %s",
                    change->path, use_dora ? "no" : "a", use_dora ? "true" : "false");
    change->scale = alpha / (json_is_true(json_object_get(config, "use_rslora")) ? sqrt(rank) : rank);
    return RABBET_OK;
}

rabbet_status peft_config_apply(json_t *config, rabbet_adapter *adapter, rabbet_error *reason) {
    adapter->fan_in_fan_out = json_is_true(json_object_get(config, "fan_in_fan_out"));
    pattern_map *ranks = NULL;
    pattern_map *alphas = NULL;
    rabbet_status status = read_map(config, "rank_pattern", &ranks, reason);
    if (status == RABBET_OK)
        status = read_map(config, "alpha_pattern", &alphas, reason);
    for (size_t i = 0; i < adapter->change_count && status == RABBET_OK; i++)
        if (adapter->changes[i].rank)
            status = apply_to_product(config, ranks, alphas, &adapter->changes[i], reason);
    pattern_map_destroy(ranks);
    pattern_map_destroy(alphas);
    return status;
}
