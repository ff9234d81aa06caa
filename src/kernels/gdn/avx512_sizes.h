/* Sizes for 32 registers of 16 floats. The checks also build the kernel with these for CPUs that lack AVX-512. */
#ifndef RABBET_KERNELS_GDN_AVX512_SIZES_H
#define RABBET_KERNELS_GDN_AVX512_SIZES_H

#define LANES 16
#define TILE_ROWS 6
#define TILE_VECTORS 4
#define STEP_VECTORS 8

#endif
