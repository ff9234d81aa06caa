/* How far one tensor is from another. */
#ifndef RABBET_TENSOR_COMPARE_H
#define RABBET_TENSOR_COMPARE_H

#include "rabbet/tensor.h"

#include <stdbool.h>

/** An element agrees when it is within `absolute + relative * |expected|`. */
typedef struct tolerance {
    double absolute;
    double relative;
} tolerance;

typedef struct comparison {
    /** When false, nothing else was measured. */
    bool same_shape;
    size_t count;
    size_t disagreeing;
    /** The element that is furthest outside the tolerance, if any is. */
    size_t worst_index;
    /* A NaN or an infinity that the other side lacks makes the errors infinite and the cosine 0. */
    double max_abs;
    double mean_abs;
    double rel_l2;
    double cosine;
} comparison;

/** Suits results that were computed in `dtype`. */
tolerance tolerance_for(rabbet_dtype dtype);

/** Two integers must be equal, whatever the tolerance. NaN matches only NaN. */
comparison tensor_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, tolerance allowed);

#endif
