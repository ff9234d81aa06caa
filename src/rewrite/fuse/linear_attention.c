/* The pass that hands LinearAttention, com.microsoft's or ONNX's own, to rabbet's kernel. */
#include "rewrite/fuse/linear_attention.h"

#include "base/checked.h"
#include "formats/own_operators.h"

enum {
    FIRST_ONNX_OPSET = 27,
    LAST_KNOWN_OPSET = 29
};

bool linear_attention_read(const editor *edit, const Onnx__Node *node, linear_attention *out) {
    static const char *const known[] = {"q_num_heads", "kv_num_heads", "v_num_heads", "scale",
                                        "update_rule", "chunk_size",   NULL};
    int64_t opset = editor_opset(edit, "");
    bool standard = onnx_node_is(node, "", "LinearAttention") && opset >= FIRST_ONNX_OPSET && opset <= LAST_KNOWN_OPSET;
    if (!standard && !onnx_node_is(node, "com.microsoft", "LinearAttention"))
        return false;
    int64_t kv_heads = onnx_int_attribute(node, "kv_num_heads", 0);
    int64_t value_heads = onnx_int_attribute(node, "v_num_heads", 0);
    *out = (linear_attention){onnx_int_attribute(node, "q_num_heads", 0), value_heads ? value_heads : kv_heads,
                              onnx_float_attribute(node, "scale", 0)};
    if (out->query_heads <= 0 || out->value_heads <= 0 ||
        (value_heads && (!standard || out->query_heads != kv_heads || value_heads % kv_heads)))
        return false;
    /* Only com.microsoft's lets value heads share a query without saying so. */
    bool grouped = out->query_heads % out->value_heads == 0 ||
                   ((value_heads || !standard) && out->value_heads % out->query_heads == 0);
    for (size_t slot = 0; slot < LINEAR_INPUTS; slot++)
        if (slot != LINEAR_PAST && !onnx_input(node, slot)[0])
            return false;
    return grouped && node->n_input == LINEAR_INPUTS && node->n_output <= 2 && onnx_output(node, 0)[0] &&
           onnx_attributes_are_known(node, known) &&
           onnx_text_attribute_is(node, "update_rule", "gated_delta", "gated_delta") && editor_is_float32(edit, node);
}

rabbet_status replace_linear_attention(editor *edit, rabbet_error *error) {
    (void)error;
    for (size_t i = 0; i < edit->graph->n_node; i++) {
        const Onnx__Node *node = edit->graph->node[i];
        linear_attention found;
        if (!linear_attention_read(edit, node, &found))
            continue;
        const char *outputs[] = {onnx_output(node, 0),
                                 onnx_output(node, 1)[0] ? onnx_output(node, 1) : editor_new_name(edit, "state")};
        Onnx__Node *own = editor_insert(edit, node, OWN_DOMAIN, OWN_LINEAR_ATTENTION, (const char *const *)node->input,
                                        LINEAR_INPUTS, outputs, COUNT_OF(outputs));
        editor_set_int(edit, own, "query_heads", found.query_heads);
        editor_set_int(edit, own, "value_heads", found.value_heads);
        editor_set_float(edit, own, "scale", found.scale);
        editor_remove(edit, node);
    }
    return RABBET_OK;
}
