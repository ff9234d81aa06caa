/* Gated DeltaNet in plain C, which the compiler maps to whatever the baseline has. */
#include "kernels/gdn/variants.h"

#define TARGET
#define LANES 4
#define TILE_ROWS 4
#define TILE_VECTORS 2
#define STEP_VECTORS 4

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_plain = {ISA_PLAIN, TILE_ROWS, run_step, run_chunks};
