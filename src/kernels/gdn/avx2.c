/* Gated DeltaNet with AVX2: 16 registers of 8 floats. */
#include "kernels/gdn/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX2
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2
#define STEP_VECTORS 4

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_avx2 = {ISA_AVX2, TILE_ROWS, run_step, run_chunks};
#endif
