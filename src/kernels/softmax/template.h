/* The softmax kernels at any vector width. A variant's file defines LANES and TARGET, and then includes this. */
#ifndef RABBET_KERNELS_SOFTMAX_TEMPLATE_H
#define RABBET_KERNELS_SOFTMAX_TEMPLATE_H

#include "base/checked.h"
#include "kernels/softmax/softmax.h"
#include "kernels/vector.h"

#include <math.h>

enum {
    /** Running maxima that do not wait for each other. */
    CHAINS = 4
};

/* A last block that is short is copied, with logits after it that weigh nothing. */
TARGET static ALWAYS_INLINE const float *whole_block(const float *logits, size_t count, float *spare) {
    if (count >= SOFTMAX_BLOCK)
        return logits;
    for (size_t i = 0; i < SOFTMAX_BLOCK; i++)
        spare[i] = i < count ? logits[i] : -INFINITY;
    return spare;
}

TARGET static void find_maxima(const float *logits, size_t count, float *out_maxima) {
    float spare[SOFTMAX_BLOCK];
    for (size_t start = 0; start < count; start += SOFTMAX_BLOCK) {
        const float *block = whole_block(logits + start, count - start, spare);
        vector highest[CHAINS] = {splat(-INFINITY), splat(-INFINITY), splat(-INFINITY), splat(-INFINITY)};
        UNROLLED
        for (size_t i = 0; i < SOFTMAX_BLOCK / LANES; i++)
            highest[i % CHAINS] = higher(highest[i % CHAINS], load(block + i * LANES));
        vector all = higher(higher(highest[0], highest[1]), higher(highest[2], highest[3]));
        all = higher(all, SHUFFLE(all, all, IN_EACH_QUAD(2, 3, 0, 1)));
        all = higher(all, SHUFFLE(all, all, IN_EACH_QUAD(1, 0, 3, 2)));
        float maximum = all[0];
        UNROLLED
        for (size_t lane = 4; lane < LANES; lane += 4)
            maximum = all[lane] > maximum ? all[lane] : maximum;
        *out_maxima++ = maximum;
    }
}

TARGET static void find_masses(const float *logits, size_t count, const float *maxima, softmax_weights weights,
                               float *out_masses) {
    float spare[SOFTMAX_BLOCK];
    for (size_t index = 0, start = 0; start < count; index++, start += SOFTMAX_BLOCK) {
        out_masses[index] = 0;
        if (maxima[index] < weights.floor)
            continue;
        const float *block = whole_block(logits + start, count - start, spare);
        vector sum = {0};
        for (size_t i = 0; i < SOFTMAX_BLOCK; i += LANES) {
            vector x = load(block + i);
            sum += (vector)((vector_bits)exponential((x - weights.top) * weights.scale) &
                            (vector_bits)(x >= weights.floor));
        }
        out_masses[index] = sum_of(sum);
    }
}

#endif
