/* A GRU or an LSTM as arithmetic, step by step. */
#include "webnn/operators/recurrent.h"

/* One direction. Everything has rank 3, and leads with a size of 1. */
typedef struct pass {
    sketch *draft;
    const recurrence *network;
    /* For each gate. The weights are transposed. */
    const operand *weights[4];
    const operand *biases[4];
    const operand *peepholes[3];
    const operand *hidden;
    const operand *cell;
} pass;

static const operand *product(const pass *work, const operand *x, const operand *weight) {
    return EMIT(work->draft, "MatMul", type_of(x), EXTENTS(size_of(x, 0), size_of(x, 1), size_of(weight, 2)), x,
                weight);
}

static const operand *add(const pass *work, const operand *a, const operand *b) {
    return emit_binary(work->draft, "Add", a, b);
}

static const operand *multiply(const pass *work, const operand *a, const operand *b) {
    return emit_binary(work->draft, "Mul", a, b);
}

static const operand *activate(const pass *work, size_t which, const operand *x) {
    return emit_unary(work->draft, work->network->activations[which], x);
}

static const operand *gate_of(const pass *work, const operand *gates, size_t gate) {
    int64_t size = work->network->hidden_size;
    return emit_slice(work->draft, gates, 2, (int64_t)gate * size, size, 1);
}

static const operand *feedback(const pass *work, size_t gate, const operand *hidden) {
    return add(work, product(work, hidden, work->weights[gate]), work->biases[gate]);
}

static const operand *gate_input(const pass *work, const operand *inputs, size_t gate) {
    const operand *own = gate_of(work, inputs, gate);
    return add(work, own, feedback(work, gate, work->hidden));
}

static void gru_step(pass *work, const operand *inputs) {
    const operand *update = activate(work, 0, gate_input(work, inputs, 0));
    const operand *reset = activate(work, 0, gate_input(work, inputs, 1));
    const operand *recalled = work->network->reset_before ? feedback(work, 2, multiply(work, reset, work->hidden))
                                                          : multiply(work, reset, feedback(work, 2, work->hidden));
    const operand *candidate = activate(work, 1, add(work, gate_of(work, inputs, 2), recalled));
    const operand *fresh =
        multiply(work, emit_binary(work->draft, "Sub", emit_scalar(work->draft, update, 1), update), candidate);
    work->hidden = add(work, multiply(work, update, work->hidden), fresh);
}

static void lstm_step(pass *work, const operand *inputs) {
    enum {
        INPUT,
        OUTPUT,
        FORGET,
        CANDIDATE
    };
    const operand *gates[CANDIDATE];
    for (size_t gate = 0; gate < CANDIDATE; gate++) {
        const operand *sum = gate_input(work, inputs, gate);
        gates[gate] = activate(
            work, 0, work->peepholes[gate] ? add(work, sum, multiply(work, work->cell, work->peepholes[gate])) : sum);
    }
    const operand *fresh = multiply(work, gates[INPUT], activate(work, 1, gate_input(work, inputs, CANDIDATE)));
    work->cell = add(work, multiply(work, gates[FORGET], work->cell), fresh);
    work->hidden = multiply(work, gates[OUTPUT], activate(work, 2, work->cell));
}

/* One direction of an operand, with the gates along the last of three axes. */
static const operand *rows_of(sketch *draft, const operand *part, int64_t direction) {
    part = emit_slice(draft, part, 0, direction, 1, 1);
    return part->shape.rank == 2 ? emit_reshape(draft, part, extents_padded(part->shape, 3))
                                 : emit_transpose(draft, part, (const int64_t[SKETCH_MOST_AXES]){0, 2, 1});
}

/* Returns the hidden states, in the order of the input's steps. */
static const operand *run_direction(pass *work, int64_t direction) {
    sketch *draft = work->draft;
    const recurrence *network = work->network;
    const operand *weights = rows_of(draft, network->recurrent_weight, direction);
    const operand *biases = rows_of(draft, network->recurrent_bias, direction);
    for (size_t gate = 0; gate < (network->is_lstm ? 4U : 3U); gate++) {
        work->weights[gate] = gate_of(work, weights, gate);
        work->biases[gate] = gate_of(work, biases, gate);
        if (network->peephole && gate < 3)
            work->peepholes[gate] = gate_of(work, rows_of(draft, network->peephole, direction), gate);
    }
    work->hidden = emit_slice(draft, network->states[0], 0, direction, 1, 1);
    work->cell = emit_slice(draft, network->states[network->is_lstm], 0, direction, 1, 1);
    const operand *inputs = product(work, network->input, rows_of(draft, network->weight, direction));
    inputs = add(work, inputs, rows_of(draft, network->bias, direction));
    const operand **history = sketch_array(draft, (size_t)network->steps, sizeof(const operand *));
    for (int64_t i = 0; history && i < network->steps; i++) {
        int64_t step = network->backward || direction ? network->steps - 1 - i : i;
        (network->is_lstm ? lstm_step : gru_step)(work, emit_slice(draft, inputs, 0, step, 1, 1));
        history[step] = work->hidden;
    }
    const operand *sequence = history ? emit_concat(draft, history, (size_t)network->steps, 0) : inputs;
    return emit_reshape(draft, sequence, EXTENTS(network->steps, 1, network->batch, network->hidden_size));
}

recurrence_results recurrence_unroll(sketch *draft, const recurrence *network) {
    const operand *sequences[2];
    const operand *hidden[2];
    const operand *cells[2];
    size_t count = (size_t)network->directions;
    for (size_t direction = 0; direction < count; direction++) {
        pass work = {.draft = draft, .network = network};
        sequences[direction] = run_direction(&work, (int64_t)direction);
        hidden[direction] = work.hidden;
        cells[direction] = work.cell;
    }
    recurrence_results results = {.sequence = emit_concat(draft, sequences, count, 1)};
    results.states[0] = emit_concat(draft, hidden, count, 0);
    results.states[1] = network->is_lstm ? emit_concat(draft, cells, count, 0) : NULL;
    return results;
}
