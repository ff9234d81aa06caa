/* Comparing results. */
#include "support/tensors.h"

#include <inttypes.h>

void expect_tensor_at(const char *file, int line, const rabbet_tensor *actual, const rabbet_tensor *expected) {
    if (actual->dtype != expected->dtype || actual->rank != expected->rank)
        suite_fail(file, line, "got %s of rank %zu, not %s of rank %zu", rabbet_dtype_name(actual->dtype), actual->rank,
                   rabbet_dtype_name(expected->dtype), expected->rank);
    for (size_t axis = 0; axis < actual->rank; axis++)
        if (actual->shape[axis] != expected->shape[axis])
            suite_fail(file, line, "axis %zu is %" PRId64 ", not %" PRId64, axis, actual->shape[axis],
                       expected->shape[axis]);
    if (actual->byte_size != expected->byte_size)
        suite_fail(file, line, "got %zu bytes, not %zu", actual->byte_size, expected->byte_size);
    if (actual->byte_size)
        _assert_memory_equal(actual->data, expected->data, actual->byte_size, file, line);
}
