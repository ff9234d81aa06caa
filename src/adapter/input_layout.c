/* Pairing tensors that are named after inputs. Their writers fold the scale into the values. */
#include "adapter/input_layout.h"

#include "adapter/changes.h"
#include "adapter/input_names.h"
#include "base/checked.h"
#include "base/error.h"

#include <string.h>

/** 0 if its name or shape does not tell. */
static size_t rank_from_shape(const rabbet_tensor *tensor, input_name parsed) {
    if ((parsed.side != LORA_A && parsed.side != LORA_B) || tensor->rank < 2)
        return 0;
    return (size_t)tensor->shape[parsed.rank_first ? 0 : tensor->rank - 1];
}

static rabbet_status add_part(rabbet_adapter *adapter, const rabbet_named_tensor *stored, module_part *parts,
                              size_t *count, rabbet_error *error) {
    /* It holds ranges of channels, and is no weight. */
    if (strcmp(stored->name, "lora_param_tensor") == 0)
        return RABBET_OK;
    input_name parsed;
    TRY(input_name_parse(stored->name, &adapter->memory, &parsed, error));
    adapter->info.rank = size_max(adapter->info.rank, rank_from_shape(stored->tensor, parsed));
    if (!parsed.path)
        return adapter_note_flaw(adapter, &adapter->unpaired, error,
                                 "the name of tensor '%.500s' does not tell which module it is for", stored->name);
    parts[(*count)++] = (module_part){.path = parsed.path,
                                      .stored = stored,
                                      .role = parsed.side == LORA_A ? PART_A : PART_B,
                                      .kind = LORA_LINEAR,
                                      .rank_first = parsed.rank_first};
    return RABBET_OK;
}

rabbet_status input_layout_read(rabbet_adapter *adapter, size_t stated_rank, rabbet_error *error) {
    adapter->names_inputs = true;
    module_part *parts = arena_array(&adapter->memory, adapter->info.tensor_count, sizeof *parts);
    if (!parts)
        return fail_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < adapter->info.tensor_count; i++)
        TRY(add_part(adapter, &adapter->tensors[i], parts, &count, error));
    TRY(changes_assemble(adapter, parts, count, &adapter->unpaired, error));
    if (stated_rank && adapter->info.rank && stated_rank != adapter->info.rank)
        TRY(adapter_note_flaw(adapter, &adapter->unpaired, error, "lora_rank is %zu, but the shapes have rank %zu",
                              stated_rank, adapter->info.rank));
    if (stated_rank)
        adapter->info.rank = stated_rank;
    return RABBET_OK;
}
