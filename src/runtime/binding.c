/* A tensor that is bound to one input or output. */
#include "runtime/binding.h"

#include <stdalign.h>
#include <string.h>

void binding_set(binding *target, const rabbet_tensor *tensor) {
    /* Vendors refuse a NULL pointer even when there are no elements. */
    static alignas(64) char nothing[64];
    if (tensor) {
        rabbet_tensor *current = &target->tensor;
        void *data = tensor->byte_size ? tensor->data : nothing;
        target->stale |= !target->bound || current->data != data || !tensors_alike(current, tensor);
        if (tensor->rank)
            memmove(target->shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
        *current =
            (rabbet_tensor){sizeof *current, tensor->dtype, data, tensor->byte_size, tensor->rank, target->shape};
    } else {
        target->stale |= target->bound;
    }
    target->bound = tensor != NULL;
}
