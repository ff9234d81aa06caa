/* How far one tensor is from another. */
#ifndef RABBET_TENSOR_COMPARE_H
#define RABBET_TENSOR_COMPARE_H

#include "rabbet/tensor.h"

#include <stdbool.h>

/** An element agrees when it is within `absolute + relative * |expected|`. */
typedef struct tolerance {
    double absolute;
    double relative;
    /** How far apart two integers may be. */
    uint32_t steps;
} tolerance;

typedef struct comparison {
    /** When false, nothing else was measured. */
    bool same_shape;
    size_t count;
    size_t disagreeing;
    /** The element that is furthest outside the tolerance, or nearest to being so. */
    size_t worst_index;
    /* A NaN or an infinity that only one of the tensors has makes the errors infinite and the cosine 0. */
    double max_abs;
    double mean_abs;
    double rel_l2;
    double cosine;
    /** The least `absolute`, or `steps`, with which every element would agree. */
    double passing_absolute;
} comparison;

/** Suits results that were computed in `dtype`. */
tolerance tolerance_for(rabbet_dtype dtype);

/** Of a tensor's finite elements. */
typedef struct magnitudes {
    /** The median of those that are not 0, within a factor of 2; or 0. */
    double typical;
    double largest;
} magnitudes;

magnitudes tensor_magnitudes(const rabbet_tensor *tensor);
/** Like tolerance_for, with an absolute part that follows the values. */
tolerance tolerance_for_values(rabbet_dtype dtype, magnitudes sizes);

/** NaN matches only NaN. */
comparison tensor_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, tolerance allowed);

#endif
