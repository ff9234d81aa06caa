/* Safetensors files, and PEFT's keys in them. */
#include "adapter_checks.h"

#include "formats/tensors/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    if (safetensors_matches(file))
        check_adapter(file, NULL);
    return 0;
}
