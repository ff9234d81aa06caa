/* Wrapping memory for LiteRT. */
#include "backends/litert/buffer.h"

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <string.h>

#define TYPE_ROW(dtype, number) [dtype] = (number),
static const int elements[DTYPE_END] = {LRT_TYPES(TYPE_ROW)};

rabbet_status litert_layout_of(const rabbet_tensor *tensor, lrt_layout *out_layout, rabbet_error *error) {
    if (tensor->rank > LRT_MAX_RANK)
        return fail(error, RABBET_UNSUPPORTED, "it has rank %zu; LiteRT's limit is %d", tensor->rank, LRT_MAX_RANK);
    *out_layout = (lrt_layout){.rank = (unsigned)tensor->rank};
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] > INT32_MAX)
            return fail(error, RABBET_UNSUPPORTED, "it is %s; LiteRT's sizes have 31 bits", tensor_format(tensor).text);
        out_layout->dimensions[axis] = (int32_t)tensor->shape[axis];
    }
    return RABBET_OK;
}

static bool vendor_can_take(const rabbet_tensor *tensor) {
    return tensor->data && (uintptr_t)tensor->data % LRT_ALIGNMENT == 0 && tensor_slack(tensor) >= LRT_OVERREAD;
}

static void unwrap(const lrt_api *api, litert_buffer *buffer) {
    if (buffer->wrapped)
        api->DestroyTensorBuffer(buffer->wrapped);
    buffer->wrapped = NULL;
}

rabbet_status litert_buffer_set(const lrt_api *api, litert_buffer *buffer, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    lrt_type type = {.element = elements[tensor->dtype]};
    TRY(litert_layout_of(tensor, &type.layout, error));
    if (!vendor_can_take(tensor)) {
        TRY(tensor_reserve(&buffer->own, tensor, error));
        tensor = buffer->own;
    }
    if (buffer->wrapped && tensor->data == buffer->view.data && tensors_alike(tensor, &buffer->view))
        return RABBET_OK;
    unwrap(api, buffer);
    buffer->view = *tensor;
    buffer->view.shape = memcpy(buffer->shape, tensor->shape, tensor->rank * sizeof *buffer->shape);
    return litert_check(
        api->CreateTensorBufferFromHostMemory(&type, tensor->data, tensor->byte_size, NULL, &buffer->wrapped),
        RABBET_UNSUPPORTED, error);
}

rabbet_status litert_buffer_reserve(const lrt_api *api, litert_buffer *buffer, const rabbet_tensor *like,
                                    rabbet_error *error) {
    if (buffer->wrapped && buffer->own && buffer->own->data == buffer->view.data &&
        buffer->view.byte_size >= like->byte_size)
        return RABBET_OK;
    /* The vendor takes no empty buffer. It looks only at an output's size, and not at its shape. */
    rabbet_tensor wanted = {.dtype = like->dtype, .rank = like->byte_size ? like->rank : 0, .shape = like->shape};
    return litert_buffer_set(api, buffer, &wanted, error);
}

void litert_buffer_clear(const lrt_api *api, litert_buffer *buffer) {
    unwrap(api, buffer);
    rabbet_tensor_release(buffer->own);
    *buffer = (litert_buffer){0};
}
