/* Converting a program's tensors to and from the types that its delegate has. */
#ifndef RABBET_FORMATS_DELEGATE_CAST_H
#define RABBET_FORMATS_DELEGATE_CAST_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

/**
 * Both have as many elements, and do not overlap. A float is rounded. A value that an integer type cannot hold exactly
 * is RABBET_TENSOR_MISMATCH.
 */
rabbet_status delegate_cast(const rabbet_tensor *source, const rabbet_tensor *target, rabbet_error *error);

#endif
