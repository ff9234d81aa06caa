/* A message between a trial and its parent. */
#include "harness.h"

#include "analysis/trial/trial.h"
#include "base/error.h"

#include <string.h>

/* A frame may announce a tensor of any size, and failing to allocate that is an ordinary error. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
__attribute__((visibility("default"))) const char *sanitizer_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

static rabbet_status read_exactly(void *user, void *bytes, size_t size, rabbet_error *error) {
    mapping *rest = user;
    if (size > rest->size)
        return fail(error, RABBET_CORRUPT_DATA, "the input has ended");
    memcpy(bytes, rest->bytes, size);
    *rest = (mapping){rest->bytes + size, rest->size - size};
    return RABBET_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    json_auto_t *message = NULL;
    tensor_set_auto tensors = {0};
    if (check_status(frame_receive(read_exactly, &(mapping){bytes, size}, &message, &tensors, &error), &error))
        for (size_t i = 0; i < tensors.count; i++)
            require(tensor_accept(tensors.items[i].tensor, &(rabbet_tensor){0}, NULL) == RABBET_OK);
    return 0;
}
