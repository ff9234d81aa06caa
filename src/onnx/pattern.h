/* Finding subgraphs by patterns that are written as data, and replacing them. */
#ifndef RABBET_ONNX_PATTERN_H
#define RABBET_ONNX_PATTERN_H

#include "base/observer.h"
#include "onnx/graph.h"

/**
 * One node of a pattern, read as `outputs = op_type(inputs)`. Inputs and outputs are names, apart by spaces, and a name
 * stands for the same value wherever it occurs. A name that no step gives is an input of the pattern, and matches any
 * value. Steps that give the same name are alternatives, so one pattern holds the spellings of several exporters.
 *
 * Among the inputs:
 *
 *     x?   may be left out               ~x   may be behind casts between floats
 *     #x   is a constant                 2    is a constant with this one element
 *
 * The two inputs of a commutative operator match in either order. A node may have no further inputs, and nothing may
 * use its further outputs.
 */
typedef struct onnx_step {
    const char *outputs;
    /** With its domain and a dot before it, unless it is ONNX's own. */
    const char *op_type;
    const char *inputs;
    /** As onnx_attributes_fit takes them. May be NULL. */
    const char *attributes;
} onnx_step;

typedef struct onnx_match onnx_match;

typedef struct onnx_pattern {
    /** For the log. */
    const char *name;
    /** The first step is the last node, where the replacement will stand. The list ends with a step of zeros. */
    const onnx_step *steps;
    /** The names that the replacement gives again. Nothing outside a match may use its other values. */
    const char *results;
    /**
     * Checks what the steps cannot say, such as types and sizes, and then makes the results anew with nodes at the
     * cursor, or with onnx_replace_with. Returns NULL; or before any edit, the reason why it leaves the match alone. An
     * empty reason is not logged.
     */
    const char *(*replace)(onnx_model *model, const onnx_match *match);
} onnx_pattern;

/**
 * Replaces every match in every graph of a model whose types have been inferred. A near miss, which has the pattern's
 * shape or most of it and still does not match, is logged to `sink` with its reason. `sink` may be NULL.
 */
void onnx_replace_all(onnx_model *model, const onnx_pattern *pattern, const observer *sink, void *user);

/** Tells the log, and whoever lists the layers, why `what` was not made of this node. `sink` may be NULL. */
void onnx_note_near_miss(onnx_model *model, const observer *sink, const char *what, onnx_node *node,
                         const char *reason);

/** What was passed to onnx_replace_all. */
void *onnx_match_user(const onnx_match *match);

/** The value that a name stands for. NULL if the node left it out, or it is of an alternative that was not taken. */
onnx_value *onnx_bound(const onnx_match *match, const char *name);

/** The node that gives a name. */
static inline const onnx_node *onnx_bound_node(const onnx_match *match, const char *name) {
    return onnx_producer(onnx_bound(match, name));
}

/** Adds one node that reads `inputs` and gives the pattern's results in their order, and returns it. */
onnx_node *onnx_replace_with(onnx_model *model, const onnx_match *match, const char *domain, const char *op_type,
                             onnx_value *const *inputs, size_t count);

/**
 * Whether a node's attributes are as `wanted` says, such as "axis=-1|2 perm=0,2,1 epsilon=*". A star allows any value,
 * or none. An attribute that the node lacks counts as its default, and one that `wanted` does not name must have its
 * default. Otherwise the reason is appended to `reason`, unless that is NULL.
 */
bool onnx_attributes_fit(const onnx_node *node, const char *wanted, char *reason, size_t capacity);

#endif
