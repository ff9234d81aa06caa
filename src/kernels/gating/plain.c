/* Gating in plain C, which the compiler maps to whatever the baseline has. */
#include "kernels/gating/variants.h"

#define TARGET
#define LANES 4
#include "kernels/gating/template.h"

const gating_variant gating_plain = {ISA_PLAIN, convolve, normalize_row, activate_all, norm_of_sum};
