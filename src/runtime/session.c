/* Sessions: their lives and their results. */
#include "runtime/session.h"

#include "adapter/fit.h"
#include "base/error.h"
#include "runtime/state/state.h"

#include <stdlib.h>

rabbet_status session_create_ports(rabbet_session *session, rabbet_error *error) {
    const signature *ports = session->ports;
    session->inputs = arena_array(&session->memory, ports->inputs.count, sizeof *session->inputs);
    session->outputs = arena_array(&session->memory, ports->outputs.count, sizeof *session->outputs);
    if (!session->inputs || !session->outputs)
        return fail_memory(error);
    for (size_t i = 0; i < ports->outputs.count; i++)
        session->outputs[i].echoed_input = signature_echoed_input(ports, i);
    for (size_t i = 0; session->model->zeros && i < ports->inputs.count; i++) {
        session->inputs[i].optional = session->inputs[i].is_for_adapters =
            input_is_for_adapters(ports->inputs.ports[i]->name);
        if (session->inputs[i].is_for_adapters)
            session_bind_zeros(session, i);
    }
    return RABBET_OK;
}

void session_destroy_ports(rabbet_session *session) {
    state_destroy(session);
    rabbet_fitted_adapter_release(session->adapter);
    for (size_t i = 0; session->inputs && i < session->ports->inputs.count; i++)
        rabbet_tensor_release(session->inputs[i].buffer);
    for (size_t i = 0; session->outputs && i < session->ports->outputs.count; i++)
        rabbet_tensor_release(session->outputs[i].buffer);
    arena_free(&session->memory);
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
    session->ports = session->vendors_entry = model->ports;
    pthread_mutex_init(&session->cancel_lock, NULL);
    session->forks = (fork_watch){.lock = &session->cancel_lock};
    fork_watch_start(&session->forks);
    rabbet_error cause = {0};
    rabbet_status status = session_create_ports(session, &cause);
    if (status == RABBET_OK)
        status = session->table->create_session(model->loaded, &session->vendor, &cause);
    if (status == RABBET_OK)
        *out_session = session;
    else
        rabbet_session_release(session);
    return error_forward(error, status, &cause);
}

void rabbet_session_release(rabbet_session *session) {
    if (!session)
        return;
    if (session->vendor)
        session->table->destroy_session(session->vendor);
    session_destroy_ports(session);
    fork_watch_stop(&session->forks);
    pthread_mutex_destroy(&session->cancel_lock);
    rabbet_model_release(session->model);
    free(session);
}

static rabbet_status view_result(const rabbet_session *session, const session_output *output,
                                 const rabbet_tensor **out_result, rabbet_error *error) {
    *out_result = &output->result;
    return output->slot && !output->slot->rescaling ? slot_view(session, output->slot, out_result, error) : RABBET_OK;
}

const rabbet_tensor *rabbet_session_output(const rabbet_session *session, const char *name) {
    size_t index = session ? port_list_find(&session->ports->outputs, name) : PORT_NOT_FOUND;
    const rabbet_tensor *result;
    return index != PORT_NOT_FOUND && session->outputs[index].has_result && !session->outputs[index].device.data &&
                   view_result(session, &session->outputs[index], &result, NULL) == RABBET_OK
               ? result
               : NULL;
}

static void return_to_vendor(void *owner, void *detached) {
    rabbet_model *model = owner;
    model->table->free_output(model->loaded, detached);
    rabbet_model_release(model);
}

static rabbet_status give_away(rabbet_session *session, size_t index, rabbet_tensor **out_tensor, rabbet_error *error) {
    session_output *output = &session->outputs[index];
    if (output->in_buffer) {
        *out_tensor = output->buffer;
        output->buffer = NULL;
        return RABBET_OK;
    }
    const rabbet_tensor *result;
    TRY(view_result(session, output, &result, error));
    if (output->slot || !session->table->detach_output)
        return tensor_clone(result, out_tensor, error);
    tensor_loan *loan;
    TRY(tensor_wrap(result, out_tensor, &loan, error));
    reference_add(&session->model->references);
    *loan = (tensor_loan){return_to_vendor, session->model, session->table->detach_output(session->vendor, index)};
    return RABBET_OK;
}

rabbet_status rabbet_session_take_output(rabbet_session *session, const char *name, rabbet_tensor **out_tensor,
                                         rabbet_error *error) {
    if (out_tensor)
        *out_tensor = NULL;
    if (!session || !out_tensor)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session or out_tensor is NULL");
    size_t index;
    TRY(port_list_require(&session->ports->outputs, "output", name, &index, error));
    session_output *output = &session->outputs[index];
    if (!output->has_result || output_destination(output))
        return fail(error, RABBET_INVALID_ARGUMENT, "the session does not own output '%s': %s", name,
                    output_destination(output) ? "it is bound to the caller's memory"
                                               : "it has not been computed, or was taken");
    TRY(give_away(session, index, out_tensor, error));
    output->has_result = false;
    return RABBET_OK;
}

void session_drop_results(rabbet_session *session) {
    for (size_t i = 0; i < session->ports->outputs.count; i++)
        session->outputs[i].has_result = false;
}

void session_forget_backend(rabbet_session *session) {
    session_drop_results(session);
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        session->inputs[i].value.stale = true;
    for (size_t i = 0; i < session->ports->outputs.count; i++)
        session->outputs[i].target.stale = true;
}

rabbet_status rabbet_session_trim(rabbet_session *session, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const signature *ports = session->ports;
    session_forget_backend(session);
    for (size_t i = 0; i < ports->outputs.count; i++) {
        session_output *output = &session->outputs[i];
        if (output->slot)
            TRY(slot_trim(session, output->slot, error));
        rabbet_tensor_release(output->buffer);
        output->buffer = NULL;
    }
    /* A backend's scratch memory may be where a model's own variables are. */
    if (!session->table->trim || ports->has_variables)
        return RABBET_OK;
    rabbet_error cause = {0};
    return error_forward(error, session->table->trim(session->vendor, &cause), &cause);
}
