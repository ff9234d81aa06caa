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
    const operand *input;
    /* These lead with the direction, and the gates' order is zrn or iofg. Only the peephole may be NULL. */
    const operand *weight;
    const operand *recurrent_weight;
    const operand *bias;
    const operand *recurrent_bias;
    const operand *peephole;
    /** The hidden state, and an LSTM's cell state. */
    const operand *states[2];
} recurrence;

typedef struct recurrence_results {
    const operand *states[2];
    /** [steps, directions, batch, hidden size] */
    const operand *sequence;
} recurrence_results;

/** Writes out each step, for what ONNX's operators cannot do alike on every vendor. */
recurrence_results recurrence_unroll(sketch *draft, const recurrence *network);

#endif
