/* A GRU or an LSTM as arithmetic, step by step. */
#include "webnn/operators/recurrent.h"

/* One direction. Everything has rank 3, and leads with a size of 1. */
typedef struct pass {
    onnx_model *model;
    const recurrence *network;
    /* For each gate. The weights are transposed. */
    onnx_value *weights[4];
    onnx_value *biases[4];
    onnx_value *peepholes[3];
    onnx_value *hidden;
    onnx_value *cell;
} pass;

static onnx_value *product(const pass *work, onnx_value *x, onnx_value *weight) {
    return EMIT_AS(work->model, "MatMul", onnx_dtype(x), ONNX_SHAPE(size_of(x, 0), size_of(x, 1), size_of(weight, 2)),
                   x, weight);
}

static onnx_value *add(const pass *work, onnx_value *a, onnx_value *b) {
    return EMIT(work->model, "Add", a, b);
}

static onnx_value *multiply(const pass *work, onnx_value *a, onnx_value *b) {
    return EMIT(work->model, "Mul", a, b);
}

static onnx_value *activate(const pass *work, size_t which, onnx_value *x) {
    return EMIT(work->model, work->network->activations[which], x);
}

static onnx_value *gate_of(const pass *work, onnx_value *gates, size_t gate) {
    int64_t size = work->network->hidden_size;
    return emit_slice(work->model, gates, 2, (int64_t)gate * size, size, 1);
}

static onnx_value *feedback(const pass *work, size_t gate, onnx_value *hidden) {
    return add(work, product(work, hidden, work->weights[gate]), work->biases[gate]);
}

static onnx_value *gate_input(const pass *work, onnx_value *inputs, size_t gate) {
    onnx_value *own = gate_of(work, inputs, gate);
    return add(work, own, feedback(work, gate, work->hidden));
}

static void gru_step(pass *work, onnx_value *inputs) {
    onnx_value *update = activate(work, 0, gate_input(work, inputs, 0));
    onnx_value *reset = activate(work, 0, gate_input(work, inputs, 1));
    onnx_value *recalled = work->network->reset_before ? feedback(work, 2, multiply(work, reset, work->hidden))
                                                       : multiply(work, reset, feedback(work, 2, work->hidden));
    onnx_value *candidate = activate(work, 1, add(work, gate_of(work, inputs, 2), recalled));
    onnx_value *fresh =
        multiply(work, EMIT(work->model, "Sub", emit_scalar(work->model, update, 1), update), candidate);
    work->hidden = add(work, multiply(work, update, work->hidden), fresh);
}

static void lstm_step(pass *work, onnx_value *inputs) {
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    onnx_value *gates[CANDIDATE];
    for (size_t gate = 0; gate < CANDIDATE; gate++) {
        onnx_value *sum = gate_input(work, inputs, gate);
        gates[gate] = activate(
            work, 0, work->peepholes[gate] ? add(work, sum, multiply(work, work->cell, work->peepholes[gate])) : sum);
    }
    onnx_value *fresh = multiply(work, gates[INPUT], activate(work, 1, gate_input(work, inputs, CANDIDATE)));
    work->cell = add(work, multiply(work, gates[FORGET], work->cell), fresh);
    work->hidden = multiply(work, gates[OUTPUT], activate(work, 2, work->cell));
}

/* One direction of an operand, with the gates along the last of three axes. */
static onnx_value *rows_of(onnx_model *model, onnx_value *part, int64_t direction) {
    part = emit_slice(model, part, 0, direction, 1, 1);
    return part->shape.rank == 2 ? emit_reshape(model, part, onnx_shape_padded(part->shape, 3))
                                 : emit_transpose(model, part, (const int64_t[ONNX_MOST_AXES]){0, 2, 1});
}

/* Returns the hidden states, in the order of the input's steps. */
static onnx_value *run_direction(pass *work, int64_t direction) {
    onnx_model *model = work->model;
    const recurrence *network = work->network;
    onnx_value *weights = rows_of(model, network->recurrent_weight, direction);
    onnx_value *biases = rows_of(model, network->recurrent_bias, direction);
    for (size_t gate = 0; gate < (network->is_lstm ? 4U : 3U); gate++) {
        work->weights[gate] = gate_of(work, weights, gate);
        work->biases[gate] = gate_of(work, biases, gate);
        if (network->peephole && gate < 3)
            work->peepholes[gate] = gate_of(work, rows_of(model, network->peephole, direction), gate);
    }
    work->hidden = emit_slice(model, network->states[0], 0, direction, 1, 1);
    work->cell = emit_slice(model, network->states[network->is_lstm], 0, direction, 1, 1);
    onnx_value *inputs = product(work, network->input, rows_of(model, network->weight, direction));
    inputs = add(work, inputs, rows_of(model, network->bias, direction));
    onnx_value **history = onnx_array(model, (size_t)network->steps, sizeof(onnx_value *));
    for (int64_t i = 0; history && i < network->steps; i++) {
        int64_t step = network->backward || direction ? network->steps - 1 - i : i;
        (network->is_lstm ? lstm_step : gru_step)(work, emit_slice(model, inputs, 0, step, 1, 1));
        history[step] = work->hidden;
    }
    onnx_value *sequence = history ? emit_concat(model, history, (size_t)network->steps, 0) : inputs;
    return emit_reshape(model, sequence, ONNX_SHAPE(network->steps, 1, network->batch, network->hidden_size));
}

recurrence_results recurrence_unroll(onnx_model *model, const recurrence *network) {
    onnx_value *sequences[2];
    onnx_value *hidden[2];
    onnx_value *cells[2];
    size_t count = (size_t)network->directions;
    for (size_t direction = 0; direction < count; direction++) {
        pass work = {.model = model, .network = network};
        sequences[direction] = run_direction(&work, (int64_t)direction);
        hidden[direction] = work.hidden;
        cells[direction] = work.cell;
    }
    recurrence_results results = {.sequence = emit_concat(model, sequences, count, 1)};
    results.states[0] = emit_concat(model, hidden, count, 0);
    results.states[1] = network->is_lstm ? emit_concat(model, cells, count, 0) : NULL;
    return results;
}
