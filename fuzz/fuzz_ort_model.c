/* ORT-format models, and the FlatBuffer reader under them. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    check_model(&ort_format, (mapping){bytes, size});
    return 0;
}
