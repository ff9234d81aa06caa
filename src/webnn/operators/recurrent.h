/* A GRU or an LSTM whose operands have been checked, and put in ONNX's form. */
#ifndef RABBET_WEBNN_OPERATORS_RECURRENT_H
#define RABBET_WEBNN_OPERATORS_RECURRENT_H

#include "webnn/operator.h"

typedef struct recurrence {
    bool is_lstm;
    int64_t steps;
    int64_t directions;
    int64_t batch;
    int64_t hidden_size;
    bool backward;
    bool reset_before;
    /** ONNX's names: for the gates, the candidate, and an LSTM's output. */
    const char *activations[3];

    /** [steps, batch, inputs] */
    onnx_value *input;
    /* These lead with the direction, and the gates' order is zrn or iofg. Only the peephole may be NULL. */
    onnx_value *weight;
    onnx_value *recurrent_weight;
    onnx_value *bias;
    onnx_value *recurrent_bias;
    onnx_value *peephole;
    /** The hidden state, and an LSTM's cell state. */
    onnx_value *states[2];
} recurrence;

typedef struct recurrence_results {
    onnx_value *states[2];
    /** [steps, directions, batch, hidden size] */
    onnx_value *sequence;
} recurrence_results;

/** Writes out each step, for what ONNX's operators cannot do alike on every vendor. */
recurrence_results recurrence_unroll(onnx_model *model, const recurrence *network);

#endif
