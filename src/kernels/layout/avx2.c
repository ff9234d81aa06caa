/* Transposition with AVX2. */
#include "kernels/layout/variants.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET TARGET_AVX2

typedef __m256i vector;

TARGET static ALWAYS_INLINE vector load(const uint8_t *source) {
    return _mm256_loadu_si256((const void *)source);
}

TARGET static ALWAYS_INLINE void store(uint8_t *target, vector value) {
    _mm256_storeu_si256((void *)target, value);
}

TARGET static ALWAYS_INLINE vector load_segments(const uint8_t *source, size_t distance) {
    return _mm256_loadu2_m128i((const void *)(source + distance), (const void *)source);
}

TARGET static ALWAYS_INLINE void store_segments(uint8_t *target, size_t distance, vector value) {
    _mm256_storeu2_m128i((void *)(target + distance), (void *)target, value);
}

TARGET static ALWAYS_INLINE vector zip_low(vector a, vector b, size_t size) {
    return size == 1   ? _mm256_unpacklo_epi8(a, b)
           : size == 2 ? _mm256_unpacklo_epi16(a, b)
                       : _mm256_unpacklo_epi32(a, b);
}

TARGET static ALWAYS_INLINE vector zip_high(vector a, vector b, size_t size) {
    return size == 1   ? _mm256_unpackhi_epi8(a, b)
           : size == 2 ? _mm256_unpackhi_epi16(a, b)
                       : _mm256_unpackhi_epi32(a, b);
}

/* Moves the even elements of each segment to its low half, and the odd ones to its high half. */
TARGET static ALWAYS_INLINE vector evens_first(vector value, size_t size) {
    __m128i order = size == 1   ? _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15)
                    : size == 2 ? _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15)
                                : _mm_setr_epi8(0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15);
    return _mm256_shuffle_epi8(value, _mm256_broadcastsi128_si256(order));
}

TARGET static ALWAYS_INLINE vector unzip_even(vector a, vector b, size_t size) {
    return _mm256_unpacklo_epi64(evens_first(a, size), evens_first(b, size));
}

TARGET static ALWAYS_INLINE vector unzip_odd(vector a, vector b, size_t size) {
    return _mm256_unpackhi_epi64(evens_first(a, size), evens_first(b, size));
}

#include "kernels/layout/tiles.h"

const layout_variant layout_avx2 = {ISA_AVX2, transpose};
#endif
