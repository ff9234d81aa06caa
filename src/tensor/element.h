/* Single elements of any real type. They are slow: the usual conversions of a run have kernels. */
#ifndef RABBET_TENSOR_ELEMENT_H
#define RABBET_TENSOR_ELEMENT_H

#include "rabbet/tensor.h"

#include <stdbool.h>

/** Holds any element exactly. */
typedef struct number {
    /** The nearest double. */
    double real;
    bool is_integer;
    /** For an integer, whose sign is that of `real`. */
    uint64_t magnitude;
} number;

static inline number number_from_real(double value) {
    return (number){.real = value};
}

static inline number number_from_integer(int64_t value) {
    return (number){(double)value, true, value < 0 ? 0 - (uint64_t)value : (uint64_t)value};
}

/** A complex tensor as the pairs of floats that it holds; any other as it is. Returns the number of elements. */
size_t element_view(const rabbet_tensor *tensor, rabbet_dtype *out_dtype);

/** The element's bits, for a type of at most 64. */
uint64_t element_load_bits(rabbet_dtype dtype, const void *data, size_t index);
void element_store_bits(rabbet_dtype dtype, void *data, size_t index, uint64_t bits);

number element_load(rabbet_dtype dtype, const void *data, size_t index);

/**
 * False if the value does not fit. A float may be rounded to a narrower float, but must not overflow. An integer, or
 * a value for an integer type, must be held exactly.
 */
bool element_store(rabbet_dtype dtype, void *data, size_t index, number value);

typedef struct number_text {
    char text[32];
} number_text;

/** An integer is always written in full. */
number_text number_format(number value, int digits);

#endif
