/* The products, written once for every instruction set. Before including this, a variant defines:
 *
 *     TARGET, LANES              as vector.h needs them
 *     TILE_ROWS, TILE_VECTORS    the tile of int8 sums that its registers hold
 *     dot_nibbles, dot_bytes     add to each lane the four products of its weights and its signed values
 *     HAS_NARROW_SUMS            whether dot_nibbles keeps two 16-bit sums in a lane, which widen_sums adds up
 *     SIGNS_BYTES                whether dot_bytes takes each weight less 128, as a signed byte
 *     widen_halves, widen_bytes  load LANES unsigned integers into a lane each
 *     narrow_to_bytes            stores the low byte of each lane
 *     larger                     the larger of two floats in each lane, compared by their bits as integers
 *     load_float16               loads LANES of them as floats
 *     BYTE_PLANES                only if dot_bytes cannot take a value of -128. It then has the four names that dense.h
 *                                defines beside this one
 *     HAS_OWN_TILE               only if it has its own tile_dots and arrange_weights, as rounded.h describes them
 */
#include "kernels/matmul/dense.h"
#include "kernels/matmul/floats.h"

_Static_assert(ROWS_PREPARED_TOGETHER % TILE_ROWS == 0 && ROWS_IN_A_TASK % ROWS_PREPARED_TOGETHER == 0 &&
                   ROWS_PREPARED_TOGETHER % FLOAT_TILE_ROWS == 0,
               "tasks are made of whole tiles");

TARGET static void prepare(const matmul_call *call, size_t first, size_t count) {
    const low_rank_branch *branch = &call->branch;
    for (size_t row = first; branch->rank && row < first + count; row++)
        reduce_row(branch, call->format.depth, call->input + row * call->format.depth,
                   branch->reduced + row * branch->rank);
    for (size_t row = first; call->format.kind == PACKED_BYTES && row < first + count; row++)
        quantize_row(call, row);
    if (call->format.kind != PACKED_BLOCKS)
        return;
    if (!call->rounds_input && call->rows <= MOST_STREAMED_ROWS)
        shift_rows(call);
    else if (!call->rounds_input)
        slice_rows(call, first, count);
    else if (call->format.run_depth == LONGEST_RUN)
        round_rows(LONGEST_RUN, call, first, count);
    else
        round_rows(LONGEST_RUN / 2, call, first, count);
}

/* Defines a copy of the loops in which the width of the weights, the depth of a run and whether there are zero points
 * are known to the compiler. */
#define SPECIALISE(name, body, known_bits, known_depth, zero_points)                                        \
    TARGET static NEVER_INLINE void name(const matmul_call *call, size_t panel, size_t first, size_t count, \
                                         panel_row *sums) {                                                 \
        packed_format format = call->format;                                                                \
        format.bits = (known_bits);                                                                         \
        format.run_depth = (known_depth);                                                                   \
        format.has_zero_points = (zero_points);                                                             \
        body(format, call, panel, first, count, sums);                                                      \
    }

SPECIALISE(rounded_nibbles, multiply_rounded_as, 4, 32, false)
SPECIALISE(rounded_nibbles_with_zero_points, multiply_rounded_as, 4, 32, true)
SPECIALISE(rounded_short_nibbles, multiply_rounded_as, 4, 16, call->format.has_zero_points)
SPECIALISE(rounded_bytes, multiply_rounded_as, 8, 32, call->format.has_zero_points)
SPECIALISE(rounded_short_bytes, multiply_rounded_as, 8, 16, call->format.has_zero_points)
SPECIALISE(float_nibbles, multiply_floats_as, 4, call->format.run_depth, call->format.has_zero_points)
SPECIALISE(float_bytes, multiply_floats_as, 8, call->format.run_depth, call->format.has_zero_points)

TARGET static void multiply(const matmul_call *call, size_t panel, size_t first, size_t count) {
    const packed_format *format = &call->format;
    panel_row sums[ROWS_IN_A_TASK];
    if (format->kind == PACKED_FLOAT32)
        multiply_dense(PACKED_FLOAT32, call, panel, first, count, sums);
    else if (format->kind == PACKED_FLOAT16)
        multiply_dense(PACKED_FLOAT16, call, panel, first, count, sums);
    else if (format->kind == PACKED_BFLOAT16)
        multiply_dense(PACKED_BFLOAT16, call, panel, first, count, sums);
    else if (format->kind == PACKED_BYTES)
        multiply_dense(PACKED_BYTES, call, panel, first, count, sums);
    else if (!call->rounds_input)
        (format->bits == 4 ? float_nibbles : float_bytes)(call, panel, first, count, sums);
    else if (format->run_depth < LONGEST_RUN)
        (format->bits == 4 ? rounded_short_nibbles : rounded_short_bytes)(call, panel, first, count, sums);
    else if (format->bits == 8)
        rounded_bytes(call, panel, first, count, sums);
    else
        (format->has_zero_points ? rounded_nibbles_with_zero_points : rounded_nibbles)(call, panel, first, count, sums);
}
