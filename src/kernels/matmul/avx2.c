/* Products with AVX2, which has no dot product of bytes. */
#include "kernels/matmul/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define HAS_NARROW_SUMS 1
#define SIGNS_BYTES 1
#include "kernels/matmul/avx.h"

/* The compiler would otherwise rearrange a run's additions into a tree, for which there are too few registers. */
TARGET static ALWAYS_INLINE vector_bits in_order(__m256i sums) {
    __asm__("" : "+x"(sums));
    return (vector_bits)sums;
}

/* A whole run fits in 16 bits: 16 products of at most 15 * 127. */
TARGET static ALWAYS_INLINE vector_bits dot_nibbles(vector_bits sums, vector_bits weights, vector_bits values) {
    return in_order(_mm256_add_epi16((__m256i)sums, _mm256_maddubs_epi16((__m256i)weights, (__m256i)values)));
}

TARGET static ALWAYS_INLINE vector_bits widen_sums(vector_bits sums) {
    return (vector_bits)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
}

/* Two products of unsigned bytes would saturate, so each weight's sign moves to its value. Then 2 * 128 * 127 fits. */
TARGET static ALWAYS_INLINE vector_bits dot_bytes(vector_bits sums, vector_bits weights, vector_bits values) {
    __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)weights), _mm256_sign_epi8((__m256i)values, (__m256i)weights));
    return in_order((__m256i)(sums + widen_sums((vector_bits)pairs)));
}

/* A value of -128 cannot change its sign, so a product that has one goes through 16 bits: even bytes, then odd ones. */
#define BYTE_PLANES 2
#define BYTE_BIAS 0
#define weight_plane(words, plane) ((plane) ? (vector_bits)_mm256_srli_epi16((__m256i)(words), 8) : (words)&0x00ff00ff)
#define value_plane(words, plane) ((vector_bits)_mm256_srai_epi16((__m256i)((words) << ((plane) ? 0 : 8)), 8))
#define dot_plane dot_halves

TARGET static ALWAYS_INLINE vector_bits dot_halves(vector_bits sums, vector_bits weights, vector_bits values) {
    sums += (vector_bits)_mm256_madd_epi16((__m256i)weights, (__m256i)values);
    __asm__ volatile("" : "+x"(sums));
    return sums;
}

#include "kernels/matmul/template.h"

const matmul_variant matmul_avx2 = {ISA_AVX2, prepare, multiply, find_range};
#endif
