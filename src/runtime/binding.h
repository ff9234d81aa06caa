/* A tensor that is bound to one input or output. */
#ifndef RABBET_RUNTIME_BINDING_H
#define RABBET_RUNTIME_BINDING_H

#include "tensor/tensor.h"

/** Zero is unbound. It must not move once it is bound. */
typedef struct binding {
    bool bound;
    /** The backend has not been told of the latest change. */
    bool stale;
    /** Its data is never NULL. */
    rabbet_tensor tensor;
    int64_t shape[RABBET_MAX_RANK];
    /** The tensor behind the data, when that is the session's own; otherwise NULL. */
    rabbet_tensor *held;
} binding;

/** Borrows a checked tensor's data, or unbinds with NULL. Binding the same again is free. */
void binding_set(binding *target, const rabbet_tensor *tensor);

/** Binds `tensor` and takes it. */
void binding_hold(binding *target, rabbet_tensor *tensor);

/** Binds a copy of `tensor`, in the memory of the last copy if that has the same type and shape. */
rabbet_status binding_copy(binding *target, const rabbet_tensor *tensor, rabbet_error *error);

bool tensors_alike(const rabbet_tensor *a, const rabbet_tensor *b);
bool tensors_overlap(const rabbet_tensor *a, const rabbet_tensor *b);

#endif
