/* What ONNX Runtime's CPU kernels lack. Its reductions of integers go through doubles. */
#include "rewrite/workarounds/workarounds.h"
#include "backends/onnxruntime/onnxruntime.h"

#define UNSIGNED_TYPES (DTYPE_BIT(RABBET_UINT32) | DTYPE_BIT(RABBET_UINT64))
#define INTEGER_TYPES (BYTE_TYPES | WORD_TYPES | LONG_TYPES)

static const workaround_row rows[] = {
    {"ArgMax ArgMin ReduceMax ReduceMin", UNSIGNED_TYPES, compare_as_signed, ANY_NODE, 7},
    {"CumSum Trilu Where", UNSIGNED_TYPES, compute_as_signed, ANY_NODE, 9},
    {"Trilu", BYTE_TYPES, compute_as_signed, ANY_NODE, 14},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", UNSIGNED_TYPES, reduce_by_folding, ANY_NODE, 14},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", DTYPE_BIT(RABBET_INT64), reduce_by_folding, NODES_ON_DATA, 11},
    /* It has none for int64, and fails as it fuses the others with a Clip. */
    {"Relu", INTEGER_TYPES, relu_by_max, ANY_NODE, 14},
    {"Div", INTEGER_TYPES, hide_quotient, ANY_NODE, 12},
    {"Gelu Sigmoid", FLOAT_TYPES, activate_on_own_kernel, WEBNN_NODES, 7},
    {0},
};

const workaround_table ort_workarounds = {.rows = rows};
