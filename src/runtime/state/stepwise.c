/* Running several tokens one at a time, on a decoder whose cached branch was traced for one.
 *
 * Tracing with one token leaves the causal mask out of the graph, so given several, each would attend to those after
 * it. Nothing in a file tells whether that happened, and single tokens are right either way.
 */
#include "base/error.h"
#include "base/text.h"
#include "runtime/state/state.h"

#include <stdlib.h>
#include <string.h>

static size_t product(const int64_t *sizes, size_t from, size_t to) {
    size_t result = 1;
    while (from < to)
        result *= (size_t)sizes[from++];
    return result;
}

/* Gives the helper `count` places along one axis of an input, from `first` on. */
static rabbet_status bind_part(rabbet_session *session, size_t index, size_t axis, int64_t first, int64_t count,
                               rabbet_error *error) {
    const rabbet_tensor *whole = &session->inputs[index].value.tensor;
    int64_t shape[RABBET_MAX_RANK];
    memcpy(shape, whole->shape, whole->rank * sizeof *shape);
    shape[axis] = count;
    rabbet_tensor *part;
    TRY(tensor_create(whole->dtype, whole->rank, shape, &part, error));
    size_t step = product(shape, axis + 1, whole->rank) * (rabbet_dtype_bits(whole->dtype) / 8);
    for (size_t block = 0; block < product(shape, 0, axis); block++)
        memcpy((char *)part->data + block * (size_t)count * step,
               (const char *)whole->data + (block * (size_t)whole->shape[axis] + (size_t)first) * step,
               (size_t)count * step);
    rabbet_status status = helper_set_input(session, index, part, error);
    rabbet_tensor_release(part);
    return status;
}

static rabbet_status bind_callers_part(rabbet_session *session, size_t index, int64_t step, rabbet_error *error) {
    const rabbet_tensor *whole = &session->inputs[index].value.tensor;
    size_t axis;
    input_extent extent = state_input_extent(session, index, &axis);
    if (extent == EXTENT_OTHER)
        return RABBET_OK;
    size_t bits = rabbet_dtype_bits(whole->dtype);
    if (extent == EXTENT_UNCLEAR || !bits || bits % 8)
        return fail(error, RABBET_UNSUPPORTED,
                    "this export is sure to be right only for one token a run after the first, and its shapes do not "
                    "tell how to split input '%s', which is %s, among such runs; give it one token at a time",
                    session->ports->inputs.ports[index]->name, tensor_format(whole).text);
    return extent == EXTENT_NEW_TOKENS
               ? bind_part(session, index, axis, step, 1, error)
               : bind_part(session, index, axis, 0, session->state->decoding.position + step + 1, error);
}

/* The session's own inputs are bound and filled for the whole run by now. */
static rabbet_status bind_step(rabbet_session *session, int64_t step, rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    size_t mask = decoding->inputs[DECODER_MASK];
    TRY(bind_part(session, decoding->tokens, 1, step, 1, error));
    if (mask != PORT_NOT_FOUND)
        TRY(decoding->mask_has_past ? bind_part(session, mask, 1, 0, decoding->position + step + 1, error)
                                    : bind_part(session, mask, 1, step, 1, error));
    for (decoder_input which = DECODER_POSITIONS; which <= DECODER_CACHE_POSITIONS; which++) {
        size_t index = decoding->inputs[which];
        if (index != PORT_NOT_FOUND)
            TRY(bind_part(session, index, session->inputs[index].value.tensor.rank - 1, step, 1, error));
    }
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        if (state_input_is_callers(session, i) && !session->inputs[i].is_for_adapters)
            TRY(bind_callers_part(session, i, step, error));
    return RABBET_OK;
}

/* The axis that has a place for each token; NO_AXIS if there is none. */
static size_t token_axis(const rabbet_session *session, const rabbet_port *output, const rabbet_tensor *result) {
    const char *symbol = port_shared_symbol(session->ports->inputs.ports[session->state->decoding.tokens], 1);
    bool is_described = output->rank == result->rank;
    for (size_t axis = 0; is_described && axis < output->rank; axis++)
        if (text_equal(output->symbols[axis], symbol) && result->shape[axis] == 1)
            return axis;
    return result->rank == 3 && result->shape[1] == 1 && (!is_described || output->shape[1] != 1) ? 1 : NO_AXIS;
}

/* A step's last axis may be shorter than the final one's, as with attention weights, which have a column for each
 * position so far. The columns that it lacks stay zero, as the causal mask would have left them. */
static bool place_step(const rabbet_tensor *joined, size_t axis, int64_t step, const rabbet_tensor *result) {
    size_t last = joined->rank - 1;
    if (result->dtype != joined->dtype || result->rank != joined->rank || result->shape[last] > joined->shape[last])
        return false;
    for (size_t i = 0; i < last; i++)
        if (result->shape[i] != (i == axis ? 1 : joined->shape[i]))
            return false;
    size_t width = rabbet_dtype_bits(joined->dtype) / 8;
    size_t rows = product(joined->shape, axis + 1, last);
    size_t from_size = (size_t)result->shape[last] * width;
    size_t to_size = axis == last ? width : (size_t)joined->shape[last] * width;
    for (size_t i = 0; i < product(result->shape, 0, last); i++) {
        size_t place = (i / rows * (size_t)joined->shape[axis] + (size_t)step) * rows + i % rows;
        memcpy((char *)joined->data + place * to_size, (const char *)result->data + i * from_size, from_size);
    }
    return width > 0;
}

/* For a model that gives only its last real token's logits. */
static bool keep_shown_rows(const decoder *decoding, const rabbet_tensor *joined, int64_t step,
                            const rabbet_tensor *result) {
    if (!tensors_alike(joined, result) || result->rank != 3 || result->shape[0] != decoding->batch ||
        result->shape[1] != 1)
        return false;
    size_t size = result->byte_size / (size_t)decoding->batch;
    for (int64_t row = 0; row < decoding->batch; row++)
        if (!decoder_hides(decoding, row, decoding->position + step))
            memcpy((char *)joined->data + (size_t)row * size, (const char *)result->data + (size_t)row * size, size);
    return true;
}

/* `results` has one for each step. */
static rabbet_status join_output(rabbet_session *session, size_t index, rabbet_tensor *const *results,
                                 rabbet_error *error) {
    const decoder *decoding = &session->state->decoding;
    const rabbet_port *info = session->ports->outputs.ports[index];
    const rabbet_tensor *last = results[decoding->count - 1];
    size_t axis = token_axis(session, info, last);
    int64_t shape[RABBET_MAX_RANK];
    for (size_t i = 0; i < last->rank; i++)
        shape[i] = i == axis ? decoding->count : last->shape[i];
    rabbet_tensor *joined;
    TRY(axis == NO_AXIS ? tensor_clone(last, &joined, error)
                        : tensor_create(last->dtype, last->rank, shape, &joined, error));
    bool fits = true;
    for (int64_t step = 0; fits && step < decoding->count; step++)
        if (axis != NO_AXIS)
            fits = place_step(joined, axis, step, results[step]);
        else if (!keep_shown_rows(decoding, joined, step, results[step]))
            fits = tensors_alike(last, results[step]) && !memcmp(last->data, results[step]->data, last->byte_size);
    rabbet_status status = fits ? session_give_result(session, index, joined, error)
                                : fail(error, RABBET_UNSUPPORTED,
                                       "this export is sure to be right only for one token a run after the first, and "
                                       "output '%s' cannot be joined from such runs; give it one token at a time",
                                       info->name);
    rabbet_tensor_release(joined);
    return status;
}

/* `results` has room for each step of each output. */
static rabbet_status run_steps(rabbet_session *session, rabbet_tensor **results, rabbet_error *error) {
    session_state *state = session->state;
    const port_list *outputs = &session->ports->outputs;
    size_t steps = (size_t)state->decoding.count;
    TRY(helper_begin(session, error));
    rabbet_session *helper = session->helper;
    for (size_t i = 0; i < state->count; i++) {
        const rabbet_tensor *value;
        TRY(slot_view(session, &state->slots[i], &value, error));
        TRY(slot_start(helper, &helper->state->slots[i], value, error));
    }
    helper->state->decoding.position = state->decoding.position;
    helper->state->decoding.long_tables = state->decoding.long_tables;
    for (size_t step = 0; step < steps; step++) {
        TRY(bind_step(session, (int64_t)step, error));
        TRY(rabbet_session_run(helper, error));
        for (size_t i = 0; i < outputs->count; i++)
            if (!session->outputs[i].slot)
                TRY(rabbet_session_take_output(helper, outputs->ports[i]->name, &results[i * steps + step], error));
    }
    for (size_t i = 0; i < outputs->count; i++)
        if (!session->outputs[i].slot)
            TRY(join_output(session, i, &results[i * steps], error));
    TRY(helper_hand_back(session, state->decoding.position + state->decoding.count, error));
    decoder_commit(&state->decoding);
    encoder_inputs_commit(state);
    return RABBET_OK;
}

rabbet_status state_run_stepwise(rabbet_session *session, rabbet_error *error) {
    size_t count = session->ports->outputs.count * (size_t)session->state->decoding.count;
    rabbet_tensor **results = calloc(count, sizeof(rabbet_tensor *));
    rabbet_status status = results ? run_steps(session, results, error) : fail_memory(error);
    helper_end(session);
    for (size_t i = 0; results && i < count; i++)
        rabbet_tensor_release(results[i]);
    free(results);
    return status;
}
