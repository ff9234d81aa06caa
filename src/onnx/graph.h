/* The one form of an ONNX model, whether it was read from a file or is being built.
 *
 * Values know their type, their producer and their uses, and every edit keeps those links true. Nodes stay in an order
 * in which each follows what it reads. Whatever rabbet does not understand stays in the messages that were read, and is
 * written back as it was.
 *
 * A file may be invalid, so a node can lack any input or output: read them with onnx_input and onnx_output.
 *
 * Running out of memory sticks. From then on edits do nothing and constructors return harmless stand-ins, so a pass is
 * written without checks, and its caller looks at `exhausted` once.
 */
#ifndef RABBET_ONNX_GRAPH_H
#define RABBET_ONNX_GRAPH_H

#include "base/name_map.h"
#include "onnx/shape.h"
#include "onnx/tensor.h"

#define ONNX_MICROSOFT "com.microsoft"

/** How a value differs from a plain tensor of numbers. */
enum {
    ONNX_STRINGS = 1,
    ONNX_SEQUENCE = 2,
    ONNX_OPTIONAL = 4,
    /** A map, a sparse tensor or an opaque value. */
    ONNX_OPAQUE = 8
};

/** Zero is an unknown type. */
typedef struct onnx_type {
    /** The type of the elements, also inside a sequence or an optional. */
    rabbet_dtype dtype;
    /** Flags from the enumeration above. */
    unsigned form;
} onnx_type;

/** One input of one node. */
typedef struct onnx_use {
    struct onnx_node *node;
    size_t index;
    struct onnx_use *next;
    /** The first use of a value links back to its last. */
    struct onnx_use *previous;
} onnx_use;

typedef struct onnx_value {
    /** NULL for a value that gets a name only when the model is written. */
    const char *name;
    /** For a port: the name that callers know it by, if that differs. */
    const char *alias;
    /** Counts the model's values from 0, so it can index an array. */
    size_t id;
    onnx_type type;
    onnx_shape shape;
    /** For a short list of integers that is computed from shapes: what inference knows of its elements. */
    const struct onnx_contents *contents;
    /** Its elements depend on the elements of an input, and not only on constants and shapes. Set by inference. */
    bool depends_on_data;
    /** It is listed among the inputs of its graph. Older exporters list every weight there too. */
    bool is_input;
    /** An initializer, or the value of a Constant node; otherwise NULL. */
    const onnx_tensor *constant;
    /** NULL for an input, an initializer, or a name that the file uses and never defines. */
    struct onnx_node *producer;
    /** Includes the uses in subgraphs. */
    onnx_use *uses;
    /** The ValueInfo message that is written for it, or NULL. */
    void *declaration;
} onnx_value;

typedef struct onnx_node {
    /** "" for ONNX's own operators. */
    const char *domain;
    const char *op_type;
    /** NULL for an operator that rabbet does not know. */
    const struct onnx_definition *definition;
    /** NULL for a node that is named after its origin when the model is written. */
    const char *name;
    /** The name of a node that was read. For a new one, the node or the WebNN operator that it was made for. */
    const char *origin;
    /** An optional input or output that is left out is NULL. */
    onnx_value **inputs;
    size_t input_count;
    onnx_value **outputs;
    size_t output_count;
    /** The first of its subgraphs, or NULL. */
    struct onnx_graph *subgraphs;

    struct onnx_graph *graph;
    struct onnx_node *next;
    struct onnx_node *previous;
    /** Rises along ONNX_EACH_NODE. A new node has the order of its successor until onnx_infer numbers them again. */
    size_t order;
    /** For the pass that is running. onnx_infer clears it. */
    unsigned mark;
    /** It is written even if nothing reads its outputs. */
    bool is_pinned;
    /** Why a pass left this node to the vendor, or NULL. */
    const char *near_miss;

    /* The rest belongs to this folder. */
    onnx_use **uses;
    void **attributes;
    size_t attribute_count;
    const void *message;
} onnx_node;

typedef struct onnx_values {
    onnx_value **items;
    size_t count;
} onnx_values;

typedef struct onnx_graph {
    onnx_values inputs;
    onnx_values initializers;
    onnx_node *first;
    /** The last node, which is no operator. Its inputs are the graph's outputs, so those are uses like any other. */
    onnx_node *exit;
    /** For a subgraph: the node that holds it, the attribute that it is in, and that node's next subgraph. */
    onnx_node *owner;
    const char *attribute;
    struct onnx_graph *sibling;
    const void *message;
} onnx_graph;

typedef struct onnx_model {
    arena *memory;
    onnx_graph *graph;
    /** The version of ONNX's own operator set, or 0 if the model imports none. */
    int64_t opset;
    /** May be NULL. */
    const char *producer;
    /** By id. */
    onnx_values values;
    /** A new node goes before this one, and takes `origin` as its own. */
    onnx_node *cursor;
    const char *origin;
    /** Set by every edit. */
    bool changed;
    bool exhausted;

    /* The rest belongs to this folder. */
    void *message;
    name_map definitions;
    /** For symbols.c. */
    bool names_sizes;
    name_map input_symbols;
    name_map products;
    size_t near_misses;
    onnx_graph main_graph;
    onnx_node main_exit;
    onnx_value stand_in;
    onnx_node stand_in_node;
} onnx_model;

/** Starts an empty model, which must not move afterwards. */
void onnx_model_begin(onnx_model *model, arena *memory);
/** Zeroed memory that lives as long as the model. NULL once memory has run out. */
void *onnx_array(onnx_model *model, size_t count, size_t element_size);
/** Passes a fresh allocation on, and notes when it has failed. */
void *onnx_checked(onnx_model *model, void *allocation);
void onnx_values_append(onnx_model *model, onnx_values *list, onnx_value *value);

/* Walking. Each loop allows new nodes before the current one, and the removal of that one. */

/** The next node in the order of the file, which enters subgraphs. NULL after the main graph's exit. */
onnx_node *onnx_following(const onnx_node *node);

/** The nodes of every graph of a model, with their exits. */
#define ONNX_EACH_NODE(node, model) \
    for (onnx_node * (node) = (model)->graph->first; node; (node) = onnx_following(node))
/** The nodes of one graph, without its exit. */
#define ONNX_EACH_IN_GRAPH(node, of) for (onnx_node * (node) = (of)->first; (node) != (of)->exit; (node) = (node)->next)
#define ONNX_EACH_BACKWARDS(node, of) for (onnx_node * (node) = (of)->exit->previous; node; (node) = (node)->previous)
/** A node, and all the nodes of its subgraphs. */
#define ONNX_EACH_WITHIN(inner, node) \
    for (const onnx_node *(inner) = node; (inner) != (node)->next; (inner) = onnx_following(inner))
#define ONNX_EACH_USE(use, value) for (const onnx_use *(use) = (value)->uses; use; (use) = (use)->next)

/* Reading. These take NULL for a node or a value, and give NULL, false or the default for it. */

static inline onnx_value *onnx_input(const onnx_node *node, size_t index) {
    return node && index < node->input_count ? node->inputs[index] : NULL;
}

static inline onnx_value *onnx_output(const onnx_node *node, size_t index) {
    return node && index < node->output_count ? node->outputs[index] : NULL;
}

static inline onnx_node *onnx_producer(const onnx_value *value) {
    return value ? value->producer : NULL;
}

static inline const onnx_tensor *onnx_constant(const onnx_value *value) {
    return value ? value->constant : NULL;
}

/** NULL unless the value has exactly one use. */
static inline const onnx_use *onnx_sole_use(const onnx_value *value) {
    return value && value->uses && !value->uses->next ? value->uses : NULL;
}

static inline bool onnx_is_exit(const onnx_node *node) {
    return node && node->graph && node == node->graph->exit;
}

/** RABBET_DTYPE_UNKNOWN for a value that is not a plain tensor. */
static inline rabbet_dtype onnx_dtype(const onnx_value *value) {
    return value && !value->type.form ? value->type.dtype : RABBET_DTYPE_UNKNOWN;
}

/** "" for a value without a name. */
static inline const char *onnx_name(const onnx_value *value) {
    return value && value->name ? value->name : "";
}

/** Whether the node has this domain, and one of `op_types`, which are apart by spaces. */
bool onnx_is(const onnx_node *node, const char *domain, const char *op_types);
/** The node of `graph` that is `node` or holds it in a subgraph; NULL if there is none. */
onnx_node *onnx_ancestor_in(const onnx_graph *graph, const onnx_node *node);

/** False unless the value is a constant with one real element. */
bool onnx_read_scalar(const onnx_value *value, double *out_number);
/** False unless the value is a constant scalar or vector of int32 or int64, with at most `capacity` elements. */
bool onnx_read_integers(const onnx_value *value, size_t capacity, int64_t *out_items, size_t *out_count);

bool onnx_has_attribute(const onnx_node *node, const char *name);
int64_t onnx_int(const onnx_node *node, const char *name, int64_t otherwise);
float onnx_float(const onnx_node *node, const char *name, float otherwise);
/** The count is 0 if the node lacks the attribute. */
const int64_t *onnx_ints(const onnx_node *node, const char *name, size_t *out_count);
/** False if the node lacks the attribute. */
bool onnx_text_is(const onnx_node *node, const char *name, const char *text);
/** False if the node lacks the attribute, or if that is no tensor. */
bool onnx_tensor_attribute(const onnx_node *node, const char *name, onnx_tensor *out_tensor);
/** The node's metadata under a key, or "". */
const char *onnx_node_metadata(const onnx_node *node, const char *key);

/* Editing. Names and data are borrowed. */

/** A value that no node makes yet. */
onnx_value *onnx_new_value(onnx_model *model, rabbet_dtype dtype, onnx_shape shape);
/** An initializer of the main graph, which subgraphs can read too. */
onnx_value *onnx_new_constant(onnx_model *model, rabbet_dtype dtype, onnx_shape shape, const void *data);
/** Makes an initializer from onnx_new_constant the vector of uint8 that lies in a range of an external file. */
void onnx_set_external_bytes(onnx_model *model, onnx_value *value, onnx_range range);
/** Has new nodes go before `place`, and be named after `origin`. */
void onnx_seek(onnx_model *model, onnx_node *place, const char *origin);
/** Adds a node at the cursor. Trailing NULL inputs are dropped. */
onnx_node *onnx_add_node(onnx_model *model, const char *domain, const char *op_type, onnx_value *const *inputs,
                         size_t count);
/** Makes `value`, which is NULL or has no producer, the node's next output. Returns it. */
onnx_value *onnx_add_output(onnx_model *model, onnx_node *node, onnx_value *value);
/** An index past the last input adds inputs. On a graph's exit, that adds an output to the graph. */
void onnx_set_input(onnx_model *model, onnx_node *node, size_t index, onnx_value *value);
/** Adds an input to the main graph. */
void onnx_add_graph_input(onnx_model *model, onnx_value *value);
/** Leaves the node's outputs without a producer. */
void onnx_remove(onnx_model *model, onnx_node *node);
/** After an edit, removes the nodes that no output needs, whose uses would mislead the next pass. */
void onnx_remove_unused(onnx_model *model);

/**
 * Gives the producer of `value` a new output in its place, and returns that. `value` keeps its name and its uses, and
 * must then get a producer again, from onnx_add_output or onnx_redefine.
 */
onnx_value *onnx_detach(onnx_model *model, onnx_value *value);
/** Makes `value` hold what `result` does, for all its uses. The caller must not use `result` afterwards. */
void onnx_redefine(onnx_model *model, onnx_value *value, onnx_value *result);

/** Has the written model declare this type for the value. A dynamic size gets `symbol`, which may be NULL. */
void onnx_declare(onnx_model *model, onnx_value *value, rabbet_dtype dtype, size_t rank, const int64_t *sizes,
                  const char *symbol);
/** Changes one size, in the value's shape and in its declaration. */
void onnx_declare_size(onnx_value *value, size_t axis, int64_t size);

/* Each of these replaces an attribute of the same name. */
void onnx_set_int(onnx_model *model, onnx_node *node, const char *name, int64_t value);
/** Copies the values. */
void onnx_set_ints(onnx_model *model, onnx_node *node, const char *name, const int64_t *values, size_t count);
void onnx_set_float(onnx_model *model, onnx_node *node, const char *name, double value);
void onnx_set_text(onnx_model *model, onnx_node *node, const char *name, const char *text);
/** `from` has no subgraphs. */
void onnx_copy_attributes(onnx_model *model, onnx_node *node, const onnx_node *from);

#endif
