/* Telling tensor files apart, raw bytes, and fitting. Three bytes pick the input's type, its shape and the file's name.
 */
#include "harness.h"

#include "base/checked.h"
#include "files/tensor_file.h"

enum {
    CHOICE_BYTES = 3,
    MOST_AXES = 3
};

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    static const char *const paths[] = {"x", "x.bin", "x.npy", "x.pb", "x.txt"};
    if (size < CHOICE_BYTES)
        return -1;
    /* Two bits for the rank, then two for each size, from dynamic to 2. */
    int64_t shape[MOST_AXES];
    for (int axis = 0; axis < MOST_AXES; axis++)
        shape[axis] = (bytes[1] >> (2 * axis + 2) & 3) - 1;
    const char *symbols[MOST_AXES] = {0};
    rabbet_port target = {.dtype = pick_dtype(bytes[0]), .rank = bytes[1] & 3U, .shape = shape, .symbols = symbols};
    if (bytes[1] == UINT8_MAX)
        target.rank = RABBET_UNKNOWN_RANK;

    arena memory = {0};
    rabbet_error error = {0};
    rabbet_tensor *tensor;
    const char *name;
    mapping file = {bytes + CHOICE_BYTES, size - CHOICE_BYTES};
    rabbet_status status =
        tensor_file_parse(paths[bytes[2] % COUNT_OF(paths)], file, &target, &memory, &tensor, &name, &error);
    if (status == RABBET_OK && check_status(tensor_fit(&tensor, &target, &error), &error))
        require(tensor->dtype == target.dtype && port_accepts_shape(&target, tensor->rank, tensor->shape));
    check_tensor(status, tensor, &error);
    arena_free(&memory);
    return 0;
}
