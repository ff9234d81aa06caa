/* Vectors of LANES floats, and activations on them. The including file defines LANES and TARGET. */
#ifndef RABBET_KERNELS_GATING_VECTOR_H
#define RABBET_KERNELS_GATING_VECTOR_H

#include "kernels/isa.h"

#include <stdint.h>
#include <string.h>

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

/* exp(x) is a normal float while |x| is at most this. */
#define EXP_RANGE 87.0F

/* Lanes from `count` on are zero. With a constant LANES for `count`, this and `store` are one instruction. */
static TARGET ALWAYS_INLINE floats load(const float *source, size_t count) {
    floats values = {0};
    memcpy(&values, source, count * sizeof *source);
    return values;
}

static TARGET ALWAYS_INLINE void store(float *target, floats values, size_t count) {
    memcpy(target, &values, count * sizeof *target);
}

static TARGET ALWAYS_INLINE floats zero_where(words mask, floats values) {
    return (floats)(~mask & (words)values);
}

/* In halves, so that the additions do not wait for one another. */
static TARGET ALWAYS_INLINE float sum_lanes(floats values) {
    float sums[LANES];
    store(sums, values, LANES);
#pragma GCC unroll 4
    for (size_t half = LANES / 2; half > 0; half /= 2)
        for (size_t lane = 0; lane < half; lane++)
            sums[lane] += sums[lane + half];
    return sums[0];
}

/* exp(x) within 2e-7 of its value, and 0 below -EXP_RANGE. NaN gives NaN. Above EXP_RANGE the result means nothing. */
static TARGET ALWAYS_INLINE floats exponential(floats x) {
    /* Adding this rounds to an integer, and leaves it in the low bits with the bias of an exponent. */
    const float rounder = 0x1.8p23F + 127;
    /* The first part is short enough for its product with the integer to be exact. */
    const float ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    floats rounded = x * 1.44269504F + rounder;
    floats power = rounded - rounder;
    floats rest = x - power * ln2_high - power * ln2_low;

    /* A minimax fit of the relative error for |rest| <= ln(2) / 2. */
    floats series = rest * 0.0082903197F + 0.0418979973F;
    series = series * rest + 0.166676372F;
    series = series * rest + 0.499991477F;
    series = series * rest + 0.999999702F;
    series = series * rest + 1.0F;
    return zero_where((words)(x < -EXP_RANGE), series * (floats)((words)rounded << 23));
}

/* x / (1 + exp(-x)). Below -EXP_RANGE that is less than 2e-36 in size, and is taken as 0, even at minus infinity. */
static TARGET ALWAYS_INLINE floats silu(floats x) {
    return zero_where((words)(x < -EXP_RANGE), x / (1.0F + exponential(-x)));
}

static TARGET ALWAYS_INLINE floats choose(words mask, floats if_set, floats otherwise) {
    return (floats)((mask & (words)if_set) | (~mask & (words)otherwise));
}

static TARGET ALWAYS_INLINE floats magnitude(floats x) {
    return (floats)((words)x & 0x7fffffff);
}

static TARGET ALWAYS_INLINE floats sigmoid(floats x) {
    floats small = exponential(-magnitude(x));
    return choose((words)(x < 0), small, (floats){0} + 1) / (1.0F + small);
}

/* The error function is Abramowitz and Stegun's 7.1.26, within 1.5e-7. WebNN's suite holds results closer to that
 * formula than to the true value, and OpenVINO uses it too. */
static TARGET ALWAYS_INLINE floats gelu(floats x) {
    floats t = 1.0F / (1.0F + 0.3275911F * 0.707106781F * magnitude(x));
    floats series = t * 1.061405429F - 1.453152027F;
    series = series * t + 1.421413741F;
    series = series * t - 0.284496736F;
    series = series * t + 0.254829592F;
    floats tail = 0.5F * series * t * exponential(-0.5F * x * x);
    return zero_where((words)(x < -EXP_RANGE), x * choose((words)(x < 0), tail, 1.0F - tail));
}

#endif
