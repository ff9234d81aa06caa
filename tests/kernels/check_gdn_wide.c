/* The AVX-512 kernel's own widths in baseline instructions, so that its logic is checked on any CPU. */
#include "kernels/gdn/variants.h"

#define TARGET
#include "kernels/gdn/avx512_sizes.h"

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_wide = {ISA_PLAIN, TILE_ROWS, run_step, run_chunks};
