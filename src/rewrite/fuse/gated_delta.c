/* Handing Gated DeltaNet to rabbet's kernel: a whole layer where it can be, and otherwise the recurrence alone. */
#include "kernels/gating/gating.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "rewrite/passes.h"

#include <math.h>

#define MICROSOFT ONNX_MICROSOFT "."
#define RECURRENCE_INPUTS "query key value past_state? decay beta"
#define RECURRENCE_ATTRIBUTES "q_num_heads=* kv_num_heads=* scale=* chunk_size=*"

enum {
    /** The opsets in which ONNX's own LinearAttention is known to mean what the kernel computes. */
    FIRST_OPSET = 27,
    LAST_OPSET = 29
};

static const char not_float32[] = "it is not known to be in float32";

static const onnx_step linear_attention_steps[] = {
    {"y present_state", MICROSOFT "LinearAttention", RECURRENCE_INPUTS, RECURRENCE_ATTRIBUTES},
    {"y present_state", "LinearAttention", RECURRENCE_INPUTS, RECURRENCE_ATTRIBUTES " v_num_heads=*"},
    {0},
};

static const char *replace_linear_attention(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    if (!node)
        return "it has no output";
    bool is_standard = !node->domain[0];
    int64_t query_heads = onnx_int(node, "q_num_heads", 0);
    int64_t kv_heads = onnx_int(node, "kv_num_heads", 0);
    int64_t own_value_heads = onnx_int(node, "v_num_heads", 0);
    int64_t value_heads = own_value_heads ? own_value_heads : kv_heads;
    if (is_standard && (model->opset < FIRST_OPSET || model->opset > LAST_OPSET))
        return "its opset is not one that rabbet knows";
    /* Only com.microsoft's lets value heads share a query without saying so. */
    if (query_heads <= 0 || value_heads <= 0 ||
        (own_value_heads && (query_heads != kv_heads || value_heads % kv_heads)) ||
        (query_heads % value_heads && ((is_standard && !own_value_heads) || value_heads % query_heads)))
        return "its head counts do not divide one another";
    if (!is_float32(node))
        return not_float32;
    onnx_node *own = onnx_replace_with(model, match, OWN_DOMAIN, "LinearAttention", node->inputs, node->input_count);
    onnx_set_int(model, own, "query_heads", query_heads);
    onnx_set_int(model, own, "value_heads", value_heads);
    onnx_set_float(model, own, "scale", onnx_float(node, "scale", 0));
    return NULL;
}

const onnx_pattern linear_attention_pattern = {"LinearAttention", linear_attention_steps, "y present_state",
                                               replace_linear_attention};

/* A node that captures each token's update, for speculative decoding, has further inputs and stays with the vendor. */
static const onnx_step delta_net_steps[] = {
    {"y final_state", MICROSOFT "GatedDeltaNet", "query key? value? offsets? decay beta past_state? a_log? dt_bias?",
     "chunk_size=* scale=* qk_l2_norm=* gate_lower_bound=* beta_activation=none|sigmoid "
     "gate_activation=none|softplus|qwen|sigmoid|kda"},
    {0},
};

static const char *replace_delta_net(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    bool softplus_gate =
        onnx_text_is(node, "gate_activation", "softplus") || onnx_text_is(node, "gate_activation", "qwen");
    bool sigmoid_gate =
        onnx_text_is(node, "gate_activation", "sigmoid") || onnx_text_is(node, "gate_activation", "kda");
    if (!node || !onnx_bound(match, "key") != !onnx_bound(match, "value") ||
        ((softplus_gate || sigmoid_gate) && !(onnx_bound(match, "a_log") && onnx_bound(match, "dt_bias"))))
        return "it lacks an input or an output that it needs";
    if (!is_float32(node))
        return not_float32;
    onnx_node *own = onnx_replace_with(model, match, OWN_DOMAIN, "GatedDeltaNet", node->inputs, node->input_count);
    onnx_set_int(model, own, "softplus_gate", softplus_gate);
    onnx_set_int(model, own, "sigmoid_gate", sigmoid_gate);
    onnx_set_int(model, own, "sigmoid_beta", onnx_text_is(node, "beta_activation", "sigmoid"));
    onnx_set_int(model, own, "normalize", onnx_int(node, "qk_l2_norm", 0) != 0);
    onnx_set_float(model, own, "scale", onnx_float(node, "scale", 0));
    onnx_set_float(model, own, "lower_bound", onnx_float(node, "gate_lower_bound", -5));
    return NULL;
}

const onnx_pattern delta_net_pattern = {"GatedDeltaNet", delta_net_steps, "y final_state", replace_delta_net};

/* A Qwen3.5 layer between its projections, as onnxruntime-genai's builder writes it. */
static const onnx_step layer_steps[] = {
    {"y", MICROSOFT "GatedRMSNorm", "attended #norm_weights gate", "epsilon=* activation=silu|swish"},
    {"attended present_state", MICROSOFT "LinearAttention", RECURRENCE_INPUTS, RECURRENCE_ATTRIBUTES},
    {"decay beta", MICROSOFT "LinearAttentionGate", .inputs = "a dt_bias decay_scale b"},
    {"query", "Mul", .inputs = "unit_query #query_scale"},
    {"unit_query", "Reshape", .inputs = "unit_query_heads #query_shape"},
    {"unit_query_heads", "LpNormalization", "query_heads", "axis=-1|3"},
    {"query_heads", "Reshape", .inputs = "raw_query #query_heads_shape"},
    {"key", "Reshape", .inputs = "unit_key_heads #key_shape"},
    {"unit_key_heads", "LpNormalization", "key_heads", "axis=-1|3"},
    {"key_heads", "Reshape", .inputs = "raw_key #key_heads_shape"},
    {"raw_query raw_key value", "Split", "convolved #sizes", "axis=-1|2"},
    {"convolved", "Transpose", "convolved_channels", "perm=0,2,1"},
    {"convolved_channels present_conv", MICROSOFT "CausalConvWithState", "channels #conv_weights conv_bias? past_conv?",
     "activation=silu|swish"},
    {"channels", "Transpose", "mixed", "perm=0,2,1"},
    {0},
};

static bool holds(const onnx_value *constant, const int64_t *expected, size_t count) {
    int64_t found[ONNX_MOST_AXES];
    size_t found_count;
    return onnx_read_integers(constant, ONNX_MOST_AXES, found, &found_count) &&
           shapes_equal(found_count, found, count, expected);
}

static const char *replace_layer(onnx_model *model, const onnx_match *match) {
    const onnx_node *norm = onnx_bound_node(match, "y");
    const onnx_node *recurrence = onnx_bound_node(match, "attended");
    onnx_value *weights = onnx_bound(match, "conv_weights");
    onnx_value *norm_weights = onnx_bound(match, "norm_weights");
    int64_t key_heads = onnx_int(recurrence, "q_num_heads", 0);
    int64_t value_heads = onnx_int(recurrence, "kv_num_heads", 0);
    int64_t key_size = onnx_shape_at(&onnx_bound(match, "key_heads")->shape, 3).size;
    int64_t value_size = onnx_shape_count(&norm_weights->shape);
    if (!norm || norm_weights->shape.rank != 1 || own_check_count("", key_heads, NULL) ||
        own_check_count("", value_heads, NULL) || own_check_count("", key_size, NULL) ||
        own_check_count("", value_size, NULL) || value_heads % key_heads)
        return "its head counts and sizes do not fit one another";
    const int64_t by_head[] = {0, 0, key_heads, key_size};
    const int64_t joined[] = {0, 0, key_heads * key_size};
    if (!holds(onnx_bound(match, "query_heads_shape"), by_head, 4) ||
        !holds(onnx_bound(match, "query_shape"), joined, 3) ||
        !holds(onnx_bound(match, "key_heads_shape"), by_head, 4) || !holds(onnx_bound(match, "key_shape"), joined, 3) ||
        !holds(onnx_bound(match, "sizes"), (int64_t[]){joined[2], joined[2], value_heads * value_size}, 3))
        return "its norms are not over the heads of the recurrence";
    double query_scale;
    if (!onnx_read_scalar(onnx_bound(match, "query_scale"), &query_scale) || !isnormal(query_scale))
        return "the query's scale is not one number";
    if (weights->shape.rank != 3 || size_of(weights, 2) > CONVOLUTION_MOST_WIDTH)
        return "its convolution is wider than the kernel takes";
    if (!is_float32(norm) || !is_float32(recurrence) || !is_float32(onnx_bound_node(match, "convolved_channels")))
        return not_float32;

    /* The vendor folds this into the weights. */
    weights = emit_transpose(model, weights, (const int64_t[]){2, 1, 0});
    onnx_node *own =
        onnx_replace_with(model, match, OWN_DOMAIN, "GatedDeltaLayer",
                          ONNX_VALUES(onnx_bound(match, "mixed"), weights, onnx_bound(match, "conv_bias"),
                                      onnx_bound(match, "past_conv"), onnx_bound(match, "a"), onnx_bound(match, "b"),
                                      onnx_bound(match, "dt_bias"), onnx_bound(match, "decay_scale"),
                                      onnx_bound(match, "past_state"), onnx_bound(match, "gate"), norm_weights));
    double scale = onnx_float(recurrence, "scale", 0);
    onnx_set_int(model, own, "key_heads", key_heads);
    onnx_set_int(model, own, "value_heads", value_heads);
    onnx_set_int(model, own, "key_size", key_size);
    onnx_set_float(model, own, "scale", query_scale * (scale != 0 ? scale : 1 / sqrt((double)key_size)));
    onnx_set_float(model, own, "epsilon", onnx_float(norm, "epsilon", 1e-5F));
    return NULL;
}

const onnx_pattern delta_layer_pattern = {"a Gated DeltaNet layer", layer_steps, "y present_conv present_state",
                                          replace_layer};
