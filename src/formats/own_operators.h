/* The operators that rewrite passes put into a graph, and that a backend runs on rabbet's kernels. All are float32.
 *
 * A backend checks every shape at run time, since a pass knows few of them.
 */
#ifndef RABBET_FORMATS_OWN_OPERATORS_H
#define RABBET_FORMATS_OWN_OPERATORS_H

#define OWN_DOMAIN "rabbet"

/** Sigmoid, or GELU with the attribute gelu. */
#define OWN_ACTIVATION "Activation"

/** LinearAttention with the rule "gated_delta". Attributes: query_heads, value_heads, scale. */
#define OWN_LINEAR_ATTENTION "LinearAttention"
enum {
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_PAST,
    LINEAR_DECAY,
    LINEAR_BETA,
    LINEAR_INPUTS
};

/**
 * com.microsoft GatedDeltaNet with the rule "gated_delta", whose state is value-major. Attributes: scale, normalize,
 * sigmoid_beta, gate (a delta_gate), lower_bound.
 */
#define OWN_DELTA_NET "GatedDeltaNet"
enum {
    NET_QUERY,
    NET_KEY,
    NET_VALUE,
    NET_OFFSETS,
    NET_DECAY,
    NET_BETA,
    NET_PAST,
    NET_A_LOG,
    NET_BIAS,
    NET_INPUTS
};
typedef enum delta_gate {
    GATE_NONE,
    GATE_SOFTPLUS,
    GATE_SIGMOID
} delta_gate;

/**
 * Qwen3.5's layer between its projections: convolution with SiLU, L2 norms, gates, recurrence, gated RMS norm. The
 * convolution's weights are [width, 1, channels]. Attributes: key_heads, value_heads, key_size, scale, epsilon.
 */
#define OWN_DELTA_LAYER "GatedDeltaLayer"
enum {
    LAYER_MIXED,
    LAYER_CONV_WEIGHTS,
    LAYER_CONV_BIAS,
    LAYER_PAST_CONV,
    LAYER_A,
    LAYER_B,
    LAYER_DT_BIAS,
    LAYER_DECAY_SCALE,
    LAYER_PAST_STATE,
    LAYER_GATE,
    LAYER_NORM_WEIGHTS,
    LAYER_INPUTS
};
enum {
    LAYER_OUTPUT,
    LAYER_PRESENT_CONV,
    LAYER_PRESENT_STATE,
    LAYER_OUTPUTS
};

#endif
