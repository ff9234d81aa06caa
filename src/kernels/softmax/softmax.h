/* The passes over a vocabulary's logits that sampling needs. Each gives one number for each block of logits, so that
 * later passes can skip most blocks. */
#ifndef RABBET_KERNELS_SOFTMAX_SOFTMAX_H
#define RABBET_KERNELS_SOFTMAX_SOFTMAX_H

#include "kernels/isa.h"

#include <stddef.h>

enum {
    SOFTMAX_BLOCK = 256
};

/** A logit x weighs exp((x - top) * scale), or nothing if it is below `floor`. */
typedef struct softmax_weights {
    float top;
    float scale;
    float floor;
} softmax_weights;

typedef struct softmax_variant {
    isa_level isa;
    /** NaNs are passed over. */
    void (*maxima)(const float *logits, size_t count, float *out_maxima);
    void (*masses)(const float *logits, size_t count, const float *maxima, softmax_weights weights, float *out_masses);
} softmax_variant;

extern const softmax_variant softmax_plain, softmax_avx2, softmax_avx512;

/** Those built for this architecture, best first, then NULL. */
extern const softmax_variant *const softmax_variants[];

const softmax_variant *softmax_best_variant(void);

#endif
