/* Activations on vectors. */
#ifndef RABBET_KERNELS_GATING_ACTIVATIONS_H
#define RABBET_KERNELS_GATING_ACTIVATIONS_H

#include "kernels/vector.h"

/* exp(x) is a normal float while |x| is at most this. */
#define EXP_RANGE 87.0F

static TARGET ALWAYS_INLINE vector zero_where(vector_bits mask, vector values) {
    return (vector)(~mask & (vector_bits)values);
}

/* x / (1 + exp(-x)). Below -EXP_RANGE that is less than 2e-36 in size, and is taken as 0, even at minus infinity. */
static TARGET ALWAYS_INLINE vector silu(vector x) {
    return zero_where((vector_bits)(x < -EXP_RANGE), x / (1.0F + exponential(-x)));
}

static TARGET ALWAYS_INLINE vector choose(vector_bits mask, vector if_set, vector otherwise) {
    return (vector)((mask & (vector_bits)if_set) | (~mask & (vector_bits)otherwise));
}

static TARGET ALWAYS_INLINE vector magnitude(vector x) {
    return (vector)((vector_bits)x & 0x7fffffff);
}

static TARGET ALWAYS_INLINE vector sigmoid(vector x) {
    vector small = exponential(-magnitude(x));
    return choose((vector_bits)(x < 0), small, splat(1)) / (1.0F + small);
}

/* The error function is Abramowitz and Stegun's 7.1.26, within 1.5e-7. WebNN's suite holds results closer to that
 * formula than to the true value, and OpenVINO uses it too. */
static TARGET ALWAYS_INLINE vector gelu(vector x) {
    vector t = 1.0F / (1.0F + 0.3275911F * 0.707106781F * magnitude(x));
    vector series = t * 1.061405429F - 1.453152027F;
    series = series * t + 1.421413741F;
    series = series * t - 0.284496736F;
    series = series * t + 0.254829592F;
    vector tail = 0.5F * series * t * exponential(-0.5F * x * x);
    return zero_where((vector_bits)(x < -EXP_RANGE), x * choose((vector_bits)(x < 0), tail, 1.0F - tail));
}

/* The same within 2e-7, in half the steps. The polynomial is a minimax fit of log2 of the normal distribution's tail,
 * weighted by that tail. Past 6.5 the tail is below 1e-10. */
static TARGET ALWAYS_INLINE vector fitted_gelu(vector x) {
    vector below = higher(splat(-6.5F), -magnitude(x));
    vector power = ((below * -6.4673004e-06F - 3.61834894e-05F) * below + 0.000479467512F) * below + 0.00747754999F;
    power = (((power * below + 0.0527529389F) * below - 0.45913626F) * below + 1.15111166F) * below - 1;
    return higher(x, splat(0)) + below * power_of_two(power, 1);
}

/* 0.5 x (1 + tanh(u)) is x / (1 + exp(-2u)). */
static TARGET ALWAYS_INLINE vector tanh_gelu(vector x) {
    vector twice = x * (x * x * (0.044715F * 1.595769122F) + 1.595769122F);
    return zero_where((vector_bits)(twice < -EXP_RANGE), x / (1.0F + exponential(-twice)));
}

#endif
