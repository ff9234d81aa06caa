/* Letting a session keep in place the cache that a decoder in plain operators grows with a Concat. */
#include "onnx/decoder.h"
#include "onnx/emit.h"
#include "onnx/operators/fused_attention.h"
#include "onnx/operators/operators.h"
#include "rewrite/passes.h"

static bool attends_to(const onnx_use *use) {
    return onnx_is(use->node, OWN_DOMAIN, "FusedAttention") &&
           (use->index == ATTENTION_KEY || use->index == ATTENTION_VALUE) &&
           onnx_int(use->node, ATTENTION_LAYOUTS[use->index], 0) == HEADS_FIRST;
}

/* A cache in place has gaps that its shape does not show, so only rabbet's operators may read its elements. */
static bool is_private(const onnx_node *concat) {
    size_t exits = 0;
    ONNX_EACH_USE (use, concat->inputs[0])
        if (use->node != concat && !onnx_is(use->node, "", "Shape") &&
            !(onnx_is(use->node, OWN_DOMAIN, "FusedAttention") && use->index >= ATTENTION_PAST_KEY))
            return false;
    ONNX_EACH_USE (use, concat->outputs[0]) {
        exits += onnx_is_exit(use->node);
        if (!onnx_is_exit(use->node) && !onnx_is(use->node, "", "Shape") && !attends_to(use))
            return false;
    }
    return exits == 1 && onnx_output_for(concat->outputs[0]);
}

rabbet_status grow_caches_in_place(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)settings;
    (void)error;
    ONNX_EACH_NODE (node, model) {
        onnx_value *past = onnx_input(node, 0);
        onnx_value *present = onnx_output(node, 0);
        if (!onnx_is(node, "", "Concat") || node->input_count != 2 || !present || onnx_dtype(past) != RABBET_FLOAT32 ||
            !node->inputs[1] || node->inputs[1] == past || onnx_find_input(model, onnx_name(past)) != past ||
            past->shape.rank != 4 || onnx_shape_axis(&past->shape, onnx_int(node, "axis", 0)) != 2 || !is_private(node))
            continue;
        bool is_attended = false;
        ONNX_EACH_USE (use, present)
            if (attends_to(use)) {
                onnx_set_input(model, use->node, ATTENTION_PAST_KEY + use->index - ATTENTION_KEY, past);
                is_attended = true;
            }
        if (!is_attended)
            continue;
        onnx_seek(model, node, node->origin);
        onnx_node *own = onnx_add_node(model, OWN_DOMAIN, "AppendToCache", node->inputs, 2);
        onnx_detach(model, present);
        onnx_add_output(model, own, present);
        onnx_remove(model, node);
    }
    return RABBET_OK;
}
