/* Saved state. The checksum is added here, so that the fuzzer gets past it. */
#include "harness.h"

#include "base/digest.h"
#include "formats/tensors/saved_state.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    size_t sum_size = sizeof(checksum) - 1;
    uint8_t *sealed = malloc(size + sum_size);
    if (!sealed)
        return -1;
    memcpy(mempcpy(sealed, bytes, size), checksum_of(bytes, size).hex, sum_size);
    arena memory = {0};
    rabbet_error error = {0};
    saved_state state;
    rabbet_tensor *written = NULL;
    /* Writing it again reads every byte that it claims to hold. */
    if (saved_state_read((mapping){sealed, size + sum_size}, &memory, &state, &error) == RABBET_OK)
        check_tensor(saved_state_write(&state, &written, &error), written, &error);
    arena_free(&memory);
    free(sealed);
    return 0;
}
