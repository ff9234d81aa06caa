/* Picking a variant for products, and cutting a product into tasks. */
#include "kernels/matmul/variants.h"

#include <math.h>
#include <string.h>

enum {
    /** A task of few rows streams about this much, which is worth the cost of handing it out. */
    BYTES_IN_A_TASK = 48 << 10
};

const matmul_variant *const matmul_variants[] = {
#if defined(__x86_64__)
    &matmul_avx512_vnni,
#ifdef TARGET_AVX_VNNI
    &matmul_avx_vnni,
#endif
    &matmul_avx2,
#elif defined(__aarch64__)
    &matmul_neon_i8mm, &matmul_neon_dot,
#endif
    &matmul_plain,       NULL,
};

const matmul_variant *matmul_best_variant(void) {
    const matmul_variant *const *variant = matmul_variants;
    while (variant[1] && !isa_available((*variant)->isa))
        variant++;
    return *variant;
}

bool matmul_is_fast(void) {
    return isa_supported(ISA_AVX2) || isa_supported(ISA_NEON_DOT);
}

size_t matmul_scratch_size(const matmul_call *call) {
    if (call->format.kind != PACKED_BLOCKS)
        return call->format.kind == PACKED_BYTES ? call->rows * quantized_row_words(&call->format) * sizeof(int32_t)
                                                 : 0;
    size_t runs = packed_runs(&call->format);
    if (call->rows <= MOST_STREAMED_ROWS)
        return call->rows * runs * sizeof(shifted_run);
    return round_up(call->rows, ROWS_PREPARED_TOGETHER) *
           (call->rounds_input ? runs * sizeof(rounded_run)
                               : round_up(call->format.depth, SLICE_DEPTH) * sizeof(float));
}

size_t matmul_prepare_task_count(const matmul_call *call) {
    return divide_up(call->rows, ROWS_PREPARED_TOGETHER);
}

/* A task leaves its range where its first row will be. */
void matmul_measure(const matmul_call *call, size_t task) {
    size_t first = task * ROWS_PREPARED_TOGETHER;
    size_t count = size_min(ROWS_PREPARED_TOGETHER, call->rows - first) * call->format.depth;
    float range[2];
    call->variant->find_range(call->input + first * call->format.depth, count, range);
    memcpy(quantized_row(call, first), range, sizeof range);
}

void matmul_settle_range(matmul_call *call) {
    float lowest = 0;
    float highest = 0;
    for (size_t row = 0; row < call->rows; row += ROWS_PREPARED_TOGETHER) {
        float range[2];
        memcpy(range, quantized_row(call, row), sizeof range);
        lowest = fminf(lowest, range[0]);
        highest = fmaxf(highest, range[1]);
    }
    call->input_scale = lowest == highest ? 1 : (highest - lowest) / UINT8_MAX;
    call->input_zero_point = (int32_t)rintf(fminf(fmaxf(-lowest / call->input_scale, 0), UINT8_MAX));
}

bool matmul_needs_preparing(const matmul_call *call) {
    return call->branch.rank || call->format.kind == PACKED_BLOCKS || call->format.kind == PACKED_BYTES;
}

void matmul_prepare(const matmul_call *call, size_t task) {
    size_t first = task * ROWS_PREPARED_TOGETHER;
    call->variant->prepare(call, first, size_min(ROWS_PREPARED_TOGETHER, call->rows - first));
}

static size_t panels_in_a_task(const matmul_call *call) {
    size_t panel_size = packed_panel_size(&call->format);
    return call->rows <= MOST_STREAMED_ROWS ? divide_up(BYTES_IN_A_TASK, panel_size) : 1;
}

size_t matmul_task_count(const matmul_call *call) {
    return divide_up(call->rows, ROWS_IN_A_TASK) * divide_up(packed_panels(&call->format), panels_in_a_task(call));
}

/* Neighbouring tasks have the same rows, which thus stay in the cache while the weights pass by. */
void matmul_multiply(const matmul_call *call, size_t task) {
    size_t panels = packed_panels(&call->format);
    size_t step = panels_in_a_task(call);
    size_t first_row = task / divide_up(panels, step) * ROWS_IN_A_TASK;
    size_t first_panel = task % divide_up(panels, step) * step;
    for (size_t panel = first_panel; panel < size_min(first_panel + step, panels); panel++)
        call->variant->multiply(call, panel, first_row, size_min(ROWS_IN_A_TASK, call->rows - first_row));
}
