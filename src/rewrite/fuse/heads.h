/* What the passes that make a FusedAttention share: following heads through the nodes that rearrange them. */
#ifndef RABBET_REWRITE_FUSE_HEADS_H
#define RABBET_REWRITE_FUSE_HEADS_H

#include "onnx/graph.h"
#include "onnx/operators/fused_attention.h"

/** The axes of a query, a key, a value or a result, whichever of them a tensor has merged or exchanged. */
enum {
    AXIS_BATCH,
    AXIS_HEAD,
    AXIS_POSITION,
    AXIS_ELEMENT,
    HEAD_AXES
};

enum {
    /** The most nodes that a walk passes. */
    LONGEST_WALK = 12
};

typedef struct head_view {
    onnx_size sizes[HEAD_AXES];
    /** The axes as they lie in memory, outermost first. */
    size_t order[HEAD_AXES];
} head_view;

typedef struct head_operand {
    /** NULL if no tensor on the way has one of the layouts. */
    onnx_value *value;
    head_layout layout;
    int64_t heads;
    int64_t offset;
    /** The product of the factors that were passed on the way. */
    float scale;
    /** The values on the way, which may fall out of use. */
    onnx_value *passed[LONGEST_WALK];
    size_t passed_count;
} head_operand;

/* These two need onnx_infer_symbols. */

/** Goes back from a value, over all that the operator can do in the nodes' place. Factors count only if `scales`. */
head_operand heads_trace_back(onnx_model *model, onnx_value *value, head_view view, bool scales);
/** Goes forward from a result, over the nodes that only rearrange it. */
head_operand heads_trace_forward(onnx_model *model, onnx_value *value, head_view view);

/** The one node of the value's own graph that reads its elements. NULL if there are more or none. */
onnx_node *sole_reader(const onnx_value *value);
/** Whether the node gives its first input, of float32, unchanged. */
bool is_copy(const onnx_node *node);
/** For a node that multiplies or divides by a number that is known now: gives the other input. Otherwise NULL. */
onnx_value *read_scaling(const onnx_node *node, float *out_factor);
/** False unless the value is one number that can be worked out from constants and static sizes. */
bool evaluate_scalar(const onnx_value *value, float *out_number);

typedef struct attention_plan {
    /** By ATTENTION_QUERY and so on. */
    head_operand operands[3];
    int64_t head_size;
    float scale;
    onnx_value *terms[MOST_SCORE_TERMS];
    size_t term_count;
    /** These are as the operator's attributes. */
    unsigned replacing_terms;
    unsigned folded_terms;
    bool is_causal;
    bool zeroes_masked;
    bool zeroes_nan;
    /** For a causal one, or NULL. */
    onnx_value *past_key;
    /** The result of the softmax, if something else reads it; otherwise NULL. */
    onnx_value *weights;
    int64_t weights_port;
} attention_plan;

/** Adds the operator at the cursor, as the new producer of `result`. */
void emit_attention(onnx_model *model, const attention_plan *plan, onnx_value *result, head_layout layout);

#endif
