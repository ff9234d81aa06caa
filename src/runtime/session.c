/* Sessions: their lives, their bindings and their results. */
#include "runtime/session.h"

#include "base/error.h"

#include <stdlib.h>

static rabbet_status set_up(rabbet_session *session, rabbet_error *error) {
    const signature *ports = &session->model->ports;
    session->inputs = arena_array(&session->memory, ports->inputs.count, sizeof *session->inputs);
    session->outputs = arena_array(&session->memory, ports->outputs.count, sizeof *session->outputs);
    if (!session->inputs || !session->outputs)
        return fail_memory(error);
    for (size_t i = 0; i < ports->outputs.count; i++)
        session->outputs[i].echoed_input = port_list_find(&ports->inputs, ports->outputs.ports[i]->name);
    return session->table->create_session(session->model->loaded, &session->vendor, error);
}

rabbet_status rabbet_session_create(rabbet_model *model, rabbet_session **out_session, rabbet_error *error) {
    if (out_session)
        *out_session = NULL;
    if (!model || !out_session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the model or out_session is NULL");
    rabbet_session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    reference_add(&model->references);
    session->model = model;
    session->table = model->table;
    pthread_mutex_init(&session->cancel_lock, NULL);
    rabbet_error cause = {0};
    rabbet_status status = set_up(session, &cause);
    if (status == RABBET_OK)
        *out_session = session;
    else
        rabbet_session_release(session);
    return error_forward(error, status, &cause);
}

void rabbet_session_release(rabbet_session *session) {
    if (!session)
        return;
    const signature *ports = &session->model->ports;
    if (session->vendor)
        session->table->destroy_session(session->vendor);
    for (size_t i = 0; session->inputs && i < ports->inputs.count; i++)
        binding_set(&session->inputs[i], NULL);
    for (size_t i = 0; session->outputs && i < ports->outputs.count; i++)
        rabbet_tensor_release(session->outputs[i].echo);
    pthread_mutex_destroy(&session->cancel_lock);
    arena_free(&session->memory);
    rabbet_model_release(session->model);
    free(session);
}

static rabbet_status accept_for_port(const rabbet_port *info, const char *role, const rabbet_tensor *given,
                                     rabbet_tensor *out_tensor, rabbet_error *error) {
    rabbet_status status = tensor_accept(given, out_tensor, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s '%s'", role, info->name);
    if ((info->dtype && info->dtype != out_tensor->dtype) ||
        !port_accepts_shape(info, out_tensor->rank, out_tensor->shape))
        return fail(error, RABBET_TENSOR_MISMATCH, "%s '%s' is %s, but the model expects %s", role, info->name,
                    tensor_format(out_tensor).text, port_format(info).text);
    return RABBET_OK;
}

static bool is_owned_result(const rabbet_session *session, const rabbet_tensor *tensor) {
    for (size_t i = 0; i < session->model->ports.outputs.count; i++) {
        const session_output *output = &session->outputs[i];
        if (output->has_result && !output->target.bound && tensors_overlap(&output->result, tensor))
            return true;
    }
    return false;
}

rabbet_status rabbet_session_set_input(rabbet_session *session, const char *name, const rabbet_tensor *given,
                                       rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const port_list *inputs = &session->model->ports.inputs;
    size_t index;
    rabbet_tensor tensor;
    TRY(port_list_require(inputs, "input", name, &index, error));
    if (given)
        TRY(accept_for_port(inputs->ports[index], "input", given, &tensor, error));
    if (!given || !is_owned_result(session, &tensor)) {
        binding_set(&session->inputs[index], given ? &tensor : NULL);
        return RABBET_OK;
    }
    return binding_copy(&session->inputs[index], &tensor, error);
}

rabbet_status rabbet_session_set_output(rabbet_session *session, const char *name, const rabbet_tensor *given,
                                        rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const port_list *outputs = &session->model->ports.outputs;
    size_t index;
    rabbet_tensor tensor;
    TRY(port_list_require(outputs, "output", name, &index, error));
    if (given)
        TRY(accept_for_port(outputs->ports[index], "output", given, &tensor, error));
    if (given && is_owned_result(session, &tensor))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "output '%s' cannot be bound to memory that the session owns; take that first", name);
    binding_set(&session->outputs[index].target, given ? &tensor : NULL);
    session->outputs[index].has_result = false;
    return RABBET_OK;
}

const rabbet_tensor *rabbet_session_output(const rabbet_session *session, const char *name) {
    size_t index = session ? port_list_find(&session->model->ports.outputs, name) : PORT_NOT_FOUND;
    return index != PORT_NOT_FOUND && session->outputs[index].has_result ? &session->outputs[index].result : NULL;
}

static void return_to_vendor(void *owner, void *detached) {
    rabbet_model *model = owner;
    model->table->free_output(model->loaded, detached);
    rabbet_model_release(model);
}

rabbet_status rabbet_session_take_output(rabbet_session *session, const char *name, rabbet_tensor **out_tensor,
                                         rabbet_error *error) {
    if (out_tensor)
        *out_tensor = NULL;
    if (!session || !out_tensor)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session or out_tensor is NULL");
    size_t index;
    TRY(port_list_require(&session->model->ports.outputs, "output", name, &index, error));
    session_output *output = &session->outputs[index];
    if (!output->has_result || output->target.bound)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session does not own output '%s': %s", name,
                    output->target.bound ? "it is bound to the caller's memory"
                                         : "it has not been computed, or was taken");
    if (session->table->detach_output && output->echoed_input == PORT_NOT_FOUND) {
        tensor_loan *loan;
        TRY(tensor_wrap(&output->result, out_tensor, &loan, error));
        reference_add(&session->model->references);
        *loan = (tensor_loan){return_to_vendor, session->model, session->table->detach_output(session->vendor, index)};
    } else {
        TRY(tensor_clone(&output->result, out_tensor, error));
    }
    output->has_result = false;
    return RABBET_OK;
}

void session_drop_results(rabbet_session *session) {
    for (size_t i = 0; i < session->model->ports.outputs.count; i++)
        session->outputs[i].has_result = false;
}

rabbet_status rabbet_session_trim(rabbet_session *session, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const signature *ports = &session->model->ports;
    session_drop_results(session);
    for (size_t i = 0; i < ports->inputs.count; i++)
        session->inputs[i].stale = true;
    for (size_t i = 0; i < ports->outputs.count; i++) {
        session->outputs[i].target.stale = true;
        rabbet_tensor_release(session->outputs[i].echo);
        session->outputs[i].echo = NULL;
    }
    rabbet_error cause = {0};
    return session->table->trim ? error_forward(error, session->table->trim(session->vendor, &cause), &cause)
                                : RABBET_OK;
}
