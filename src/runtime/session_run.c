/* One run of a session, and cancelling it. Nothing here allocates while shapes repeat. */
#include "runtime/session.h"

#include "base/clock.h"
#include "base/error.h"

#include <string.h>

/* Vendors assume that an output is apart from every other tensor, and give wrong numbers if it is not. */
static rabbet_status check_apart(const rabbet_session *session, rabbet_error *error) {
    const signature *ports = &session->model->ports;
    for (size_t i = 0; i < ports->outputs.count; i++) {
        const binding *output = &session->outputs[i].target;
        for (size_t j = 0; output->bound && j < ports->inputs.count + i; j++) {
            bool is_input = j < ports->inputs.count;
            const binding *other = is_input ? &session->inputs[j] : &session->outputs[j - ports->inputs.count].target;
            if (other->bound && tensors_overlap(&output->tensor, &other->tensor))
                return fail(error, RABBET_INVALID_ARGUMENT, "output '%s' overlaps %s '%s'",
                            ports->outputs.ports[i]->name, is_input ? "input" : "output",
                            (is_input ? ports->inputs.ports[j] : ports->outputs.ports[j - ports->inputs.count])->name);
        }
    }
    return RABBET_OK;
}

static rabbet_status check_bindings(const rabbet_session *session, bool *out_changed, rabbet_error *error) {
    const signature *ports = &session->model->ports;
    *out_changed = false;
    for (size_t i = 0; i < ports->inputs.count; i++) {
        if (!session->inputs[i].bound)
            return fail(error, RABBET_TENSOR_MISMATCH, "input '%s' is not set; the model expects %s",
                        ports->inputs.ports[i]->name, port_format(ports->inputs.ports[i]).text);
        *out_changed |= session->inputs[i].stale;
    }
    for (size_t i = 0; i < ports->outputs.count; i++)
        *out_changed |= session->outputs[i].target.stale;
    return *out_changed ? check_apart(session, error) : RABBET_OK;
}

static rabbet_status update_backend(rabbet_session *session, rabbet_error *error) {
    const signature *ports = &session->model->ports;
    for (size_t i = 0; i < ports->inputs.count; i++) {
        binding *input = &session->inputs[i];
        rabbet_status status =
            input->stale ? session->table->bind_input(session->vendor, i, &input->tensor, error) : RABBET_OK;
        if (status != RABBET_OK)
            return fail_within(error, status, "input '%s'", ports->inputs.ports[i]->name);
        input->stale = false;
    }
    for (size_t i = 0; i < ports->outputs.count; i++) {
        binding *output = &session->outputs[i].target;
        bool tell = output->stale && session->outputs[i].echoed_input == PORT_NOT_FOUND;
        rabbet_status status =
            tell ? session->table->bind_output(session->vendor, i, output->bound ? &output->tensor : NULL, error)
                 : RABBET_OK;
        if (status != RABBET_OK)
            return fail_within(error, status, "output '%s'", ports->outputs.ports[i]->name);
        output->stale = false;
    }
    return RABBET_OK;
}

static rabbet_status copy_echo(session_output *output, const rabbet_tensor *input, rabbet_error *error) {
    if (output->echo && tensors_alike(output->echo, input)) {
        memcpy(output->echo->data, input->data, input->byte_size);
    } else {
        rabbet_tensor_release(output->echo);
        TRY(tensor_clone(input, &output->echo, error));
    }
    output->result = *output->echo;
    return RABBET_OK;
}

static rabbet_status collect_output(rabbet_session *session, size_t index, rabbet_error *error) {
    session_output *output = &session->outputs[index];
    const binding *target = &output->target;
    if (output->echoed_input == PORT_NOT_FOUND)
        TRY(session->table->get_output(session->vendor, index, &output->result, error));
    else if (target->bound)
        output->result = session->inputs[output->echoed_input].tensor;
    else
        TRY(copy_echo(output, &session->inputs[output->echoed_input].tensor, error));
    output->result.struct_size = sizeof output->result;
    if (!target->bound)
        return RABBET_OK;
    if (!tensors_alike(&output->result, &target->tensor))
        return fail(error, RABBET_TENSOR_MISMATCH, "the run gave %s, but it is bound as %s",
                    tensor_format(&output->result).text, tensor_format(&target->tensor).text);
    if (output->result.data != target->tensor.data && target->tensor.byte_size)
        memcpy(target->tensor.data, output->result.data, target->tensor.byte_size);
    output->result = target->tensor;
    return RABBET_OK;
}

static rabbet_status collect_outputs(rabbet_session *session, rabbet_error *error) {
    const port_list *outputs = &session->model->ports.outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        rabbet_status status = collect_output(session, i, error);
        if (status != RABBET_OK) {
            session_drop_results(session);
            return fail_within(error, status, "output '%s'", outputs->ports[i]->name);
        }
        session->outputs[i].has_result = true;
    }
    return RABBET_OK;
}

/* Returns whether the run that ends was cancelled. */
static bool set_running(rabbet_session *session, bool running) {
    pthread_mutex_lock(&session->cancel_lock);
    bool cancelled = session->cancelled;
    session->running = running;
    if (cancelled) {
        session->cancelled = false;
        if (session->table->set_cancelled)
            session->table->set_cancelled(session->vendor, false);
    }
    pthread_mutex_unlock(&session->cancel_lock);
    return cancelled;
}

static rabbet_status run_backend(rabbet_session *session, rabbet_error *error) {
    rabbet_model *model = session->model;
    bool changed;
    TRY(check_bindings(session, &changed, error));
    if (changed)
        TRY(update_backend(session, error));
    if ((session->abandoned && *session->abandoned) ||
        !budget_acquire(&model->context->budget, &model->claim, &session->cancelled))
        return fail(error, RABBET_CANCELLED, "the run was cancelled");
    rabbet_status status = session->table->run(session->vendor, error);
    budget_release(&model->context->budget, &model->claim);
    return status == RABBET_OK ? status : fail_within(error, status, "%s", model->info.backend);
}

rabbet_status rabbet_session_run(rabbet_session *session, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    rabbet_error unwanted;
    error = error ? error : &unwanted;
    error->message[0] = '\0';
    const observer *sink = &session->model->context->sink;
    uint64_t start_ns = sink->event ? clock_ns() : 0;

    session_drop_results(session);
    set_running(session, true);
    rabbet_status status = run_backend(session, error);
    if (set_running(session, false) && status != RABBET_OK)
        status = fail(error, RABBET_CANCELLED, "the run was cancelled");
    if (status == RABBET_OK)
        status = collect_outputs(session, error);
    observer_event(sink, RABBET_STAGE_RUN, session->model->info.id, start_ns, rabbet_status_name(status));
    return status;
}

void rabbet_session_cancel(rabbet_session *session) {
    if (!session)
        return;
    pthread_mutex_lock(&session->cancel_lock);
    if (session->running && !session->cancelled) {
        session->cancelled = true;
        budget_wake(&session->model->context->budget);
        if (session->table->set_cancelled)
            session->table->set_cancelled(session->vendor, true);
    }
    pthread_mutex_unlock(&session->cancel_lock);
}
