/* Products with AVX-VNNI. */
#include "kernels/matmul/variants.h"

#if defined(__x86_64__) && defined(TARGET_AVX_VNNI)
#define TARGET TARGET_AVX_VNNI
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define HAS_NARROW_SUMS 0
#define SIGNS_BYTES 0
#include "kernels/matmul/avx.h"

#define dot_bytes(sums, weights, values) \
    ((vector_bits)_mm256_dpbusd_avx_epi32((__m256i)(sums), (__m256i)(weights), (__m256i)(values)))
#define dot_nibbles dot_bytes
#define widen_sums(sums) (sums)
#include "kernels/matmul/template.h"

const matmul_variant matmul_avx_vnni = {ISA_AVX_VNNI, prepare, multiply, find_range};
#endif
