/* What OpenVINO computes inexactly. It holds every wide integer as int32, and takes some operators through floats. */
#include "rewrite/workarounds/workarounds.h"
#include "backends/openvino/openvino.h"

#define WIDE_TYPES (WORD_TYPES | LONG_TYPES)
#define UINT32 DTYPE_BIT(RABBET_UINT32)

/* It takes an operator in any opset, so only those whose inputs were once attributes need a recent one. */
static const workaround_row rows[] = {
    {"ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min", UINT32, compare_as_signed, ANY_NODE, 11},
    {"ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare", WIDE_TYPES, reduce_by_folding, NODES_ON_DATA,
     11},
    {"Relu", WIDE_TYPES, relu_by_max, NODES_ON_DATA, 8},
    {"Pad", WIDE_TYPES, pad_by_concat, NODES_ON_DATA, 11},
    {"Cast", DTYPE_BIT(RABBET_FLOAT32) | DTYPE_BIT(RABBET_INT32), round_to_half, WEBNN_NODES, 11},
    {"Cast", UINT32 | FLOAT_TYPES, cast_unsigned_in_parts, ANY_NODE, 9},
    {"Div", DTYPE_BIT(RABBET_INT32), refine_quotient, NODES_ON_DATA, 11},
    {"Div", UINT32, NULL, WEBNN_NODES, 1},
    {"Div", DTYPE_BIT(RABBET_FLOAT32), refine_ties, WEBNN_NODES, 9},
    {"Exp Max Min", FLOAT_TYPES, keep_nan, UNFUSED_NODES, 8},
    /* These two follow most convolutions of a mobile network, and are fused into them. */
    {"Clip HardSigmoid", FLOAT_TYPES, keep_nan, WEBNN_NODES, 8},
    {"ReduceMax ReduceMin", FLOAT_TYPES, keep_infinity, UNFUSED_NODES, 7},
    {"IsInf IsNaN", FLOAT_TYPES, classify_by_comparing, ANY_NODE, 7},
    /* Only its AVX-512 code needs these two. */
    {"Gelu", DTYPE_BIT(RABBET_FLOAT32), gelu_by_erf, WEBNN_NODES, 9},
    {"Greater GreaterOrEqual", FLOAT_TYPES, compare_by_less, ANY_NODE, 7},
    {"Div", BYTE_TYPES, compute_as_signed, ANY_NODE, 11},
    /* It would cut a uint32 constant off at the highest int32. */
    {"Add Concat Equal Gather GatherElements GatherND Mul ScatterElements ScatterND Sub Where", UINT32,
     compute_as_signed, ANY_NODE, 7},
    {0},
};

const workaround_table vino_workarounds = {.rows = rows, .narrows_integers = true};
