/* ONNX Runtime's adapters. */
#include "adapter_checks.h"

#include "formats/onnx/adapter.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    if (onnx_adapter_matches(file))
        check_adapter(file, NULL);
    return 0;
}
