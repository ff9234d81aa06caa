/* What ONNX Runtime's CPU kernels lack or get wrong. Its reductions of integers go through doubles. */
#include "rewrite/workarounds/workarounds.h"
#include "backends/onnxruntime/onnxruntime.h"

#define SEEN "1.32.0"
#define UNSIGNED_TYPES (DTYPE_BIT(RABBET_UINT32) | DTYPE_BIT(RABBET_UINT64))
#define INTEGER_TYPES (BYTE_TYPES | WORD_TYPES | LONG_TYPES)

static const workaround_row rows[] = {
    {"ArgMax ArgMin ReduceMax ReduceMin", UNSIGNED_TYPES, compare_as_signed, ANY_NODE, 7, SEEN},
    {"CumSum Trilu Where", UNSIGNED_TYPES, compute_as_signed, ANY_NODE, 9, SEEN},
    {"Trilu", BYTE_TYPES, compute_as_signed, ANY_NODE, 14, SEEN},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", UNSIGNED_TYPES, reduce_by_folding, ANY_NODE, 14, SEEN},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", DTYPE_BIT(RABBET_INT64), reduce_by_folding, NODES_ON_DATA, 11,
     SEEN},
    /* It has none for int64, and fails as it fuses the others with a Clip. */
    {"Relu", INTEGER_TYPES, relu_by_max, ANY_NODE, 14, SEEN},
    {"Div", INTEGER_TYPES, hide_quotient, ANY_NODE, 7, SEEN},
    {"Gelu Sigmoid", FLOAT_TYPES, activate_on_own_kernel, WEBNN_NODES, 7, SEEN},
    {"MatMulInteger QLinearConv QLinearMatMul", DTYPE_BIT(RABBET_UINT8), shift_weights_to_unsigned, SATURATING_NODES,
     10, SEEN},
    {"Expm1 GeGLU Log1p SwiGLU Swish", FLOAT_TYPES | DTYPE_BIT(RABBET_BFLOAT16) | DTYPE_BIT(RABBET_FLOAT64),
     activate_by_definition, ANY_NODE, 24, SEEN},
    {0},
};

static bool pads_a_dilated_window(const onnx_model *model, const onnx_node *node) {
    (void)model;
    return is_dilated(node) &&
           (onnx_text_is(node, "auto_pad", "SAME_UPPER") || onnx_text_is(node, "auto_pad", "SAME_LOWER"));
}

static bool shows_causal_scores(const onnx_model *model, const onnx_node *node) {
    (void)model;
    return onnx_output(node, 3) && onnx_int(node, "is_causal", 0) && onnx_int(node, "qk_matmul_output_mode", 0) == 2;
}

static bool takes_a_mean(const onnx_model *model, const onnx_node *node) {
    (void)model;
    return onnx_text_is(node, "reduction", "mean");
}

static const fault_row faults[] = {
    {"ScatterElements ScatterND", takes_a_mean, "ignores a reduction that it does not know", SEEN},
    {"AveragePool LpPool MaxPool", pads_a_dilated_window, "works out the padding without the dilation", SEEN},
    {"AveragePool", counts_dilated_overhang, "miscounts the padding of a dilated window", SEEN},
    {"Attention", shows_causal_scores, "gives hidden scores as the lowest float and not as minus infinity", SEEN},
    {0},
};

const workaround_table ort_workarounds = {.rows = rows, .faults = faults, .lacks_opset_29 = true};
