/* The memory of a program's session: its cells, and a session of the backend for each call. */
#include "executorch/session.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

void held_tensor_set(held_tensor *held, const rabbet_tensor *tensor) {
    tensor_hold(&held->tensor, held->shape, tensor);
}

static void restore_variable(const plan_cell *cell, rabbet_tensor *memory) {
    if (cell->first_value.bytes)
        memcpy(memory->data, cell->first_value.bytes, cell->byte_size);
    else
        memset(memory->data, 0, cell->byte_size);
}

static rabbet_status create_cell(const plan_cell *cell, cell_state *state, rabbet_error *error) {
    if (cell->kind == CELL_TRANSIENT)
        return RABBET_OK;
    /* A constant is used where it is mapped, unless it is empty, and so has no address there. */
    if (cell->kind == CELL_CONSTANT && cell->byte_size) {
        held_tensor_set(&state->content,
                        &(rabbet_tensor){.data = (void *)cell->first_value.bytes, .byte_size = cell->byte_size});
        return RABBET_OK;
    }
    TRY(tensor_create(RABBET_UINT8, 1, &(int64_t){(int64_t)cell->byte_size}, &state->owned, error));
    if (cell->first_value.bytes)
        restore_variable(cell, state->owned);
    held_tensor_set(&state->content, state->owned);
    return RABBET_OK;
}

static rabbet_status create_cells(program_session *session, rabbet_error *error) {
    const program_plan *plan = &session->model->plan;
    session->cells = arena_array(&session->memory, plan->cell_count, sizeof *session->cells);
    session->methods = arena_array(&session->memory, plan->method_count, sizeof *session->methods);
    if (!session->cells || !session->methods)
        return fail_memory(error);
    for (size_t i = 0; i < plan->cell_count; i++)
        TRY(create_cell(&plan->cells[i], &session->cells[i], error));
    return RABBET_OK;
}

rabbet_status program_session_create(const program_model *model, program_session **out_session, rabbet_error *error) {
    program_session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    session->model = model;
    rabbet_status status = create_cells(session, error);
    if (status == RABBET_OK)
        status = program_session_set_entry(session, model->entry, error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        program_session_destroy(session);
    return status;
}

void program_session_destroy(program_session *session) {
    const program_plan *plan = &session->model->plan;
    for (size_t i = 0; session->methods && i < plan->method_count; i++)
        for (size_t j = 0; session->methods[i].calls && j < plan->methods[i].step_count; j++)
            if (session->methods[i].calls[j].session)
                session->model->vendor->destroy_session(session->methods[i].calls[j].session);
    for (size_t i = 0; session->cells && i < plan->cell_count; i++)
        rabbet_tensor_release(session->cells[i].owned);
    arena_free(&session->memory);
    free(session);
}

static rabbet_status start_call(program_session *session, const plan_step *step, call_state *call,
                                rabbet_error *error) {
    call->inputs = arena_array(&session->memory, step->inputs.count, sizeof *call->inputs);
    call->outputs = arena_array(&session->memory, step->outputs.count, sizeof *call->outputs);
    if (!call->inputs || !call->outputs)
        return fail_memory(error);
    return session->model->vendor->create_session(session->model->blobs[step->blob], &call->session, error);
}

rabbet_status program_session_set_entry(program_session *session, size_t entry, rabbet_error *error) {
    const plan_method *method = &session->model->plan.methods[entry];
    method_state *state = &session->methods[entry];
    if (!state->calls) {
        state->inputs = arena_array(&session->memory, method->inputs.count, sizeof *state->inputs);
        state->outputs = arena_array(&session->memory, method->outputs.count, sizeof *state->outputs);
        if (!state->inputs || !state->outputs)
            return fail_memory(error);
        state->calls = arena_array(&session->memory, method->step_count, sizeof *state->calls);
        if (!state->calls)
            return fail_memory(error);
    }
    for (size_t i = 0; i < method->step_count; i++)
        if (method->steps[i].blob != PLAN_NONE && !state->calls[i].session)
            TRY(start_call(session, &method->steps[i], &state->calls[i], error));
    memset(state->inputs, 0, method->inputs.count * sizeof *state->inputs);
    memset(state->outputs, 0, method->outputs.count * sizeof *state->outputs);
    session->entry = entry;
    return RABBET_OK;
}

/* `renew` is a call of the backend after which every bind must be repeated. */
static rabbet_status renew_calls(program_session *session,
                                 rabbet_status (*renew)(rabbet_backend_session *, rabbet_error *),
                                 rabbet_error *error) {
    const program_plan *plan = &session->model->plan;
    for (size_t i = 0; renew && i < plan->method_count; i++) {
        for (size_t j = 0; session->methods[i].calls && j < plan->methods[i].step_count; j++) {
            const plan_step *step = &plan->methods[i].steps[j];
            call_state *call = &session->methods[i].calls[j];
            if (!call->session)
                continue;
            TRY(renew(call->session, error));
            memset(call->inputs, 0, step->inputs.count * sizeof *call->inputs);
            memset(call->outputs, 0, step->outputs.count * sizeof *call->outputs);
        }
    }
    return RABBET_OK;
}

rabbet_status program_session_reset(program_session *session, rabbet_error *error) {
    const program_plan *plan = &session->model->plan;
    for (size_t i = 0; i < plan->cell_count; i++)
        if (plan->cells[i].kind == CELL_VARIABLE)
            restore_variable(&plan->cells[i], session->cells[i].owned);
    const state_extension *state = session->model->vendor->extension(STATE_EXTENSION);
    return renew_calls(session, state ? state->reset_variables : NULL, error);
}

rabbet_status program_session_trim(program_session *session, rabbet_error *error) {
    return renew_calls(session, session->model->vendor->trim, error);
}

void program_session_set_cancelled(program_session *session, bool cancelled) {
    const rabbet_backend *vendor = session->model->vendor;
    const call_state *calls = session->methods[session->entry].calls;
    session->cancelled = cancelled;
    for (size_t i = 0; vendor->set_cancelled && i < session->model->plan.methods[session->entry].step_count; i++)
        if (calls[i].session)
            vendor->set_cancelled(calls[i].session, cancelled);
}
