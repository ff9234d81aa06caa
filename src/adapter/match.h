/* Matching an adapter's changes to a model's modules. */
#ifndef RABBET_ADAPTER_MATCH_H
#define RABBET_ADAPTER_MATCH_H

#include "adapter/modules.h"
#include "base/observer.h"

/** With neither a module nor a refusal, the export dropped the module altogether. */
typedef struct lora_match {
    const lora_module *module;
    const char *refusal;
    /** It has a weight that is not the module's own. */
    bool replaces;
} lora_match;

typedef struct lora_matches {
    /** One for each change. */
    lora_match *items;
    /** What all the adapter's paths have in front of the model's. It is "" or ends in a dot. */
    const char *adapter_prefix;
} lora_matches;

/** Fails only for want of memory, or if the file has changed. The result lives in `memory`. */
rabbet_status lora_match_all(const rabbet_adapter *adapter, const module_table *table, arena *memory,
                             lora_matches *out_matches, rabbet_error *error);

/** Fails with the adapter's obstacle or the first refusal. `sink`, which may be NULL, hears of what is left out. */
rabbet_status lora_check_matches(const rabbet_adapter *adapter, const lora_matches *matches, const observer *sink,
                                 rabbet_error *error);

/** Why the change does not suit the module that has its name, or NULL. Sets `out_replaces`. */
const char *lora_misfit(const rabbet_adapter *adapter, const lora_change *change, const lora_module *module,
                        char *buffer, size_t capacity, bool *out_replaces);

#endif
