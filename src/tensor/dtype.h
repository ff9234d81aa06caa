/* What rabbet knows of each element type. */
#ifndef RABBET_TENSOR_DTYPE_H
#define RABBET_TENSOR_DTYPE_H

#include "rabbet/tensor.h"

#include <stdbool.h>

typedef enum dtype_kind {
    DTYPE_BOOL,
    DTYPE_SIGNED,
    DTYPE_UNSIGNED,
    DTYPE_FLOAT,
    DTYPE_COMPLEX,
} dtype_kind;

/** How a float spends its top codes. */
typedef enum float_specials {
    /** Infinities and NaNs fill the top exponent. */
    SPECIALS_IEEE,
    /** All ones is NaN. */
    SPECIALS_NAN,
    /** Minus zero is NaN. */
    SPECIALS_NAN_AT_MINUS_ZERO,
    SPECIALS_NONE,
} float_specials;

typedef struct dtype_traits {
    const char *name;
    uint8_t bits;
    dtype_kind kind;
    /* For floats. With no mantissa there is no sign either. */
    uint8_t mantissa_bits;
    int16_t bias;
    float_specials specials;
} dtype_traits;

enum {
    DTYPE_END = RABBET_FLOAT6_E3M2 + 1
};

typedef uint64_t dtype_set;
#define DTYPE_BIT(dtype) (UINT64_C(1) << (dtype))

/** NULL for a value that is not a type. */
const dtype_traits *dtype_traits_of(rabbet_dtype dtype);

/** RABBET_DTYPE_UNKNOWN for a name, or a number in an ONNX file, that is not one of our types. */
rabbet_dtype dtype_from_name(const char *name);
rabbet_dtype dtype_from_onnx(int64_t number);

size_t dtype_alignment(rabbet_dtype dtype);

static inline bool dtype_is_exact(rabbet_dtype dtype) {
    return dtype_traits_of(dtype)->kind < DTYPE_FLOAT;
}

#endif
