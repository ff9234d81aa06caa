/* Products with AVX-512 VNNI. */
#include "kernels/matmul/variants.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET TARGET_AVX512_VNNI
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define SIGNS_BYTES 0
#define dot_bytes(sums, weights, values) \
    ((vector_bits)_mm512_dpbusd_epi32((__m512i)(sums), (__m512i)(weights), (__m512i)(values)))
#define dot_nibbles dot_bytes
#define HAS_NARROW_SUMS 0
#define widen_sums(sums) (sums)
#define widen_halves(source) ((vector_bits)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i_u *)(source))))
#define widen_bytes(source) ((vector_bits)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)(source))))
#define narrow_to_bytes(lanes, target) _mm_storeu_si128((__m128i_u *)(target), _mm512_cvtepi32_epi8((__m512i)(lanes)))
#define load_float16(source) ((vector)_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)(source))))
#define larger(a, b) ((vector)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#include "kernels/matmul/template.h"

const matmul_variant matmul_avx512_vnni = {ISA_AVX512_VNNI, prepare, multiply, find_range};
#endif
