/* Into the packed form, and one column back out of it. */
#include "kernels/matmul/matmul.h"

#include <string.h>

enum {
    /** What a column has in each row of a run's weights. */
    WORD_BYTES = 4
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
    size_t panel_size = packed_runs(format) * packed_run_size(format);
    for (size_t column = 0; column < format->columns; column++)
        for (size_t i = 0; i <= format->is_gated; i++)
            pack_column(format, &matrices[i], column, packed + column / width * panel_size, i * width + column % width);
}

void matmul_unpack_column(const packed_format *format, const uint8_t *packed, size_t column, float *out_weights) {
    size_t lane = column % PANEL_COLUMNS;
    const uint8_t *run = packed + column / PANEL_COLUMNS * packed_runs(format) * packed_run_size(format);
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
