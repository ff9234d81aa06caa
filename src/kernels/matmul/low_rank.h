/* The two thin products of a low-rank branch. A part of template.h. */
#ifndef RABBET_KERNELS_MATMUL_LOW_RANK_H
#define RABBET_KERNELS_MATMUL_LOW_RANK_H

#include "kernels/matmul/variants.h"
#include "kernels/vector.h"

enum {
    /** Enough sums at once to cover the latency of adding. */
    BRANCH_CHAINS = 8
};

/* A vector that is wider than the rank runs on into the next row of the matrix. Those lanes are not stored. */
TARGET static void reduce_row(const low_rank_branch *branch, size_t depth, const float *input, float *out) {
    size_t rank = branch->rank;
    for (size_t column = 0; column < rank; column += LANES) {
        const float *down = branch->down + column;
        size_t left = depth * rank - column;
        vector sums[BRANCH_CHAINS] = {0};
        size_t k = 0;
        for (; (k + BRANCH_CHAINS) * rank + LANES <= left; k += BRANCH_CHAINS) {
            UNROLLED
            for (size_t i = 0; i < BRANCH_CHAINS; i++)
                sums[i] += load(down + (k + i) * rank) * input[k + i];
        }
        vector total = {0};
        for (; k < depth; k++)
            total += load_up_to(down + k * rank, left - k * rank) * input[k];
        UNROLLED
        for (size_t i = 0; i < BRANCH_CHAINS; i++)
            total += sums[i];
        store_up_to(out + column, total, rank - column);
    }
}

/** What the branch adds to one row, in `width` columns from `column`. */
TARGET static ALWAYS_INLINE vector expand_row(const low_rank_branch *branch, size_t columns, size_t row, size_t column,
                                              size_t width) {
    const float *reduced = branch->reduced + row * branch->rank;
    const float *up = branch->up + column;
    vector even = {0};
    vector odd = {0};
    size_t i = 0;
    for (; i + 2 <= branch->rank; i += 2) {
        even += load_up_to(up + i * columns, width) * reduced[i];
        odd += load_up_to(up + (i + 1) * columns, width) * reduced[i + 1];
    }
    return i < branch->rank ? even + odd + load_up_to(up + i * columns, width) * reduced[i] : even + odd;
}

#endif
