/* Having a float16 model compute in float32, as ONNX Runtime's CPU does, so that the other passes know its nodes.
 *
 * A widened node still gives its old results through casts, which fall out of use where the next node is widened too.
 * Weights are widened by a Cast, which a packed product sees through, so they stay float16 in memory.
 */
#include "onnx/emit.h"
#include "onnx/infer.h"
#include "rewrite/fuse/packer.h"
#include "rewrite/passes.h"

static bool has_float16_product(const onnx_model *model) {
    ONNX_EACH_NODE (node, model)
        if (onnx_is(node, "", "Gemm MatMul") && onnx_dtype(onnx_input(node, 1)) == RABBET_FLOAT16 &&
            is_worth_packing(node->inputs[1]) && stored_matrix(node->inputs[1], &(bool){false}))
            return true;
    return false;
}

static bool can_widen(const onnx_node *node) {
    bool is_known = onnx_is(node, "",
                            "Add Div Erf Gelu Gemm IsNaN LayerNormalization MatMul Mul Neg Pow ReduceMean Relu Reshape "
                            "Sigmoid SimplifiedLayerNormalization Softmax Split Sqrt Sub Tanh Transpose Where");
    bool has_float16 = false;
    for (size_t i = 0; is_known && i < node->input_count; i++) {
        /* An input whose type is unknown might be float16 too, and would stay so. */
        is_known = !node->inputs[i] || onnx_dtype(node->inputs[i]);
        has_float16 |= onnx_dtype(node->inputs[i]) == RABBET_FLOAT16;
    }
    return is_known && has_float16;
}

/* `wide` has the float32 twin of each value, by its id. */
static void widen(onnx_model *model, onnx_node *node, onnx_value **wide) {
    onnx_seek(model, node, node->origin);
    for (size_t i = 0; i < node->input_count; i++) {
        onnx_value *input = node->inputs[i];
        if (onnx_dtype(input) != RABBET_FLOAT16)
            continue;
        const onnx_node *maker = onnx_producer(wide[input->id]);
        if (!maker || !onnx_ancestor_in(maker->graph, node))
            wide[input->id] = emit_cast(model, input, RABBET_FLOAT32);
        onnx_set_input(model, node, i, wide[input->id]);
    }
    onnx_seek(model, node->next, node->origin);
    for (size_t i = 0; i < node->output_count && !model->exhausted; i++) {
        onnx_value *output = node->outputs[i];
        if (onnx_dtype(output) != RABBET_FLOAT16)
            continue;
        wide[output->id] = onnx_detach(model, output);
        wide[output->id]->type.dtype = RABBET_FLOAT32;
        onnx_redefine(model, output, emit_cast(model, wide[output->id], RABBET_FLOAT16));
    }
}

rabbet_status widen_float16(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)settings;
    (void)error;
    size_t count = model->values.count;
    onnx_value **wide = has_float16_product(model) ? onnx_array(model, count, sizeof(onnx_value *)) : NULL;
    if (!wide)
        return RABBET_OK;
    ONNX_EACH_NODE (node, model) {
        const onnx_value *input = onnx_input(node, 0);
        const onnx_value *twin = input && input->id < count ? wide[input->id] : NULL;
        /* These two can read the twin of a result, and need no other change. */
        if (onnx_is(node, "", "Cast Shape") && twin && twin->producer && !onnx_is(twin->producer, "", "Cast"))
            onnx_set_input(model, node, 0, wide[input->id]);
        else if (can_widen(node) && !model->exhausted)
            widen(model, node, wide);
    }
    onnx_remove_unused(model);
    return RABBET_OK;
}
