/* PEFT's config and its patterns, for a fixed adapter of rank 1. */
#include "adapter_checks.h"

#include <stdlib.h>

static const char header[] =
    "{\"layer.0.query.lora_A.weight\": {\"dtype\": \"F32\", \"shape\": [1, 1], \"data_offsets\": [0, 4]},"
    " \"layer.0.query.lora_B.weight\": {\"dtype\": \"F32\", \"shape\": [1, 1], \"data_offsets\": [4, 8]}}";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint64_t header_size = sizeof header - 1;
    uint8_t file[sizeof header_size + sizeof header - 1 + 2 * sizeof(float)] = {0};
    memcpy(mempcpy(file, &header_size, sizeof header_size), header, header_size);
    char *config = strndup((const char *)bytes, size);
    if (!config)
        return -1;
    check_adapter((mapping){file, sizeof file}, config);
    free(config);
    return 0;
}
