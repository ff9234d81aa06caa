/* Gating with AVX-512. */
#include "kernels/gating/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX512
#define LANES 16
#include "kernels/gating/template.h"

const gating_variant gating_avx512 = {ISA_AVX512, convolve, normalize_row, activate_all, norm_of_sum};
#endif
