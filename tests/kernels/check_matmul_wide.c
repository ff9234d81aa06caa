/* The AVX-512 kernel's own widths and arithmetic in baseline instructions, so that its logic is checked on any CPU. */
#define ANY_CPU
#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 2
#include "kernels/matmul/portable.h"

#include "kernels/matmul/template.h"

const matmul_variant matmul_wide = {ISA_PLAIN, prepare, multiply, find_range};
