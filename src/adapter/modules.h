/* What a model has for an adapter to change. */
#ifndef RABBET_ADAPTER_MODULES_H
#define RABBET_ADAPTER_MODULES_H

#include "adapter/values.h"
#include "base/json.h"
#include "base/name_map.h"

enum {
    LORA_MOST_AXES = 5
};

/* The inputs that a graft adds are named SLOT_PREFIX, a branch's number, a dot and one of these. */
#define SLOT_PREFIX "rabbet.lora."
typedef enum slot_input {
    /** [inputs, rank] and [rank, outputs]; for a convolution, as PEFT has them. */
    SLOT_A,
    SLOT_B,
    /** A replaced linear weight is [inputs, outputs]; others are as PyTorch has them. */
    SLOT_WEIGHT,
    SLOT_BIAS,
    /** A bool: whether those two are in use. */
    SLOT_REPLACED,
} slot_input;

typedef struct slot_name {
    char text[64];
} slot_name;

slot_name slot_name_of(size_t branch, slot_input input);

/** A linear, convolution or embedding layer. */
typedef struct lora_module {
    /** Where the graph says that it is, and where its parameters' names do. Either may be "". */
    const char *path;
    const char *alias;
    /** What a map may call it: the names of its node, its output and its weight. */
    const char *names[3];
    lora_kind kind;
    /** Of its weight in PyTorch: [out, in], [out, in, kernel...] or [vocabulary, out]. */
    size_t rank;
    int64_t shape[LORA_MOST_AXES];
    /** Modules that an export fused into one product share a branch, each from its own output on. */
    size_t branch;
    size_t offset;
    bool is_part;
    bool is_quantised;
    bool has_bias;
    /** Its bias is inside another operator, where it cannot be replaced. */
    bool has_fused_bias;
    /** A convolution whose weight has lost its name, as it does when something is folded in. */
    bool is_doubtful;
    /** A map gave it its path, which is therefore the adapter's own. */
    bool is_mapped;
    /** Why it cannot be adapted, or NULL. */
    const char *obstacle;
    /** Known for the weights that PEFT saves beside an adapter: embeddings and output layers. */
    fingerprint print;

    /** In a prepared model: its two inputs. */
    const rabbet_port *a_input;
    const rabbet_port *b_input;
    bool a_rank_first;
    bool b_rank_first;
} lora_module;

static inline size_t module_outputs(const lora_module *module) {
    return (size_t)module->shape[module->kind == LORA_EMBEDDING];
}

/** For a convolution, those of one window. */
size_t module_inputs(const lora_module *module);

typedef struct module_table {
    lora_module *items;
    size_t count;
    /** An object whose keys are the paths that the graph mentions, as far as their first number. May be NULL. */
    json_t *traces;
} module_table;

/** What an index of modules gives for a name that several of them have. */
extern const lora_module ambiguous_module;
/** Has `index` map the name, which it borrows, to the module. False when memory has run out. */
bool module_index_add(name_map *index, arena *memory, const char *name, const lora_module *module);

/** NULL when memory has run out. */
json_t *module_table_to_json(const module_table *table);

/** The table borrows from `json`. `map`, which may be NULL, is an object of paths and names. */
rabbet_status module_table_from_json(const json_t *json, json_t *map, arena *memory, module_table *out_table,
                                     rabbet_error *error);

/** Reads a map from a JSON file. */
rabbet_status module_map_read(const char *path, json_t **out_map, rabbet_error *error);

#endif
