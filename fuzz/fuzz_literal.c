/* Tensors as text. The first byte picks the element type. */
#include "harness.h"

#include "files/literal.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char *text = size ? strndup((const char *)bytes + 1, size - 1) : NULL;
    if (!text)
        return -1;
    rabbet_error error = {0};
    rabbet_tensor *tensor;
    rabbet_port target = {.dtype = pick_dtype(bytes[0]), .channel_count = bytes[0] > INT8_MAX};
    rabbet_status status = literal_read(text, &target, &tensor, &error);
    require(status != RABBET_OK || literal_matches(text));
    check_tensor(status, tensor, &error);
    free(text);
    return 0;
}
