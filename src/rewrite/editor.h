/* Editing a model's main graph.
 *
 * A pass reads the graph through `index`, and records removals and insertions, which take effect together once it has
 * ended. Running out of memory sticks, and is reported then, so a pass builds nodes without checking each step.
 */
#ifndef RABBET_REWRITE_EDITOR_H
#define RABBET_REWRITE_EDITOR_H

#include "formats/onnx_index.h"
#include "rabbet/tensor.h"

typedef struct editor {
    Onnx__Model *model;
    Onnx__Graph *graph;
    arena *memory;
    onnx_index index;
    bool changed;

    struct node_edit *edits;
    /** The graph's declared values, by name. */
    struct declared_value *declared;
    size_t declared_count;
    /** Somewhere, the model has floats of another width than 32 bits. */
    bool has_other_floats;
    size_t names_made;
    bool exhausted;
    /** What is built once memory has run out. */
    Onnx__Node discarded;
} editor;

typedef rabbet_status rewrite_pass(editor *edit, rabbet_error *error);
rewrite_pass fuse_delta_layers, replace_linear_attention, replace_delta_nets, keep_last_token;

rabbet_status editor_begin(editor *edit, Onnx__Model *model, arena *memory, rabbet_error *error);
rabbet_status editor_apply(editor *edit, rabbet_error *error);

/** The version of an operator set; 0 if the model does not import it. */
int64_t editor_opset(const editor *edit, const char *domain);

/** What the graph declares of a value, or NULL. */
Onnx__TensorType *editor_declared(const editor *edit, const char *name);

/** Whether each of the node's inputs that holds floats is sure to hold float32. */
bool editor_is_float32(const editor *edit, const Onnx__Node *node);

/** Copies a small constant of integers or floats. False if it is not one of exactly `count` elements. */
bool editor_constant(const editor *edit, const char *name, size_t count, double *out_values);

/** The node's place in the graph, or SIZE_MAX for a node of a subgraph. */
size_t editor_position(const editor *edit, const Onnx__Node *node);

void editor_remove(editor *edit, const Onnx__Node *node);

/** A name that no value of the graph has. */
const char *editor_new_name(editor *edit, const char *stem);

/** Puts a new node before `place`, after those already put there. Names are borrowed. */
Onnx__Node *editor_insert(editor *edit, const Onnx__Node *place, const char *domain, const char *op_type,
                          const char *const *inputs, size_t input_count, const char *const *outputs,
                          size_t output_count);

void editor_set_int(editor *edit, Onnx__Node *node, const char *name, int64_t value);
void editor_set_ints(editor *edit, Onnx__Node *node, const char *name, const int64_t *values, size_t count);
void editor_set_float(editor *edit, Onnx__Node *node, const char *name, float value);

/** Inserts a Constant of one int64 in a vector, and returns its name. */
const char *editor_insert_index(editor *edit, const Onnx__Node *place, int64_t value);

#endif
