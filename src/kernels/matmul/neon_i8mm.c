/* Products with NEON's matrix multiplication, which takes two rows by two columns, eight depths at a time. One row
 * alone gains nothing from that, and uses the dot product. */
#include "kernels/matmul/variants.h"

#if defined(__aarch64__)
#define TARGET TARGET_NEON_I8MM
#define TILE_ROWS 2
#define TILE_VECTORS 4
#include "kernels/matmul/neon.h"

#define LOW_HALVES(a, b) SHUFFLE(a, b, 0, 1, 4, 5)
#define HIGH_HALVES(a, b) SHUFFLE(a, b, 2, 3, 6, 7)

/* Two words of four columns become eight depths of the first two columns, and eight of the last two. */
TARGET static ALWAYS_INLINE void arrange_weights(vector_bits *first, vector_bits *second) {
    vector_bits left = SHUFFLE(*first, *second, 0, 4, 1, 5);
    *second = SHUFFLE(*first, *second, 2, 6, 3, 7);
    *first = left;
}

/* Until the end, sums[r + h][i] has the rows r and r + 1, for the two columns in half h of vector i. */
TARGET static ALWAYS_INLINE void tile_dots(packed_format format, const vector_bits *weights, const rounded_run *input,
                                           vector_bits sums[TILE_ROWS][TILE_VECTORS]) {
    UNROLLED
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
        const rounded_run *pair = &input[i / TILE_VECTORS / 2 * 2];
        sums[i / TILE_VECTORS][i % TILE_VECTORS] =
            LOW_HALVES(splat_word(&pair[0].correction), splat_word(&pair[1].correction));
    }
    UNROLLED
    for (size_t word = 0; word < format.run_depth / DOT_DEPTH; word += 2) {
        UNROLLED
        for (size_t row = 0; row < TILE_ROWS; row += 2) {
            vector_bits upper = load_values(&input[row], word / LANES * LANES);
            vector_bits lower = load_values(&input[row + 1], word / LANES * LANES);
            vector_bits values = word % LANES ? HIGH_HALVES(upper, lower) : LOW_HALVES(upper, lower);
            UNROLLED
            for (size_t i = 0; i < 2 * TILE_VECTORS; i++)
                __asm__("smmla %0.4s, %1.16b, %2.16b"
                        : "+w"(sums[row + i % 2][i / 2])
                        : "w"(values), "w"(weights[(word + i % 2) * PANEL_VECTORS + i / 2]));
        }
    }
    UNROLLED
    for (size_t i = 0; i < TILE_ROWS / 2 * TILE_VECTORS; i++) {
        vector_bits *left = &sums[i / TILE_VECTORS * 2][i % TILE_VECTORS];
        vector_bits *right = &sums[i / TILE_VECTORS * 2 + 1][i % TILE_VECTORS];
        vector_bits upper = LOW_HALVES(*left, *right);
        *right = HIGH_HALVES(*left, *right);
        *left = upper;
    }
}

#include "kernels/matmul/template.h"

const matmul_variant matmul_neon_i8mm = {ISA_NEON_I8MM, prepare, multiply, find_range};
#endif
