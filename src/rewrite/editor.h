/* Editing a model's main graph, or one of its subgraphs.
 *
 * A pass reads the graph through `index`, and records removals and insertions, which take effect together once it has
 * ended. Running out of memory sticks, and is reported then, so a pass builds nodes without checking each step.
 */
#ifndef RABBET_REWRITE_EDITOR_H
#define RABBET_REWRITE_EDITOR_H

#include "formats/onnx_index.h"
#include "rabbet/tensor.h"
#include "rewrite/rewrite.h"

typedef struct editor {
    Onnx__Model *model;
    Onnx__Graph *graph;
    arena *memory;
    const rewrite_settings *settings;
    onnx_index index;
    bool changed;

    struct node_edit *edits;
    Onnx__ValueInfo **new_inputs;
    size_t new_input_count;
    Onnx__Tensor **new_weights;
    size_t new_weight_count;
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
rewrite_pass merge_adapter, graft_slots, expose_lora_inputs;
rewrite_pass fill_vendor_gaps, expose_watched;

rabbet_status editor_begin(editor *edit, Onnx__Model *model, arena *memory, rabbet_error *error);
/** For a subgraph, whose edits the pass applies itself. */
rabbet_status editor_enter(editor *inner, const editor *outer, Onnx__Graph *graph, rabbet_error *error);
rabbet_status editor_apply(editor *edit, rabbet_error *error);
/** In place of edits. NULL means that memory ran out while the graph was made. */
rabbet_status editor_replace_graph(editor *edit, Onnx__Graph *graph, rabbet_error *error);
/** Once the edits have been applied: removes weights that nothing reads, and the casts and transposes after them. */
rabbet_status editor_drop_unused_weights(editor *edit, rabbet_error *error);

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

/** Has the nodes that are inserted at `place` go after it instead. */
void editor_insert_after(editor *edit, const Onnx__Node *place);
void editor_set_int(editor *edit, Onnx__Node *node, const char *name, int64_t value);
void editor_set_ints(editor *edit, Onnx__Node *node, const char *name, const int64_t *values, size_t count);
void editor_set_float(editor *edit, Onnx__Node *node, const char *name, float value);

/** Inserts a Constant of one int64 in a vector, and returns its name. */
const char *editor_insert_index(editor *edit, const Onnx__Node *place, int64_t value);
/** The same for several, under `name`. */
const char *editor_insert_integers(editor *edit, const Onnx__Node *place, const char *name, const int64_t *values,
                                   size_t count);

/* These borrow the names and the data. A dynamic dimension gets `symbol`. */
void editor_add_input(editor *edit, const char *name, rabbet_dtype dtype, size_t rank, const int64_t *shape,
                      const char *symbol);
void editor_add_weight(editor *edit, const char *name, const rabbet_tensor *value);

#endif
