/* Picking a gating variant; and the gates, which are too few to need one. */
#include "kernels/gating/gating.h"

#include "kernels/gating/variants.h"

#include <math.h>

const gating_variant *const gating_variants[] = {
#if defined(__x86_64__)
    &gating_avx512,
    &gating_avx2,
#elif defined(__aarch64__)
    &gating_neon,
#endif
    &gating_plain,
    NULL,
};

static const gating_variant *best_variant(void) {
    const gating_variant *const *variant = gating_variants;
    while (variant[1] && !isa_available((*variant)->isa))
        variant++;
    return *variant;
}

void activate(activation function, const float *x, float *y, size_t count) {
    best_variant()->activate(function, x, y, count);
}

void convolve_with_silu(const causal_convolution *call, size_t first, size_t count) {
    best_variant()->convolve_with_silu(call, first, count);
}

void rms_norm(const norm_row *row) {
    best_variant()->rms_norm(row);
}

void gated_rms_norm(float *x, const float *gate, const float *weight, size_t rows, size_t size, size_t stride,
                    float epsilon) {
    const gating_variant *variant = best_variant();
    for (size_t row = 0; row < rows; row++)
        variant->normalize_row(x + row * stride, gate + row * stride, weight, size, epsilon);
}

/* log(1 + exp(x)), in a form that cannot overflow. */
static float softplus(float x) {
    return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x)));
}

void compute_gates(const float *a, const float *b, const float *bias, const float *decay_scale, size_t tokens,
                   size_t heads, float *decay, float *beta) {
    for (size_t token = 0; token < tokens; token++) {
        for (size_t head = 0; head < heads; head++) {
            size_t index = token * heads + head;
            decay[index] = decay_scale[head] * softplus(a[index] + bias[head]);
            beta[index] = 1 / (1 + expf(-b[index]));
        }
    }
}
