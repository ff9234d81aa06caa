/* Shapes, sizes, and tensors that own their memory. */
#include "tensor/tensor.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/element.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    DATA_ALIGNMENT = 64
};

typedef struct owned_tensor {
    rabbet_tensor tensor;
    int64_t shape[RABBET_MAX_RANK];
    size_t capacity;
    tensor_loan loan;
} owned_tensor;

bool shape_byte_size(rabbet_dtype dtype, size_t rank, const int64_t *shape, size_t *out_size) {
    /* A zero does not excuse the other dimensions: vendors multiply them without looking. */
    size_t bits = rabbet_dtype_bits(dtype);
    bool empty = false;
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] < 0 || (shape[i] > 0 && !size_mul(bits, (size_t)shape[i], &bits)))
            return false;
        empty |= shape[i] == 0;
    }
    *out_size = empty ? 0 : bits / 8 + (bits % 8 != 0);
    return true;
}

bool shapes_equal(size_t rank, const int64_t *shape, size_t other_rank, const int64_t *other_shape) {
    return rank == other_rank && (rank == 0 || memcmp(shape, other_shape, rank * sizeof *shape) == 0);
}

bool tensors_overlap(const rabbet_tensor *a, const rabbet_tensor *b) {
    uintptr_t first = (uintptr_t)a->data;
    uintptr_t second = (uintptr_t)b->data;
    return a->byte_size && b->byte_size && first < second + b->byte_size && second < first + a->byte_size;
}

bool tensors_alike(const rabbet_tensor *a, const rabbet_tensor *b) {
    return a->dtype == b->dtype && shapes_equal(a->rank, a->shape, b->rank, b->shape);
}

type_text type_format(rabbet_dtype dtype, size_t rank, const int64_t *shape, const char *const *symbols) {
    type_text result = {""};
    text_append(result.text, sizeof result.text, "%s [%s", rabbet_dtype_name(dtype),
                rank == RABBET_UNKNOWN_RANK ? "..." : "");
    for (size_t i = 0; rank != RABBET_UNKNOWN_RANK && i < rank; i++) {
        const char *separator = i ? ", " : "";
        if (shape[i] == RABBET_DYNAMIC)
            text_append(result.text, sizeof result.text, "%s%s", separator, symbols && symbols[i] ? symbols[i] : "?");
        else
            text_append(result.text, sizeof result.text, "%s%" PRId64, separator, shape[i]);
    }
    text_append(result.text, sizeof result.text, "]");
    return result;
}

type_text tensor_format(const rabbet_tensor *tensor) {
    return type_format(tensor->dtype, tensor->rank, tensor->shape, NULL);
}

size_t tensor_element_count(const rabbet_tensor *tensor) {
    size_t count = 1;
    for (size_t i = 0; i < tensor->rank; i++)
        count *= (size_t)tensor->shape[i];
    return count;
}

static rabbet_status measure(rabbet_dtype dtype, size_t rank, const int64_t *shape, size_t *out_size,
                             rabbet_error *error) {
    if (!dtype_traits_of(dtype))
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not an element type", (int)dtype);
    if (rank > RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the rank is %zu; the limit is %d", rank, RABBET_MAX_RANK);
    if (rank && !shape)
        return fail(error, RABBET_INVALID_ARGUMENT, "the rank is %zu, but the shape is NULL", rank);
    if (!shape_byte_size(dtype, rank, shape, out_size))
        return fail(error, RABBET_INVALID_ARGUMENT, "%s has a negative size, or one that overflows",
                    type_format(dtype, rank, shape, NULL).text);
    return RABBET_OK;
}

size_t tensor_slack(const rabbet_tensor *tensor) {
    enum {
        SMALLEST_PAGE = 4096
    };
    uintptr_t end = (uintptr_t)tensor->data + tensor->byte_size;
    return round_up(end, SMALLEST_PAGE) - end;
}

rabbet_status tensor_accept(const rabbet_tensor *given, rabbet_tensor *out_tensor, rabbet_error *error) {
    rabbet_tensor tensor;
    size_t size;
    TRY(sized_copy(&tensor, sizeof tensor, given, "rabbet_tensor", error));
    TRY(measure(tensor.dtype, tensor.rank, tensor.shape, &size, error));
    if (tensor.byte_size < size)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s needs %zu bytes, but byte_size is %zu",
                    tensor_format(&tensor).text, size, tensor.byte_size);
    if (size && !tensor.data)
        return fail(error, RABBET_INVALID_ARGUMENT, "the data is NULL");
    if (size && (uintptr_t)tensor.data & (dtype_alignment(tensor.dtype) - 1))
        return fail(error, RABBET_INVALID_ARGUMENT, "%s data must be aligned to %zu bytes",
                    rabbet_dtype_name(tensor.dtype), dtype_alignment(tensor.dtype));
    tensor.struct_size = sizeof tensor;
    tensor.byte_size = size;
    *out_tensor = tensor;
    return RABBET_OK;
}

void tensor_reshape(rabbet_tensor *tensor, size_t rank, const int64_t *shape) {
    owned_tensor *owned = (owned_tensor *)tensor;
    if (rank)
        memmove(owned->shape, shape, rank * sizeof *shape);
    tensor->rank = rank;
    tensor->shape = owned->shape;
}

rabbet_status tensor_create(rabbet_dtype dtype, size_t rank, const int64_t *shape, rabbet_tensor **out_tensor,
                            rabbet_error *error) {
    *out_tensor = NULL;
    size_t size;
    TRY(measure(dtype, rank, shape, &size, error));
    /* calloc leaves large blocks untouched until they are used, which aligned_alloc and memset would not. */
    owned_tensor *owned = calloc(1, sizeof *owned + size + 3 * (size_t)DATA_ALIGNMENT);
    if (!owned)
        return fail(error, RABBET_OUT_OF_MEMORY, "no memory for %s", type_format(dtype, rank, shape, NULL).text);
    char *data = (char *)(owned + 1);
    data += round_up((uintptr_t)data, DATA_ALIGNMENT) - (uintptr_t)data;
    owned->tensor =
        (rabbet_tensor){.struct_size = sizeof(rabbet_tensor), .dtype = dtype, .data = data, .byte_size = size};
    /* Nobody can tell from outside that the next page is ours too. */
    if (tensor_slack(&owned->tensor) < DATA_ALIGNMENT)
        owned->tensor.data = data + DATA_ALIGNMENT;
    owned->capacity = size;
    tensor_reshape(&owned->tensor, rank, shape);
    *out_tensor = &owned->tensor;
    return RABBET_OK;
}

rabbet_status tensor_clone(const rabbet_tensor *source, rabbet_tensor **out_tensor, rabbet_error *error) {
    TRY(tensor_create(source->dtype, source->rank, source->shape, out_tensor, error));
    if ((*out_tensor)->byte_size)
        memcpy((*out_tensor)->data, source->data, (*out_tensor)->byte_size);
    return RABBET_OK;
}

rabbet_status tensor_reserve(rabbet_tensor **buffer, const rabbet_tensor *like, rabbet_error *error) {
    size_t size;
    TRY(measure(like->dtype, like->rank, like->shape, &size, error));
    rabbet_tensor *former = *buffer;
    rabbet_tensor *tensor = former;
    if (!former || ((owned_tensor *)former)->capacity < size)
        TRY(tensor_create(RABBET_UINT8, 1, &(int64_t){(int64_t)(former ? size + size / 2 : size)}, &tensor, error));
    tensor->dtype = like->dtype;
    tensor->byte_size = size;
    tensor_reshape(tensor, like->rank, like->shape);
    if (tensor != former)
        rabbet_tensor_release(former);
    *buffer = tensor;
    return RABBET_OK;
}

rabbet_status tensor_wrap(const rabbet_tensor *view, rabbet_tensor **out_tensor, tensor_loan **out_loan,
                          rabbet_error *error) {
    owned_tensor *owned = calloc(1, sizeof *owned);
    if (!owned)
        return fail_memory(error);
    owned->tensor = *view;
    tensor_reshape(&owned->tensor, view->rank, view->shape);
    *out_tensor = &owned->tensor;
    *out_loan = &owned->loan;
    return RABBET_OK;
}

void rabbet_tensor_release(rabbet_tensor *tensor) {
    owned_tensor *owned = (owned_tensor *)tensor;
    if (owned && owned->loan.release)
        owned->loan.release(owned->loan.owner, owned->loan.item);
    free(owned);
}

void tensor_hold(rabbet_tensor *view, int64_t *shape, const rabbet_tensor *tensor) {
    if (tensor && tensor->rank)
        memmove(shape, tensor->shape, tensor->rank * sizeof *shape);
    *view = tensor ? *tensor : (rabbet_tensor){0};
    view->struct_size = sizeof *view;
    view->shape = shape;
}

bool tensor_is_all_zero(const rabbet_tensor *tensor) {
    const uint8_t *bytes = tensor->data;
    return !tensor->byte_size || (!bytes[0] && memcmp(bytes, bytes + 1, tensor->byte_size - 1) == 0);
}
