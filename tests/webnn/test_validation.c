/* An invalid graph for each of the builder's rules. */
#include "support/suite.h"
#include "support/tensors.h"

#include "base/checked.h"
#include "base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define S RABBET_SIZES
#define N rabbet_integer
#define WITH RABBET_OPTIONS
/* Float32 inputs, and those of another type. */
#define F(...) input(graph, RABBET_FLOAT32, S(__VA_ARGS__))
#define T(dtype, ...) input(graph, RABBET_##dtype, S(__VA_ARGS__))
#define I(...) T(INT32, __VA_ARGS__)
#define SCALAR_INPUT input(graph, RABBET_FLOAT32, RABBET_NO_SIZES)

/** `name` is one of rabbet_graph_*, whose arguments follow. */
#define refused(phrase, name, ...)                                           \
    do {                                                                     \
        rabbet_graph *graph = fresh(test);                                   \
        rabbet_graph_##name(graph, __VA_ARGS__);                             \
        expect_failure(spend(test, graph), RABBET_INVALID_ARGUMENT, phrase); \
    } while (0)

static rabbet_graph *fresh(fixture *test) {
    rabbet_graph *graph;
    expect_ok(rabbet_graph_create(&graph, &test->error));
    return graph;
}

static rabbet_status spend(fixture *test, rabbet_graph *graph) {
    rabbet_status status = rabbet_graph_check(graph, &test->error);
    rabbet_graph_release(graph);
    return status;
}

static const rabbet_operand *input(rabbet_graph *graph, rabbet_dtype dtype, rabbet_sizes shape) {
    static unsigned made;
    char name[16];
    snprintf(name, sizeof name, "x%u", made++);
    return rabbet_graph_input(graph, name, dtype, shape);
}

TEST(inputs_constants_and_outputs) {
    refused("not empty", input, "", RABBET_FLOAT32, S(1));
    refused("must be UTF-8", input, "\xff", RABBET_FLOAT32, S(1));
    refused("the type is float64", input, "x", RABBET_FLOAT64, S(1));
    refused("the type is unknown", input, "x", (rabbet_dtype)99, S(1));
    refused("a size of 0", input, "x", RABBET_FLOAT32, S(2, 0));
    refused("a size of 2147483648", input, "x", RABBET_FLOAT32, S(2147483648));
    refused("more than 2147483647 elements", input, "x", RABBET_FLOAT32, S(65536, 32768));
    refused("the limit is 8", input, "x", RABBET_FLOAT32, S(1, 1, 1, 1, 1, 1, 1, 1, 1));
    refused("its shape is NULL", input, "x", RABBET_FLOAT32, (rabbet_sizes){NULL, 1});
    refused("another one has that name", input, rabbet_graph_input(graph, "x", RABBET_INT8, S(1)) ? "x" : "",
            RABBET_INT8, S(1));
    refused("exactly 12 bytes, but has 8", constant, FLOATS(((float[]){1, 2}), 3));
    refused("exactly 4 bytes, but has 8", borrow_constant, FLOATS(((float[]){1, 2}), 1));
    refused("a size of 0", constant, FLOATS(((float[]){1}), 0));
    refused("the type is", constant, NULL);
    refused("the value is absent", scalar, RABBET_INT8, (rabbet_number){0});
    refused("the type is bool", scalar, RABBET_BOOL, N(1));
    refused("not empty", output, "", rabbet_graph_abs(graph, F(1), NULL));
    refused("an input or a constant", output, "y", F(1));
    refused("an input or a constant", output, "y", rabbet_graph_scalar(graph, RABBET_INT8, N(1)));
    refused("the operand is NULL", output, "y", NULL);
    refused("is the first of 2", result, rabbet_graph_split(graph, F(2), WITH(.split_count = N(2))), 2);
}

TEST(what_every_operator_checks) {
    rabbet_graph *other = fresh(test);
    refused("b is from another graph", add, F(1), input(other, RABBET_FLOAT32, S(1)), NULL);
    refused("bias is from another graph", layer_normalization, F(1), WITH(.bias = input(other, RABBET_FLOAT32, S(1))));
    rabbet_graph_release(other);
    refused("a is NULL", add, NULL, F(1), NULL);
    refused("no such operator", apply, "conv3d", NULL, 0, NULL);
    refused("takes 2 operands, not 1", apply, "add", (const rabbet_operand *[]){F(1)}, 1, NULL);
    refused("operands is NULL", apply, "abs", NULL, 1, NULL);
    refused("relu 'stem': it does not take the option alpha", relu, F(1), WITH(.label = "stem", .alpha = N(1)));
    refused("needs the option axis", softmax, F(1), NULL);
    refused("must be whole", softmax, F(1, 1), WITH(.axis = rabbet_real(0.5)));
    refused("fit in 32 bits", triangular, F(1, 1), WITH(.diagonal = rabbet_unsigned(UINT64_MAX)));
    refused("is not a number", elu, F(1), WITH(.alpha = {.kind = 7}));
    refused("axes holds -1", reverse, F(1), WITH(.axes = S(-1)));
    refused("axes has a count, but is NULL", reverse, F(1), WITH(.axes.count = 1));
    refused("the result has more than", add, F(65536, 1), F(65536), NULL);
}

static void apply_to(rabbet_graph *graph, const char *name, const rabbet_operand *const *operands, size_t count) {
    rabbet_operator_options options = {.struct_size = sizeof options};
    if (text_find_word("argMax argMin concat cumulativeSum softmax", name))
        options.axis = N(0);
    if (strcmp(name, "cast") == 0)
        options.dtype = RABBET_INT8;
    rabbet_graph_apply(graph, name, operands, count, &options);
}

/* The specification's table of types, written out apart from the builder's. */
TEST(each_operator_refuses_the_types_that_it_does_not_allow) {
    static const rabbet_dtype types[] = {RABBET_FLOAT32, RABBET_FLOAT16, RABBET_INT8,   RABBET_UINT8, RABBET_INT32,
                                         RABBET_UINT32,  RABBET_INT64,   RABBET_UINT64, RABBET_INT4};
    static const struct {
        const char *allowed;
        size_t arity;
        const char *operators;
    } rows[] = {
        {"11111111-", 1,
         "argMax argMin cast clamp concat identity maxPool2d reduceMax reduceMin reverse transpose triangular"},
        {"11-------", 1,
         "averagePool2d ceil cos elu erf exp floor gelu hardSigmoid hardSwish instanceNormalization isInfinite isNaN "
         "l2Pool2d layerNormalization leakyRelu linear log reciprocal reduceL2 reduceLogSum reduceLogSumExp reduceMean "
         "roundEven sigmoid sin softmax softplus softsign sqrt tan tanh"},
        {"111-1-1--", 1, "abs neg relu sign"},
        {"11--1111-", 1, "cumulativeSum reduceL1 reduceProduct reduceSum reduceSumSquare"},
        {"1111-----", 1, "resample2d"},
        {"---1-----", 1, "logicalNot"},
        {"11111111-", 2, "add div equal greater greaterOrEqual lesser lesserOrEqual max min mul notEqual pow sub"},
        {"11-------", 2, "conv2d convTranspose2d matmul"},
        {"111-1-1--", 2, "prelu"},
        {"---1-----", 2, "logicalAnd logicalOr logicalXor"},
        {"----111--", 2, "gather gatherElements gatherND"},
    };
    for (size_t row = 0; row < COUNT_OF(rows); row++) {
        char name[64];
        int length;
        for (const char *next = rows[row].operators; sscanf(next, "%63s%n", name, &length) == 1; next += length) {
            for (size_t i = 0; i < COUNT_OF(types); i++) {
                rabbet_graph *graph = fresh(test);
                const rabbet_operand *x = input(graph, types[i], S(1, 1, 1, 1));
                apply_to(graph, name, (const rabbet_operand *[]){x, x}, rows[row].arity);
                bool accepted = spend(test, graph) == RABBET_OK;
                expect_that(accepted == (rows[row].allowed[i] == '1'), "%s of %s", name, rabbet_dtype_name(types[i]));
                expect(accepted || strstr(test->error.message, "must be one of"));
            }
        }
    }
}

TEST(elementwise) {
    refused("b is int32, but a is float32", add, F(1), I(1), NULL);
    refused("b is [3], which does not broadcast with [2]", mul, F(2), F(3), NULL);
    refused("does not broadcast", pow, I(2), I(3), NULL);
    refused("does not broadcast", equal, F(2), F(3), NULL);
    refused("does not broadcast", not_equal, F(2), F(3), NULL);
    refused("does not broadcast", logical_or, T(UINT8, 2), T(UINT8, 3), NULL);
    refused("slope is float16", prelu, F(1), T(FLOAT16, 1), NULL);
    refused("does not broadcast", prelu, F(2), F(3), NULL);
    refused("condition is float32", where, F(1), F(1), F(1), NULL);
    refused("falseValue is int32", where, T(UINT8, 1), F(1), I(1), NULL);
    refused("does not broadcast", where, T(UINT8, 2), F(1), F(3), NULL);
    refused("dtype is int4", cast, F(1), WITH(.dtype = RABBET_INT4));
    refused("is above max_value", clamp, F(1), WITH(.min_value = N(2), .max_value = N(1)));
    refused("is above max_value", clamp, T(INT64, 1), WITH(.min_value = N(-INT64_MAX + 1), .max_value = N(-INT64_MAX)));
    refused("below the rank, 2", softmax, F(1, 1), WITH(.axis = N(2)));
    refused("input has rank 0", softmax, SCALAR_INPUT, WITH(.axis = N(0)));
}

#define JOINED(a, b) (const rabbet_operand *[]){a, b}, 2

TEST(movement) {
    refused("1 to 8192 operands, not 0", concat, NULL, 0, WITH(.axis = N(0)));
    refused("1 to 8192 operands, not 8193", concat, NULL, 8193, WITH(.axis = N(0)));
    refused("below the rank", concat, JOINED(F(1), F(1)), WITH(.axis = N(1)));
    refused("input 1 is int32", concat, JOINED(F(1), I(1)), WITH(.axis = N(0)));
    refused("only axis 0 may differ", concat, JOINED(F(1), F(1, 1)), WITH(.axis = N(0)));
    refused("only axis 0 may differ", concat, JOINED(F(1, 2), F(1, 3)), WITH(.axis = N(0)));
    refused("a size of 2147483648", concat, JOINED(F(INT32_MAX), F(1)), WITH(.axis = N(0)));
    refused("does not broadcast to [2, 1]", expand, F(2), WITH(.new_shape = S(2, 1)));
    refused("does not broadcast to [2]", expand, F(1, 2), WITH(.new_shape = S(2)));
    refused("a size of 0", reshape, F(2), WITH(.new_shape = S(0, 2)));
    refused("has 3 elements, but input has 2", reshape, F(2), WITH(.new_shape = S(3)));
    refused("beginning_padding has 2 values", pad, F(2), WITH(.beginning_padding = S(1, 1), .ending_padding = S(1)));
    refused("ending_padding has 2 values", pad, F(2), WITH(.beginning_padding = S(1), .ending_padding = S(1, 1)));
    refused("mode is 'symmetric'", pad, F(2),
            WITH(.beginning_padding = S(1), .ending_padding = S(1), .mode = "symmetric"));
    refused("to be a reflection", pad, F(2),
            WITH(.beginning_padding = S(2), .ending_padding = S(0), .mode = "reflection"));
    refused("to be a reflection", pad, F(2),
            WITH(.beginning_padding = S(0), .ending_padding = S(2), .mode = "reflection"));
    refused("a size of", pad, F(2), WITH(.beginning_padding = S(INT32_MAX), .ending_padding = S(0)));
    refused("holds 0 twice", reverse, F(2), WITH(.axes = S(0, 0)));
    refused("below the rank", reverse, F(2), WITH(.axes = S(1)));
    refused("starts has 2 values", slice, F(2), WITH(.starts = S(0, 0), .sizes = S(1)));
    refused("sizes has 2 values", slice, F(2), WITH(.starts = S(0), .sizes = S(1, 1)));
    refused("sizes holds 0", slice, F(2), WITH(.starts = S(0), .sizes = S(0)));
    refused("strides has 2 values", slice, F(2), WITH(.starts = S(0), .sizes = S(1), .strides = S(1, 1)));
    refused("strides holds 0", slice, F(2), WITH(.starts = S(0), .sizes = S(1), .strides = S(0)));
    refused("past its size", slice, F(2), WITH(.starts = S(1), .sizes = S(2)));
    refused("either splits or split_count", split, F(2), NULL);
    refused("below the rank", split, F(2), WITH(.split_count = N(1), .axis = N(1)));
    refused("parts, not 0", split, F(2), WITH(.split_count = N(0)));
    refused("parts, not 8193", split, F(8193), WITH(.split_count = N(8193)));
    refused("does not divide", split, F(3), WITH(.split_count = N(2)));
    refused("splits holds 0", split, F(2), WITH(.splits = S(2, 0)));
    refused("add up to 3", split, F(2), WITH(.splits = S(2, 1)));
    refused("repetitions has 2 values", tile, F(2), WITH(.repetitions = S(1, 1)));
    refused("repetitions holds 0", tile, F(2), WITH(.repetitions = S(0)));
    refused("a size of", tile, F(2), WITH(.repetitions = S(INT32_MAX)));
    refused("permutation has 1 values", transpose, F(1, 1), WITH(.permutation = S(0)));
    refused("below the rank", transpose, F(1, 1), WITH(.permutation = S(0, 2)));
    refused("twice", transpose, F(1, 1), WITH(.permutation = S(1, 1)));
    refused("must be from 2 to 8", triangular, F(1), NULL);
}

#define IMAGE F(1, 4, 5, 5)

TEST(convolutions) {
    refused("input has rank 3", conv2d, F(4, 5, 5), F(2, 4, 3, 3), NULL);
    refused("filter has rank 3", conv2d, IMAGE, F(4, 3, 3), NULL);
    refused("filter is float16", conv2d, IMAGE, T(FLOAT16, 2, 4, 3, 3), NULL);
    refused("padding has 2 values", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.padding = S(1, 1)));
    refused("strides has 1 values", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.strides = S(1)));
    refused("strides holds 0", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.strides = S(1, 0)));
    refused("dilations has 1 values", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.dilations = S(1)));
    refused("dilations holds 0", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.dilations = S(0, 1)));
    refused("groups is 0", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.groups = N(0)));
    refused("layout is 'NHWC'", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.layout = "NHWC"));
    refused("filter_layout is 'iohw'", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.filter_layout = "iohw"));
    refused("input's 4 channels do not divide", conv2d, IMAGE, F(3, 1, 3, 3), WITH(.groups = N(3)));
    refused("filter takes 3 channels", conv2d, IMAGE, F(2, 3, 3, 3), NULL);
    refused("3 output channels do not divide", conv2d, IMAGE, F(3, 2, 3, 3), WITH(.groups = N(2)));
    refused("bias is [3]; it must be [2]", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.bias = F(3)));
    refused("bias is int32", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.bias = I(2)));
    refused("more than the padded input", conv2d, IMAGE, F(2, 4, 3, 3), WITH(.dilations = S(3, 1)));
    refused("filter takes 2 channels", conv_transpose2d, IMAGE, F(2, 4, 3, 3), NULL);
    refused("output_padding has 1 values", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.output_padding = S(0)));
    refused("less than the stride", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.output_padding = S(0, 1)));
    refused("output_sizes has 1 values", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.output_sizes = S(7)));
    refused("must be from 7 to 7", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.output_sizes = S(7, 8)));
    refused("must be from 7 to 7", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.output_sizes = S(6, 7)));
    refused("bias is [2]; it must be [4]", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.groups = N(2), .bias = F(2)));
    refused("a size of -1", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.padding = S(4, 4, 0, 0)));
    refused("a size of", conv_transpose2d, IMAGE, F(4, 2, 3, 3), WITH(.strides = S(INT32_MAX, 1)));
}

TEST(pooling_and_resampling) {
    refused("input has rank 2", max_pool2d, F(5, 5), NULL);
    refused("window_dimensions has 1 values", max_pool2d, IMAGE, WITH(.window_dimensions = S(1)));
    refused("window_dimensions holds 0", l2_pool2d, IMAGE, WITH(.window_dimensions = S(1, 0)));
    refused("padding has 1 values", average_pool2d, IMAGE, WITH(.padding = S(1)));
    refused("more than the padded input", average_pool2d, IMAGE, WITH(.window_dimensions = S(6, 1)));
    refused("output_shape_rounding is 'up'", max_pool2d, IMAGE, WITH(.output_shape_rounding = "up"));
    refused("output_sizes has 1 values", max_pool2d, IMAGE, WITH(.output_sizes = S(1)));
    refused("must be [2, 2] or [3, 3]", max_pool2d, IMAGE,
            WITH(.window_dimensions = S(2, 2), .strides = S(2, 2), .output_sizes = S(2, 3)));
    refused("a size of", max_pool2d, IMAGE, WITH(.padding = S(INT32_MAX, INT32_MAX, 0, 0)));
    refused("input has rank 2", resample2d, F(5, 5), NULL);
    refused("mode is 'cubic'", resample2d, IMAGE, WITH(.mode = "cubic"));
    refused("scales holds 0", resample2d, IMAGE, WITH(.scales = {0, 1}));
    refused("scales holds nan", resample2d, IMAGE, WITH(.scales = {1, NAN}));
    refused("a size of 0", resample2d, IMAGE, WITH(.scales = {0.1F, 1}));
    refused("a size of", resample2d, IMAGE, WITH(.scales = {INFINITY, 1}));
    refused("sizes has 1 values", resample2d, IMAGE, WITH(.sizes = S(1)));
    refused("sizes holds 0", resample2d, IMAGE, WITH(.sizes = S(1, 0)));
    refused("axes has 1 values", resample2d, IMAGE, WITH(.axes = S(1)));
    refused("twice", resample2d, IMAGE, WITH(.axes = S(1, 1)));
    refused("below the rank", resample2d, IMAGE, WITH(.axes = S(1, 4)));
}

TEST(matrices_reductions_and_normalizations) {
    refused("a is int32", gemm, I(1, 1), I(1, 1), NULL);
    refused("b has rank 3", gemm, F(1, 1), F(1, 1, 1), NULL);
    refused("a has 2 columns, but b has 3 rows", gemm, F(2, 3), F(3, 2), WITH(.a_transpose = true));
    refused("c is [3], which does not", gemm, F(2, 3), F(3, 2), WITH(.c = F(3)));
    refused("c is int32", gemm, F(2, 3), F(3, 2), WITH(.c = I(2)));
    refused("a has rank 1", matmul, F(3), F(3, 2), NULL);
    refused("a has 3 columns, but b has 2 rows", matmul, F(2, 3), F(2, 3), NULL);
    refused("batches do not broadcast", matmul, F(2, 1, 1), F(3, 1, 1), NULL);
    refused("twice", reduce_sum, F(1, 1), WITH(.axes = S(1, 1)));
    refused("below the rank", reduce_max, F(1), WITH(.axes = S(1)));
    refused("below the rank", arg_max, F(1), WITH(.axis = N(1)));
    refused("dtype is uint32", arg_min, F(1), WITH(.axis = N(0), .dtype = RABBET_UINT32));
    refused("axis is -1", cumulative_sum, F(1), WITH(.axis = N(-1)));
    refused("input is int32", batch_normalization, I(1, 2), I(2), I(2), NULL);
    refused("axis is 1", batch_normalization, F(2), F(2), F(2), NULL);
    refused("mean is float16", batch_normalization, F(1, 2), T(FLOAT16, 2), F(2), NULL);
    refused("mean is [3]", batch_normalization, F(1, 2), F(3), F(2), NULL);
    refused("variance is [3]", batch_normalization, F(1, 2), F(2), F(3), NULL);
    refused("scale is [3]", batch_normalization, F(1, 2), F(2), F(2), WITH(.scale = F(3)));
    refused("bias is [3]", batch_normalization, F(1, 2), F(2), F(2), WITH(.bias = F(3)));
    refused("input has rank 3", instance_normalization, F(1, 1, 1), NULL);
    refused("scale is [4]; it must be [5]", instance_normalization, IMAGE, WITH(.layout = "nhwc", .scale = F(4)));
    refused("twice", layer_normalization, IMAGE, WITH(.axes = S(1, 1)));
    refused("scale is [5]; it must be [4, 5, 5]", layer_normalization, IMAGE, WITH(.scale = F(5)));
    refused("bias is [4, 5]; it must be [5, 4]", layer_normalization, IMAGE, WITH(.axes = S(3, 1), .bias = F(4, 5)));
}

TEST(indexing_and_quantization) {
    refused("below the rank", gather, F(2), I(1), WITH(.axis = N(1)));
    refused("has rank 9", gather, F(1, 1, 1, 1, 1), I(1, 1, 1, 1, 1), NULL);
    refused("indices is [1, 3]; it must be [1, 2]", gather_elements, F(2, 2), I(1, 3), NULL);
    refused("indices is [1]", gather_elements, F(2, 2), I(1), WITH(.axis = N(1)));
    refused("indices has rank 0", gather_nd, F(2), input(graph, RABBET_INT32, RABBET_NO_SIZES), NULL);
    refused("2 coordinates", gather_nd, F(2), I(1, 2), NULL);
    refused("indices is float32", scatter_elements, F(2), F(1), F(1), NULL);
    refused("updates is int32", scatter_elements, F(2), I(1), I(1), NULL);
    refused("updates is [2]; it must be [1]", scatter_elements, F(2), I(1), F(2), NULL);
    refused("3 coordinates", scatter_nd, F(2, 2), I(1, 3), F(1), NULL);
    refused("updates is [1]; it must be [1, 2]", scatter_nd, F(2, 2), I(1, 1), F(1), NULL);
    refused("input is float32", dequantize_linear, F(2), F(1), F(1), NULL);
    refused("scale is int32", dequantize_linear, I(2), I(1), I(1), NULL);
    refused("zeroPoint is int8", dequantize_linear, I(2), F(1), T(INT8, 1), NULL);
    refused("scale has rank 1", dequantize_linear, I(2, 2), F(1), I(1), NULL);
    refused("into blocks", dequantize_linear, I(3), F(2), I(2), NULL);
    refused("input is int32", quantize_linear, I(2), I(1), I(1), NULL);
    refused("scale is float16", quantize_linear, F(2), T(FLOAT16, 1), I(1), NULL);
    refused("zeroPoint is int64", quantize_linear, F(2), F(1), T(INT64, 1), NULL);
    refused("zeroPoint is [2]; it must be [1]", quantize_linear, F(2), F(1), I(2), NULL);
}

/* 5 steps of a batch of 1, with 3 inputs and a hidden size of 2. */
#define GRU(...) gru, F(5, 1, 3), F(1, 6, 3), F(1, 6, 2), WITH(.steps = N(5), .hidden_size = N(2), __VA_ARGS__)
#define LSTM(...) lstm, F(5, 1, 3), F(1, 8, 3), F(1, 8, 2), WITH(.steps = N(5), .hidden_size = N(2), __VA_ARGS__)
#define refused_as(phrase, ...) refused(phrase, __VA_ARGS__)

TEST(recurrences) {
    const rabbet_operator_options *sizes = WITH(.steps = N(5), .hidden_size = N(2));
    const rabbet_operator_options *size = WITH(.hidden_size = N(2));
    refused("input is int32", gru, I(5, 1, 3), I(1, 6, 3), I(1, 6, 2), sizes);
    refused("weight has rank 2", gru, F(5, 1, 3), F(6, 3), F(1, 6, 2), sizes);
    refused("steps is 5, but input has 4", gru, F(4, 1, 3), F(1, 6, 3), F(1, 6, 2), sizes);
    refused("recurrentWeight is [1, 6, 3]", gru, F(5, 1, 3), F(1, 6, 3), F(1, 6, 3), sizes);
    refused("hidden_size is 0", gru_cell, F(1, 3), F(6, 3), F(6, 2), F(1, 2), WITH(.hidden_size = N(0)));
    refused("both biases must fit", gru_cell, F(1, 3), F(6, 3), F(6, 2), F(1, 2),
            WITH(.hidden_size = N(INT32_MAX / 5)));
    refused("weight is [6, 2]; it must be [6, 3]", gru_cell, F(1, 3), F(6, 2), F(6, 2), F(1, 2), size);
    refused("the hidden state is [2, 2]", gru_cell, F(1, 3), F(6, 3), F(6, 2), F(2, 2), size);
    refused("the cell state is [1, 3]", lstm_cell, F(1, 3), F(8, 3), F(8, 2), F(1, 2), F(1, 3), size);
    refused_as("weight is [1, 6, 3]; it must be [2, 6, 3]", GRU(.direction = "both"));
    refused_as("direction is 'up'", GRU(.direction = "up"));
    refused_as("layout is 'iofg'", GRU(.layout = "iofg"));
    refused_as("bias is [1, 8]", GRU(.bias = F(1, 8)));
    refused_as("recurrent_bias is [1, 8]", GRU(.recurrent_bias = F(1, 8)));
    refused_as("recurrentBias is float16", GRU(.recurrent_bias = T(FLOAT16, 1, 6)));
    refused_as("the hidden state is [1, 1, 3]", GRU(.initial_hidden_state = F(1, 1, 3)));
    refused_as("must hold 2 names", GRU(.activations = {"relu", "relu", "relu"}));
    refused_as("an activation is 'gelu'", GRU(.activations = {"relu", "gelu"}));
    refused_as("must hold 3 names", LSTM(.activations = {"relu", "relu"}));
    refused_as("peephole_weight is [1, 8]; it must be [1, 6]", LSTM(.peephole_weight = F(1, 8)));
    refused_as("the cell state is [2, 1, 2]", LSTM(.initial_cell_state = F(2, 1, 2)));
}
