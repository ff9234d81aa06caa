/* Gated DeltaNet with NEON: 32 registers of 4 floats. */
#include "kernels/gdn/variants.h"

#if defined(__aarch64__)
#define TARGET
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 4
#define STEP_VECTORS 8

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_neon = {ISA_NEON, TILE_ROWS, run_step, run_chunks};
#endif
