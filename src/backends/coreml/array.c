/* Between tensors and MLMultiArray. */
#include "backends/coreml/coreml.h"

#include "base/checked.h"
#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <string.h>

static objc_id list_sizes(const objc_api *api, const int64_t *sizes, size_t count) {
    objc_id list = ml_new(api, api->NSMutableArray);
    for (size_t i = 0; i < count; i++) {
        objc_id size = SEND(api, api->NSNumber, number_from, sizes[i]);
        if (!size)
            return NULL;
        SEND(api, list, add_item, size);
    }
    return list;
}

rabbet_status ml_array_wrap(const objc_api *api, const rabbet_tensor *tensor, objc_id *out_array, rabbet_error *error) {
    /* Core ML has no scalars. */
    size_t rank = size_max(tensor->rank, 1);
    const int64_t one = 1;
    const int64_t *sizes = tensor->rank ? tensor->shape : &one;
    int64_t steps[RABBET_MAX_RANK];
    steps[rank - 1] = 1;
    for (size_t axis = rank - 1; axis > 0; axis--)
        steps[axis - 1] = steps[axis] * sizes[axis];
    objc_id shape = list_sizes(api, sizes, rank);
    objc_id strides = list_sizes(api, steps, rank);
    objc_id blank = shape && strides ? SEND(api, api->MLMultiArray, allocate) : NULL;
    objc_id problem = NULL;
    *out_array = api->objc_autorelease(
        SEND(api, blank, init_array, tensor->data, shape, coreml_type_of(tensor->dtype), strides, NULL, &problem));
    return *out_array ? RABBET_OK : ml_fail(api, problem, RABBET_RUN_FAILED, "make an array", error);
}

/* What is missing or negative gives false. */
static bool read_sizes(const objc_api *api, objc_id list, size_t count, int64_t *out_sizes) {
    if (count > RABBET_MAX_RANK || !list || SEND(api, list, count) != count)
        return false;
    for (size_t i = 0; i < count; i++) {
        out_sizes[i] = SEND(api, SEND(api, list, item_at, i), integer);
        if (out_sizes[i] < 0)
            return false;
    }
    return true;
}

rabbet_status ml_array_describe(const objc_api *api, objc_id array, int64_t shape[RABBET_MAX_RANK],
                                rabbet_tensor *out_type, rabbet_error *error) {
    objc_id sizes = SEND(api, array, shape);
    *out_type = (rabbet_tensor){.struct_size = sizeof *out_type,
                                .dtype = coreml_dtype_of((uint64_t)SEND(api, array, data_type)),
                                .rank = SEND(api, sizes, count),
                                .shape = shape};
    if (!out_type->dtype || !read_sizes(api, sizes, out_type->rank, shape) ||
        !shape_byte_size(out_type->dtype, out_type->rank, shape, &out_type->byte_size))
        return fail(error, RABBET_RUN_FAILED, "Core ML gave no array of a known type and shape");
    return RABBET_OK;
}

typedef struct gathering {
    const rabbet_tensor *target;
    size_t element_size;
    /** In elements. */
    int64_t strides[RABBET_MAX_RANK];
    /** From this axis on the source is dense, in runs of so many bytes. */
    size_t dense_axis;
    size_t run_bytes;
    bool done;
} gathering;

static uint8_t *gather(const gathering *self, size_t axis, const uint8_t *source, uint8_t *target) {
    if (axis == self->dense_axis)
        return (uint8_t *)memcpy(target, source, self->run_bytes) + self->run_bytes;
    for (int64_t i = 0; i < self->target->shape[axis]; i++)
        target = gather(self, axis + 1, source + (size_t)(i * self->strides[axis]) * self->element_size, target);
    return target;
}

static bool lies_within(const gathering *self, size_t byte_size) {
    size_t last = 0;
    for (size_t axis = 0; axis < self->target->rank; axis++) {
        size_t reach;
        if (!size_mul((size_t)self->target->shape[axis] - 1, (size_t)self->strides[axis], &reach) ||
            !size_add(last, reach, &last))
            return false;
    }
    return last < byte_size / self->element_size;
}

static void take_bytes(const objc_block *block, const void *bytes, long size) {
    gathering *self = block->user;
    const rabbet_tensor *target = self->target;
    if (!bytes || size < 0 || !lies_within(self, (size_t)size))
        return;
    /* A backing may come back as another object. Under another layout it could not be copied over itself. */
    if (tensors_overlap(target, &(rabbet_tensor){.data = (void *)bytes, .byte_size = (size_t)size})) {
        self->done = bytes == target->data && self->dense_axis == 0;
        return;
    }
    gather(self, 0, bytes, target->data);
    self->done = true;
}

rabbet_status ml_array_copy(const objc_api *api, objc_id array, const rabbet_tensor *target, rabbet_error *error) {
    gathering self = {
        .target = target, .element_size = dtype_traits_of(target->dtype)->bits / 8, .dense_axis = target->rank};
    if (!target->byte_size)
        return RABBET_OK;
    if (!read_sizes(api, SEND(api, array, strides), target->rank, self.strides))
        return fail(error, RABBET_RUN_FAILED, "Core ML gave an array without valid strides");
    int64_t run = 1;
    while (self.dense_axis && (self.strides[self.dense_axis - 1] == run || target->shape[self.dense_axis - 1] == 1))
        run *= target->shape[--self.dense_axis];
    self.run_bytes = (size_t)run * self.element_size;
    objc_block handler = ml_block(api, (void (*)(void))take_bytes, &self);
    SEND(api, array, read_bytes, &handler);
    return self.done ? RABBET_OK
                     : fail(error, RABBET_RUN_FAILED, "Core ML gave an array whose strides do not fit its memory");
}
