/* Gated DeltaNet with AVX-512: 32 registers of 16 floats. */
#include "kernels/gdn/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX512
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define STEP_VECTORS 8

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_avx512 = {ISA_AVX512, TILE_ROWS, run_step, run_chunks};
#endif
