/* What each instruction set provides for gating. */
#ifndef RABBET_KERNELS_GATING_VARIANTS_H
#define RABBET_KERNELS_GATING_VARIANTS_H

#include "kernels/gating/gating.h"
#include "kernels/isa.h"

typedef struct gating_variant {
    isa_level isa;
    void (*convolve_with_silu)(const causal_convolution *call, size_t first, size_t count);
    /** One row of gated_rms_norm. */
    void (*normalize_row)(float *x, const float *gate, const float *weight, size_t size, float epsilon);
    void (*activate)(activation function, const float *x, float *y, size_t count);
    void (*rms_norm)(const norm_row *row);
} gating_variant;

extern const gating_variant gating_plain, gating_avx2, gating_avx512, gating_neon;

/** Those built for this architecture, best first, then NULL. */
extern const gating_variant *const gating_variants[];

#endif
