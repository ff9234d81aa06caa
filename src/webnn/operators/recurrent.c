/* GRUs and LSTMs, whole or one step of them. */
#include "webnn/operators/recurrent.h"

#include <string.h>

enum {
    MOST_UNROLLED_STEPS = 16384
};

static rabbet_status take_activations(const call *op, recurrence *network, bool *out_usual) {
    static const char *const words[] = {"relu", "sigmoid", "tanh", NULL};
    static const char *const op_types[] = {"Relu", "Sigmoid", "Tanh"};
    const char *const *given = op->options->activations;
    bool any = given[0] || given[1] || given[2];
    size_t count = network->is_lstm ? 3 : 2;
    REQUIRE(op, !any || (given[0] && given[1] && !given[2] == (count == 2)), "activations must hold %zu names", count);
    *out_usual = true;
    for (size_t i = 0; i < count; i++) {
        size_t usual = i ? 2 : 1;
        size_t word;
        TRY(take_word(op, any ? given[i] : words[usual], "an activation", words, &word));
        network->activations[i] = op_types[word];
        *out_usual &= word == usual;
    }
    return RABBET_OK;
}

/* A cell's operand lacks the axis of directions, which it is given. One that is absent becomes zeros. */
static rabbet_status take_part(const call *op, onnx_value *given, const char *name, onnx_shape shape,
                               onnx_value **out_part) {
    onnx_shape expected = shape;
    if (op->operands[0]->shape.rank == 2)
        memmove(expected.sizes, expected.sizes + 1, --expected.rank * sizeof *expected.sizes);
    TRY(require_shape(op, given, name, expected));
    *out_part = given ? emit_reshape(op->model, given, shape)
                      : emit_expand(op->model, emit_scalar(op->model, op->operands[0], 0), shape);
    return RABBET_OK;
}

static rabbet_status take_operands(const call *op, recurrence *network) {
    const rabbet_operator_options *options = op->options;
    bool is_cell = op->count > 3;
    int64_t directions = network->directions;
    int64_t size = network->hidden_size;
    int64_t rows = (network->is_lstm ? 4 : 3) * size;
    onnx_shape state = ONNX_SHAPE(directions, network->batch, size);
    REQUIRE(op, size >= 1 && 2 * rows <= INT32_MAX,
            "hidden_size is %" PRId64 "; it must be at least 1, and both biases must fit in one dimension", size);
    TRY(take_part(op, op->operands[1], "weight", ONNX_SHAPE(directions, rows, size_of(network->input, 2)),
                  &network->weight));
    TRY(take_part(op, op->operands[2], "recurrentWeight", ONNX_SHAPE(directions, rows, size),
                  &network->recurrent_weight));
    TRY(take_part(op, optional(options->bias), "bias", ONNX_SHAPE(directions, rows), &network->bias));
    TRY(take_part(op, optional(options->recurrent_bias), "recurrent_bias", ONNX_SHAPE(directions, rows),
                  &network->recurrent_bias));
    if (options->peephole_weight)
        TRY(take_part(op, optional(options->peephole_weight), "peephole_weight", ONNX_SHAPE(directions, 3 * size),
                      &network->peephole));
    TRY(take_part(op, is_cell ? op->operands[3] : optional(options->initial_hidden_state), "the hidden state", state,
                  &network->states[0]));
    if (network->is_lstm)
        TRY(take_part(op, is_cell ? op->operands[4] : optional(options->initial_cell_state), "the cell state", state,
                      &network->states[1]));
    return RABBET_OK;
}

static void reorder_gates(onnx_model *model, recurrence *network) {
    const int64_t *order = network->is_lstm ? (const int64_t[]){0, 3, 1, 2} : (const int64_t[]){1, 0, 2};
    size_t count = network->is_lstm ? 4 : 3;
    onnx_value **parts[] = {&network->weight, &network->recurrent_weight, &network->bias, &network->recurrent_bias};
    for (size_t i = 0; i < 4; i++) {
        onnx_value *gates[4];
        for (size_t gate = 0; gate < count; gate++)
            gates[gate] = emit_slice(model, *parts[i], 1, order[gate] * network->hidden_size, network->hidden_size, 1);
        *parts[i] = emit_concat(model, gates, count, 1);
    }
}

static rabbet_status take_recurrence(const call *op, recurrence *network) {
    const rabbet_operator_options *options = op->options;
    bool is_lstm = strcmp(op->kind->op_type, "LSTM") == 0;
    onnx_value *x = emit_reshape(op->model, op->operands[0], onnx_shape_padded(op->operands[0]->shape, 3));
    size_t direction;
    size_t layout;
    TRY(take_word(op, options->direction, "direction", (const char *const[]){"forward", "backward", "both", NULL},
                  &direction));
    TRY(take_word(op, options->layout, "layout",
                  (const char *const[]){is_lstm ? "iofg" : "zrn", is_lstm ? "ifgo" : "rzn", NULL}, &layout));
    *network = (recurrence){.is_lstm = is_lstm,
                            .steps = integer_or(options->steps, 1),
                            .directions = direction == 2 ? 2 : 1,
                            .batch = size_of(x, 1),
                            .hidden_size = integer_or(options->hidden_size, 0),
                            .backward = direction == 1,
                            .reset_before = options->reset_before,
                            .input = x};
    REQUIRE(op, network->steps == size_of(x, 0), "steps is %" PRId64 ", but input has %" PRId64, network->steps,
            size_of(x, 0));
    TRY(take_operands(op, network));
    if (layout)
        reorder_gates(op->model, network);
    return RABBET_OK;
}

static recurrence_results use_operator(const call *op, const recurrence *network) {
    onnx_model *model = op->model;
    onnx_value *biases = emit_concat(model, (onnx_value *[]){network->bias, network->recurrent_bias}, 2, 1);
    onnx_shape shape = ONNX_SHAPE(network->steps, network->directions, network->batch, network->hidden_size);
    onnx_value *y = EMIT_AS(model, op->kind->op_type, RABBET_FLOAT32, shape, network->input, network->weight,
                            network->recurrent_weight, biases, NULL, network->states[0], network->states[1]);
    with_int(model, y, "hidden_size", network->hidden_size);
    with_text(model, y, "direction",
              network->directions == 2 ? "bidirectional"
              : network->backward      ? "reverse"
                                       : "forward");
    if (!network->is_lstm)
        with_int(model, y, "linear_before_reset", !network->reset_before);
    recurrence_results results = {.sequence = y};
    for (size_t i = 0; i < 2 && network->states[i]; i++)
        results.states[i] = emit_result(model, y->producer, RABBET_FLOAT32, network->states[i]->shape);
    return results;
}

static rabbet_status recur(call *op) {
    recurrence network;
    bool usual;
    TRY(take_recurrence(op, &network));
    TRY(take_activations(op, &network, &usual));
    /* OpenVINO has only the usual activations. And ONNX's last peephole sees the new cell state, not the old. */
    bool unrolls = !usual || network.peephole;
    if (unrolls && network.steps > MOST_UNROLLED_STEPS)
        return fail(op->error, RABBET_LIMIT_EXCEEDED, "with peepholes or other activations, the limit is %d steps",
                    MOST_UNROLLED_STEPS);
    recurrence_results results = unrolls ? recurrence_unroll(op->model, &network) : use_operator(op, &network);
    for (size_t i = 0; i < 2 && results.states[i]; i++)
        give(op,
             op->count > 3 ? emit_reshape(op->model, results.states[i], op->operands[3]->shape) : results.states[i]);
    return op->options->return_sequence ? give(op, results.sequence) : RABBET_OK;
}

static const operand_rule gru[] = {
    {"input", FLOAT_TYPES, RANK(3)}, {"weight", SAME_TYPE, RANK(3)},        {"recurrentWeight", SAME_TYPE, RANK(3)},
    {"bias", SAME_TYPE, RANK(2)},    {"recurrentBias", SAME_TYPE, RANK(2)}, {"initialHiddenState", SAME_TYPE, RANK(3)},
    {"output", SAME_TYPE, 3, 4}};
static const operand_rule gru_cell[] = {
    {"input", FLOAT_TYPES, RANK(2)},     {"weight", SAME_TYPE, RANK(2)}, {"recurrentWeight", SAME_TYPE, RANK(2)},
    {"hiddenState", SAME_TYPE, RANK(2)}, {"bias", SAME_TYPE, RANK(1)},   {"recurrentBias", SAME_TYPE, RANK(1)},
    {"output", SAME_TYPE, RANK(2)}};
static const operand_rule lstm[] = {{"input", FLOAT_TYPES, RANK(3)},
                                    {"weight", SAME_TYPE, RANK(3)},
                                    {"recurrentWeight", SAME_TYPE, RANK(3)},
                                    {"bias", SAME_TYPE, RANK(2)},
                                    {"recurrentBias", SAME_TYPE, RANK(2)},
                                    {"peepholeWeight", SAME_TYPE, RANK(2)},
                                    {"initialHiddenState", SAME_TYPE, RANK(3)},
                                    {"initialCellState", SAME_TYPE, RANK(3)},
                                    {"output", SAME_TYPE, 3, 4}};
static const operand_rule lstm_cell[] = {
    {"input", FLOAT_TYPES, RANK(2)},         {"weight", SAME_TYPE, RANK(2)},
    {"recurrentWeight", SAME_TYPE, RANK(2)}, {"hiddenState", SAME_TYPE, RANK(2)},
    {"cellState", SAME_TYPE, RANK(2)},       {"bias", SAME_TYPE, RANK(1)},
    {"recurrentBias", SAME_TYPE, RANK(1)},   {"peepholeWeight", SAME_TYPE, RANK(1)},
    {"output", SAME_TYPE, RANK(2)}};

#define CELL_OPTIONS "hidden_size! bias recurrent_bias layout activations "
#define SEQUENCE_OPTIONS CELL_OPTIONS "steps! initial_hidden_state return_sequence direction "

const operator_kind recurrent_operators[] = {
    {"gru", recur, "GRU", gru, 3, SEQUENCE_OPTIONS "reset_before", .widens = true},
    {"gruCell", recur, "GRU", gru_cell, 4, CELL_OPTIONS "reset_before", .widens = true},
    {"lstm", recur, "LSTM", lstm, 3, SEQUENCE_OPTIONS "peephole_weight initial_cell_state", .widens = true},
    {"lstmCell", recur, "LSTM", lstm_cell, 5, CELL_OPTIONS "peephole_weight", .widens = true},
    {0},
};
