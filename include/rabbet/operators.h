/* A function for each operator, over rabbet_graph_apply. Operands go in the specification's order. */
#ifndef RABBET_OPERATORS_H
#define RABBET_OPERATORS_H

#include "rabbet/graph.h"

#define RABBET_TAKES_ONE(function, name)                                                           \
    static inline const rabbet_operand *function(rabbet_graph *graph, const rabbet_operand *input, \
                                                 const rabbet_operator_options *options) {         \
        const rabbet_operand *operands[] = {input};                                                \
        return rabbet_graph_apply(graph, name, operands, 1, options);                              \
    }

#define RABBET_TAKES_TWO(function, name)                                                                            \
    static inline const rabbet_operand *function(rabbet_graph *graph, const rabbet_operand *a,                      \
                                                 const rabbet_operand *b, const rabbet_operator_options *options) { \
        const rabbet_operand *operands[] = {a, b};                                                                  \
        return rabbet_graph_apply(graph, name, operands, 2, options);                                               \
    }

#define RABBET_TAKES_THREE(function, name)                                                         \
    static inline const rabbet_operand *function(rabbet_graph *graph, const rabbet_operand *a,     \
                                                 const rabbet_operand *b, const rabbet_operand *c, \
                                                 const rabbet_operator_options *options) {         \
        const rabbet_operand *operands[] = {a, b, c};                                              \
        return rabbet_graph_apply(graph, name, operands, 3, options);                              \
    }

RABBET_TAKES_ONE(rabbet_graph_abs, "abs")
RABBET_TAKES_ONE(rabbet_graph_arg_max, "argMax")
RABBET_TAKES_ONE(rabbet_graph_arg_min, "argMin")
RABBET_TAKES_ONE(rabbet_graph_average_pool2d, "averagePool2d")
RABBET_TAKES_ONE(rabbet_graph_cast, "cast")
RABBET_TAKES_ONE(rabbet_graph_ceil, "ceil")
RABBET_TAKES_ONE(rabbet_graph_clamp, "clamp")
RABBET_TAKES_ONE(rabbet_graph_cos, "cos")
RABBET_TAKES_ONE(rabbet_graph_cumulative_sum, "cumulativeSum")
RABBET_TAKES_ONE(rabbet_graph_elu, "elu")
RABBET_TAKES_ONE(rabbet_graph_erf, "erf")
RABBET_TAKES_ONE(rabbet_graph_exp, "exp")
RABBET_TAKES_ONE(rabbet_graph_expand, "expand")
RABBET_TAKES_ONE(rabbet_graph_floor, "floor")
RABBET_TAKES_ONE(rabbet_graph_gelu, "gelu")
RABBET_TAKES_ONE(rabbet_graph_hard_sigmoid, "hardSigmoid")
RABBET_TAKES_ONE(rabbet_graph_hard_swish, "hardSwish")
RABBET_TAKES_ONE(rabbet_graph_identity, "identity")
RABBET_TAKES_ONE(rabbet_graph_instance_normalization, "instanceNormalization")
RABBET_TAKES_ONE(rabbet_graph_is_infinite, "isInfinite")
RABBET_TAKES_ONE(rabbet_graph_is_nan, "isNaN")
RABBET_TAKES_ONE(rabbet_graph_l2_pool2d, "l2Pool2d")
RABBET_TAKES_ONE(rabbet_graph_layer_normalization, "layerNormalization")
RABBET_TAKES_ONE(rabbet_graph_leaky_relu, "leakyRelu")
RABBET_TAKES_ONE(rabbet_graph_linear, "linear")
RABBET_TAKES_ONE(rabbet_graph_log, "log")
RABBET_TAKES_ONE(rabbet_graph_logical_not, "logicalNot")
RABBET_TAKES_ONE(rabbet_graph_max_pool2d, "maxPool2d")
RABBET_TAKES_ONE(rabbet_graph_neg, "neg")
RABBET_TAKES_ONE(rabbet_graph_pad, "pad")
RABBET_TAKES_ONE(rabbet_graph_reciprocal, "reciprocal")
RABBET_TAKES_ONE(rabbet_graph_reduce_l1, "reduceL1")
RABBET_TAKES_ONE(rabbet_graph_reduce_l2, "reduceL2")
RABBET_TAKES_ONE(rabbet_graph_reduce_log_sum, "reduceLogSum")
RABBET_TAKES_ONE(rabbet_graph_reduce_log_sum_exp, "reduceLogSumExp")
RABBET_TAKES_ONE(rabbet_graph_reduce_max, "reduceMax")
RABBET_TAKES_ONE(rabbet_graph_reduce_mean, "reduceMean")
RABBET_TAKES_ONE(rabbet_graph_reduce_min, "reduceMin")
RABBET_TAKES_ONE(rabbet_graph_reduce_product, "reduceProduct")
RABBET_TAKES_ONE(rabbet_graph_reduce_sum, "reduceSum")
RABBET_TAKES_ONE(rabbet_graph_reduce_sum_square, "reduceSumSquare")
RABBET_TAKES_ONE(rabbet_graph_relu, "relu")
RABBET_TAKES_ONE(rabbet_graph_resample2d, "resample2d")
RABBET_TAKES_ONE(rabbet_graph_reshape, "reshape")
RABBET_TAKES_ONE(rabbet_graph_reverse, "reverse")
RABBET_TAKES_ONE(rabbet_graph_round_even, "roundEven")
RABBET_TAKES_ONE(rabbet_graph_sigmoid, "sigmoid")
RABBET_TAKES_ONE(rabbet_graph_sign, "sign")
RABBET_TAKES_ONE(rabbet_graph_sin, "sin")
RABBET_TAKES_ONE(rabbet_graph_slice, "slice")
RABBET_TAKES_ONE(rabbet_graph_softmax, "softmax")
RABBET_TAKES_ONE(rabbet_graph_softplus, "softplus")
RABBET_TAKES_ONE(rabbet_graph_softsign, "softsign")
RABBET_TAKES_ONE(rabbet_graph_split, "split")
RABBET_TAKES_ONE(rabbet_graph_sqrt, "sqrt")
RABBET_TAKES_ONE(rabbet_graph_tan, "tan")
RABBET_TAKES_ONE(rabbet_graph_tanh, "tanh")
RABBET_TAKES_ONE(rabbet_graph_tile, "tile")
RABBET_TAKES_ONE(rabbet_graph_transpose, "transpose")
RABBET_TAKES_ONE(rabbet_graph_triangular, "triangular")

RABBET_TAKES_TWO(rabbet_graph_add, "add")
RABBET_TAKES_TWO(rabbet_graph_conv2d, "conv2d")
RABBET_TAKES_TWO(rabbet_graph_conv_transpose2d, "convTranspose2d")
RABBET_TAKES_TWO(rabbet_graph_div, "div")
RABBET_TAKES_TWO(rabbet_graph_equal, "equal")
RABBET_TAKES_TWO(rabbet_graph_gather, "gather")
RABBET_TAKES_TWO(rabbet_graph_gather_elements, "gatherElements")
RABBET_TAKES_TWO(rabbet_graph_gather_nd, "gatherND")
RABBET_TAKES_TWO(rabbet_graph_gemm, "gemm")
RABBET_TAKES_TWO(rabbet_graph_greater, "greater")
RABBET_TAKES_TWO(rabbet_graph_greater_or_equal, "greaterOrEqual")
RABBET_TAKES_TWO(rabbet_graph_lesser, "lesser")
RABBET_TAKES_TWO(rabbet_graph_lesser_or_equal, "lesserOrEqual")
RABBET_TAKES_TWO(rabbet_graph_logical_and, "logicalAnd")
RABBET_TAKES_TWO(rabbet_graph_logical_or, "logicalOr")
RABBET_TAKES_TWO(rabbet_graph_logical_xor, "logicalXor")
RABBET_TAKES_TWO(rabbet_graph_matmul, "matmul")
RABBET_TAKES_TWO(rabbet_graph_max, "max")
RABBET_TAKES_TWO(rabbet_graph_min, "min")
RABBET_TAKES_TWO(rabbet_graph_mul, "mul")
RABBET_TAKES_TWO(rabbet_graph_not_equal, "notEqual")
RABBET_TAKES_TWO(rabbet_graph_pow, "pow")
RABBET_TAKES_TWO(rabbet_graph_prelu, "prelu")
RABBET_TAKES_TWO(rabbet_graph_sub, "sub")

RABBET_TAKES_THREE(rabbet_graph_batch_normalization, "batchNormalization")
RABBET_TAKES_THREE(rabbet_graph_dequantize_linear, "dequantizeLinear")
RABBET_TAKES_THREE(rabbet_graph_gru, "gru")
RABBET_TAKES_THREE(rabbet_graph_lstm, "lstm")
RABBET_TAKES_THREE(rabbet_graph_quantize_linear, "quantizeLinear")
RABBET_TAKES_THREE(rabbet_graph_scatter_elements, "scatterElements")
RABBET_TAKES_THREE(rabbet_graph_scatter_nd, "scatterND")
RABBET_TAKES_THREE(rabbet_graph_where, "where")

#undef RABBET_TAKES_ONE
#undef RABBET_TAKES_TWO
#undef RABBET_TAKES_THREE

static inline const rabbet_operand *rabbet_graph_concat(rabbet_graph *graph, const rabbet_operand *const *inputs,
                                                        size_t count, const rabbet_operator_options *options) {
    return rabbet_graph_apply(graph, "concat", inputs, count, options);
}

static inline const rabbet_operand *rabbet_graph_gru_cell(rabbet_graph *graph, const rabbet_operand *input,
                                                          const rabbet_operand *weight,
                                                          const rabbet_operand *recurrent_weight,
                                                          const rabbet_operand *hidden_state,
                                                          const rabbet_operator_options *options) {
    const rabbet_operand *operands[] = {input, weight, recurrent_weight, hidden_state};
    return rabbet_graph_apply(graph, "gruCell", operands, 4, options);
}

static inline const rabbet_operand *
rabbet_graph_lstm_cell(rabbet_graph *graph, const rabbet_operand *input, const rabbet_operand *weight,
                       const rabbet_operand *recurrent_weight, const rabbet_operand *hidden_state,
                       const rabbet_operand *cell_state, const rabbet_operator_options *options) {
    const rabbet_operand *operands[] = {input, weight, recurrent_weight, hidden_state, cell_state};
    return rabbet_graph_apply(graph, "lstmCell", operands, 5, options);
}

#endif
