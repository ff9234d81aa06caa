/* Conversion with AVX2 and F16C. */
#include "kernels/convert/variants.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET TARGET_AVX2
#define TILE 32

/* A quotient above this saturates whatever the zero point. Clamping to it keeps the integer from overflowing. */
#define QUOTIENT_LIMIT 256.0F

TARGET static ALWAYS_INLINE __m256i load(const void *source) {
    return _mm256_loadu_si256(source);
}

TARGET static ALWAYS_INLINE __m256 load_floats(const void *source) {
    return _mm256_castsi256_ps(load(source));
}

TARGET static ALWAYS_INLINE void store(void *target, __m256i bits) {
    _mm256_storeu_si256(target, bits);
}

TARGET static ALWAYS_INLINE void f16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        __m128i halves = _mm256_cvtps_ph(load_floats(source + 4 * index), _MM_FROUND_TO_NEAREST_INT);
        _mm_storeu_si128((void *)(target + 2 * index), halves);
    }
}

TARGET static ALWAYS_INLINE void f16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        __m128i halves = _mm_loadu_si128((const void *)(source + 2 * index));
        store(target + 4 * index, _mm256_castps_si256(_mm256_cvtph_ps(halves)));
    }
}

/* Each result is in the low half of its 32 bits. */
TARGET static ALWAYS_INLINE __m256i round_to_bf16(__m256 values) {
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    __m256i rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
    __m256i quiet = _mm256_or_si256(bits, _mm256_set1_epi32(0x400000));
    __m256i is_nan = _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q));
    return _mm256_srli_epi32(_mm256_blendv_epi8(rounded, quiet, is_nan), 16);
}

TARGET static ALWAYS_INLINE void bf16_from_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 16) {
        __m256i first = round_to_bf16(load_floats(source + 4 * index));
        __m256i second = round_to_bf16(load_floats(source + 4 * index + 32));
        store(target + 2 * index,
              _mm256_permute4x64_epi64(_mm256_packus_epi32(first, second), _MM_SHUFFLE(3, 1, 2, 0)));
    }
}

TARGET static ALWAYS_INLINE void bf16_to_f32_tile(const uint8_t *source, uint8_t *target) {
    for (size_t index = 0; index < TILE; index += 8) {
        __m128i halves = _mm_loadu_si128((const void *)(source + 2 * index));
        store(target + 4 * index, _mm256_slli_epi32(_mm256_cvtepu16_epi32(halves), 16));
    }
}

TARGET static ALWAYS_INLINE __m256 scales_at(const convert_mapping *mapping, size_t index) {
    return mapping->per_element ? load_floats(mapping->scales + index) : _mm256_set1_ps(mapping->scales[0]);
}

/* In the range of int8. */
TARGET static ALWAYS_INLINE __m256i zero_points_at(const convert_mapping *mapping, size_t index) {
    __m256i zero_points =
        mapping->per_element ? load(mapping->zero_points + index) : _mm256_set1_epi32(mapping->zero_points[0]);
    return _mm256_sub_epi32(zero_points, _mm256_set1_epi32(mapping->bias));
}

/* A quotient too low for an int32 converts to the lowest one, which is as good. */
TARGET static ALWAYS_INLINE __m256i steps_of(const uint8_t *source, const convert_mapping *mapping, size_t index) {
    __m256 quotients = _mm256_div_ps(load_floats(source), scales_at(mapping, index));
    quotients = _mm256_and_ps(quotients, _mm256_cmp_ps(quotients, quotients, _CMP_ORD_Q));
    return _mm256_cvtps_epi32(_mm256_min_ps(quotients, _mm256_set1_ps(QUOTIENT_LIMIT)));
}

/* Sixteen levels, saturated to int16. */
TARGET static ALWAYS_INLINE __m256i levels_of(const uint8_t *source, const convert_mapping *mapping, size_t index) {
    __m256i steps = _mm256_packs_epi32(steps_of(source, mapping, index), steps_of(source + 32, mapping, index + 8));
    __m256i zero_points = _mm256_packs_epi32(zero_points_at(mapping, index), zero_points_at(mapping, index + 8));
    return _mm256_adds_epi16(steps, zero_points);
}

TARGET static ALWAYS_INLINE void quantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                               size_t start) {
    __m256i first = levels_of(source, mapping, start);
    __m256i second = levels_of(source + 64, mapping, start + 16);
    /* Packing works within each half of a register, which leaves groups of four out of order. */
    __m256i levels =
        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(first, second), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    store(target, _mm256_xor_si256(levels, _mm256_set1_epi8((char)mapping->bias)));
}

TARGET static ALWAYS_INLINE void dequantize_tile(const uint8_t *source, uint8_t *target, const convert_mapping *mapping,
                                                 size_t start) {
    for (size_t index = 0; index < TILE; index += 8) {
        __m128i levels = _mm_xor_si128(_mm_loadu_si64(source + index), _mm_set1_epi8((char)mapping->bias));
        __m256i steps = _mm256_sub_epi32(_mm256_cvtepi8_epi32(levels), zero_points_at(mapping, start + index));
        __m256 values = _mm256_mul_ps(_mm256_cvtepi32_ps(steps), scales_at(mapping, start + index));
        store(target + 4 * index, _mm256_castps_si256(values));
    }
}

#include "kernels/convert/tiles.h"

const convert_variant convert_avx2 = {
    .isa = ISA_AVX2,
    .tile = TILE,
    .from_f32 = {f16_from_f32, bf16_from_f32, quantize},
    .to_f32 = {f16_to_f32, bf16_to_f32, dequantize},
};
#endif
