/* Vectors of LANES floats, in the compiler's portable notation. The including file defines LANES and TARGET. */
#ifndef RABBET_KERNELS_VECTOR_H
#define RABBET_KERNELS_VECTOR_H

#include "kernels/isa.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Tests define ANY_CPU to run the widest form without its instructions. */
#if defined(__x86_64__) && LANES > 4 && !defined(ANY_CPU)
#define HAS_X86_VECTORS
#include <immintrin.h>
#endif

/* For a loop over registers, which an array stays in only if every index is a constant. */
#if defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Picks lanes by constant indices, which count on through the second vector. gcc before 12 has only its own form. */
#if defined(__clang__)
#define SHUFFLE(first, second, ...) __builtin_shufflevector(first, second, __VA_ARGS__)
#else
#define SHUFFLE(first, second, ...) \
    __builtin_shuffle(first, second, (uint32_t __attribute__((vector_size(sizeof(first))))){__VA_ARGS__})
#endif

#define NEVER_INLINE __attribute__((noinline))

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t vector_bits __attribute__((vector_size(sizeof(vector))));
typedef float unaligned_vector __attribute__((vector_size(sizeof(vector)), aligned(sizeof(float))));
typedef float quad __attribute__((vector_size(4 * sizeof(float))));

TARGET static ALWAYS_INLINE vector splat(float value) {
    return value - (vector){0};
}

TARGET static ALWAYS_INLINE vector load(const float *source) {
    return *(const unaligned_vector *)source;
}

TARGET static ALWAYS_INLINE void store(float *target, vector values) {
    *(unaligned_vector *)target = values;
}

/** Reads at most `count` floats. Other lanes are zero. */
TARGET static ALWAYS_INLINE vector load_up_to(const float *source, size_t count) {
    if (__builtin_expect(count >= LANES, 1))
        return load(source);
    float lanes[LANES];
    for (size_t lane = 0; lane < LANES; lane++)
        lanes[lane] = lane < count ? source[lane] : 0;
    return load(lanes);
}

TARGET static ALWAYS_INLINE void store_up_to(float *target, vector values, size_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store(target, values);
        return;
    }
    float lanes[LANES];
    store(lanes, values);
    for (size_t lane = 0; lane < LANES; lane++)
        if (lane < count)
            target[lane] = lanes[lane];
}

/* Repeats a shuffle's four indices for each quad of a vector. */
#define IN_QUAD(first, a, b, c, d) (first) + (a), (first) + (b), (first) + (c), (first) + (d)
#if LANES == 4
#define IN_EACH_QUAD(...) IN_QUAD(0, __VA_ARGS__)
#elif LANES == 8
#define IN_EACH_QUAD(...) IN_QUAD(0, __VA_ARGS__), IN_QUAD(4, __VA_ARGS__)
#else
#define IN_EACH_QUAD(...) \
    IN_QUAD(0, __VA_ARGS__), IN_QUAD(4, __VA_ARGS__), IN_QUAD(8, __VA_ARGS__), IN_QUAD(12, __VA_ARGS__)
#endif

/** Each quad of the result has the sums of neighbouring lanes: two from `first`, then two from `second`. */
TARGET static ALWAYS_INLINE vector add_pairs(vector first, vector second) {
    return SHUFFLE(first, second, IN_EACH_QUAD(0, 2, LANES, LANES + 2)) +
           SHUFFLE(first, second, IN_EACH_QUAD(1, 3, LANES + 1, LANES + 3));
}

/** The sum of each vector's lanes. Four at once take few more shuffles than one. */
TARGET static ALWAYS_INLINE quad sum_each(vector first, vector second, vector third, vector fourth) {
    union {
        vector whole;
        quad parts[LANES / 4];
    } sums = {add_pairs(add_pairs(first, second), add_pairs(third, fourth))};
    quad total = sums.parts[0];
    UNROLLED
    for (size_t part = 1; part < LANES / 4; part++)
        total += sums.parts[part];
    return total;
}

TARGET static ALWAYS_INLINE float sum_of(vector values) {
    return sum_each(values, values, values, values)[0];
}

/** A NaN among the candidates is passed over. */
TARGET static ALWAYS_INLINE vector higher(vector so_far, vector candidate) {
    /* Compilers do not find x86's instruction for this reliably. */
#if defined(HAS_X86_VECTORS) && LANES == 16
    return _mm512_max_ps(candidate, so_far);
#elif defined(HAS_X86_VECTORS)
    return _mm256_max_ps(candidate, so_far);
#else
    vector_bits is_higher = (vector_bits)(candidate > so_far);
    return (vector)((is_higher & (vector_bits)candidate) | (~is_higher & (vector_bits)so_far));
#endif
}

TARGET static ALWAYS_INLINE float highest_lane(vector lanes) {
    float highest = lanes[0];
    for (size_t lane = 1; lane < LANES; lane++)
        highest = lanes[lane] > highest ? lanes[lane] : highest;
    return highest;
}

/* Adding this rounds to an integer, and leaves that in the low bits with an exponent's bias. */
#define EXPONENT_ROUNDER (0x1.8p23F + 127)

/** 2 to the power of x * factor, within 3e-7 of it, while that is a normal float. */
TARGET static ALWAYS_INLINE vector power_of_two(vector x, float factor) {
    vector biased = x * factor + EXPONENT_ROUNDER;
    vector rest = x * factor - (biased - EXPONENT_ROUNDER);
    vector series =
        (((rest * 0.00132647273F + 0.00967151299F) * rest + 0.0555073358F) * rest + 0.240222424F) * rest + 0.693147004F;
    return (series * rest + 1) * (vector)((vector_bits)biased << 23);
}

/** To about one unit in the last place. It gives 0 below -87.3, infinity above 88.3, and NaN for NaN. */
TARGET static ALWAYS_INLINE vector exponential(vector x) {
    const float log2_e = 0x1.715476p0F, ln2_high = 0x1.62e4p-1F, ln2_low = 0x1.7f7d1cp-20F;
    vector biased = x * log2_e + EXPONENT_ROUNDER, exponent = biased - EXPONENT_ROUNDER;
    vector rest = x - exponent * ln2_high - exponent * ln2_low;
    vector series = rest * (1.0F / 5040) + 1.0F / 720;
    series = series * rest + 1.0F / 120;
    series = series * rest + 1.0F / 24;
    series = series * rest + 1.0F / 6;
    series = series * rest + 1.0F / 2;
    series = series * rest + 1;
    series = series * rest + 1;
    vector_bits result = (vector_bits)(series * (vector)((vector_bits)biased << 23));
    vector_bits too_low = (vector_bits)(x < -87.3F), too_high = (vector_bits)(x > 88.3F);
    return (vector)((result & ~(too_low | too_high)) | ((vector_bits)splat(__builtin_inff()) & too_high));
}

#endif
