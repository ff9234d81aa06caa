/* Tensors by name, in the order in which they were added. */
#ifndef RABBET_TENSOR_TENSOR_SET_H
#define RABBET_TENSOR_TENSOR_SET_H

#include "base/name_map.h"
#include "rabbet/error.h"
#include "rabbet/tensor.h"

/** Zero is an empty set. It owns its tensors. */
typedef struct tensor_set {
    rabbet_named_tensor *items;
    size_t count;
    /** From a name to the index of its item, as a size_t. */
    name_map indices;
    arena memory;
} tensor_set;

/** Takes the tensor, even after a failure. It replaces one of that name. */
rabbet_status tensor_set_take(tensor_set *set, const char *name, rabbet_tensor *tensor, rabbet_error *error);
rabbet_status tensor_set_copy(tensor_set *set, const char *name, const rabbet_tensor *tensor, rabbet_error *error);
rabbet_status tensor_set_copy_all(tensor_set *set, const tensor_set *from, rabbet_error *error);
/** NULL if there is none. */
const rabbet_tensor *tensor_set_find(const tensor_set *set, const char *name);
void tensor_set_clear(tensor_set *set);

/** For a local that is cleared when it goes out of scope. */
#define tensor_set_auto tensor_set __attribute__((cleanup(tensor_set_clear)))

#endif
