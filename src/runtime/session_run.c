/* One run of a session, and cancelling it. Nothing here allocates while shapes repeat. */
#include "runtime/session.h"

#include "backends/extensions.h"
#include "base/clock.h"
#include "base/error.h"
#include "runtime/state/state.h"
#include "tensor/staging.h"

#include <string.h>

static rabbet_status gather_inputs(rabbet_session *session, rabbet_error *error) {
    const port_list *inputs = &session->ports->inputs;
    TRY(state_check_usable(session, error));
    for (size_t i = 0; i < inputs->count; i++) {
        session_input *input = &session->inputs[i];
        if (!input_is_set(input) && !input->optional)
            return fail(error, RABBET_TENSOR_MISMATCH, "input '%s' is not set; the model expects %s",
                        inputs->ports[i]->name, port_format(inputs->ports[i]).text);
        if (input->floats.bound) {
            TRY(session_stage_input(session, i, &input->floats.tensor, error));
            binding_set(&input->value, input->buffer);
        }
    }
    if (session->ports->sums_mask && !(session->state && is_decoder(&session->state->decoding)))
        TRY(decoder_check_padding(session, error));
    return session->state ? state_prepare(session, error) : RABBET_OK;
}

/* Vendors assume that an output is apart from every other tensor, and give wrong numbers if it is not. */
static rabbet_status check_apart(const rabbet_session *session, size_t index, rabbet_error *error) {
    const signature *ports = session->ports;
    const rabbet_tensor *memory = output_destination(&session->outputs[index]);
    const char *name = ports->outputs.ports[index]->name;
    for (size_t i = 0; memory && i < ports->inputs.count; i++)
        if (tensors_overlap(memory, &session->inputs[i].value.tensor))
            return fail(error, RABBET_INVALID_ARGUMENT, "output '%s' overlaps input '%s'", name,
                        ports->inputs.ports[i]->name);
    for (size_t i = 0; memory && i < index; i++) {
        const rabbet_tensor *other = output_destination(&session->outputs[i]);
        if (other && tensors_overlap(memory, other))
            return fail(error, RABBET_INVALID_ARGUMENT, "output '%s' overlaps output '%s'", name,
                        ports->outputs.ports[i]->name);
    }
    return RABBET_OK;
}

static bool bindings_changed(const rabbet_session *session) {
    bool changed = false;
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        changed |= session->inputs[i].value.stale;
    for (size_t i = 0; i < session->ports->outputs.count; i++)
        changed |= session->outputs[i].target.stale || session->outputs[i].floats.stale;
    return changed;
}

static rabbet_status update_backend(rabbet_session *session, rabbet_error *error) {
    const signature *ports = session->ports;
    for (size_t i = 0; i < ports->outputs.count; i++)
        TRY(check_apart(session, i, error));
    for (size_t i = 0; i < ports->inputs.count; i++) {
        binding *input = &session->inputs[i].value;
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
        output->stale = session->outputs[i].floats.stale = false;
    }
    return RABBET_OK;
}

static bool is_wanted(const session_output *output) {
    return !output->is_unselected || output->slot || output_destination(output);
}

/* A watched tensor is an output that the event callback reads. */
static void skip_unwanted(rabbet_session *session) {
    for (size_t i = 0; i < session->ports->outputs.count; i++) {
        session_output *output = &session->outputs[i];
        if (output->is_skipped == (!is_wanted(output) && !session->model->watched_count))
            continue;
        output->is_skipped = !output->is_skipped;
        const skip_extension *skips = backend_extension(session->table, SKIP_EXTENSION);
        if (skips)
            skips->skip_output(session->vendor, i, output->is_skipped);
    }
}

/* Moves a result from where the backend left it to `destination`, or with none to the output's own buffer. */
static rabbet_status deliver(rabbet_session *session, size_t index, const rabbet_tensor *destination,
                             rabbet_error *error) {
    const rabbet_port *info = session->ports->outputs.ports[index];
    session_output *output = &session->outputs[index];
    const rabbet_tensor *result = &output->result;
    rabbet_tensor wanted = {
        .dtype = output->as_floats ? RABBET_FLOAT32 : result->dtype, .rank = result->rank, .shape = result->shape};
    if (!destination) {
        TRY(tensor_reserve(&output->buffer, &wanted, error));
        destination = output->buffer;
    }
    if (!tensors_alike(&wanted, destination) || (output->as_floats && result->dtype != info->dtype))
        return fail(error, RABBET_TENSOR_MISMATCH, "the run gave %s, but it is bound as %s", tensor_format(result).text,
                    tensor_format(destination).text);
    if (output->as_floats) {
        TRY(staging_check(info, result, error));
        session_convert(session, info, result, destination);
    } else if (result->data != destination->data && destination->byte_size) {
        memcpy(destination->data, result->data, destination->byte_size);
    }
    output->result = *destination;
    return RABBET_OK;
}

rabbet_status session_give_result(rabbet_session *session, size_t index, const rabbet_tensor *result,
                                  rabbet_error *error) {
    session_output *output = &session->outputs[index];
    output->result = *result;
    output->in_buffer = !output_destination(output);
    rabbet_status status = deliver(session, index, output_destination(output), error);
    return status == RABBET_OK ? status
                               : fail_within(error, status, "output '%s'", session->ports->outputs.ports[index]->name);
}

/* Older releases of OpenVINO leave a result that only repeats an input in that input's memory. */
static bool lies_in_an_input(const rabbet_session *session, const session_output *output) {
    for (size_t i = 0; !output->slot && i < session->ports->inputs.count; i++)
        if (tensors_overlap(&output->result, &session->inputs[i].value.tensor))
            return true;
    return false;
}

static rabbet_status collect_output(rabbet_session *session, size_t index, rabbet_error *error) {
    session_output *output = &session->outputs[index];
    bool echoed = output->echoed_input != PORT_NOT_FOUND;
    output->result = echoed ? session->inputs[output->echoed_input].value.tensor
                            : (rabbet_tensor){.struct_size = sizeof output->result};
    if (!echoed)
        TRY(session->table->get_output(session->vendor, index, &output->result, error));
    output->result.struct_size = sizeof output->result;
    const rabbet_tensor *destination = output->target.bound ? &output->target.tensor : output_destination(output);
    output->in_buffer = !destination && (echoed || output->as_floats || lies_in_an_input(session, output));
    return destination || output->in_buffer ? deliver(session, index, destination, error) : RABBET_OK;
}

static rabbet_status collect_outputs(rabbet_session *session, rabbet_error *error) {
    const port_list *outputs = &session->ports->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        rabbet_status status = session->outputs[i].is_skipped ? RABBET_OK : collect_output(session, i, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "output '%s'", outputs->ports[i]->name);
    }
    return session->state ? state_commit(session, error) : RABBET_OK;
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

static rabbet_status run_backend(rabbet_session *session, bool *out_entered, rabbet_error *error) {
    rabbet_model *model = session->model;
    if (session->vendors_entry != session->ports)
        TRY(session->table->set_entry(session->vendor, (size_t)(session->ports - model->entries.items), error));
    session->vendors_entry = session->ports;
    if (bindings_changed(session))
        TRY(update_backend(session, error));
    skip_unwanted(session);
    if ((session->abandoned && *session->abandoned) ||
        !budget_acquire(&model->context->budget, &model->claim, &session->cancelled))
        return fail(error, RABBET_CANCELLED, "the run was cancelled");
    *out_entered = true;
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
    bool entered = false;
    rabbet_status status = gather_inputs(session, error);
    if (status == RABBET_OK)
        status = session->state && session->state->decoding.is_chunked ? state_run_in_chunks(session, error)
                 : state_needs_steps(session->state)                   ? state_run_stepwise(session, error)
                                                                       : run_backend(session, &entered, error);
    if (set_running(session, false) && status != RABBET_OK)
        status = fail(error, RABBET_CANCELLED, "the run was cancelled");
    if (status == RABBET_OK && entered)
        status = collect_outputs(session, error);
    for (size_t i = 0; status == RABBET_OK && i < session->ports->outputs.count; i++)
        session->outputs[i].has_result = is_wanted(&session->outputs[i]);
    session->has_run |= status == RABBET_OK;
    if (status == RABBET_OK && entered && sink->event && (session->model->profiles || session->model->watched_count))
        status = session_report_profile(session, start_ns, error);
    if (status != RABBET_OK)
        state_abort(session, entered);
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
        rabbet_session_cancel(session->helper);
    }
    pthread_mutex_unlock(&session->cancel_lock);
}
