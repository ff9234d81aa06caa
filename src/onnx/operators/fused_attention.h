/* What the passes must know of FusedAttention. */
#ifndef RABBET_ONNX_OPERATORS_FUSED_ATTENTION_H
#define RABBET_ONNX_OPERATORS_FUSED_ATTENTION_H

#include "kernels/attention/attention.h"

/** Its inputs. */
enum {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    /** Masks and biases, which broadcast to [batch, heads, queries, keys]. */
    ATTENTION_TERMS,
    /** What the keys and the values were appended to. Their elements are not read. */
    ATTENTION_PAST_KEY = ATTENTION_TERMS + MOST_SCORE_TERMS,
    ATTENTION_PAST_VALUE,
    ATTENTION_INPUT_COUNT
};

/** How a query, a key, a value or the result lies in its tensor. */
typedef enum head_layout {
    /** [batch, heads, positions, size] */
    HEADS_FIRST,
    /** [batch * heads, positions, size] */
    HEADS_IN_BATCH,
    /** [batch, positions, heads, size] */
    POSITIONS_FIRST,
    /** [batch, positions, heads * size]. An input may be a part of a wider tensor, from some offset. */
    HEADS_IN_ROW,
    HEAD_LAYOUT_COUNT
} head_layout;

/** The names of the attributes for the query, the key and the value. */
#define ATTENTION_LAYOUTS ((const char *const[]){"query_layout", "key_layout", "value_layout"})
#define ATTENTION_OFFSETS ((const char *const[]){"query_offset", "key_offset", "value_offset"})

#endif
