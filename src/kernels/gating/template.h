/* The gating kernels at any vector width. A variant's file defines LANES and TARGET, and then includes this. */
#ifndef RABBET_KERNELS_GATING_TEMPLATE_H
#define RABBET_KERNELS_GATING_TEMPLATE_H

#include "base/checked.h"
#include "kernels/gating/activations.h"
#include "kernels/gating/variants.h"

#include <math.h>
#include <string.h>

enum {
    /* Channels taken through all tokens together: few enough to stay in cache, and enough for the prefetcher. */
    BLOCK = 512,
    /* Qwen3.5's, which gets code of its own. */
    USUAL_WIDTH = 4,
};

/* The rows under the taps, oldest first. Each starts at a block's first channel. */
typedef struct window {
    const float *rows[CONVOLUTION_MOST_WIDTH];
} window;

static TARGET ALWAYS_INLINE void transpose_past(const float *restrict past, size_t count, size_t width,
                                                float (*restrict history)[BLOCK]) {
    for (size_t channel = 0; channel < count; channel++)
        for (size_t tap = 0; tap + 1 < width; tap++)
            history[tap][channel] = past[channel * (width - 1) + tap];
}

static TARGET ALWAYS_INLINE void write_present(const window *taps, size_t count, size_t width,
                                               float *restrict present) {
    for (size_t channel = 0; channel < count; channel++)
        for (size_t tap = 0; tap + 1 < width; tap++)
            present[channel * (width - 1) + tap] = taps->rows[tap][channel];
}

static TARGET ALWAYS_INLINE vector convolve_lanes(const causal_convolution *call, const window *taps, size_t width,
                                                  size_t first, size_t offset, size_t lanes) {
    vector sum = call->bias ? load_up_to(call->bias + first + offset, lanes) : (vector){0};
    for (size_t tap = 0; tap < width; tap++)
        sum += load_up_to(call->weights + tap * call->channels + first + offset, lanes) *
               load_up_to(taps->rows[tap] + offset, lanes);
    return silu(sum);
}

/* The past is copied before anything is written, which lets `present` be `past`. */
static TARGET ALWAYS_INLINE void convolve_block(const causal_convolution *call, size_t width, size_t first,
                                                size_t count) {
    _Alignas(vector) float history[CONVOLUTION_MOST_WIDTH - 1][BLOCK];
    if (call->past)
        transpose_past(call->past + first * (width - 1), count, width, history);
    else
        memset(history, 0, (width - 1) * sizeof *history);
    window taps = {0};
    for (size_t tap = 0; tap + 1 < width; tap++)
        taps.rows[tap] = history[tap];

    for (size_t token = 0; token < call->tokens; token++) {
        taps.rows[width - 1] = call->input + token * call->channels + first;
        float *output = call->output + token * call->channels + first;
        size_t offset = 0;
        for (; offset + LANES <= count; offset += LANES)
            store_up_to(output + offset, convolve_lanes(call, &taps, width, first, offset, LANES), LANES);
        if (offset < count)
            store_up_to(output + offset, convolve_lanes(call, &taps, width, first, offset, count - offset),
                        count - offset);
        for (size_t tap = 0; tap + 1 < width; tap++)
            taps.rows[tap] = taps.rows[tap + 1];
    }
    if (width > 1)
        write_present(&taps, count, width, call->present + first * (width - 1));
}

static TARGET void convolve(const causal_convolution *given, size_t first, size_t count) {
    /* No store can alias a copy, so its fields stay in registers. */
    const causal_convolution call = *given;
    for (size_t done = 0; done < count; done += BLOCK) {
        if (call.width == USUAL_WIDTH)
            convolve_block(&call, USUAL_WIDTH, first + done, size_min(BLOCK, count - done));
        else
            convolve_block(&call, call.width, first + done, size_min(BLOCK, count - done));
    }
}

static TARGET ALWAYS_INLINE float sum_squares(const float *x, size_t size) {
    vector sums = {0};
    size_t index = 0;
    for (; index + LANES <= size; index += LANES)
        sums += load_up_to(x + index, LANES) * load_up_to(x + index, LANES);
    if (index < size) {
        vector rest = load_up_to(x + index, size - index);
        sums += rest * rest;
    }
    return sum_of(sums);
}

static TARGET ALWAYS_INLINE void gate_lanes(float *x, const float *gate, const float *weight, float scale,
                                            size_t lanes) {
    store_up_to(x, load_up_to(x, lanes) * scale * (load_up_to(weight, lanes) * silu(load_up_to(gate, lanes))), lanes);
}

static TARGET void normalize_row(float *x, const float *gate, const float *weight, size_t size, float epsilon) {
    float scale = 1 / sqrtf(sum_squares(x, size) / (float)size + epsilon);
    size_t index = 0;
    for (; index + LANES <= size; index += LANES)
        gate_lanes(x + index, gate + index, weight + index, scale, LANES);
    if (index < size)
        gate_lanes(x + index, gate + index, weight + index, scale, size - index);
}

static TARGET float sum_elements(const float *x, size_t size) {
    vector sums = {0};
    for (size_t i = 0; i < size; i += LANES)
        sums += load_up_to(x + i, size - i);
    return sum_of(sums);
}

static TARGET void norm_of_sum(const norm_row *given) {
    const norm_row row = *given;
    for (size_t i = 0; row.residual && i < row.size; i += LANES)
        store_up_to(row.sums + i, load_up_to(row.input + i, row.size - i) + load_up_to(row.residual + i, row.size - i),
                    row.size - i);
    const float *x = row.residual ? row.sums : row.input;
    if (row.is_centred) {
        float mean = sum_elements(x, row.size) / (float)row.size;
        for (size_t i = 0; i < row.size; i += LANES)
            store_up_to(row.output + i, load_up_to(x + i, row.size - i) - mean, row.size - i);
        x = row.output;
    }
    float scale = 1 / sqrtf(sum_squares(x, row.size) / (float)row.size + row.epsilon);
    for (size_t i = 0, left = row.size; i < row.size; i += LANES, left -= LANES) {
        vector normed = load_up_to(x + i, left) * scale * load_up_to(row.weights + i, left);
        store_up_to(row.output + i, row.bias ? normed + load_up_to(row.bias + i, left) : normed, left);
    }
}

static TARGET ALWAYS_INLINE void activate_lanes(activation function, const float *x, float *y, size_t lanes) {
    store_up_to(y, function == ACTIVATION_GELU ? gelu(load_up_to(x, lanes)) : sigmoid(load_up_to(x, lanes)), lanes);
}

static TARGET void activate_all(activation function, const float *x, float *y, size_t count) {
    size_t index = 0;
    for (; index + LANES <= count; index += LANES)
        activate_lanes(function, x + index, y + index, LANES);
    if (index < count)
        activate_lanes(function, x + index, y + index, count - index);
}

#endif
