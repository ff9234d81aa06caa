/* Vector code between the products of a layer: activations, norms, and the convolution and gates of Qwen3.5.
 *
 * Nothing here allocates, and all of it is callable from any thread. Arrays need no padding, and no more alignment than
 * a float has. They must not overlap, except where a comment allows it.
 */
#ifndef RABBET_KERNELS_GATING_GATING_H
#define RABBET_KERNELS_GATING_GATING_H

#include <stdbool.h>
#include <stddef.h>

typedef enum activation {
    ACTIVATION_SIGMOID,
    ACTIVATION_GELU,
} activation;

/** A sigmoid is within 4e-7 of its value, down to 1e-36; a GELU within 4e-7 of x. `y` may be `x`. */
void activate(activation function, const float *x, float *y, size_t count);

#define CONVOLUTION_MOST_WIDTH 8

/** A causal depthwise convolution with SiLU, of one sequence, channels last. */
typedef struct causal_convolution {
    /** `width` is 1 to CONVOLUTION_MOST_WIDTH. */
    size_t tokens, channels, width;
    /** [tokens, channels] */
    const float *input;
    /** [width, channels], the oldest tap first. */
    const float *weights;
    /** [channels], or NULL. */
    const float *bias;
    /** [channels, width - 1], oldest first, as ONNX Runtime keeps it; NULL for zeros. */
    const float *past;
    /** The same shape, after the last token. It may be `past` itself. */
    float *present;
    /** [tokens, channels] */
    float *output;
} causal_convolution;

/** Does channels `first` to `first + count`, so that threads can share the work. */
void convolve_with_silu(const causal_convolution *call, size_t first, size_t count);

/** output = x / sqrt(mean(x^2) + epsilon) * weights + bias, where x is the input plus any residual. */
typedef struct norm_row {
    size_t size;
    const float *input;
    /** May be NULL. Otherwise x is stored in `sums`. */
    const float *residual;
    const float *weights;
    /** May be NULL. */
    const float *bias;
    /** The mean of x is taken off first, as in a layer norm. */
    bool is_centred;
    float epsilon;
    float *sums;
    float *output;
} norm_row;

void rms_norm(const norm_row *row);

/**
 * In place on `rows` rows of `size`, `stride` floats apart in both x and gate:
 * x = x / sqrt(mean(x^2) + epsilon) * weight * silu(gate). The squares are summed as floats.
 */
void gated_rms_norm(float *x, const float *gate, const float *weight, size_t rows, size_t size, size_t stride,
                    float epsilon);

/** For [tokens, heads]: decay = decay_scale[h] * softplus(a + bias[h]), beta = sigmoid(b). */
void compute_gates(const float *a, const float *b, const float *bias, const float *decay_scale, size_t tokens,
                   size_t heads, float *decay, float *beta);

#endif
