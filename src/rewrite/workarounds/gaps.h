/* What a vendor lacks, or computes inexactly, among the nodes that the graph builder writes; and the ways round it. */
#ifndef RABBET_REWRITE_WORKAROUNDS_GAPS_H
#define RABBET_REWRITE_WORKAROUNDS_GAPS_H

#include "webnn/formulas.h"

/** Emits nodes that compute what `node` does, and returns their result; or NULL if this node needs no remedy. */
typedef const operand *gap_remedy(sketch *draft, const sketch_node *node);

typedef struct operator_gap {
    /** ONNX's names, apart by spaces. */
    const char *op_types;
    /** Of the node's data. */
    dtype_set types;
    /** NULL if there is none, so that the node is refused. */
    gap_remedy *remedy;
} operator_gap;

typedef struct vendor_gaps {
    /** The first row that matches and has something to do applies. It ends with a row of zeros. */
    const operator_gap *rows;
    /** It computes 64-bit integers in 32 bits, so a node is refused unless its values are sure to fit. */
    bool narrows_integers;
} vendor_gaps;

/** Runs it in the signed type of the same width, or in int32, for an operator that only moves, adds or multiplies. */
gap_remedy remedy_as_signed;
/** The same for one that compares: flipping the top bit keeps the order. */
gap_remedy remedy_in_order;
/** A reduction as a tree of its binary operator. */
gap_remedy remedy_by_folding;
gap_remedy remedy_relu_by_max;
/** Sigmoid or Gelu on rabbet's kernel, for a vendor whose own miss WebNN's tolerances towards 0. */
gap_remedy remedy_own_activation;
/** For a vendor whose Gelu is less exact than its Erf. */
gap_remedy remedy_gelu_by_erf;
/** For a vendor that turns a NaN into a number. */
gap_remedy remedy_keep_nan;
/** For a vendor that starts a maximum or a minimum from a finite value. */
gap_remedy remedy_keep_infinity;
/** For a vendor whose IsNaN and IsInf overwrite their input once they are fused. */
gap_remedy remedy_classify_by_comparing;
/** For a vendor whose Greater and GreaterOrEqual hold when either side is a NaN. */
gap_remedy remedy_compare_by_less;
/** For a vendor that divides integers as floats. */
gap_remedy remedy_refine_quotient;
/** For a vendor that multiplies by the reciprocal, which moves a quantised value across a tie. */
gap_remedy remedy_refine_ties;
/** For a vendor that turns 1 / x * y into y / x, even in integers. */
gap_remedy remedy_hide_quotient;
gap_remedy remedy_pad_by_concat;
/** For a vendor that holds uint32 as int32. */
gap_remedy remedy_unsigned_cast;
/** For a vendor that drops a cast to float16 inside a graph, and cuts a constant off at the highest float16. */
gap_remedy remedy_round_to_half;

/** The types in which the vendor cannot do this ONNX operator, whatever the values. */
dtype_set gaps_refused_types(const vendor_gaps *gaps, const char *op_type);

#endif
