/* What ONNX Runtime's CPU kernels lack. Its reductions of integers go through doubles. */
#include "rewrite/gaps/gaps.h"
#include "backends/onnxruntime/onnxruntime.h"

#define UNSIGNED_TYPES (DTYPE_BIT(RABBET_UINT32) | DTYPE_BIT(RABBET_UINT64))

static const operator_gap rows[] = {
    {"ArgMax ArgMin ReduceMax ReduceMin", UNSIGNED_TYPES, remedy_in_order},
    {"CumSum Trilu Where", UNSIGNED_TYPES, remedy_as_signed},
    {"Trilu", BYTE_TYPES, remedy_as_signed},
    {"ReduceL1 ReduceProd ReduceSum ReduceSumSquare", UNSIGNED_TYPES | DTYPE_BIT(RABBET_INT64), remedy_by_folding},
    {"Relu", DTYPE_BIT(RABBET_INT64), remedy_relu_by_max},
    {"Gelu Sigmoid", FLOAT_TYPES, remedy_own_activation},
    {0},
};

const vendor_gaps ort_gaps = {.rows = rows};
