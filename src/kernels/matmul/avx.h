/* The loads and stores that template.h needs, in 256-bit registers. */
#include <immintrin.h>

#define LANES 8
#include "kernels/vector.h"

TARGET static ALWAYS_INLINE vector_bits widen_halves(const uint8_t *source) {
    return (vector_bits)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i_u *)source));
}

TARGET static ALWAYS_INLINE vector_bits widen_bytes(const uint8_t *source) {
    return (vector_bits)_mm256_cvtepu8_epi32(_mm_loadu_si64(source));
}

#define load_float16(source) ((vector)_mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)(source))))
#define larger(a, b) ((vector)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))

TARGET static ALWAYS_INLINE void narrow_to_bytes(vector_bits lanes, int8_t *target) {
    __m256i halves = _mm256_shuffle_epi8((__m256i)lanes, _mm256_set1_epi32(0x0c080400));
    _mm_storeu_si64(target, _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}
