/* Products with NEON's dot product. */
#include "kernels/matmul/variants.h"

#if defined(__aarch64__)
#define TARGET TARGET_NEON_DOT
#define TILE_ROWS 4
#define TILE_VECTORS 2
#include "kernels/matmul/neon.h"

#define arrange_weights(first, second) ((void)0)

/* The instruction picks one word of the values by itself, which saves a broadcast for each word. */
#define ADD_WORD(word)                                    \
    UNROLLED                                              \
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++) \
    __asm__("sdot %0.4s, %1.16b, %2.4b[" #word "]"        \
            : "+w"(sums[i % TILE_ROWS][i / TILE_ROWS])    \
            : "w"(weights[(first + (word)) * PANEL_VECTORS + i / TILE_ROWS]), "w"(values[i % TILE_ROWS]))

TARGET static ALWAYS_INLINE void tile_dots(packed_format format, const vector_bits *weights, const rounded_run *input,
                                           vector_bits sums[TILE_ROWS][TILE_VECTORS]) {
    UNROLLED
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        sums[i / TILE_VECTORS][i % TILE_VECTORS] = splat_word(&input[i / TILE_VECTORS].correction);
    UNROLLED
    for (size_t first = 0; first < format.run_depth / DOT_DEPTH; first += LANES) {
        vector_bits values[TILE_ROWS];
        UNROLLED
        for (size_t row = 0; row < TILE_ROWS; row++)
            values[row] = load_values(&input[row], first);
        ADD_WORD(0);
        ADD_WORD(1);
        ADD_WORD(2);
        ADD_WORD(3);
    }
}

#include "kernels/matmul/template.h"

const matmul_variant matmul_neon_dot = {ISA_NEON_DOT, prepare, multiply, find_range};
#endif
