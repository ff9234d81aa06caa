/* What OpenVINO computes inexactly. It holds every wide integer as int32, and takes some operators through floats. */
#include "rewrite/workarounds/gaps.h"
#include "backends/openvino/openvino.h"

#define WIDE_TYPES (WORD_TYPES | LONG_TYPES)

static const operator_gap rows[] = {
    {"ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min", DTYPE_BIT(RABBET_UINT32), remedy_in_order},
    {"ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare", WIDE_TYPES, remedy_by_folding},
    {"Relu", WIDE_TYPES, remedy_relu_by_max},
    {"Pad", WIDE_TYPES, remedy_pad_by_concat},
    {"Cast", DTYPE_BIT(RABBET_FLOAT32) | DTYPE_BIT(RABBET_INT32), remedy_round_to_half},
    {"Cast", DTYPE_BIT(RABBET_UINT32) | FLOAT_TYPES, remedy_unsigned_cast},
    {"Div", DTYPE_BIT(RABBET_INT32), remedy_refine_quotient},
    {"Div", DTYPE_BIT(RABBET_UINT32), NULL},
    {"Div", DTYPE_BIT(RABBET_FLOAT32), remedy_refine_ties},
    {"Clip Exp HardSigmoid Max Min", FLOAT_TYPES, remedy_keep_nan},
    {"ReduceMax ReduceMin", FLOAT_TYPES, remedy_keep_infinity},
    {"IsInf IsNaN", FLOAT_TYPES, remedy_classify_by_comparing},
    /* Only its AVX-512 code needs these two. */
    {"Gelu", DTYPE_BIT(RABBET_FLOAT32), remedy_gelu_by_erf},
    {"Greater GreaterOrEqual", FLOAT_TYPES, remedy_compare_by_less},
    {"Div", BYTE_TYPES, remedy_as_signed},
    /* It would cut a uint32 constant off at the highest int32. */
    {"Add Concat Equal Gather GatherElements GatherND Mul ScatterElements ScatterND Sub Where",
     DTYPE_BIT(RABBET_UINT32), remedy_as_signed},
    {0},
};

const vendor_gaps vino_gaps = {.rows = rows, .narrows_integers = true};
