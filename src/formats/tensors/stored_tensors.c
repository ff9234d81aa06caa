/* The checks that every file of named tensors needs. */
#include "formats/tensors/stored_tensors.h"

#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

rabbet_status tensor_record_set_rank(tensor_record *record, size_t rank, rabbet_error *error) {
    if (rank > RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "tensor '%.200s' has rank %zu; the limit is %d", record->name, rank,
                    RABBET_MAX_RANK);
    record->rank = rank;
    return RABBET_OK;
}

bool tensor_record_fits(const tensor_record *record) {
    size_t size;
    return record->dtype != RABBET_DTYPE_UNKNOWN &&
           shape_byte_size(record->dtype, record->rank, record->shape, &size) && size == record->data.size;
}

static rabbet_status check_record(const tensor_record *record, rabbet_error *error) {
    if (strlen(record->name) > LIMIT_NAME_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "a tensor's name has %zu bytes; the limit is %d",
                    strlen(record->name), LIMIT_NAME_BYTES);
    if (!text_is_utf8(record->name))
        return fail(error, RABBET_CORRUPT_DATA, "the tensor name '%.200s' is not UTF-8", record->name);
    for (size_t axis = 0; axis < record->rank; axis++)
        if (record->shape[axis] < 0)
            return fail(error, RABBET_CORRUPT_DATA, "tensor '%.200s' has a negative dimension", record->name);
    if (!tensor_record_fits(record))
        return fail(error, RABBET_CORRUPT_DATA, "tensor '%.200s' is %s, which does not fit its %zu bytes", record->name,
                    type_format(record->dtype, record->rank, record->shape, NULL).text, record->data.size);
    return RABBET_OK;
}

rabbet_status stored_tensors_add(stored_tensors *list, arena *memory, const tensor_record *record,
                                 rabbet_error *error) {
    if (list->count == LIMIT_STORED_TENSORS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the file has more than %d tensors", LIMIT_STORED_TENSORS);
    TRY(check_record(record, error));
    const char *name = arena_string(memory, record->name);
    const int64_t *shape = arena_copy(memory, record->shape, record->rank * sizeof *shape);
    rabbet_tensor *tensor = arena_array(memory, 1, sizeof *tensor);
    list->items = arena_grow(memory, list->items, list->count, sizeof *list->items);
    if (!name || !shape || !tensor || !list->items)
        return fail_memory(error);
    *tensor = (rabbet_tensor){.struct_size = sizeof *tensor,
                              .dtype = record->dtype,
                              .data = record->data.size ? (void *)record->data.bytes : NULL,
                              .byte_size = record->data.size,
                              .rank = record->rank,
                              .shape = shape};
    list->items[list->count++] = (rabbet_named_tensor){name, tensor};
    return RABBET_OK;
}

static int compare_places(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const rabbet_named_tensor *)left)->tensor->data;
    uintptr_t b = (uintptr_t)((const rabbet_named_tensor *)right)->tensor->data;
    return (a > b) - (a < b);
}

static bool same_bytes(const rabbet_tensor *a, const rabbet_tensor *b) {
    return a->data == b->data && a->byte_size == b->byte_size;
}

/* Empty tensors have no address and so sort first, which leaves only neighbours to compare. */
static rabbet_status check_overlaps(stored_tensors *list, data_sharing allowed, rabbet_error *error) {
    qsort(list->items, list->count, sizeof *list->items, compare_places);
    for (size_t i = 1; i < list->count; i++) {
        rabbet_named_tensor before = list->items[i - 1];
        rabbet_named_tensor after = list->items[i];
        if (tensors_overlap(before.tensor, after.tensor) &&
            !(allowed == DATA_SHAREABLE && same_bytes(before.tensor, after.tensor)))
            return fail(error, RABBET_CORRUPT_DATA, "tensors '%.200s' and '%.200s' overlap", before.name, after.name);
    }
    return RABBET_OK;
}

rabbet_status stored_tensors_finish(stored_tensors *list, data_sharing allowed, rabbet_error *error) {
    if (!list->count)
        return RABBET_OK;
    TRY(check_overlaps(list, allowed, error));
    qsort(list->items, list->count, sizeof *list->items, text_compare);
    rabbet_named_tensor *last = list->items;
    for (size_t i = 1; i < list->count; i++) {
        rabbet_named_tensor next = list->items[i];
        if (strcmp(last->name, next.name) != 0)
            *++last = next;
        else if (allowed == DATA_EXCLUSIVE || !same_bytes(last->tensor, next.tensor) ||
                 !tensors_alike(last->tensor, next.tensor))
            return fail(error, RABBET_CORRUPT_DATA, "two tensors are named '%.200s'", next.name);
    }
    list->count = (size_t)(last - list->items) + 1;
    return RABBET_OK;
}
