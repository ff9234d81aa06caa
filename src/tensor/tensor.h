/* Shapes, sizes, and tensors that own their memory. */
#ifndef RABBET_TENSOR_TENSOR_H
#define RABBET_TENSOR_TENSOR_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

#include <stdbool.h>

/** False if a dimension is negative or the size overflows. */
bool shape_byte_size(rabbet_dtype dtype, size_t rank, const int64_t *shape, size_t *out_size);

bool shapes_equal(size_t rank, const int64_t *shape, size_t other_rank, const int64_t *other_shape);

/** The same type and shape. */
bool tensors_alike(const rabbet_tensor *a, const rabbet_tensor *b);

bool tensors_overlap(const rabbet_tensor *a, const rabbet_tensor *b);

typedef struct type_text {
    char text[256];
} type_text;

/** Such as "float32 [batch, 3, ?]". `symbols` may be NULL. */
type_text type_format(rabbet_dtype dtype, size_t rank, const int64_t *shape, const char *const *symbols);
type_text tensor_format(const rabbet_tensor *tensor);

/** For a tensor whose size is known to be valid. */
size_t tensor_element_count(const rabbet_tensor *tensor);

/** The bytes after its end that are sure to be readable, as they lie in the same page. */
size_t tensor_slack(const rabbet_tensor *tensor);

/** Copies a caller's struct and checks it against itself. The copy's `byte_size` is exact. */
rabbet_status tensor_accept(const rabbet_tensor *given, rabbet_tensor *out_tensor, rabbet_error *error);

/** A tensor of zeros, aligned for any vector unit, to be freed with rabbet_tensor_release. */
rabbet_status tensor_create(rabbet_dtype dtype, size_t rank, const int64_t *shape, rabbet_tensor **out_tensor,
                            rabbet_error *error);
rabbet_status tensor_clone(const rabbet_tensor *source, rabbet_tensor **out_tensor, rabbet_error *error);

/**
 * Gives `*buffer`, which may be NULL, the type and shape of `like`; its contents are then undefined. It allocates only
 * to grow, and leaves room to grow further. After a failure the buffer is as it was.
 */
rabbet_status tensor_reserve(rabbet_tensor **buffer, const rabbet_tensor *like, rabbet_error *error);

/** Memory that belongs to somebody else until `release` is called. */
typedef struct tensor_loan {
    void (*release)(void *owner, void *item);
    void *owner;
    void *item;
} tensor_loan;

/** A releasable tensor over `view`'s memory. The caller fills in the loan, which starts empty. */
rabbet_status tensor_wrap(const rabbet_tensor *view, rabbet_tensor **out_tensor, tensor_loan **out_loan,
                          rabbet_error *error);

/** Gives a tensor that one of these functions made another shape with as many elements. */
void tensor_reshape(rabbet_tensor *tensor, size_t rank, const int64_t *shape);

/** Converts each element, by the rules of element_store. */
rabbet_status tensor_convert(const rabbet_tensor *source, rabbet_dtype dtype, rabbet_tensor **out_tensor,
                             rabbet_error *error);

/** The same into `target`, which has as many elements and does not overlap. A float32 too large for float16 becomes
 * infinite. */
rabbet_status tensor_cast(const rabbet_tensor *source, const rabbet_tensor *target, rabbet_error *error);

/** Makes `view` the tensor, or zero for NULL, with its own copy of the sizes in `shape`. The data is borrowed. */
void tensor_hold(rabbet_tensor *view, int64_t *shape, const rabbet_tensor *tensor);

/** Whether every byte is 0. */
bool tensor_is_all_zero(const rabbet_tensor *tensor);

#endif
