/* The rules that the table of definitions names, and what they share. */
#ifndef RABBET_ONNX_RULES_H
#define RABBET_ONNX_RULES_H

#include "onnx/definition.h"
#include "onnx/infer.h"

/** Stands for an element of a list that is not a known number. Its symbol may still be known. */
#define ONNX_UNKNOWN_ITEM INT64_MIN

/** The elements of a short list of integers, such as the shape that a Reshape is given. */
typedef struct onnx_contents {
    size_t count;
    onnx_size items[ONNX_MOST_AXES];
} onnx_contents;

/** The shape of an input; unknown if the node lacks it. */
static inline onnx_shape onnx_input_shape(const onnx_node *node, size_t index) {
    return onnx_input(node, index) ? node->inputs[index]->shape : ONNX_UNKNOWN_SHAPE;
}

/** Does nothing if the node lacks that output. */
static inline void onnx_give_shape(const onnx_node *node, size_t index, onnx_shape shape) {
    if (onnx_output(node, index))
        node->outputs[index]->shape = shape;
}

/** Reads a list that the node has as an attribute or as an input. The count is 0 if it has neither. False if not even
 * its length is known. */
bool onnx_read_list(const onnx_node *node, const char *attribute, size_t input, onnx_contents *out_list);

/* Operators that move elements, and so also carry lists of sizes along. */
onnx_rule rule_copy, rule_shape, rule_reshape, rule_flatten, rule_squeeze, rule_unsqueeze, rule_transpose, rule_concat,
    rule_split, rule_slice, rule_gather, rule_gather_nd, rule_expand, rule_pad, rule_constant_of_shape;

/* Operators that compute. */
onnx_rule rule_broadcast, rule_matmul, rule_gemm, rule_matmul_nbits, rule_reduce, rule_arg_reduce, rule_window,
    rule_global_pool, rule_keeps_batch, rule_attention;

/* Operators whose types take more than a word to say. */
onnx_rule rule_if, rule_loop, rule_sequence, rule_optional, rule_element, rule_labels;

#endif
