/* Looking things up in an ONNX graph by name. */
#ifndef RABBET_FORMATS_ONNX_INDEX_H
#define RABBET_FORMATS_ONNX_INDEX_H

#include "formats/onnx.h"

/** A place where a value is made or used. */
typedef struct onnx_link {
    const char *name;
    /** NULL where the use is as a graph's output. */
    Onnx__Node *node;
    size_t slot;
} onnx_link;

typedef struct onnx_index {
    /** Those inside subgraphs too. */
    onnx_link *uses;
    size_t use_count;
    onnx_link *producers;
    size_t producer_count;
    struct onnx_weight *weights;
    size_t weight_count;
} onnx_index;

rabbet_status onnx_index_build(Onnx__Graph *graph, arena *memory, onnx_index *out_index, rabbet_error *error);

/** The uses of a value follow one another from the one returned. */
const onnx_link *onnx_uses(const onnx_index *index, const char *name, size_t *out_count);

/** NULL unless the value has exactly one use. */
const onnx_link *onnx_sole_use(const onnx_index *index, const char *name);

/** NULL unless a node of the graph itself makes the value. */
const onnx_link *onnx_producer(const onnx_index *index, const char *name);

/** An initializer, or the value of a Constant node; otherwise NULL. */
const Onnx__Tensor *onnx_constant(const onnx_index *index, const char *name);

/** `domain` is "" for ONNX's own operators. `node` may be NULL. */
bool onnx_node_is(const Onnx__Node *node, const char *domain, const char *op_type);

/** "" for one that is left out. */
const char *onnx_input(const Onnx__Node *node, size_t slot);
const char *onnx_output(const Onnx__Node *node, size_t slot);

const Onnx__Attribute *onnx_attribute(const Onnx__Node *node, const char *name);
int64_t onnx_int_attribute(const Onnx__Node *node, const char *name, int64_t otherwise);

float onnx_float_attribute(const Onnx__Node *node, const char *name, float otherwise);

/** Whether the attribute, or `otherwise` if the node lacks it, is `text`. */
bool onnx_text_attribute_is(const Onnx__Node *node, const char *name, const char *text, const char *otherwise);

/** Whether each attribute is in `known`, which ends with NULL, or is an integer of 0, which turns a feature off. */
bool onnx_attributes_are_known(const Onnx__Node *node, const char *const *known);

#endif
