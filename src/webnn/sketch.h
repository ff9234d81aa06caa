/* An ONNX graph under construction, in which every value has a type and a static shape.
 *
 * Running out of memory sticks, and from then on every function gives a harmless stand-in. So formulas are written
 * without checks, and their owner looks at `exhausted` once.
 */
#ifndef RABBET_WEBNN_SKETCH_H
#define RABBET_WEBNN_SKETCH_H

#include "base/arena.h"
#include "formats/onnx.h"
#include "rabbet/graph.h"

enum {
    GRAPH_MOST_AXES = 8,
    /** A formula may split an axis in two. */
    SKETCH_MOST_AXES = GRAPH_MOST_AXES + 2,
    SKETCH_OPSET = 21
};

/** The producer that a lowered graph names. */
#define SKETCH_PRODUCER "rabbet graph"
/** The origin of the nodes that keep indices in range. */
#define ORIGIN_INDICES "indices"

typedef struct extents {
    size_t rank;
    int64_t sizes[SKETCH_MOST_AXES];
} extents;

typedef struct operand {
    rabbet_operand info;
    extents shape;
    const struct sketch *owner;
    size_t number;
    /** NULL for an input or a constant. */
    struct sketch_node *producer;
    /** A constant's values, or the tensor that tells where they are. */
    const void *data;
    Onnx__Tensor *stored;
    /** For an input or an output: its name in the model, and the caller's if that differs. */
    const char *name;
    const char *alias;
    /** For the first result of an operator: all of them. */
    const struct operand *const *results;
    size_t result_count;
} operand;

typedef struct sketch_node {
    const char *op_type;
    /** NULL for ONNX's own. */
    const char *domain;
    /** The WebNN operator that it is part of, then a colon and the label if there is one. */
    const char *origin;
    /** NULL for one that is left out. */
    const operand **inputs;
    size_t input_count;
    const operand **outputs;
    size_t output_count;
    Onnx__Attribute **attributes;
    size_t attribute_count;
    /** A remedy has dealt with it, and it needs no other. */
    bool is_settled;
} sketch_node;

typedef struct operand_list {
    const operand **items;
    size_t count;
} operand_list;

typedef struct sketch {
    arena *memory;
    /** Each comes after those that it reads. */
    sketch_node **nodes;
    size_t node_count;
    /** By number. */
    operand_list operands;
    operand_list inputs;
    operand_list outputs;
    /** Given to each new node. */
    const char *origin;
    bool exhausted;
    operand stand_in;
    sketch_node stand_in_node;
} sketch;

/** The sketch must not move afterwards. */
void sketch_begin(sketch *draft, arena *memory);
/** Zeroed; NULL once memory has run out. */
void *sketch_array(sketch *draft, size_t count, size_t element_size);
void sketch_append(sketch *draft, operand_list *list, const operand *item);

/** An operand that nothing makes yet. */
operand *sketch_operand(sketch *draft, rabbet_dtype dtype, extents shape);
/** Borrows `data`. */
const operand *sketch_constant(sketch *draft, rabbet_dtype dtype, extents shape, const void *data);
sketch_node *sketch_add_node(sketch *draft, const char *op_type, const operand *const *inputs, size_t count);
operand *sketch_add_result(sketch *draft, sketch_node *node, rabbet_dtype dtype, extents shape);
/** Adds a node of this sketch again, once the list of nodes has been cleared. */
void sketch_keep_node(sketch *draft, sketch_node *node);

/** A node with one result, which it returns. */
#define EMIT(draft, op_type, dtype, shape, ...)                                                            \
    sketch_add_result(draft,                                                                               \
                      sketch_add_node(draft, op_type, (const operand *[]){__VA_ARGS__},                    \
                                      sizeof((const operand *[]){__VA_ARGS__}) / sizeof(const operand *)), \
                      dtype, shape)

/* These set an attribute of the node that made `result`, and return `result`. */
const operand *with_int(sketch *draft, const operand *result, const char *name, int64_t value);
const operand *with_ints(sketch *draft, const operand *result, const char *name, const int64_t *values, size_t count);
const operand *with_float(sketch *draft, const operand *result, const char *name, double value);
/** Borrows the text. */
const operand *with_text(sketch *draft, const operand *result, const char *name, const char *text);

/** The input whose type the node works in. */
const operand *node_data(const sketch_node *node);
bool origin_is(const sketch_node *node, const char *name);

/** What the outputs depend on, as messages in `memory` that borrow from the sketch. NULL when memory has run out. */
Onnx__Graph *sketch_to_onnx(const sketch *draft, arena *memory);
/** The reverse, into an empty sketch that borrows from the graph. */
rabbet_status sketch_from_onnx(sketch *draft, const Onnx__Graph *graph, rabbet_error *error);

#endif
