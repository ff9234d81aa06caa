/* One run of a method. Each call reads its inputs where they lie, and only a write to a variable copies. */
#include "executorch/session.h"

#include "base/error.h"
#include "tensor/tensor.h"

#include <string.h>

rabbet_status program_session_read(const program_session *session, const operand *item, rabbet_tensor *out_tensor,
                                   rabbet_error *error) {
    const rabbet_tensor *content = &session->cells[item->cell].content.tensor;
    *out_tensor = item->dynamic && content->dtype == item->type.dtype ? *content : item->type;
    out_tensor->data = content->data;
    if (out_tensor->byte_size != content->byte_size)
        return fail(error, RABBET_RUN_FAILED, "%zu bytes are there for %s", content->byte_size,
                    tensor_format(out_tensor).text);
    return RABBET_OK;
}

static bool fits(const operand *item, const rabbet_tensor *tensor) {
    if (!item->dynamic)
        return tensors_alike(&item->type, tensor);
    bool within = tensor->dtype == item->type.dtype && tensor->rank == item->type.rank;
    for (size_t axis = 0; within && axis < tensor->rank; axis++)
        within = tensor->shape[axis] <= item->type.shape[axis];
    return within;
}

static rabbet_status take_input(program_session *session, const operand *item, const rabbet_tensor *given, size_t index,
                                rabbet_error *error) {
    const plan_cell *cell = &session->model->plan.cells[item->cell];
    held_tensor *content = &session->cells[item->cell].content;
    if (!fits(item, given))
        return fail(error, RABBET_TENSOR_MISMATCH, "input_%zu is %s, but the method takes at most %s", index,
                    tensor_format(given).text, tensor_format(&item->type).text);
    if (cell->kind == CELL_TRANSIENT)
        held_tensor_set(content, given);
    else if (given->byte_size != cell->byte_size || memcmp(given->data, content->tensor.data, cell->byte_size) != 0)
        return fail(error, RABBET_TENSOR_MISMATCH, "input_%zu must be the number that the method was exported with",
                    index);
    return RABBET_OK;
}

static rabbet_status run_copy(program_session *session, const plan_step *step, rabbet_error *error) {
    rabbet_tensor source;
    TRY(program_session_read(session, &step->inputs.items[0], &source, error));
    rabbet_tensor *variable = session->cells[step->outputs.items[0].cell].owned;
    if (source.byte_size != variable->byte_size)
        return fail(error, RABBET_RUN_FAILED, "%s cannot be written to a buffer of %zu bytes",
                    tensor_format(&source).text, variable->byte_size);
    memmove(variable->data, source.data, source.byte_size);
    return RABBET_OK;
}

static bool is_held(const held_tensor *held, const rabbet_tensor *tensor) {
    return tensor ? held->tensor.data == tensor->data && tensors_alike(&held->tensor, tensor) : !held->tensor.data;
}

static rabbet_status bind_inputs(program_session *session, const plan_step *step, call_state *call,
                                 rabbet_error *error) {
    for (size_t i = 0; i < step->inputs.count; i++) {
        rabbet_tensor input;
        TRY(program_session_read(session, &step->inputs.items[i], &input, error));
        if (is_held(&call->inputs[i], &input))
            continue;
        TRY(session->model->vendor->bind_input(call->session, i, &input, error));
        held_tensor_set(&call->inputs[i], &input);
    }
    return RABBET_OK;
}

/* A result that is an output of the method goes straight into the caller's memory, if its size is known. */
static rabbet_status bind_outputs(program_session *session, const plan_step *step, call_state *call,
                                  rabbet_error *error) {
    for (size_t i = 0; i < step->outputs.count; i++) {
        const operand *item = &step->outputs.items[i];
        size_t output = session->model->plan.cells[item->cell].output;
        const held_tensor *bound = output < session->model->plan.methods[session->entry].outputs.count
                                       ? &session->methods[session->entry].outputs[output]
                                       : NULL;
        rabbet_tensor view = item->type;
        view.data = bound && !item->dynamic && bound->tensor.byte_size == view.byte_size ? bound->tensor.data : NULL;
        const rabbet_tensor *destination = view.data ? &view : NULL;
        if (is_held(&call->outputs[i], destination))
            continue;
        TRY(session->model->vendor->bind_output(call->session, i, destination, error));
        held_tensor_set(&call->outputs[i], destination);
    }
    return RABBET_OK;
}

/* A backend that lacks the method's type gives the one that it has. */
static rabbet_status restore_type(cell_state *cell, rabbet_dtype dtype, rabbet_tensor *result, rabbet_error *error) {
    TRY(tensor_reserve(&cell->owned, &(rabbet_tensor){.dtype = dtype, .rank = result->rank, .shape = result->shape},
                       error));
    TRY(tensor_cast(result, cell->owned, error));
    *result = *cell->owned;
    return RABBET_OK;
}

static rabbet_status collect_result(program_session *session, const plan_step *step, const call_state *call,
                                    size_t index, rabbet_error *error) {
    const operand *item = &step->outputs.items[index];
    cell_state *cell = &session->cells[item->cell];
    rabbet_tensor result = {.struct_size = sizeof result};
    TRY(session->model->vendor->get_output(call->session, index, &result, error));
    if (result.dtype != item->type.dtype)
        TRY(restore_type(cell, item->type.dtype, &result, error));
    if (!fits(item, &result))
        return fail(error, RABBET_RUN_FAILED, "a delegate gave %s where the method has %s%s",
                    tensor_format(&result).text, item->dynamic ? "at most " : "", tensor_format(&item->type).text);
    /* A backend may leave a result that repeats an input in that input's memory, which a later copy can overwrite. */
    bool must_move = !result.data;
    for (size_t i = 0; i < step->inputs.count; i++)
        must_move |= tensors_overlap(&result, &call->inputs[i].tensor);
    if (must_move) {
        TRY(tensor_reserve(&cell->owned, &result, error));
        if (result.data)
            memcpy(cell->owned->data, result.data, result.byte_size);
    }
    held_tensor_set(&cell->content, must_move ? cell->owned : &result);
    return RABBET_OK;
}

static rabbet_status run_call(program_session *session, const plan_step *step, call_state *call, rabbet_error *error) {
    TRY(bind_inputs(session, step, call, error));
    TRY(bind_outputs(session, step, call, error));
    TRY(session->model->vendor->run(call->session, error));
    for (size_t i = 0; i < step->outputs.count; i++)
        TRY(collect_result(session, step, call, i, error));
    return RABBET_OK;
}

rabbet_status program_session_run(program_session *session, rabbet_error *error) {
    const plan_method *method = &session->model->plan.methods[session->entry];
    const method_state *state = &session->methods[session->entry];
    for (size_t i = 0; i < method->inputs.count; i++)
        TRY(take_input(session, &method->inputs.items[i], &state->inputs[i].tensor, i, error));
    for (size_t i = 0; i < method->step_count; i++) {
        const plan_step *step = &method->steps[i];
        if (session->cancelled)
            return fail(error, RABBET_CANCELLED, "cancelled");
        TRY(step->blob == PLAN_NONE ? run_copy(session, step, error)
                                    : run_call(session, step, &state->calls[i], error));
    }
    return RABBET_OK;
}
