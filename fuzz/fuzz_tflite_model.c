/* TFLite models. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    check_model(&tflite_format, (mapping){bytes, size});
    return 0;
}
