/* ONNX's tensor files. */
#include "harness.h"

#include "onnx/tensor.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    arena memory = {0};
    rabbet_error error = {0};
    rabbet_tensor *tensor;
    const char *name;
    rabbet_status status = onnx_tensor_read((mapping){bytes, size}, &memory, &tensor, &name, &error);
    check_tensor(status, tensor, &error);
    arena_free(&memory);
    return 0;
}
