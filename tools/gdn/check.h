/* Whether a result of Gated DeltaNet agrees with another. */
#ifndef RABBET_TOOLS_GDN_CHECK_H
#define RABBET_TOOLS_GDN_CHECK_H

#include "tensor/compare.h"

#define GDN_LEAST_COSINE 0.999
/** About the error that the least cosine allows of the whole, so that low precision meets both bounds or neither. */
#define GDN_USUAL_MAX_ERROR 0.05

/** A row is an index of the first axis: a token of an output, or a head of a state. */
typedef struct gdn_agreement {
    bool passed;
    comparison whole;
    size_t worst_row;
    /** The norm of its error over the norm expected of it. Infinite if either side holds a value that is not finite. */
    double worst_error;
} gdn_agreement;

/**
 * Both are float32, of one shape. The cosine is blind to a wrong scale and nearly so to one wrong token, so each row's
 * error must also be at most `max_error`.
 */
gdn_agreement gdn_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, double max_error);

#endif
