/* Transposition with NEON, whose vector is a single segment. */
#include "kernels/layout/variants.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define TARGET

typedef uint8x16_t vector;

/* Applies the form of `operation` for elements of `size` bytes. */
#define SIZED(operation, a, b, size)                                                                         \
    ((size) == 1   ? operation##_u8(a, b)                                                                    \
     : (size) == 2 ? vreinterpretq_u8_u16(operation##_u16(vreinterpretq_u16_u8(a), vreinterpretq_u16_u8(b))) \
                   : vreinterpretq_u8_u32(operation##_u32(vreinterpretq_u32_u8(a), vreinterpretq_u32_u8(b))))

static ALWAYS_INLINE vector load(const uint8_t *source) {
    return vld1q_u8(source);
}

static ALWAYS_INLINE void store(uint8_t *target, vector value) {
    vst1q_u8(target, value);
}

static ALWAYS_INLINE vector load_segments(const uint8_t *source, size_t distance) {
    (void)distance;
    return load(source);
}

static ALWAYS_INLINE void store_segments(uint8_t *target, size_t distance, vector value) {
    (void)distance;
    store(target, value);
}

static ALWAYS_INLINE vector zip_low(vector a, vector b, size_t size) {
    return SIZED(vzip1q, a, b, size);
}

static ALWAYS_INLINE vector zip_high(vector a, vector b, size_t size) {
    return SIZED(vzip2q, a, b, size);
}

static ALWAYS_INLINE vector unzip_even(vector a, vector b, size_t size) {
    return SIZED(vuzp1q, a, b, size);
}

static ALWAYS_INLINE vector unzip_odd(vector a, vector b, size_t size) {
    return SIZED(vuzp2q, a, b, size);
}

#include "kernels/layout/tiles.h"

const layout_variant layout_neon = {ISA_NEON, transpose};
#endif
