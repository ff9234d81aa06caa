/* Products of floats with a matrix of weights that was packed beforehand.
 *
 * The packed form is the same for every instruction set. It is a stream for each panel of 32 columns, so one row reads
 * memory straight through. packed_kind says what a stream holds.
 */
#ifndef RABBET_KERNELS_MATMUL_MATMUL_H
#define RABBET_KERNELS_MATMUL_MATMUL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PANEL_COLUMNS = 32,
    LONGEST_RUN = 32
};

typedef enum packed_kind {
    /**
     * 4- or 8-bit weights with a scale for each block of the depth, in runs of 32 depths, or of 16 for the smallest
     * blocks. A run has the weights, as rows of one four-byte word from each column, then the columns' scales, and then
     * their zero points if there are any.
     */
    PACKED_BLOCKS,
    /* A row of weights for each depth. */
    PACKED_FLOAT32,
    PACKED_FLOAT16,
    PACKED_BFLOAT16,
    /**
     * Bytes with one scale and zero point for a column. The header's rows come first, then rows of words of four
     * unsigned weights. The input is quantised as a whole, as ONNX's DynamicQuantizeLinear does it.
     */
    PACKED_BYTES
} packed_kind;

/** The rows of words that start a stream of PACKED_BYTES. A sum is that of a column's weights less their zero point. */
enum {
    BYTES_SCALES,
    BYTES_ZERO_POINTS,
    BYTES_SUMS,
    BYTES_HEADER_ROWS
};

/** The deepest product of bytes whose sums are sure to fit 32 bits. */
#define DEEPEST_BYTE_PRODUCT 32768

typedef enum product_activation {
    PRODUCT_SILU,
    PRODUCT_GELU,
    /** GELU's approximation by a hyperbolic tangent. */
    PRODUCT_TANH_GELU,
    /** x * sigmoid(1.702 x), as CLIP has it. */
    PRODUCT_QUICK_GELU,
    PRODUCT_RELU
} product_activation;

typedef struct packed_format {
    /** Of the result. */
    size_t columns;
    size_t depth;
    packed_kind kind;

    /* The rest is for PACKED_BLOCKS. */
    /** 4 or 8. */
    size_t bits;
    /** 16 or 32. */
    size_t run_depth;
    /** Otherwise each is the middle of the weights' range. */
    bool has_zero_points;
    /** The scales are bfloat16, which holds those of a bfloat16 checkpoint exactly. */
    bool has_narrow_scales;
    /** A panel has 16 columns of a gate and then 16 of another matrix, and the result is f(gate) * other. */
    bool is_gated;
} packed_format;

static inline size_t packed_runs(const packed_format *format) {
    return (format->depth + format->run_depth - 1) / format->run_depth;
}

static inline size_t packed_scales_offset(const packed_format *format) {
    return PANEL_COLUMNS * format->run_depth * format->bits / 8;
}

static inline size_t packed_zero_points_offset(const packed_format *format) {
    return packed_scales_offset(format) +
           PANEL_COLUMNS * (format->has_narrow_scales ? sizeof(uint16_t) : sizeof(float));
}

static inline size_t packed_run_size(const packed_format *format) {
    return packed_zero_points_offset(format) + (format->has_zero_points ? PANEL_COLUMNS : 0);
}

/** The bit at which the weight for a depth starts, within its word. Nibbles take turns between the first and the last
 * four depths, so that either half of each byte gives four depths in order. */
static inline unsigned packed_shift(size_t depth, size_t bits) {
    return (unsigned)(depth % 4 * 8 + (bits == 4 ? depth % 8 / 4 * 4 : 0));
}

/** How many columns of the result a panel gives. */
static inline size_t packed_panel_width(const packed_format *format) {
    return PANEL_COLUMNS >> format->is_gated;
}

static inline size_t packed_panels(const packed_format *format) {
    return (format->columns + packed_panel_width(format) - 1) / packed_panel_width(format);
}

/** The bytes of one column in a row of a stream, unless that is of blocks. */
static inline size_t packed_word_size(packed_kind kind) {
    return kind == PACKED_FLOAT16 || kind == PACKED_BFLOAT16 ? sizeof(uint16_t) : sizeof(uint32_t);
}

static inline size_t packed_panel_size(const packed_format *format) {
    if (format->kind == PACKED_BLOCKS)
        return packed_runs(format) * packed_run_size(format);
    size_t rows = format->kind == PACKED_BYTES ? BYTES_HEADER_ROWS + (format->depth + 3) / 4 : format->depth;
    return rows * PANEL_COLUMNS * packed_word_size(format->kind);
}

static inline size_t packed_size(const packed_format *format) {
    return packed_panels(format) * packed_panel_size(format);
}

/** A matrix as MatMulNBits stores it: column by column, in whole blocks, with the low nibble first. */
typedef struct block_matrix {
    /** A multiple of the run's depth. */
    size_t block_size;
    const uint8_t *weights;
    const float *scales;
    /** Of the weights' width. Each column's start at a new byte. NULL unless the format has zero points. */
    const uint8_t *zero_points;
} block_matrix;

bool scales_fit_narrow(const float *scales, size_t count);

/** `matrices` has one, or the gate and the other. `packed` has packed_size bytes, and starts out zeroed. */
void matmul_pack(const packed_format *format, const block_matrix *matrices, uint8_t *packed);

/** A matrix of any other kind, as a model stores it. */
typedef struct dense_matrix {
    const void *weights;
    /** It is [columns, depth], and not [depth, columns]. */
    bool is_transposed;
    /* The rest is for PACKED_BYTES. Each list has one item, or one for each column; the zero points may have none. */
    bool is_signed;
    const float *scales;
    size_t scale_count;
    const uint8_t *zero_points;
    size_t zero_point_count;
} dense_matrix;

/** `packed` is as for matmul_pack. */
void matmul_pack_dense(const packed_format *format, const dense_matrix *matrix, uint8_t *packed);

/** Halves packed float32 in place and changes the format's kind, if either 16-bit type holds every weight exactly. */
void matmul_narrow(packed_format *format, uint8_t *packed);

/** Gives the `depth` weights of one column as floats. The format is not of bytes and not gated. Float16 is finite. */
void matmul_unpack_column(const packed_format *format, const uint8_t *packed, size_t column, float *out_weights);

/** Adds input x down x up to a product, in floats, as a LoRA adapter does. A rank of 0 adds nothing. */
typedef struct low_rank_branch {
    size_t rank;
    /** [depth, rank] */
    const float *down;
    /** [rank, columns] */
    const float *up;
    /** Room for [rows, rank]. */
    float *reduced;
} low_rank_branch;

typedef struct matmul_call {
    const struct matmul_variant *variant;
    packed_format format;
    /** For blocks: the input is rounded to int8, with a scale for each run. Either way, an infinity may make its row
     * NaN. */
    bool rounds_input;
    /** Of a gate; or with `is_activated`, of the whole sum before the addend. */
    product_activation activation;
    bool is_activated;
    /** For PACKED_BYTES, from matmul_settle_range. */
    float input_scale;
    int32_t input_zero_point;
    size_t rows;
    /** [rows, depth] */
    const float *input;
    const uint8_t *weights;
    /** [columns], or NULL. This, the branch and the addend are added after any gate. */
    const float *bias;
    low_rank_branch branch;
    /** [rows, columns], or NULL. */
    const float *addend;
    /** [rows, columns] */
    float *output;
    /** Of matmul_scratch_size bytes, aligned for floats. */
    void *scratch;
} matmul_call;

/** The fastest that this CPU has. */
const struct matmul_variant *matmul_best_variant(void);
/** Whether this CPU has a variant other than plain C, which is slower than a vendor's kernels. It ignores the cap on
 * the instruction set, so that what is compiled does not depend on that. */
bool matmul_is_fast(void);

size_t matmul_scratch_size(const matmul_call *call);

enum {
    /** Task i prepares this many rows from the i-th multiple on, and reads no others. Every variant's tile divides it.
     */
    ROWS_PREPARED_TOGETHER = 12
};

/* A product is two rounds of tasks: preparing the input, and multiplying. The tasks of one round may run at once, on
 * any threads, and the result does not depend on how they are shared out. A task takes about 60 KiB of stack. */
size_t matmul_prepare_task_count(const matmul_call *call);
/** PACKED_BYTES has an earlier round, of as many tasks as preparing has, and then one call that sums it up. */
void matmul_measure(const matmul_call *call, size_t task);
void matmul_settle_range(matmul_call *call);
/** False if preparing would do nothing. */
bool matmul_needs_preparing(const matmul_call *call);
void matmul_prepare(const matmul_call *call, size_t task);
size_t matmul_task_count(const matmul_call *call);
void matmul_multiply(const matmul_call *call, size_t task);

#endif
