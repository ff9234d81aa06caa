/* What rabbet knows of an operator: its results' types and shapes, its defaults, and its part in a decoder. */
#ifndef RABBET_ONNX_DEFINITION_H
#define RABBET_ONNX_DEFINITION_H

#include "onnx/graph.h"
#include "tensor/signature.h"

enum {
    ONNX_MOST_STATE_PAIRS = 2
};

/** An input and an output that may be one buffer. */
typedef struct onnx_state_pair {
    size_t past;
    size_t present;
    /** SHARING_NONE in an unused pair. */
    sharing kind;
} onnx_state_pair;

/** What a session must know to drive an operator of a decoder. An index of 0 means that it has no such input. */
typedef struct onnx_decoder_role {
    onnx_state_pair state[ONNX_MOST_STATE_PAIRS];
    /** The attributes with which its state is known to be shared, as onnx_attributes_fit takes them. NULL for any. */
    const char *state_attributes;
    /** The input that gives each row's length, which is all that the operator learns of the mask. */
    size_t lengths;
    /** The input that can hide particular positions from it. */
    size_t bias;
    /** The input that holds the cosines of its rotary embedding. */
    size_t cosines;
} onnx_decoder_role;

/** Sets what the strings of a definition cannot say about a node's outputs. The node may be invalid. */
typedef void onnx_rule(onnx_model *model, onnx_node *node);

typedef struct onnx_definition {
    /** Apart by spaces. */
    const char *op_types;
    /**
     * A word for each output; the last one also serves any further outputs. A word is the index of the input whose type
     * the output has, the name of a type, or "@" and the attribute that gives the type. Of several that are joined by
     * "|", the first that the node has counts.
     */
    const char *types;
    /**
     * A word for each output, in the same way: "=" and an input's index for its shape, "~" and an index for its rank
     * alone, a number for that rank, or "?". NULL leaves the shapes to the rule.
     */
    const char *shapes;
    /** Optional. It runs after the two strings have been applied. */
    onnx_rule *rule;
    /**
     * Such as "axis=-1 keepdims=1". An attribute is left out if it has no default, or one that changed between opsets.
     * Floats are written without a point, as 25e-2, so that no locale reads them differently.
     */
    const char *defaults;
    /** Optional. */
    const onnx_decoder_role *role;
} onnx_definition;

/** NULL for an unknown operator. The model remembers the answers. */
const onnx_definition *onnx_definition_find(onnx_model *model, const char *domain, const char *op_type);

/** NULL unless the node's operator has a part in a decoder. */
static inline const onnx_decoder_role *onnx_role(const onnx_node *node) {
    return node && node->definition ? node->definition->role : NULL;
}

#endif
