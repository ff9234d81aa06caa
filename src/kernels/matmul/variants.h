/* What each instruction set provides for products, and the prepared input that they all read. */
#ifndef RABBET_KERNELS_MATMUL_VARIANTS_H
#define RABBET_KERNELS_MATMUL_VARIANTS_H

#include "base/checked.h"
#include "kernels/isa.h"
#include "kernels/matmul/matmul.h"

enum {
    /** Up to this many rows read the packed weights directly. For more, it pays to unpack them first. */
    MOST_STREAMED_ROWS = 3,
    /** The rows that share one unpacking. Every variant's tile divides it. */
    ROWS_IN_A_TASK = 264,
    /** As many depths as leave a panel's weights, as floats, in the first-level cache. */
    SLICE_DEPTH = 128,
    /** A variant without an exact dot product of bytes takes a word's even bytes and its odd ones apart. */
    MOST_BYTE_PLANES = 2
};

/** One run of one row of the input, rounded to int8. */
typedef struct rounded_run {
    int8_t values[LONGEST_RUN];
    float scale;
    union {
        /** The sum of the values, times minus the zero point where all columns share one, and otherwise 0. */
        int32_t correction;
        /** The correction times the scale. It takes its place where sums are too narrow to start from it. */
        float offset;
    };
    float sum;
} rounded_run;

/** One run of one of a few rows of an input that stays float. */
typedef struct shifted_run {
    /** Each is divided by the place value of its weight within a word, so that a mask alone extracts the weight. */
    float values[LONGEST_RUN];
    float sum;
} shifted_run;

/** Many rows of floats are prepared as slices of SLICE_DEPTH depths: the first slice of every row, then the second. */
static inline float *slice_of(const matmul_call *call, size_t row, size_t first_depth) {
    return (float *)call->scratch + first_depth * round_up(call->rows, ROWS_PREPARED_TOGETHER) + row * SLICE_DEPTH;
}

/** The words of one plane of a row that is quantised for PACKED_BYTES, in whole vectors of any variant. */
static inline size_t byte_plane_words(const packed_format *format) {
    return round_up(divide_up(format->depth, 4), 16);
}

/** Such a row is its planes, then the sum of its values. */
static inline size_t quantized_row_words(const packed_format *format) {
    return MOST_BYTE_PLANES * byte_plane_words(format) + 16;
}

static inline int32_t *quantized_row(const matmul_call *call, size_t row) {
    return (int32_t *)call->scratch + row * quantized_row_words(&call->format);
}

typedef struct matmul_variant {
    isa_level isa;
    /** Fills the scratch memory for `count` rows from `first`, which is a multiple of ROWS_PREPARED_TOGETHER. */
    void (*prepare)(const matmul_call *call, size_t first, size_t count);
    /** One panel, for `count` rows from `first`, which is a multiple of ROWS_IN_A_TASK. */
    void (*multiply)(const matmul_call *call, size_t panel, size_t first, size_t count);
    /** Gives the lowest and the highest of the floats and 0. */
    void (*find_range)(const float *input, size_t count, float *out_range);
} matmul_variant;

extern const matmul_variant matmul_plain, matmul_avx2, matmul_avx_vnni, matmul_avx512_vnni, matmul_neon_dot,
    matmul_neon_i8mm;

/** Those built for this architecture, best first, then NULL. */
extern const matmul_variant *const matmul_variants[];

#endif
