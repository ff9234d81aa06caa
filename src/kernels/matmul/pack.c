/* Into the packed form, and one column back out of it. */
#include "kernels/matmul/matmul.h"

#include "base/checked.h"

#include <string.h>

enum {
    /** What a column has in each row of a run's weights. */
    WORD_BYTES = 4,
    /** The bias of a float32's exponent, less that of a float16's. */
    FLOAT16_REBIAS = 127 - 15
};

static uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

bool scales_fit_narrow(const float *scales, size_t count) {
    uint32_t low_bits = 0;
    for (size_t i = 0; i < count; i++)
        low_bits |= bits_of(scales[i]) & 0xffff;
    return !low_bits;
}

static unsigned element_at(const uint8_t *bytes, size_t index, size_t bits) {
    return bits == 8 ? bytes[index] : bytes[index / 2] >> index % 2 * 4 & 0xf;
}

/* Two exchanges of bits bring the nibbles from their natural order into that of packed_shift. */
static uint32_t arrange_nibbles(uint32_t word) {
    uint32_t bytes = (word ^ word >> 8) & 0x0000ff00;
    word ^= bytes | bytes << 8;
    uint32_t nibbles = (word ^ word >> 4) & 0x00f000f0;
    return word ^ (nibbles | nibbles << 4);
}

static void pack_column(const packed_format *format, const block_matrix *matrix, size_t column, uint8_t *run,
                        size_t lane) {
    size_t blocks = (format->depth + matrix->block_size - 1) / matrix->block_size;
    size_t run_bytes = format->run_depth * format->bits / 8;
    const uint8_t *source = matrix->weights + column * blocks * matrix->block_size * format->bits / 8;
    for (size_t depth = 0; depth < format->depth; depth += format->run_depth) {
        size_t block = depth / matrix->block_size;
        for (size_t byte = 0; byte < run_bytes; byte += WORD_BYTES) {
            uint32_t word;
            memcpy(&word, source + byte, WORD_BYTES);
            word = format->bits == 4 ? arrange_nibbles(word) : word;
            memcpy(run + byte * PANEL_COLUMNS + lane * WORD_BYTES, &word, WORD_BYTES);
        }
        uint32_t scale = bits_of(matrix->scales[column * blocks + block]);
        uint8_t *scales = run + packed_scales_offset(format);
        if (format->has_narrow_scales)
            memcpy(scales + lane * sizeof(uint16_t), &(uint16_t){(uint16_t)(scale >> 16)}, sizeof(uint16_t));
        else
            memcpy(scales + lane * sizeof scale, &scale, sizeof scale);
        if (format->has_zero_points)
            run[packed_zero_points_offset(format) + lane] = (uint8_t)element_at(
                matrix->zero_points + column * ((blocks * format->bits + 7) / 8), block, format->bits);
        source += run_bytes;
        run += packed_run_size(format);
    }
}

void matmul_pack(const packed_format *format, const block_matrix *matrices, uint8_t *packed) {
    size_t width = packed_panel_width(format);
    size_t panel_size = packed_panel_size(format);
    for (size_t column = 0; column < format->columns; column++)
        for (size_t i = 0; i <= format->is_gated; i++)
            pack_column(format, &matrices[i], column, packed + column / width * panel_size, i * width + column % width);
}

/* Signed weights are stored 128 higher, and so is their zero point. */
static void pack_byte_column(const dense_matrix *matrix, size_t column, const uint8_t *source, size_t stride,
                             size_t depth, uint8_t *words) {
    uint8_t shift = matrix->is_signed ? 0x80 : 0;
    uint32_t header[BYTES_HEADER_ROWS] = {[BYTES_SCALES] = bits_of(matrix->scales[column % matrix->scale_count])};
    header[BYTES_ZERO_POINTS] =
        (matrix->zero_points ? matrix->zero_points[column % matrix->zero_point_count] : 0) ^ shift;
    for (size_t i = 0; i < depth; i++) {
        uint8_t weight = source[i * stride] ^ shift;
        words[(BYTES_HEADER_ROWS + i / WORD_BYTES) * PANEL_COLUMNS * WORD_BYTES + i % WORD_BYTES] = weight;
        header[BYTES_SUMS] += weight - header[BYTES_ZERO_POINTS];
    }
    for (size_t row = 0; row < BYTES_HEADER_ROWS; row++)
        memcpy(words + row * PANEL_COLUMNS * WORD_BYTES, &header[row], WORD_BYTES);
}

void matmul_pack_dense(const packed_format *format, const dense_matrix *matrix, uint8_t *packed) {
    size_t size = format->kind == PACKED_BYTES ? 1 : packed_word_size(format->kind);
    size_t column_stride = (matrix->is_transposed ? format->depth : 1) * size;
    size_t depth_stride = (matrix->is_transposed ? 1 : format->columns) * size;
    for (size_t first = 0; first < format->columns; first += PANEL_COLUMNS, packed += packed_panel_size(format)) {
        const uint8_t *source = (const uint8_t *)matrix->weights + first * column_stride;
        size_t width = size_min(PANEL_COLUMNS, format->columns - first);
        /* Floats that lie side by side already are copied together. */
        size_t together = matrix->is_transposed ? 1 : width;
        for (size_t lane = 0; format->kind == PACKED_BYTES && lane < width; lane++)
            pack_byte_column(matrix, first + lane, source + lane * column_stride, depth_stride, format->depth,
                             packed + lane * WORD_BYTES);
        for (size_t i = 0; format->kind != PACKED_BYTES && i < format->depth; i++)
            for (size_t lane = 0; lane < width; lane += together)
                memcpy(packed + (i * PANEL_COLUMNS + lane) * size, source + i * depth_stride + lane * column_stride,
                       together * size);
    }
}

static float widen(packed_kind kind, uint16_t half) {
    uint32_t size = half & 0x7fffU;
    uint32_t bits = kind == PACKED_BFLOAT16 ? size << 16
                    : size < 0x400          ? bits_of((float)size * 0x1p-24F)
                                            : (size + (FLOAT16_REBIAS << 10)) << 13;
    bits |= (half & 0x8000U) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* It drops bits, so the result means nothing unless it widens to the same float. */
static uint16_t narrow(packed_kind kind, float value) {
    uint32_t bits = bits_of(value);
    uint32_t size = bits & 0x7fffffff;
    if (kind == PACKED_BFLOAT16)
        return (uint16_t)(bits >> 16);
    uint32_t half = size > bits_of(65504)      ? 0
                    : size < bits_of(0x1p-14F) ? (uint32_t)(__builtin_fabsf(value) * 0x1p24F)
                                               : (size >> 13) - (FLOAT16_REBIAS << 10);
    return (uint16_t)((bits >> 16 & 0x8000) | half);
}

static float float_at(const uint8_t *packed, size_t index) {
    float value;
    memcpy(&value, packed + index * sizeof value, sizeof value);
    return value;
}

void matmul_narrow(packed_format *format, uint8_t *packed) {
    size_t count = packed_size(format) / sizeof(float);
    for (packed_kind kind = PACKED_FLOAT16; format->kind == PACKED_FLOAT32 && kind <= PACKED_BFLOAT16; kind++) {
        size_t exact = 0;
        while (exact < count &&
               bits_of(widen(kind, narrow(kind, float_at(packed, exact)))) == bits_of(float_at(packed, exact)))
            exact++;
        for (size_t i = 0; exact == count && i < count; i++)
            memcpy(packed + i * sizeof(uint16_t), &(uint16_t){narrow(kind, float_at(packed, i))}, sizeof(uint16_t));
        format->kind = exact == count ? kind : format->kind;
    }
}

void matmul_unpack_column(const packed_format *format, const uint8_t *packed, size_t column, float *out_weights) {
    size_t lane = column % PANEL_COLUMNS;
    const uint8_t *run = packed + column / PANEL_COLUMNS * packed_panel_size(format);
    if (format->kind != PACKED_BLOCKS) {
        for (size_t i = 0, at = lane; i < format->depth; i++, at += PANEL_COLUMNS) {
            uint16_t half;
            memcpy(&half, run + at * sizeof half, sizeof half);
            out_weights[i] = format->kind == PACKED_FLOAT32 ? float_at(run, at) : widen(format->kind, half);
        }
        return;
    }
    for (size_t first = 0; first < format->depth; first += format->run_depth, run += packed_run_size(format)) {
        const uint8_t *scales = run + packed_scales_offset(format);
        uint16_t halves[2] = {0};
        float scale;
        if (format->has_narrow_scales)
            memcpy(&halves[1], scales + lane * sizeof *halves, sizeof *halves);
        else
            memcpy(halves, scales + lane * sizeof halves, sizeof halves);
        memcpy(&scale, halves, sizeof scale);
        int zero = format->has_zero_points ? run[packed_zero_points_offset(format) + lane] : 1 << (format->bits - 1);
        for (size_t i = 0; i < format->run_depth && first + i < format->depth; i++) {
            uint32_t word;
            memcpy(&word, run + (i * format->bits / 32 * PANEL_COLUMNS + lane) * WORD_BYTES, WORD_BYTES);
            int weight = (int)(word >> packed_shift(i, format->bits) & ((1U << format->bits) - 1));
            out_weights[first + i] = (float)(weight - zero) * scale;
        }
    }
}
