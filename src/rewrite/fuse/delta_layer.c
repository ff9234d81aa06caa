/* The pass that makes one operator of a Qwen3.5 layer, as onnxruntime-genai's builder writes it:
 *
 *     Transpose > CausalConvWithState > Transpose > Split > q: Reshape, LpNormalization, Reshape, Mul
 *                                                         > k: Reshape, LpNormalization, Reshape
 *     LinearAttentionGate                                 > v
 *                                      all into LinearAttention > GatedRMSNorm
 *
 * It is matched backwards from the norm. Every value in between must have no other use.
 */
#include "rewrite/fuse/linear_attention.h"

#include "base/checked.h"
#include "formats/own_operators.h"
#include "kernels/gating/gating.h"

#include <math.h>
#include <string.h>

static const char microsoft[] = "com.microsoft";
static const char *const no_attributes[] = {NULL};

enum {
    MOST_NODES = 16
};

typedef struct layer {
    const editor *edit;
    const Onnx__Node *nodes[MOST_NODES];
    size_t node_count;
    const Onnx__Node *norm;
    const Onnx__Node *recurrence;
    const Onnx__Node *gates;
    const Onnx__Node *convolution;
    const char *mixed;
    linear_attention attention;
    int64_t key_size;
    double query_scale;
} layer;

/* The node that makes `value` as its output `slot`, if it is of this kind and the value has no other use. */
static const Onnx__Node *maker(layer *match, const char *value, size_t slot, const char *domain, const char *op_type,
                               const char *const *attributes) {
    const onnx_link *link = onnx_producer(&match->edit->index, value);
    if (!link || link->slot != slot || !onnx_sole_use(&match->edit->index, value) ||
        !onnx_node_is(link->node, domain, op_type) ||
        (attributes && !onnx_attributes_are_known(link->node, attributes)))
        return NULL;
    for (size_t i = 0; i < match->node_count; i++)
        if (match->nodes[i] == link->node)
            return link->node;
    return match->nodes[match->node_count++] = link->node;
}

static const char *before_transpose(layer *match, const char *value) {
    static const int64_t swap[] = {0, 2, 1};
    const Onnx__Node *node = maker(match, value, 0, "", "Transpose", (const char *const[]){"perm", NULL});
    const Onnx__Attribute *order = node ? onnx_attribute(node, "perm") : NULL;
    return order && order->n_ints == COUNT_OF(swap) && memcmp(order->ints, swap, sizeof swap) == 0 ? onnx_input(node, 0)
                                                                                                   : "";
}

/* Walks back over the L2 norm of each head, and gives the value before it; "" if it is not there. */
static const char *before_norm(layer *match, const char *value) {
    const Onnx__Node *merge = maker(match, value, 0, "", "Reshape", no_attributes);
    const Onnx__Node *norm =
        merge ? maker(match, onnx_input(merge, 0), 0, "", "LpNormalization", (const char *const[]){"axis", "p", NULL})
              : NULL;
    const Onnx__Node *split = norm ? maker(match, onnx_input(norm, 0), 0, "", "Reshape", no_attributes) : NULL;
    double merged[3];
    double heads[4];
    if (!split || !editor_constant(match->edit, onnx_input(merge, 1), 3, merged) ||
        !editor_constant(match->edit, onnx_input(split, 1), 4, heads))
        return "";
    int64_t axis = onnx_int_attribute(norm, "axis", -1);
    bool per_head = (axis == -1 || axis == 3) && onnx_int_attribute(norm, "p", 2) == 2 && heads[0] == 0 &&
                    heads[1] == 0 && heads[2] == (double)match->attention.query_heads && heads[3] > 0 &&
                    heads[3] < INT32_MAX && merged[0] == 0 && merged[1] == 0 && merged[2] == heads[2] * heads[3];
    if (!per_head || (match->key_size && match->key_size != (int64_t)heads[3]))
        return "";
    match->key_size = (int64_t)heads[3];
    return onnx_input(split, 0);
}

/* Gives the Split that makes q, k and v, in that order. */
static const Onnx__Node *match_heads(layer *match) {
    static const char *const known[] = {"axis", NULL};
    const Onnx__Node *scaling = maker(match, onnx_input(match->recurrence, LINEAR_QUERY), 0, "", "Mul", no_attributes);
    if (!scaling || !editor_constant(match->edit, onnx_input(scaling, 1), 1, &match->query_scale) ||
        !isnormal(match->query_scale))
        return NULL;
    const Onnx__Node *split = maker(match, before_norm(match, onnx_input(scaling, 0)), 0, "", "Split", known);
    double sizes[3];
    if (!split ||
        split != maker(match, before_norm(match, onnx_input(match->recurrence, LINEAR_KEY)), 1, "", "Split", known) ||
        split != maker(match, onnx_input(match->recurrence, LINEAR_VALUE), 2, "", "Split", known) ||
        split->n_output != 3 || !editor_constant(match->edit, onnx_input(split, 1), 3, sizes))
        return NULL;
    int64_t axis = onnx_int_attribute(split, "axis", 0);
    const Onnx__Tensor *weights = onnx_constant(&match->edit->index, onnx_input(match->norm, 1));
    bool norm_is_per_head =
        weights && weights->n_dims == 1 && (double)weights->dims[0] * (double)match->attention.value_heads == sizes[2];
    return (axis == -1 || axis == 2) && sizes[0] == sizes[1] &&
                   sizes[0] == (double)match->attention.query_heads * (double)match->key_size && norm_is_per_head
               ? split
               : NULL;
}

static bool is_silu(const Onnx__Node *node, const char *otherwise) {
    return onnx_text_attribute_is(node, "activation", "silu", otherwise) ||
           onnx_text_attribute_is(node, "activation", "swish", otherwise);
}

static bool match_convolution(layer *match, const char *value) {
    const Onnx__Node *node = maker(match, before_transpose(match, value), 0, microsoft, "CausalConvWithState",
                                   (const char *const[]){"ndim", "activation", "dilation", NULL});
    const Onnx__Tensor *weights = node ? onnx_constant(&match->edit->index, onnx_input(node, 1)) : NULL;
    if (!weights || weights->n_dims != 3 || weights->dims[2] > CONVOLUTION_MOST_WIDTH || !is_silu(node, "none") ||
        onnx_int_attribute(node, "ndim", 1) != 1 || onnx_int_attribute(node, "dilation", 1) != 1 || node->n_input > 4 ||
        node->n_output != 2 || !onnx_output(node, 1)[0])
        return false;
    match->convolution = node;
    match->mixed = before_transpose(match, onnx_input(node, 0));
    return match->mixed[0] && editor_is_float32(match->edit, node);
}

/* The new operator takes the place of the norm, so nothing before that may need the states that it makes. */
static bool is_unused_before_norm(const layer *match, const char *value) {
    size_t count;
    const onnx_link *uses = onnx_uses(&match->edit->index, value, &count);
    for (size_t i = 0; i < count; i++) {
        size_t position = uses[i].node ? editor_position(match->edit, uses[i].node) : 0;
        if (uses[i].node && (position == SIZE_MAX || position <= editor_position(match->edit, match->norm)))
            return false;
    }
    return value[0];
}

static bool match_layer(layer *match) {
    const Onnx__Node *norm = match->norm;
    if (!onnx_node_is(norm, microsoft, "GatedRMSNorm") ||
        !onnx_attributes_are_known(norm, (const char *const[]){"epsilon", "activation", NULL}) ||
        !is_silu(norm, "silu") || !editor_is_float32(match->edit, norm))
        return false;
    match->recurrence = maker(match, onnx_input(norm, 0), 0, microsoft, "LinearAttention", NULL);
    if (!linear_attention_read(match->edit, match->recurrence, &match->attention) ||
        match->attention.value_heads % match->attention.query_heads)
        return false;
    match->gates =
        maker(match, onnx_input(match->recurrence, LINEAR_DECAY), 0, microsoft, "LinearAttentionGate", no_attributes);
    if (!match->gates || match->gates != maker(match, onnx_input(match->recurrence, LINEAR_BETA), 1, microsoft,
                                               "LinearAttentionGate", no_attributes))
        return false;
    const Onnx__Node *split = match_heads(match);
    return split && match_convolution(match, onnx_input(split, 0)) &&
           is_unused_before_norm(match, onnx_output(match->convolution, 1)) &&
           is_unused_before_norm(match, onnx_output(match->recurrence, 1));
}

static void replace_layer(editor *edit, const layer *match) {
    /* The vendor folds this into the weights. */
    const char *stored = onnx_input(match->convolution, 1);
    const char *weights = editor_new_name(edit, stored);
    editor_set_ints(edit, editor_insert(edit, match->norm, "", "Transpose", &stored, 1, &weights, 1), "perm",
                    (const int64_t[]){2, 1, 0}, 3);
    const char *inputs[LAYER_INPUTS] = {
        [LAYER_MIXED] = match->mixed,
        [LAYER_CONV_WEIGHTS] = weights,
        [LAYER_CONV_BIAS] = onnx_input(match->convolution, 2),
        [LAYER_PAST_CONV] = onnx_input(match->convolution, 3),
        [LAYER_A] = onnx_input(match->gates, 0),
        [LAYER_B] = onnx_input(match->gates, 3),
        [LAYER_DT_BIAS] = onnx_input(match->gates, 1),
        [LAYER_DECAY_SCALE] = onnx_input(match->gates, 2),
        [LAYER_PAST_STATE] = onnx_input(match->recurrence, LINEAR_PAST),
        [LAYER_GATE] = onnx_input(match->norm, 2),
        [LAYER_NORM_WEIGHTS] = onnx_input(match->norm, 1),
    };
    const char *outputs[LAYER_OUTPUTS] = {onnx_output(match->norm, 0), onnx_output(match->convolution, 1),
                                          onnx_output(match->recurrence, 1)};
    Onnx__Node *own =
        editor_insert(edit, match->norm, OWN_DOMAIN, OWN_DELTA_LAYER, inputs, LAYER_INPUTS, outputs, LAYER_OUTPUTS);
    double scale = match->attention.scale != 0 ? match->attention.scale : 1 / sqrt((double)match->key_size);
    editor_set_int(edit, own, "key_heads", match->attention.query_heads);
    editor_set_int(edit, own, "value_heads", match->attention.value_heads);
    editor_set_int(edit, own, "key_size", match->key_size);
    editor_set_float(edit, own, "scale", (float)(scale * match->query_scale));
    editor_set_float(edit, own, "epsilon", onnx_float_attribute(match->norm, "epsilon", 1e-5F));
    editor_remove(edit, match->norm);
    for (size_t i = 0; i < match->node_count; i++)
        editor_remove(edit, match->nodes[i]);
}

rabbet_status fuse_delta_layers(editor *edit, rabbet_error *error) {
    (void)error;
    for (size_t i = 0; i < edit->graph->n_node; i++) {
        layer match = {.edit = edit, .norm = edit->graph->node[i]};
        if (match_layer(&match))
            replace_layer(edit, &match);
    }
    return RABBET_OK;
}
