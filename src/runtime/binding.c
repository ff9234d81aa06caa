/* A tensor that is bound to one input or output. */
#include "runtime/binding.h"

#include "base/error.h"

#include <stdalign.h>
#include <string.h>

void binding_set(binding *target, const rabbet_tensor *tensor) {
    /* Vendors refuse a NULL pointer even when there are no elements. */
    static alignas(64) char nothing[64];
    rabbet_tensor *held = target->held;
    target->held = NULL;
    if (tensor) {
        rabbet_tensor *current = &target->tensor;
        void *data = tensor->byte_size ? tensor->data : nothing;
        target->stale |= !target->bound || current->data != data || current->dtype != tensor->dtype ||
                         !shapes_equal(current->rank, current->shape, tensor->rank, tensor->shape);
        if (tensor->rank)
            memmove(target->shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
        *current = *tensor;
        current->data = data;
        current->shape = target->shape;
    } else {
        target->stale |= target->bound;
    }
    target->bound = tensor != NULL;
    rabbet_tensor_release(held);
}

void binding_hold(binding *target, rabbet_tensor *tensor) {
    binding_set(target, tensor);
    target->held = tensor;
}

rabbet_status binding_copy(binding *target, const rabbet_tensor *tensor, rabbet_error *error) {
    if (target->held && tensors_alike(target->held, tensor)) {
        memmove(target->held->data, tensor->data, tensor->byte_size);
        return RABBET_OK;
    }
    rabbet_tensor *copy;
    TRY(tensor_clone(tensor, &copy, error));
    binding_hold(target, copy);
    return RABBET_OK;
}

bool tensors_alike(const rabbet_tensor *a, const rabbet_tensor *b) {
    return a->dtype == b->dtype && shapes_equal(a->rank, a->shape, b->rank, b->shape);
}

bool tensors_overlap(const rabbet_tensor *a, const rabbet_tensor *b) {
    uintptr_t first = (uintptr_t)a->data;
    uintptr_t second = (uintptr_t)b->data;
    return a->byte_size && b->byte_size && first < second + b->byte_size && second < first + a->byte_size;
}
