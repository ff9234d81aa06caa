/* Gating in plain C, a float at a time. */
#include "kernels/gating/variants.h"

#define TARGET
#define LANES 1
#include "kernels/gating/template.h"

const gating_variant gating_plain = {ISA_PLAIN, convolve, normalize_row, activate_all};
