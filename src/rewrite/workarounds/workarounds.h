/* What a vendor lacks or computes wrongly: exact ways round it, guards against it, and refusals. They apply to any
 * model by what its graph holds. */
#ifndef RABBET_REWRITE_WORKAROUNDS_WORKAROUNDS_H
#define RABBET_REWRITE_WORKAROUNDS_WORKAROUNDS_H

#include "onnx/emit.h"

/**
 * Emits nodes that compute what `node` does, and returns their result. Returns NULL, having emitted nothing, if this
 * node needs no workaround or cannot have one. The node has one output, and its data has a type of the row.
 */
typedef onnx_value *workaround(onnx_model *model, const onnx_node *node);

/** Which nodes a row is for. Every row is for the nodes of the WebNN builder, whose results are promised exactly. */
typedef enum workaround_scope {
    ANY_NODE,
    /** Not for arithmetic on shapes and masks, whose numbers are small and whose patterns vendors recognise. */
    NODES_ON_DATA,
    /** The same, and not for what follows a product or is part of a softmax, which the vendor fuses into one step. */
    UNFUSED_NODES,
    /** Only WebNN promises this much, and in other models it would cost speed or turn them away. */
    WEBNN_NODES,
    /** Products of bytes on a CPU that saturates them, unless the vendor's optimiser can mend their weights itself. */
    SATURATING_NODES,
} workaround_scope;

typedef struct workaround_row {
    /** ONNX's names, apart by spaces. */
    const char *op_types;
    /** Of the node's data. */
    dtype_set types;
    /** NULL if there is none, so that the node is refused. */
    workaround *apply;
    workaround_scope scope;
    /** The first opset in which the vendor takes the nodes that the workaround emits. */
    int64_t first_opset;
    /** The vendor's releases on which the fault was seen. The row applies to all. */
    const char *seen_on;
} workaround_row;

/** A fault that has no way round it, so that a model with such a node is refused. */
typedef struct fault_row {
    /** ONNX's names, apart by spaces, or NULL for every operator. */
    const char *op_types;
    /** NULL for every such node. */
    bool (*applies)(const onnx_model *model, const onnx_node *node);
    /** What the vendor does, as the end of a sentence. */
    const char *reason;
    const char *seen_on;
} fault_row;

typedef struct workaround_table {
    /** The first row that matches and has something to do applies. Each list ends with a row of zeros. */
    const workaround_row *rows;
    const fault_row *faults;
    /**
     * The vendor computes 64-bit integers in 32 bits, reads past a table, and orders ties as it likes. A WebNN node is
     * refused unless its values are sure to fit, and other nodes get guards.
     */
    bool needs_guards;
    /** The vendor refuses a model of opset 29, whatever it holds. */
    bool lacks_opset_29;
} workaround_table;

/** The name of a guard's node is a sentence between these two, for the backend to find in its vendor's error. */
#define GUARD_START "rabbet-guard<<"
#define GUARD_END ">>"

/** The types in which the vendor cannot do this ONNX operator, whatever the values. */
dtype_set workarounds_refused_types(const workaround_table *table, const char *op_type);

/* For integers. */

/** Runs it in the signed type of the same width, or in int32, for an operator that only moves, adds or multiplies. */
workaround compute_as_signed;
/** The same for one that compares: flipping the top bit keeps the order. */
workaround compare_as_signed;
/** A reduction over static axes, as a tree of its binary operator. */
workaround reduce_by_folding;
workaround relu_by_max;
workaround pad_by_concat;
/** For a vendor that divides integers as floats. */
workaround refine_quotient;
/** For a vendor that turns 1 / x * y into y / x, even in integers. */
workaround hide_quotient;
/** Div or Mod of 64 bits as that of int32, whose workarounds then apply, for a vendor that holds no more. */
workaround divide_in_words;
workaround remainder_by_dividing;
/** For a vendor whose bytes saturate where they should wrap. */
workaround wrap_bytes;
/** Moves a product's int8 weights and their zero point up into uint8, for a vendor whose mixed products saturate. */
workaround shift_weights_to_unsigned;
/** For a vendor that holds uint32 as int32. */
workaround cast_unsigned_in_parts;

/* For floats. */

/** Sigmoid or Gelu on rabbet's kernel, for a vendor whose own miss WebNN's tolerances towards 0. */
workaround activate_on_own_kernel;
/** For a vendor whose Gelu is less exact than its Erf. */
workaround gelu_by_erf;
/** For a vendor that turns a NaN into a number. */
workaround keep_nan;
/** For a vendor that starts a maximum or a minimum from a finite value. */
workaround keep_infinity;
/** For a vendor whose IsNaN and IsInf overwrite their input once they are fused. */
workaround classify_by_comparing;
/** For a vendor whose Greater and GreaterOrEqual hold when either side is a NaN. */
workaround compare_by_less;
/** For a vendor that multiplies by the reciprocal, which moves a quantised value across a tie. */
workaround refine_ties;
/** For a vendor that drops a cast to float16 inside a graph, and cuts a constant off at the highest float16. */
workaround round_to_half;
/** For a vendor that gets an operator wrong in bfloat16 alone. */
workaround widen_bfloat16;

/** For a vendor whose casts to float8 overflow where they should saturate. */
workaround saturate_before_cast;
/** Expm1, GeGLU, Log1p, SwiGLU or Swish in older operators, for a vendor that lacks them. */
workaround activate_by_definition;

/* For windows, repeats and ties. */

/** A MaxPool with ceil_mode, for a vendor that keeps a last window that starts in the padding. */
workaround pool_by_padding;
/** For a vendor that writes nothing when a Tile's repeats are computed and spread over many axes. */
workaround tile_by_pairs_of_axes;
/** For a vendor whose Hardmax does not mark the first of equal maxima. */
workaround hardmax_by_counting;
/** For a vendor whose NonMaxSuppression drops a box that overlaps by exactly the threshold. */
workaround raise_overlap_threshold;

/* Conditions that several vendors' faults share. */

bool is_dilated(const onnx_node *node);
/** An AveragePool that is dilated, rounds its count of windows up, and counts its padding. */
bool counts_dilated_overhang(const onnx_model *model, const onnx_node *node);

/* What the pass and the workarounds share. */

/** The marks of nodes during the pass. */
enum {
    /** The WebNN builder wrote it, or a workaround did in place of such a node. */
    FROM_WEBNN = 1,
    /** A workaround emitted it knowing the vendor's fault, so it needs no other. */
    SETTLED = 2
};

/** Where a product of bytes has its weights. Their zero point is two inputs further on. */
static inline size_t product_weights_index(const onnx_node *node) {
    return onnx_is(node, "", "QLinearConv QLinearMatMul") ? 3 : 1;
}

/** The input whose type the node works in, or NULL. */
onnx_value *node_data(const onnx_node *node);
/** Whether the builder wrote the node for the WebNN operator of this name. */
bool is_from_webnn(const onnx_node *node, const char *name);
/** Whether the value holds sizes, a mask, positions, or numbers that were widened from a byte. */
bool is_small(const onnx_value *value);
/** Marks the node that made `result` as settled, and returns `result`. */
onnx_value *settle(onnx_value *result);
/** The node again, as a settled one. */
onnx_value *emit_twin(onnx_model *model, const onnx_node *node);
/** Gives a - quotient * b. */
onnx_value *emit_remainder(onnx_model *model, onnx_value *a, onnx_value *b, onnx_value *quotient);

/** Refuses the WebNN nodes whose results would change if 64-bit integers were computed in 32 bits. */
rabbet_status check_narrowed_integers(onnx_model *model, rabbet_error *error);
/** Also refuses a node with a constant that the vendor would cut short. `source_dir` holds any external data. */
rabbet_status add_guards(onnx_model *model, const char *source_dir, rabbet_error *error);
/** Gives `value` again, in a run in which all of `floats` would fit int32. The error names the node by `label`. */
onnx_value *guard_size(onnx_model *model, const char *label, onnx_value *value, onnx_value *floats);
/** Gives a TopK the order of ties that ONNX prescribes. */
void order_ties(onnx_model *model, onnx_node *node);
/** How messages call a node: by its name, or else its first output's. */
const char *node_label(const onnx_node *node);
rabbet_status refuse_node(const onnx_node *node, rabbet_dtype dtype, const char *reason, rabbet_error *error);

#endif
