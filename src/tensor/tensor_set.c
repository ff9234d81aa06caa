/* Tensors by name. */
#include "tensor/tensor_set.h"

#include "base/error.h"
#include "tensor/tensor.h"

static rabbet_named_tensor *find(const tensor_set *set, const char *name) {
    const size_t *index = name_map_get(&set->indices, name);
    return index ? &set->items[*index] : NULL;
}

static rabbet_named_tensor *add(tensor_set *set, const char *name) {
    rabbet_named_tensor *items = arena_grow(&set->memory, set->items, set->count, sizeof *items);
    const char *copy = arena_string(&set->memory, name);
    const size_t *index = arena_copy(&set->memory, &set->count, sizeof set->count);
    if (!items || !copy || !index || !name_map_put(&set->indices, &set->memory, copy, index))
        return NULL;
    set->items = items;
    items[set->count] = (rabbet_named_tensor){.name = copy};
    return &items[set->count++];
}

rabbet_status tensor_set_take(tensor_set *set, const char *name, rabbet_tensor *tensor, rabbet_error *error) {
    rabbet_named_tensor *item = find(set, name);
    item = item ? item : add(set, name);
    rabbet_tensor_release(item ? (rabbet_tensor *)item->tensor : tensor);
    if (!item)
        return fail_memory(error);
    item->tensor = tensor;
    return RABBET_OK;
}

rabbet_status tensor_set_copy(tensor_set *set, const char *name, const rabbet_tensor *tensor, rabbet_error *error) {
    rabbet_tensor *copy;
    TRY(tensor_clone(tensor, &copy, error));
    return tensor_set_take(set, name, copy, error);
}

rabbet_status tensor_set_copy_all(tensor_set *set, const tensor_set *from, rabbet_error *error) {
    for (size_t i = 0; i < from->count; i++)
        TRY(tensor_set_copy(set, from->items[i].name, from->items[i].tensor, error));
    return RABBET_OK;
}

const rabbet_tensor *tensor_set_find(const tensor_set *set, const char *name) {
    const rabbet_named_tensor *item = find(set, name);
    return item ? item->tensor : NULL;
}

void tensor_set_clear(tensor_set *set) {
    for (size_t i = 0; i < set->count; i++)
        rabbet_tensor_release((rabbet_tensor *)set->items[i].tensor);
    arena_free(&set->memory);
    *set = (tensor_set){0};
}
