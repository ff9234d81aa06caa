/* What ONNX Runtime's CPU kernels lack. Its reductions of integers go through doubles. */
#include "rewrite/workarounds/gaps.h"
#include "backends/onnxruntime/onnxruntime.h"

#define UNSIGNED_TYPES (DTYPE_BIT(RABBET_UINT32) | DTYPE_BIT(RABBET_UINT64))
#define INTEGER_TYPES (BYTE_TYPES | WORD_TYPES | LONG_TYPES)

static const operator_gap rows[] = {
    {"ArgMax ArgMin ReduceMax ReduceMin", UNSIGNED_TYPES, remedy_in_order},
    {"CumSum Trilu Where", UNSIGNED_TYPES, remedy_as_signed},
    {"Trilu", BYTE_TYPES, remedy_as_signed},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", UNSIGNED_TYPES | DTYPE_BIT(RABBET_INT64), remedy_by_folding},
    /* It has none for int64, and fails as it fuses the others with a Clip. */
    {"Relu", INTEGER_TYPES, remedy_relu_by_max},
    {"Div", INTEGER_TYPES, remedy_hide_quotient},
    {"Gelu Sigmoid", FLOAT_TYPES, remedy_own_activation},
    {0},
};

const vendor_gaps ort_gaps = {.rows = rows};
