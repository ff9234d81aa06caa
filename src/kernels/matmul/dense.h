/* Products whose weights are floats, or bytes with one scale for a whole column. A part of template.h.
 *
 * Neither needs unpacking, so a tile reads its weights where they lie. A step is one depth of floats, or four of bytes.
 */
#ifndef RABBET_KERNELS_MATMUL_DENSE_H
#define RABBET_KERNELS_MATMUL_DENSE_H

#include "kernels/matmul/rounded.h"

#ifndef BYTE_PLANES
#define BYTE_PLANES 1
#define weight_plane(words, plane) (words)
#define value_plane(words, plane) (words)
#define dot_plane dot_bytes
#define BYTE_BIAS weight_bias(8)
#endif

enum {
    /** As many steps as leave a panel's weights in any second-level cache, beside the next ones and the input. */
    DENSE_SLICE_STEPS = 768,
    DENSE_TILE_VECTORS = 2,
    DENSE_TILE_ROWS = LANES == 16 ? 8 : 6
};

TARGET static void find_range(const float *input, size_t count, float *out_range) {
    vector lowest[2] = {0};
    vector highest[2] = {0};
    for (size_t i = 0; i < count; i += 2 * (size_t)LANES) {
        UNROLLED
        for (size_t half = 0, at = i; half < 2; half++, at += LANES) {
            vector values = at < count ? load_up_to(input + at, count - at) : splat(0);
            lowest[half] = higher(lowest[half], -values);
            highest[half] = higher(highest[half], values);
        }
    }
    out_range[0] = -highest_lane(higher(lowest[0], lowest[1]));
    out_range[1] = highest_lane(higher(highest[0], highest[1]));
}

/* As DynamicQuantizeLinear, less 128. It divides, since a product with the inverse would round some ties otherwise. */
TARGET static void quantize_row(const matmul_call *call, size_t row) {
    const float rounder = 0x1.8p23F;
    size_t depth = call->format.depth;
    size_t words = byte_plane_words(&call->format);
    const float *input = call->input + row * depth;
    float scale = call->input_scale;
    float offset = (float)(call->input_zero_point - 128);
    int32_t *out = quantized_row(call, row);
    vector sums = {0};
    for (size_t i = 0; i < depth; i += LANES) {
        vector codes = load_up_to(input + i, depth - i) / scale + rounder - (rounder - offset);
        codes = -higher(splat(-127), -higher(splat(-128), codes));
        if (depth - i < LANES) {
            float lanes[LANES];
            store(lanes, codes);
            codes = load_up_to(lanes, depth - i);
        }
        sums += codes;
        narrow_to_bytes((vector_bits)(codes + rounder), (int8_t *)out + i);
    }
    out[MOST_BYTE_PLANES * words] = (int32_t)sum_of(sums);
    for (size_t i = 0; BYTE_PLANES > 1 && i * DOT_DEPTH < depth; i += LANES)
        for (size_t plane = BYTE_PLANES; plane--;)
            *(unaligned_bits *)(out + plane * words + i) = value_plane(*(const unaligned_bits *)(out + i), plane);
}

/** What the tiles of one slice of one panel share. */
typedef struct dense_slice {
    const uint8_t *weights;
    size_t steps;
    /** The floats or words from one row of the input to the next, and from one of its planes to the next. */
    size_t row_stride;
    size_t plane_stride;
    /** An earlier slice has left its sums. */
    bool adds;
    /** Each step of a tile asks for the weights at this offset, and moves it on by `pace`. Between them, the tiles
     * thus fetch the next slice at an even rate. */
    size_t ahead;
    size_t pace;
} dense_slice;

static inline size_t step_size(packed_kind kind) {
    return PANEL_COLUMNS * packed_word_size(kind);
}

TARGET static ALWAYS_INLINE vector_bits load_step(packed_kind kind, const uint8_t *weights, size_t part) {
    if (kind == PACKED_FLOAT16)
        return (vector_bits)load_float16(weights + part * LANES * sizeof(uint16_t));
    return kind == PACKED_BFLOAT16 ? widen_halves(weights + part * LANES * sizeof(uint16_t)) << 16
                                   : load_words(weights, 0, part);
}

/* Sums of bytes are integers, which travel in `out` as bits. */
TARGET static ALWAYS_INLINE void dense_tile(packed_kind kind, size_t height, dense_slice *slice, const void *input,
                                            size_t first, panel_row *out) {
    /* A kind uses one of the two. Sums that changed their type in the loop would each take two registers. */
    vector sums[DENSE_TILE_ROWS * DENSE_TILE_VECTORS] = {0};
    vector_bits integers[DENSE_TILE_ROWS * DENSE_TILE_VECTORS] = {0};
    const uint8_t *weights = slice->weights + first * step_size(kind) / PANEL_VECTORS;
    const uint8_t *end = weights + slice->steps * step_size(kind);
    const float *values = input;
    size_t stride = slice->row_stride;
    size_t pace = slice->pace;
    const size_t planes = 1 + (kind == PACKED_BYTES) * (BYTE_PLANES - 1);
    uintptr_t ahead = (uintptr_t)slice->weights + slice->ahead;
    slice->ahead += slice->steps * pace;
    do {
        prefetch_far(NULL, ahead);
        if (height < DENSE_TILE_ROWS && pace > CACHE_LINE)
            prefetch_far(NULL, ahead + CACHE_LINE);
        UNROLLED
        for (size_t plane = 0; plane < planes; plane++) {
            UNROLLED
            for (size_t i = 0; i < height * DENSE_TILE_VECTORS; i++) {
                size_t part = i % DENSE_TILE_VECTORS;
                const float *value = values + i / DENSE_TILE_VECTORS * stride + plane * slice->plane_stride;
                vector_bits words = load_step(kind, weights, part);
                if (kind == PACKED_BYTES)
                    integers[i] = dot_plane(integers[i], weight_plane(words ^ (uint32_t)BYTE_BIAS * 0x01010101, plane),
                                            splat_word(value));
                else
                    sums[i] += (vector)words * *value;
            }
        }
        values++;
        ahead += pace;
    } while ((weights += step_size(kind)) < end);
    UNROLLED
    for (size_t i = 0; i < height * DENSE_TILE_VECTORS; i++) {
        vector *target = &out[i / DENSE_TILE_VECTORS].part[first + i % DENSE_TILE_VECTORS];
        vector earlier = slice->adds ? *target : splat(0);
        *target = kind == PACKED_BYTES ? (vector)(integers[i] + (vector_bits)earlier) : sums[i] + earlier;
    }
}

/* Takes both zero points out of the integer sums, and scales them. The arithmetic wraps, and its result fits. */
TARGET static ALWAYS_INLINE void dequantize_rows(const matmul_call *call, const uint8_t *header, size_t first,
                                                 size_t count, panel_row *sums) {
    for (size_t part = 0; part < PANEL_VECTORS; part++) {
        vector scales = (vector)load_words(header, BYTES_SCALES, part) * call->input_scale;
        vector_bits zero_points = load_words(header, BYTES_ZERO_POINTS, part) - (uint32_t)BYTE_BIAS;
        vector_bits excess = load_words(header, BYTES_SUMS, part) * (uint32_t)(call->input_zero_point - 128);
        const int32_t *row_sum = quantized_row(call, first) + MOST_BYTE_PLANES * byte_plane_words(&call->format);
        for (size_t row = 0, stride = quantized_row_words(&call->format); row < count; row++)
            sums[row].part[part] =
                to_floats((vector_bits)sums[row].part[part] - excess - zero_points * (uint32_t)row_sum[row * stride]) *
                scales;
    }
}

TARGET static ALWAYS_INLINE void multiply_dense(packed_kind kind, const matmul_call *call, size_t panel,
                                                size_t first_row, size_t rows, panel_row *sums) {
    const packed_format *format = &call->format;
    const uint8_t *header = panel_start(call, panel);
    size_t steps = kind == PACKED_BYTES ? divide_up(format->depth, DOT_DEPTH) : format->depth;
    size_t longest = divide_up(steps, divide_up(steps, DENSE_SLICE_STEPS));
    size_t tiles = divide_up(rows, DENSE_TILE_ROWS) * (PANEL_VECTORS / DENSE_TILE_VECTORS);
    const float *input = kind == PACKED_BYTES ? call->scratch : call->input;
    for (size_t first = 0; first < steps; first += longest) {
        dense_slice slice = {.weights =
                                 header + (first + (kind == PACKED_BYTES ? BYTES_HEADER_ROWS : 0)) * step_size(kind),
                             .steps = size_min(longest, steps - first),
                             .row_stride = kind == PACKED_BYTES ? quantized_row_words(format) : format->depth,
                             .plane_stride = byte_plane_words(format),
                             .adds = first > 0,
                             .pace = divide_up(step_size(kind), tiles)};
        slice.ahead = slice.steps * step_size(kind);
        bool is_last = first + slice.steps == steps;
        for (size_t row = 0, height; row < rows; row += height) {
            const float *values = input + (first_row + row) * slice.row_stride + first;
            size_t left = rows - row;
            height = left >= DENSE_TILE_ROWS ? DENSE_TILE_ROWS : left >= 4 ? 4 : size_min(left, 2);
            if (is_last)
                prefetch_rows(call, panel, first_row + row, height);
            for (size_t part = 0; part < PANEL_VECTORS; part += DENSE_TILE_VECTORS)
                if (height == DENSE_TILE_ROWS)
                    dense_tile(kind, DENSE_TILE_ROWS, &slice, values, part, sums + row);
                else if (height == 4)
                    dense_tile(kind, 4, &slice, values, part, sums + row);
                else if (height == 2)
                    dense_tile(kind, 2, &slice, values, part, sums + row);
                else
                    dense_tile(kind, 1, &slice, values, part, sums + row);
            if (is_last && kind == PACKED_BYTES)
                dequantize_rows(call, header, first_row + row, height, sums + row);
            if (is_last)
                finish_rows(call, panel, first_row + row, height, sums + row);
        }
    }
}

#endif
