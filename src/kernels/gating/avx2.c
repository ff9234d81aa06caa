/* Gating with AVX2. */
#include "kernels/gating/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define LANES 8
#include "kernels/gating/template.h"

const gating_variant gating_avx2 = {ISA_AVX2, convolve, normalize_row, activate_all, norm_of_sum};
#endif
