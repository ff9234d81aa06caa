/* What the graph of a decoder says about how a session must drive it. */
#ifndef RABBET_ONNX_DECODER_H
#define RABBET_ONNX_DECODER_H

#include "onnx/graph.h"

/** NULL if the main graph has no such input, or has it only as a weight. */
onnx_value *onnx_find_input(const onnx_model *model, const char *name);

/** The model's output that a value is, itself or as the result of branches that nothing else reads. Otherwise NULL. */
const onnx_value *onnx_output_for(const onnx_value *value);

/**
 * Whether some attention learns of padding only from the lengths of the rows, and so takes a row's first tokens for
 * its real ones. `out_mask` is then the input that is summed to give those lengths, or NULL if none is.
 */
bool onnx_sums_mask(const onnx_model *model, onnx_value **out_mask);

typedef struct onnx_rotary_switch {
    /** The model takes other rotary tables for a sequence that is longer than this; 0 if it never does. */
    int64_t length;
    /** It measures the longest row's real tokens, and not the padded length. */
    bool counts_positions;
} onnx_rotary_switch;

onnx_rotary_switch onnx_find_rotary_switch(const onnx_model *model);

#endif
