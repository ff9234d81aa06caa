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
} binding;

/** Borrows a checked tensor's data, or unbinds with NULL. Binding the same again is free. */
void binding_set(binding *target, const rabbet_tensor *tensor);

#endif
