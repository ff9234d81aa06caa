/* The pass that hands com.microsoft's GatedDeltaNet to rabbet's kernel. */
#include "rewrite/editor.h"

#include "base/checked.h"
#include "formats/own_operators.h"

static const struct {
    const char *name;
    delta_gate gate;
} gates[] = {{"none", GATE_NONE},
             {"softplus", GATE_SOFTPLUS},
             {"qwen", GATE_SOFTPLUS},
             {"sigmoid", GATE_SIGMOID},
             {"kda", GATE_SIGMOID}};

static bool read_gate(const Onnx__Node *node, delta_gate *out_gate) {
    for (size_t i = 0; i < COUNT_OF(gates); i++) {
        *out_gate = gates[i].gate;
        if (onnx_text_attribute_is(node, "gate_activation", gates[i].name, "none"))
            return *out_gate == GATE_NONE || (onnx_input(node, NET_A_LOG)[0] && onnx_input(node, NET_BIAS)[0]);
    }
    return false;
}

/* Capturing each token's update, for speculative decoding, is left to the vendor. */
static bool is_understood(const editor *edit, const Onnx__Node *node) {
    static const char *const known[] = {"chunk_size", "beta_activation",  "gate_activation", "scale",
                                        "qk_l2_norm", "gate_lower_bound", "update_rule",     NULL};
    for (size_t slot = NET_INPUTS; slot < node->n_input; slot++)
        if (node->input[slot][0])
            return false;
    bool packed = !onnx_input(node, NET_KEY)[0];
    return onnx_attributes_are_known(node, known) &&
           onnx_text_attribute_is(node, "update_rule", "gated_delta", "gated_delta") &&
           onnx_input(node, NET_QUERY)[0] && packed == !onnx_input(node, NET_VALUE)[0] &&
           onnx_input(node, NET_DECAY)[0] && onnx_input(node, NET_BETA)[0] && onnx_output(node, 0)[0] &&
           !onnx_output(node, 2)[0] && node->n_output <= 3 && editor_is_float32(edit, node);
}

rabbet_status replace_delta_nets(editor *edit, rabbet_error *error) {
    (void)error;
    for (size_t i = 0; i < edit->graph->n_node; i++) {
        const Onnx__Node *node = edit->graph->node[i];
        delta_gate gate;
        bool sigmoid_beta = onnx_text_attribute_is(node, "beta_activation", "sigmoid", "none");
        if (!onnx_node_is(node, "com.microsoft", "GatedDeltaNet") || !is_understood(edit, node) ||
            !read_gate(node, &gate) ||
            !(sigmoid_beta || onnx_text_attribute_is(node, "beta_activation", "none", "none")))
            continue;
        const char *outputs[] = {onnx_output(node, 0),
                                 onnx_output(node, 1)[0] ? onnx_output(node, 1) : editor_new_name(edit, "state")};
        Onnx__Node *own = editor_insert(edit, node, OWN_DOMAIN, OWN_DELTA_NET, (const char *const *)node->input,
                                        size_min(node->n_input, NET_INPUTS), outputs, COUNT_OF(outputs));
        editor_set_int(edit, own, "gate", gate);
        editor_set_int(edit, own, "sigmoid_beta", sigmoid_beta);
        editor_set_int(edit, own, "normalize", onnx_int_attribute(node, "qk_l2_norm", 0) != 0);
        editor_set_float(edit, own, "scale", onnx_float_attribute(node, "scale", 0));
        editor_set_float(edit, own, "lower_bound", onnx_float_attribute(node, "gate_lower_bound", -5));
        editor_remove(edit, node);
    }
    return RABBET_OK;
}
