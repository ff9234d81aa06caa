/* Products whose input is rounded to int8. A part of template.h. */
#ifndef RABBET_KERNELS_MATMUL_ROUNDED_H
#define RABBET_KERNELS_MATMUL_ROUNDED_H

#include "kernels/matmul/panel.h"

enum {
    /** As many runs as leave the unpacked weights in the first-level cache. */
    UNPACKED_RUNS = 18,
    RUNS_ROUNDED_TOGETHER = 4
};

typedef struct unpacked_run {
    vector_bits weights[LONGEST_RUN / DOT_DEPTH * PANEL_VECTORS];
    vector scales[PANEL_VECTORS];
    vector zero_points[PANEL_VECTORS];
} unpacked_run;

/** What the variant subtracts from each weight before it multiplies. */
static inline int weight_bias(size_t bits) {
    return bits == 8 && SIGNS_BYTES ? 128 : 0;
}

static inline bool has_narrow_sums(size_t bits) {
    return bits == 4 && HAS_NARROW_SUMS;
}

TARGET static ALWAYS_INLINE vector larger_of_pairs(vector first, vector second) {
    return larger(SHUFFLE(first, second, IN_EACH_QUAD(0, 2, LANES, LANES + 2)),
                  SHUFFLE(first, second, IN_EACH_QUAD(1, 3, LANES + 1, LANES + 3)));
}

/** Every quad of the result has the largest lane of each of four vectors of magnitudes. NaN counts as the largest. */
TARGET static ALWAYS_INLINE vector largest_of_each(const vector *sizes) {
    vector result = larger_of_pairs(larger_of_pairs(sizes[0], sizes[1]), larger_of_pairs(sizes[2], sizes[3]));
#if LANES == 8
    result = larger(result, SHUFFLE(result, result, 4, 5, 6, 7, 0, 1, 2, 3));
#elif LANES == 16
    result = larger(result, SHUFFLE(result, result, 4, 5, 6, 7, 0, 1, 2, 3, 12, 13, 14, 15, 8, 9, 10, 11));
    result = larger(result, SHUFFLE(result, result, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2, 3, 4, 5, 6, 7));
#endif
    return result;
}

/* Rounds four runs at once, which share the shuffles across lanes and the division, and keeps the first `count`. Adding
 * a large constant rounds to the nearest integer, and leaves that in the low bits. */
TARGET static ALWAYS_INLINE void round_runs(size_t depth, size_t bits, float zero_point, const float *input,
                                            size_t count, rounded_run *out, size_t stride) {
    const float rounder = 0x1.8p23F;
    vector parts[RUNS_ROUNDED_TOGETHER];
    UNROLLED
    for (size_t run = 0; run < RUNS_ROUNDED_TOGETHER; run++) {
        parts[run] = magnitude(load(input + run * depth));
        for (size_t i = LANES; i < depth; i += LANES)
            parts[run] = larger(parts[run], magnitude(load(input + run * depth + i)));
    }
    vector largest = largest_of_each(parts);
    /* Infinity times zero is NaN, which the scale then passes on whatever the values are. */
    vector scales = largest * (1.0F / 127) + largest * 0.0F;
    vector inverses = zero_where((vector_bits)(largest < 0x1p-120F), 127.0F / largest);
    UNROLLED
    for (size_t run = 0; run < RUNS_ROUNDED_TOGETHER; run++) {
        parts[run] = splat(0);
        for (size_t i = 0; run < count && i < depth; i += LANES) {
            vector rounded = load(input + run * depth + i) * inverses[run] + rounder;
            narrow_to_bytes((vector_bits)rounded, out[run * stride].values + i);
            parts[run] += rounded - rounder;
        }
    }
    typedef int32_t quad_ints __attribute__((vector_size(sizeof(quad))));
    quad sums = sum_each(parts[0], parts[1], parts[2], parts[3]);
    quad_ints corrections = __builtin_convertvector(sums * -zero_point, quad_ints);
    UNROLLED
    for (size_t run = 0; run < RUNS_ROUNDED_TOGETHER; run++) {
        if (run == count)
            break;
        out[run * stride].scale = scales[run];
        if (has_narrow_sums(bits))
            out[run * stride].offset = sums[run] * -zero_point * scales[run];
        else
            out[run * stride].correction = corrections[run];
        out[run * stride].sum = sums[run];
    }
}

/* The rows of a tile have their runs side by side, so that a tile reads one stream. Rows past the input are zero. */
TARGET static ALWAYS_INLINE void round_rows(size_t run_depth, const matmul_call *call, size_t first, size_t count) {
    const packed_format format = call->format;
    size_t step = RUNS_ROUNDED_TOGETHER * run_depth;
    size_t runs = packed_runs(&format);
    size_t tile = call->rows <= MOST_STREAMED_ROWS ? 1 : TILE_ROWS;
    float zero_point = format.has_zero_points ? 0 : (float)((1 << (format.bits - 1)) - weight_bias(format.bits));
    for (size_t row = first; row < first + round_up(count, tile); row++) {
        rounded_run *out = (rounded_run *)call->scratch + row / tile * tile * runs + row % tile;
        size_t size = row < call->rows ? format.depth : 0;
        const float *input = call->input + row * size;
        size_t depth = 0;
        for (; depth + step <= size; depth += step, out += RUNS_ROUNDED_TOGETHER * tile)
            round_runs(run_depth, format.bits, zero_point, input + depth, RUNS_ROUNDED_TOGETHER, out, tile);
        for (; depth < format.depth; depth += step, out += RUNS_ROUNDED_TOGETHER * tile) {
            float padded[RUNS_ROUNDED_TOGETHER * LONGEST_RUN];
            for (size_t i = 0; i < step; i += LANES)
                store(padded + i, depth + i < size ? load_up_to(input + depth + i, size - depth - i) : splat(0));
            round_runs(run_depth, format.bits, zero_point, padded, runs - depth / run_depth, out, tile);
        }
    }
}

/** Row `row` of a run's weights, as four bytes in each lane. */
TARGET static ALWAYS_INLINE vector_bits unpack_words(const uint8_t *run, size_t row, size_t part, size_t bits) {
    if (bits == 8)
        return load_words(run, row, part) ^ (SIGNS_BYTES ? 0x80808080 : 0);
    return load_words(run, row / 2, part) >> row % 2 * 4 & 0x0f0f0f0f;
}

TARGET static ALWAYS_INLINE vector_bits start_dots(const rounded_run *input, size_t bits) {
    return has_narrow_sums(bits) ? (vector_bits){0} : splat_word(&input->correction);
}

TARGET static ALWAYS_INLINE vector_bits add_dot(vector_bits sums, vector_bits weights, vector_bits values,
                                                size_t bits) {
    // NOLINTNEXTLINE(bugprone-branch-clone): with VNNI the two are one instruction.
    return bits == 4 ? dot_nibbles(sums, weights, values) : dot_bytes(sums, weights, values);
}

/** Adds a run's integer sums to the totals of its columns, less the zero points and times both scales. */
TARGET static ALWAYS_INLINE vector end_dots(packed_format format, vector totals, vector_bits sums,
                                            const rounded_run *input, vector scales, vector zero_points) {
    vector dot = to_floats(has_narrow_sums(format.bits) ? widen_sums(sums) : sums);
    if (format.has_zero_points)
        dot -= zero_points * input->sum;
    else if (has_narrow_sums(format.bits))
        return totals + (dot * input->scale + input->offset) * scales;
    return totals + dot * (scales * input->scale);
}

TARGET static ALWAYS_INLINE panel_row stream_rounded(packed_format format, const uint8_t *run,
                                                     const rounded_run *input) {
    panel_row total = {0};
    for (size_t left = packed_runs(&format); left--; run += packed_run_size(&format), input++) {
        vector_bits sums[PANEL_VECTORS];
        prefetch_run(&format, run, PREFETCH_BYTES);
        UNROLLED
        for (size_t part = 0; part < PANEL_VECTORS; part++)
            sums[part] = start_dots(input, format.bits);
        UNROLLED
        for (size_t row = 0; row < format.run_depth / DOT_DEPTH; row++) {
            vector_bits values = splat_word(input->values + row * DOT_DEPTH);
            UNROLLED
            for (size_t part = 0; part < PANEL_VECTORS; part++)
                sums[part] = add_dot(sums[part], unpack_words(run, row, part, format.bits), values, format.bits);
        }
        UNROLLED
        for (size_t part = 0; part < PANEL_VECTORS; part++)
            total.part[part] = end_dots(format, total.part[part], sums[part], input, load_scales(&format, run, part),
                                        load_zero_points(&format, run, part) - (float)weight_bias(format.bits));
    }
    return total;
}

#ifndef HAS_OWN_TILE
/** Puts two neighbouring rows of unpacked words into the order in which tile_dots reads them. */
#define arrange_weights(first, second) ((void)0)

/** The integer sums of one run, for end_dots. The rows of `weights` are PANEL_VECTORS apart. */
TARGET static ALWAYS_INLINE void tile_dots(packed_format format, const vector_bits *weights, const rounded_run *input,
                                           vector_bits sums[TILE_ROWS][TILE_VECTORS]) {
    UNROLLED
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++)
        sums[i / TILE_VECTORS][i % TILE_VECTORS] = start_dots(&input[i / TILE_VECTORS], format.bits);
    UNROLLED
    for (size_t word = 0; word < format.run_depth / DOT_DEPTH; word++) {
        UNROLLED
        for (size_t row = 0; row < TILE_ROWS; row++) {
            vector_bits values = splat_word(input[row].values + word * DOT_DEPTH);
            UNROLLED
            for (size_t i = 0; i < TILE_VECTORS; i++)
                sums[row][i] = add_dot(sums[row][i], weights[word * PANEL_VECTORS + i], values, format.bits);
        }
    }
}
#endif

/** The weights that will be unpacked next. The tiles ask for a few lines of them with each run that they sum. */
typedef struct lookahead {
    const uint8_t *bytes;
    size_t size;
    size_t done;
    size_t lines;
} lookahead;

/** Sums `count` runs for TILE_ROWS rows, in TILE_VECTORS vectors of columns from `first`. */
TARGET static ALWAYS_INLINE void rounded_tile(packed_format format, const unpacked_run *run, size_t count,
                                              const rounded_run *input, size_t first, bool adds, lookahead *next,
                                              panel_row *out) {
    vector totals[TILE_ROWS][TILE_VECTORS] = {0};
    do {
        vector_bits sums[TILE_ROWS][TILE_VECTORS];
        for (size_t i = 0; i < next->lines && next->done < next->size; i++, next->done += CACHE_LINE)
            prefetch_far(next->bytes, next->done);
        const vector_bits *weights = run->weights + first;
        /* gcc would otherwise keep an index for each word of the run, which is more than there are registers. */
        __asm__("" : "+r"(weights));
        tile_dots(format, weights, input, sums);
        UNROLLED
        for (size_t row = 0; row < TILE_ROWS; row++) {
            UNROLLED
            for (size_t i = 0; i < TILE_VECTORS; i++)
                totals[row][i] = end_dots(format, totals[row][i], sums[row][i], &input[row], run->scales[first + i],
                                          run->zero_points[first + i]);
        }
        run++;
        input += TILE_ROWS;
    } while (--count);
    UNROLLED
    for (size_t i = 0; i < TILE_ROWS * TILE_VECTORS; i++) {
        vector *target = &out[i / TILE_VECTORS].part[first + i % TILE_VECTORS];
        *target = totals[i / TILE_VECTORS][i % TILE_VECTORS] + (adds ? *target : splat(0));
    }
}

TARGET static ALWAYS_INLINE void unpack_run(packed_format format, const uint8_t *run, unpacked_run *out) {
    for (size_t part = 0; part < PANEL_VECTORS; part++) {
        UNROLLED
        for (size_t row = 0; row < format.run_depth / DOT_DEPTH; row += 2) {
            vector_bits *words = &out->weights[row * PANEL_VECTORS + part];
            words[0] = unpack_words(run, row, part, format.bits);
            words[PANEL_VECTORS] = unpack_words(run, row + 1, part, format.bits);
            arrange_weights(&words[0], &words[PANEL_VECTORS]);
        }
        out->scales[part] = load_scales(&format, run, part);
        out->zero_points[part] = load_zero_points(&format, run, part) - (float)weight_bias(format.bits);
    }
}

/* `format` is the call's, with the members that the inner loops depend on replaced by constants. */
TARGET static ALWAYS_INLINE void multiply_rounded_as(packed_format format, const matmul_call *call, size_t panel,
                                                     size_t first_row, size_t rows, panel_row *sums) {
    const uint8_t *run = panel_start(call, panel);
    size_t runs = packed_runs(&format);
    const rounded_run *input = (const rounded_run *)call->scratch + first_row * runs;
    if (call->rows <= MOST_STREAMED_ROWS) {
        prefetch_rows(call, panel, first_row, rows);
        for (size_t row = 0; row < rows; row++)
            sums[row] = stream_rounded(format, run, input + row * runs);
        finish_rows(call, panel, first_row, rows, sums);
        return;
    }
    size_t step = divide_up(runs, divide_up(runs, UNPACKED_RUNS));
    size_t tiles = divide_up(rows, TILE_ROWS) * (PANEL_VECTORS / TILE_VECTORS);
    size_t lines = divide_up(packed_run_size(&format), tiles * CACHE_LINE);
    for (size_t first = 0; first < runs; first += step) {
        unpacked_run unpacked[UNPACKED_RUNS];
        size_t count = size_min(step, runs - first);
        bool is_last = first + count == runs;
        for (size_t i = 0; i < count; i++, run += packed_run_size(&format))
            unpack_run(format, run, &unpacked[i]);
        lookahead next = {.bytes = run, .size = step * packed_run_size(&format), .lines = lines};
        for (size_t row = 0; row < rows; row += TILE_ROWS) {
            size_t height = size_min(TILE_ROWS, rows - row);
            if (is_last)
                prefetch_rows(call, panel, first_row + row, height);
            for (size_t part = 0; part < PANEL_VECTORS; part += TILE_VECTORS)
                rounded_tile(format, unpacked, count, input + row * runs + first * TILE_ROWS, part, first > 0, &next,
                             sums + row);
            if (is_last)
                finish_rows(call, panel, first_row + row, height, sums + row);
        }
    }
}

#endif
