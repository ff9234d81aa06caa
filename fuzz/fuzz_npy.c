/* NumPy's .npy files. */
#include "harness.h"

#include "files/npy.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    mapping file = {bytes, size};
    if (!npy_matches(file))
        return -1;
    rabbet_error error = {0};
    rabbet_tensor *tensor;
    rabbet_status status = npy_read(file, &tensor, &error);
    check_tensor(status, tensor, &error);
    return 0;
}
