/* The passes that rewrite.c runs. */
#ifndef RABBET_REWRITE_PASSES_H
#define RABBET_REWRITE_PASSES_H

#include "onnx/pattern.h"
#include "rewrite/rewrite.h"

/** Edits a model whose types have been inferred. The caller checks whether memory ran out. */
typedef rabbet_status rewrite_pass(onnx_model *model, const rewrite_settings *settings, rabbet_error *error);

rewrite_pass merge_adapter, graft_slots, expose_lora_inputs, apply_workarounds, keep_last_token, prune_before_head,
    widen_float16, take_norms, fuse_attention_nodes, fuse_plain_attention, grow_caches_in_place, pack_products,
    fuse_around_products;

extern const onnx_pattern delta_layer_pattern, linear_attention_pattern, delta_net_pattern, rms_norm_pattern,
    attention_pattern;

/** Whether each input is known to be float32, or int32 as lengths and offsets are. */
static inline bool is_float32(const onnx_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && onnx_dtype(node->inputs[i]) != RABBET_FLOAT32 &&
            onnx_dtype(node->inputs[i]) != RABBET_INT32)
            return false;
    return true;
}

#endif
