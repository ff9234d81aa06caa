/* Reading a panel's runs, and finishing its rows. A part of template.h. */
#ifndef RABBET_KERNELS_MATMUL_PANEL_H
#define RABBET_KERNELS_MATMUL_PANEL_H

#include "base/checked.h"
#include "kernels/gating/activations.h"
#include "kernels/matmul/low_rank.h"
#include "kernels/prefetch.h"

enum {
    PANEL_VECTORS = PANEL_COLUMNS / LANES,
    /** A dot product takes a word, which is this many depths, in each lane. */
    DOT_DEPTH = 4,
    /** Far enough to cover the latency of memory at the speed of one row. */
    PREFETCH_BYTES = 8192
};

typedef int32_t vector_ints __attribute__((vector_size(sizeof(vector))));
typedef uint32_t unaligned_bits __attribute__((vector_size(sizeof(vector)), aligned(1), may_alias));

/** One row of sums for a panel's columns. */
typedef struct panel_row {
    vector part[PANEL_VECTORS];
} panel_row;

TARGET static ALWAYS_INLINE vector to_floats(vector_bits integers) {
    return __builtin_convertvector((vector_ints)integers, vector);
}

/** The four bytes at `source` in every lane. */
TARGET static ALWAYS_INLINE vector_bits splat_word(const void *source) {
    uint32_t word;
    memcpy(&word, source, sizeof word);
    return word + (vector_bits){0};
}

TARGET static ALWAYS_INLINE vector_bits load_words(const uint8_t *run, size_t row, size_t part) {
    return ((const unaligned_bits *)run)[row * PANEL_VECTORS + part];
}

TARGET static ALWAYS_INLINE vector load_scales(const packed_format *format, const uint8_t *run, size_t part) {
    const uint8_t *scales = run + packed_scales_offset(format);
    return (vector)(format->has_narrow_scales ? widen_halves(scales + part * LANES * sizeof(uint16_t)) << 16
                                              : load_words(scales, 0, part));
}

TARGET static ALWAYS_INLINE vector load_zero_points(const packed_format *format, const uint8_t *run, size_t part) {
    return format->has_zero_points ? to_floats(widen_bytes(run + packed_zero_points_offset(format) + part * LANES))
                                   : splat((float)(1 << (format->bits - 1)));
}

TARGET static ALWAYS_INLINE void prefetch_run(const packed_format *format, const uint8_t *run, size_t distance) {
    for (size_t offset = 0; offset < packed_run_size(format); offset += CACHE_LINE)
        prefetch_far(run, distance + offset);
}

static inline const uint8_t *panel_start(const matmul_call *call, size_t panel) {
    return call->weights + panel * packed_panel_size(&call->format);
}

TARGET static ALWAYS_INLINE vector activated(product_activation function, vector x) {
    switch (function) {
    case PRODUCT_SILU:
        return silu(x);
    case PRODUCT_GELU:
        return fitted_gelu(x);
    case PRODUCT_TANH_GELU:
        return tanh_gelu(x);
    case PRODUCT_QUICK_GELU:
        return x * sigmoid(x * 1.702F);
    default:
        return zero_where((vector_bits)(x < 0), x);
    }
}

/** Asks for the lines that finish_rows will use, which lie too far apart for the hardware to foresee. */
TARGET static ALWAYS_INLINE void prefetch_rows(const matmul_call *call, size_t panel, size_t first, size_t count) {
    size_t width = packed_panel_width(&call->format);
    for (size_t row = first; row < first + count; row++)
        for (size_t column = 0; column < width; column += CACHE_LINE / sizeof(float)) {
            size_t offset = (row * call->format.columns + panel * width + column) * sizeof(float);
            prefetch(call->output, offset);
            if (call->addend)
                prefetch(call->addend, offset);
        }
    for (size_t row = 0; !first && row < call->branch.rank; row++)
        for (size_t column = 0; column < width; column += CACHE_LINE / sizeof(float))
            prefetch(call->branch.up, (row * call->format.columns + panel * width + column) * sizeof(float));
}

/** Applies the gate, the bias, the branch, the activation and the addend to `count` rows of sums, and stores the
 * columns that the result has. */
TARGET static void finish_rows(const matmul_call *call, size_t panel, size_t first, size_t count, panel_row *sums) {
    size_t columns = call->format.columns;
    size_t column = panel * packed_panel_width(&call->format);
    size_t width = size_min(packed_panel_width(&call->format), columns - column);
    product_activation function = call->activation;
    low_rank_branch branch = call->branch;
    const float *addend = call->addend;
    float *output = call->output;
    for (size_t i = 0; i < width; i += LANES) {
        vector bias = call->bias ? load_up_to(call->bias + column + i, width - i) : splat(0);
        size_t part = i / LANES;
        for (size_t row = 0; call->format.is_gated && row < count; row++)
            sums[row].part[part] = activated(function, sums[row].part[part]) * sums[row].part[part + PANEL_VECTORS / 2];
        for (size_t row = 0; branch.rank && row < count; row++)
            sums[row].part[part] += expand_row(&branch, columns, first + row, column + i, width - i);
        for (size_t row = 0; call->is_activated && row < count; row++)
            sums[row].part[part] = activated(function, sums[row].part[part] + bias);
        bias = call->is_activated ? splat(0) : bias;
        for (size_t row = 0, place = first * columns + column + i; row < count; row++, place += columns) {
            vector result = sums[row].part[part] + bias;
            store_up_to(output + place, addend ? result + load_up_to(addend + place, width - i) : result, width - i);
        }
    }
}

#endif
