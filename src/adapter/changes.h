/* Gathering an adapter's tensors into one change for each module. */
#ifndef RABBET_ADAPTER_CHANGES_H
#define RABBET_ADAPTER_CHANGES_H

#include "adapter/adapter.h"

typedef enum part_role {
    PART_A,
    PART_B,
    PART_MAGNITUDE,
    PART_WEIGHT,
    PART_BIAS,
    PART_BASE_WEIGHT,
    PART_ROLE_COUNT
} part_role;

/** What one tensor is to its module, as its name tells. */
typedef struct module_part {
    /** Lives as long as the adapter. */
    const char *path;
    /** See lora_change. */
    const char *target;
    const rabbet_named_tensor *stored;
    part_role role;
    lora_kind kind;
    bool rank_first;
} module_part;

/** Sets `*flaw`, which is the adapter's `obstacle` or `unpaired`, unless it is set. It fails only for lack of memory.
 */
__attribute__((format(printf, 4, 5))) rabbet_status adapter_note_flaw(rabbet_adapter *adapter, const char **flaw,
                                                                      rabbet_error *error, const char *format, ...);

/** Makes the adapter's changes, with a scale of 1. A module whose parts do not go together is left out, as a flaw. */
rabbet_status changes_assemble(rabbet_adapter *adapter, module_part *parts, size_t count, const char **flaw,
                               rabbet_error *error);

#endif
