/* PEFT's keys: base_model.model.PATH[.MARKER[.ADAPTER_NAME]][.weight or .bias]. */
#include "adapter/peft_keys.h"

#include "adapter/changes.h"
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <string.h>

static const char wrapper_prefix[] = "base_model.model.";

typedef struct key_rule {
    const char *marker;
    const char *leaf;
    part_role role;
    bool is_embedding;
} key_rule;

static const key_rule rules[] = {
    {"lora_A", "weight", PART_A, false},
    {"lora_B", "weight", PART_B, false},
    {"lora_embedding_A", "", PART_A, true},
    {"lora_embedding_B", "", PART_B, true},
    {"lora_magnitude_vector", "", PART_MAGNITUDE, false},
    {"lora_magnitude_vector", "weight", PART_MAGNITUDE, false},
    {"base_layer", "weight", PART_BASE_WEIGHT, false},
    {"original_module", "weight", PART_BASE_WEIGHT, false},
    {"modules_to_save", "weight", PART_WEIGHT, false},
    {"modules_to_save", "bias", PART_BIAS, false},
    {"", "weight", PART_WEIGHT, false},
    {"", "bias", PART_BIAS, false},
};

/** What a key lacks is "". */
typedef struct peft_key {
    const char *path;
    const char *marker;
    const char *adapter_name;
    const char *leaf;
} peft_key;

typedef struct key_reader {
    rabbet_adapter *adapter;
    module_part *parts;
    size_t count;
    /** The first that a key had, or NULL. */
    const char *adapter_name;
} key_reader;

static const char *without_wrapper(const char *name) {
    return strncmp(name, wrapper_prefix, strlen(wrapper_prefix)) == 0 ? name + strlen(wrapper_prefix) : name;
}

bool peft_keys_suggest_adapter(const rabbet_adapter *adapter) {
    for (size_t i = 0; i < adapter->info.tensor_count; i++) {
        const char *name = adapter->tensors[i].name;
        if (without_wrapper(name) != name || strcasestr(name, "lora"))
            return true;
    }
    return false;
}

/** Ends `text` at its last dot, and returns what followed. */
static const char *cut_last_part(char *text) {
    char *dot = strrchr(text, '.');
    if (!dot)
        return "";
    *dot = '\0';
    return dot + 1;
}

/* Markers of other methods count too, so that their tensors are not taken for replacements. */
static bool is_marker(const char *part) {
    size_t length = strcspn(part, ".");
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (length && strlen(rules[i].marker) == length && strncmp(part, rules[i].marker, length) == 0)
            return true;
    return strncmp(part, "lora_", strlen("lora_")) == 0;
}

static peft_key split_key(char *text) {
    peft_key key = {text, "", "", ""};
    if (text_ends_with(text, ".weight") || text_ends_with(text, ".bias"))
        key.leaf = cut_last_part(text);
    char *last = strrchr(text, '.');
    char *before = last ? memrchr(text, '.', (size_t)(last - text)) : NULL;
    if (last && is_marker(last + 1)) {
        key.marker = cut_last_part(text);
    } else if (before && is_marker(before + 1)) {
        key.adapter_name = cut_last_part(text);
        key.marker = cut_last_part(text);
    }
    return key;
}

static const key_rule *find_rule(peft_key key) {
    for (const key_rule *rule = rules; key.path[0] && rule < rules + COUNT_OF(rules); rule++)
        if (strcmp(key.marker, rule->marker) == 0 && strcmp(key.leaf, rule->leaf) == 0)
            return rule->role == PART_BASE_WEIGHT && key.adapter_name[0] ? NULL : rule;
    return NULL;
}

static rabbet_status check_adapter_name(key_reader *reader, const char *name, rabbet_error *error) {
    if (!reader->adapter_name)
        reader->adapter_name = name;
    if (strcmp(name, reader->adapter_name) == 0)
        return RABBET_OK;
    return adapter_note_flaw(reader->adapter, &reader->adapter->obstacle, error,
                             "the file holds two adapters, '%.200s' and '%.200s'; save one alone", reader->adapter_name,
                             name);
}

/* PEFT wraps a MultiheadAttention whole, and saves its output projection as PATH.base_layer.out_proj. */
static rabbet_status unwrap_attention(module_part *part, arena *memory, rabbet_error *error) {
    static const char inner[] = ".base_layer.out_proj";
    if (!text_ends_with(part->path, inner))
        return RABBET_OK;
    part->target = arena_format(memory, "%.*s", (int)(strlen(part->path) - strlen(inner)), part->path);
    part->path = part->target ? arena_format(memory, "%s.out_proj", part->target) : NULL;
    return part->path ? RABBET_OK : fail_memory(error);
}

static rabbet_status read_key(key_reader *reader, const rabbet_named_tensor *stored, rabbet_error *error) {
    rabbet_adapter *adapter = reader->adapter;
    char *text = arena_string(&adapter->memory, without_wrapper(stored->name));
    if (!text)
        return fail_memory(error);
    peft_key key = split_key(text);
    /* The replaced layer is never run, and its weight is enough to tell the base by. */
    if (strcmp(key.marker, "original_module") == 0 && strcmp(key.leaf, "bias") == 0)
        return RABBET_OK;
    const key_rule *rule = find_rule(key);
    if (!rule || (rule->is_embedding && stored->tensor->rank != 2))
        return adapter_note_flaw(adapter, &adapter->obstacle, error,
                                 "tensor '%.500s' is no part of a PEFT LoRA adapter that rabbet knows", stored->name);
    if (key.adapter_name[0])
        TRY(check_adapter_name(reader, key.adapter_name, error));
    if (rule->role == PART_A && stored->tensor->rank >= 2)
        adapter->info.rank = size_max(adapter->info.rank, (size_t)stored->tensor->shape[0]);
    lora_kind by_shape = stored->tensor->rank > 2 ? LORA_CONVOLUTION : LORA_LINEAR;
    reader->parts[reader->count++] = (module_part){.path = key.path,
                                                   .stored = stored,
                                                   .role = rule->role,
                                                   .kind = rule->is_embedding ? LORA_EMBEDDING : by_shape,
                                                   .rank_first = rule->role == PART_A};
    return unwrap_attention(&reader->parts[reader->count - 1], &adapter->memory, error);
}

rabbet_status peft_keys_read(rabbet_adapter *adapter, rabbet_error *error) {
    key_reader reader = {.adapter = adapter};
    reader.parts = arena_array(&adapter->memory, adapter->info.tensor_count, sizeof *reader.parts);
    if (!reader.parts)
        return fail_memory(error);
    for (size_t i = 0; i < adapter->info.tensor_count; i++)
        TRY(read_key(&reader, &adapter->tensors[i], error));
    return changes_assemble(adapter, reader.parts, reader.count, &adapter->obstacle, error);
}
