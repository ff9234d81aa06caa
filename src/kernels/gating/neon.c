/* Gating with NEON. */
#include "kernels/gating/variants.h"

#if defined(__aarch64__)
#define TARGET
#define LANES 4
#include "kernels/gating/template.h"

const gating_variant gating_neon = {ISA_NEON, convolve, normalize_row, activate_all, norm_of_sum};
#endif
