/* Products whose input stays float. A part of template.h. */
#ifndef RABBET_KERNELS_MATMUL_FLOATS_H
#define RABBET_KERNELS_MATMUL_FLOATS_H

#include "kernels/matmul/panel.h"

enum {
    FLOAT_TILE_ROWS = 6,
    FLOAT_TILE_VECTORS = 2
};

/* The place within a word at which a mask leaves weight `index`. The last weight is shifted down instead, since its top
 * bit would be read as a sign. */
static inline unsigned place_of(size_t index, size_t bits) {
    return (index + 1) * bits % 32 ? packed_shift(index, bits) : 0;
}

TARGET static ALWAYS_INLINE vector masked_weights(const uint8_t *run, size_t index, size_t part, size_t bits) {
    vector_bits words = load_words(run, index * bits / 32, part);
    return to_floats((index + 1) * bits % 32 ? words & (((1U << bits) - 1) << place_of(index, bits))
                                             : words >> (32 - bits));
}

TARGET static void shift_rows(const matmul_call *call) {
    const packed_format *format = &call->format;
    float factors[LONGEST_RUN];
    for (size_t i = 0; i < LONGEST_RUN; i++)
        factors[i] = 1 / (float)(1U << place_of(i, format->bits));
    shifted_run *out = call->scratch;
    for (size_t row = 0; row < call->rows; row++)
        for (size_t depth = 0; depth < format->depth; depth += format->run_depth, out++) {
            size_t size = size_min(format->run_depth, format->depth - depth);
            vector sums = {0};
            for (size_t i = 0; i < format->run_depth; i += LANES) {
                vector values =
                    i < size ? load_up_to(call->input + row * format->depth + depth + i, size - i) : splat(0);
                store(out->values + i, values * load(factors + i));
                sums += values;
            }
            out->sum = sum_of(sums);
        }
}

TARGET static ALWAYS_INLINE panel_row stream_floats(packed_format format, const uint8_t *run,
                                                    const shifted_run *input) {
    enum {
        /** Enough sums at once to cover the latency of adding. */
        CHAINS = 8 / PANEL_VECTORS
    };
    panel_row total = {0};
    for (size_t left = packed_runs(&format); left--; run += packed_run_size(&format), input++) {
        panel_row sums[CHAINS] = {0};
        prefetch_run(&format, run, PREFETCH_BYTES);
        for (size_t first = 0; first < format.run_depth; first += 8) {
            const uint8_t *words = run + first * format.bits / 8 * PANEL_COLUMNS;
            UNROLLED
            for (size_t i = 0; i < 8; i++) {
                UNROLLED
                for (size_t part = 0; part < PANEL_VECTORS; part++)
                    sums[i % CHAINS].part[part] +=
                        masked_weights(words, i, part, format.bits) * input->values[first + i];
            }
        }
        UNROLLED
        for (size_t part = 0; part < PANEL_VECTORS; part++) {
            vector dot = sums[0].part[part] - load_zero_points(&format, run, part) * input->sum;
            UNROLLED
            for (size_t chain = 1; chain < CHAINS; chain++)
                dot += sums[chain].part[part];
            total.part[part] += dot * load_scales(&format, run, part);
        }
    }
    return total;
}

TARGET static ALWAYS_INLINE void widen_run(packed_format format, const uint8_t *run, panel_row *out) {
    for (size_t part = 0; part < PANEL_VECTORS; part++) {
        vector scales = load_scales(&format, run, part);
        vector zero_points = load_zero_points(&format, run, part);
        for (size_t i = 0; i < format.run_depth; i++) {
            vector_bits words = load_words(run, i * format.bits / 32, part) >> packed_shift(i, format.bits);
            out[i].part[part] = (to_floats(words & ((1U << format.bits) - 1)) - zero_points) * scales;
        }
    }
}

/* Copies rows into the order in which tiles read them, so that they are one stream whatever the depth. */
TARGET static void slice_rows(const matmul_call *call, size_t first, size_t count) {
    size_t depth = call->format.depth;
    for (size_t row = first; row < first + round_up(count, FLOAT_TILE_ROWS); row++)
        for (size_t start = 0; start < depth; start += SLICE_DEPTH) {
            size_t size = size_min(SLICE_DEPTH, depth - start) * sizeof(float);
            if (row < call->rows)
                memcpy(slice_of(call, row, start), call->input + row * depth + start, size);
            else
                memset(slice_of(call, row, start), 0, size);
        }
}

/** Sums `depth` products for FLOAT_TILE_ROWS rows, in FLOAT_TILE_VECTORS vectors of columns from `first`. */
TARGET static NEVER_INLINE void float_tile(const panel_row *weights, size_t depth, const float *input, size_t first,
                                           bool adds, panel_row *out) {
    vector sums[FLOAT_TILE_ROWS][FLOAT_TILE_VECTORS] = {0};
    size_t k = 0;
    do {
        prefetch(input, (FLOAT_TILE_ROWS * (SLICE_DEPTH + k)) * sizeof(float));
        UNROLLED
        for (size_t i = 0; i < FLOAT_TILE_ROWS * FLOAT_TILE_VECTORS; i++)
            sums[i / FLOAT_TILE_VECTORS][i % FLOAT_TILE_VECTORS] +=
                weights[k].part[first + i % FLOAT_TILE_VECTORS] * input[i / FLOAT_TILE_VECTORS * SLICE_DEPTH + k];
    } while (++k < depth);
    UNROLLED
    for (size_t i = 0; i < FLOAT_TILE_ROWS * FLOAT_TILE_VECTORS; i++) {
        vector *target = &out[i / FLOAT_TILE_VECTORS].part[first + i % FLOAT_TILE_VECTORS];
        *target = sums[i / FLOAT_TILE_VECTORS][i % FLOAT_TILE_VECTORS] + (adds ? *target : splat(0));
    }
}

/* `format` is the call's, with the members that the inner loops depend on replaced by constants. */
TARGET static ALWAYS_INLINE void multiply_floats_as(packed_format format, const matmul_call *call, size_t panel,
                                                    size_t first_row, size_t rows, panel_row *sums) {
    const uint8_t *run = panel_start(call, panel);
    if (call->rows <= MOST_STREAMED_ROWS) {
        prefetch_rows(call, panel, first_row, rows);
        for (size_t row = 0; row < rows; row++)
            sums[row] = stream_floats(format, run, (const shifted_run *)call->scratch + row * packed_runs(&format));
        finish_rows(call, panel, first_row, rows, sums);
        return;
    }
    for (size_t first = 0; first < format.depth; first += SLICE_DEPTH) {
        panel_row weights[SLICE_DEPTH];
        size_t depth = size_min(SLICE_DEPTH, format.depth - first);
        for (size_t i = 0; i < depth; i += format.run_depth, run += packed_run_size(&format)) {
            prefetch_run(&format, run, SLICE_DEPTH / format.run_depth * packed_run_size(&format));
            widen_run(format, run, weights + i);
        }
        for (size_t row = 0; row < rows; row += FLOAT_TILE_ROWS) {
            size_t height = size_min(FLOAT_TILE_ROWS, rows - row);
            if (first + depth == format.depth)
                prefetch_rows(call, panel, first_row + row, height);
            for (size_t part = 0; part < PANEL_VECTORS; part += FLOAT_TILE_VECTORS)
                float_tile(weights, depth, slice_of(call, first_row + row, first), part, first > 0, sums + row);
            if (first + depth == format.depth)
                finish_rows(call, panel, first_row + row, height, sums + row);
        }
    }
}

#endif
