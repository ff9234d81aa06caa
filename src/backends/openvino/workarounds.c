/* What OpenVINO computes inexactly. It holds every wide integer as int32, and takes some operators through floats. */
#include "rewrite/workarounds/workarounds.h"
#include "backends/openvino/openvino.h"

#define SEEN "2026.5.1"
#define WIDE_TYPES (WORD_TYPES | LONG_TYPES)
#define BFLOAT16 DTYPE_BIT(RABBET_BFLOAT16)
#define UINT32 DTYPE_BIT(RABBET_UINT32)

/* It takes an operator in any opset, so only those whose inputs were once attributes need a recent one. */
static const workaround_row rows[] = {
    {"ArgMax ArgMin Clip Greater GreaterOrEqual Less LessOrEqual Max Min", UINT32, compare_as_signed, ANY_NODE, 11,
     SEEN},
    {"ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare", WIDE_TYPES, reduce_by_folding, NODES_ON_DATA,
     11, SEEN},
    {"Relu", WIDE_TYPES, relu_by_max, NODES_ON_DATA, 8, SEEN},
    {"Pad", WIDE_TYPES, pad_by_concat, NODES_ON_DATA, 11, SEEN},
    {"Cast", DTYPE_BIT(RABBET_FLOAT32) | DTYPE_BIT(RABBET_INT32), round_to_half, WEBNN_NODES, 11, SEEN},
    {"Cast", UINT32 | FLOAT_TYPES, cast_unsigned_in_parts, ANY_NODE, 9, SEEN},
    {"Div", DTYPE_BIT(RABBET_INT32), refine_quotient, NODES_ON_DATA, 11, SEEN},
    {"Div Mod", LONG_TYPES, divide_in_words, NODES_ON_DATA, 7, SEEN},
    {"Mod", DTYPE_BIT(RABBET_INT32), remainder_by_dividing, NODES_ON_DATA, 10, SEEN},
    {"Div Mod", UINT32, NULL, NODES_ON_DATA, 1, SEEN},
    {"Add Mul Sub", BYTE_TYPES, wrap_bytes, ANY_NODE, 7, SEEN},
    {"Cast CastLike", FLOAT_TYPES | BFLOAT16, saturate_before_cast, ANY_NODE, 19, SEEN},
    /* In bfloat16, a query that may see no key gets an average of the values in place of zeros. */
    {"Attention", BFLOAT16, widen_bfloat16, ANY_NODE, 23, SEEN},
    {"MaxPool", FLOAT_TYPES | BYTE_TYPES, pool_by_padding, ANY_NODE, 10, SEEN},
    {"Tile", ~(dtype_set)0, tile_by_pairs_of_axes, ANY_NODE, 6, SEEN},
    {"Hardmax", FLOAT_TYPES, hardmax_by_counting, ANY_NODE, 1, SEEN},
    {"NonMaxSuppression", FLOAT_TYPES, raise_overlap_threshold, ANY_NODE, 10, SEEN},
    {"Div", DTYPE_BIT(RABBET_FLOAT32), refine_ties, WEBNN_NODES, 9, SEEN},
    {"Exp Max Min", FLOAT_TYPES, keep_nan, UNFUSED_NODES, 8, SEEN},
    /* These two follow most convolutions of a mobile network, and are fused into them. */
    {"Clip HardSigmoid", FLOAT_TYPES, keep_nan, WEBNN_NODES, 8, SEEN},
    {"ReduceMax ReduceMin", FLOAT_TYPES | BFLOAT16, keep_infinity, UNFUSED_NODES, 7, SEEN},
    {"IsInf IsNaN", FLOAT_TYPES | BFLOAT16, classify_by_comparing, ANY_NODE, 7, SEEN},
    /* Only its AVX-512 code needs these two. */
    {"Gelu", DTYPE_BIT(RABBET_FLOAT32), gelu_by_erf, WEBNN_NODES, 9, SEEN},
    {"Greater GreaterOrEqual", FLOAT_TYPES, compare_by_less, ANY_NODE, 7, SEEN},
    {"Div", BYTE_TYPES, compute_as_signed, ANY_NODE, 11, SEEN},
    /* It would cut a uint32 constant off at the highest int32. */
    {"Add Concat Equal Gather GatherElements GatherND Mul ScatterElements ScatterND Sub Where", UINT32,
     compute_as_signed, ANY_NODE, 7, SEEN},
    {0},
};

extern const fault_row vino_faults[];
const workaround_table vino_workarounds = {.rows = rows, .faults = vino_faults, .needs_guards = true};
