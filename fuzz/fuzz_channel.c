/* A message between a child process and its parent. */
#include "harness.h"

#include "compile/channel.h"

#include <unistd.h>

/* A message may announce a tensor of any size, and failing to allocate that is an ordinary error. */
const char *sanitizer_options(void) __asm__("__asan_default_options");
__attribute__((visibility("default"))) const char *sanitizer_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    rabbet_error error = {0};
    json_auto_t *message = NULL;
    tensor_set_auto tensors = {0};
    child_channel link = {.subject = "the input"};
    require(file_from_bytes(bytes, size, &link.to_parent, NULL) == RABBET_OK &&
            lseek(link.to_parent, 0, SEEK_SET) == 0);
    if (check_status(channel_receive(&link, &message, &tensors, &error), &error))
        for (size_t i = 0; i < tensors.count; i++)
            require(tensor_accept(tensors.items[i].tensor, &(rabbet_tensor){0}, NULL) == RABBET_OK);
    channel_close(&link);
    file_close(&link.to_parent);
    return 0;
}
