/* Products in plain C. It is the variant that the others are checked beside, and is slower than a vendor's. */
#define LANES 4
#define TILE_ROWS 2
#define TILE_VECTORS 2
#include "kernels/matmul/portable.h"

#include "kernels/matmul/template.h"

const matmul_variant matmul_plain = {ISA_PLAIN, prepare, multiply, find_range};
