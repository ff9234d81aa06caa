/* Gated DeltaNet with AVX-512. */
#include "kernels/gdn/variants.h"

#if defined(__x86_64__)
#define TARGET TARGET_AVX512
#include "kernels/gdn/avx512_sizes.h"

#include "kernels/gdn/step.h"
#include "kernels/gdn/tiles.h"

const gdn_variant gdn_avx512 = {ISA_AVX512, TILE_ROWS, run_step, run_chunks};
#endif
