/* What the fuzzers of adapters share. */
#ifndef RABBET_FUZZ_ADAPTER_CHECKS_H
#define RABBET_FUZZ_ADAPTER_CHECKS_H

#include "harness.h"

#include "adapter/adapter.h"

#include <math.h>
#include <string.h>

static inline void check_stored(const rabbet_tensor *tensor, mapping file) {
    const uint8_t *data = tensor->data;
    size_t size;
    require(shape_byte_size(tensor->dtype, tensor->rank, tensor->shape, &size) && size == tensor->byte_size);
    require(!size || (data >= file.bytes && data + size <= file.bytes + file.size));
}

static inline void check_factor(lora_factor factor, size_t rank) {
    require(factor.tensor->rank >= 2 && (size_t)factor.tensor->shape[factor.rank_first ? 0 : 1] == rank);
}

/** An adapter that opens must keep the promises of its header. `config` may be NULL. */
static inline void check_adapter(mapping file, const char *config) {
    rabbet_source source = {
        .struct_size = sizeof source, .kind = RABBET_SOURCE_BYTES, .bytes = file.bytes, .byte_size = file.size};
    rabbet_adapter_options options = {sizeof options, config, 1};
    rabbet_error error = {0};
    rabbet_adapter *adapter;
    if (!check_status(rabbet_adapter_open_source(&source, &options, &adapter, &error), &error))
        return;
    require(adapter_matches(file));
    for (size_t i = 0; i < adapter->info.tensor_count; i++) {
        require(rabbet_adapter_find_tensor(adapter, adapter->tensors[i].name) == adapter->tensors[i].tensor);
        check_stored(adapter->tensors[i].tensor, file);
    }
    for (size_t i = 0; i < adapter->change_count; i++) {
        const lora_change *change = &adapter->changes[i];
        require(isfinite(change->scale) && (!i || strcmp(change[-1].path, change->path) < 0));
        if (change->rank) {
            check_factor(change->a, change->rank);
            check_factor(change->b, change->rank);
        }
    }
    rabbet_adapter_release(adapter);
}

#endif
