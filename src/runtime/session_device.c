/* Binding a session's inputs and outputs to a device's own memory. */
#include "runtime/session.h"

#include "base/error.h"

static const device_buffer_extension *extension_of(const rabbet_session *session) {
    return backend_extension(session->table, DEVICE_BUFFER_EXTENSION);
}

static rabbet_status find_port(const rabbet_session *session, rabbet_direction direction, const char *name,
                               size_t *out_index, rabbet_error *error) {
    if (!session || (direction != RABBET_INPUT && direction != RABBET_OUTPUT))
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL, or the direction is not valid");
    if (!extension_of(session))
        return fail(error, RABBET_UNSUPPORTED, "%s has no device buffers", session->model->info.backend);
    bool is_input = direction == RABBET_INPUT;
    TRY(port_list_require(is_input ? &session->ports->inputs : &session->ports->outputs, is_input ? "input" : "output",
                          name, out_index, error));
    if (is_input ? session->inputs[*out_index].slot : session->outputs[*out_index].slot)
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is state, which the session keeps", name);
    return RABBET_OK;
}

/* The binding has the port's type and shape, and is never read as a tensor. */
static void bind_to_buffer(binding *target, const rabbet_port *info, const rabbet_device_buffer *buffer) {
    binding_set(target, &(rabbet_tensor){sizeof(rabbet_tensor), info->dtype, buffer->data, buffer->byte_size,
                                         info->rank, info->shape});
}

static rabbet_status use_buffer(rabbet_session *session, rabbet_direction direction, const char *name,
                                const dma_buf_range *range, const rabbet_device_buffer **out_buffer,
                                rabbet_error *error) {
    size_t index;
    TRY(find_port(session, direction, name, &index, error));
    const signature *ports = session->ports;
    bool is_input = direction == RABBET_INPUT;
    rabbet_device_buffer *buffer = is_input ? &session->inputs[index].device : &session->outputs[index].device;
    rabbet_error cause = {0};
    rabbet_status status = extension_of(session)->lend(session->vendor, is_input ? index : ports->inputs.count + index,
                                                       range, buffer, &cause);
    if (error_forward(error, status, &cause) != RABBET_OK)
        return fail_within(error, status, "%s '%s'", is_input ? "input" : "output", name);
    if (is_input) {
        session_input *input = &session->inputs[index];
        binding_set(&input->floats, NULL);
        bind_to_buffer(&input->value, ports->inputs.ports[index], buffer);
        input->filled = false;
    } else {
        session_output *output = &session->outputs[index];
        binding_set(&output->floats, NULL);
        bind_to_buffer(&output->target, ports->outputs.ports[index], buffer);
        output->as_floats = output->has_result = false;
    }
    if (out_buffer)
        *out_buffer = buffer;
    return RABBET_OK;
}

rabbet_status rabbet_session_use_device_buffer(rabbet_session *session, rabbet_direction direction, const char *name,
                                               const rabbet_device_buffer **out_buffer, rabbet_error *error) {
    if (!out_buffer)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_buffer is NULL");
    *out_buffer = NULL;
    return use_buffer(session, direction, name, NULL, out_buffer, error);
}

rabbet_status rabbet_session_use_dma_buf(rabbet_session *session, rabbet_direction direction, const char *name,
                                         int descriptor, size_t offset, rabbet_error *error) {
    return use_buffer(session, direction, name, &(dma_buf_range){descriptor, offset}, NULL, error);
}

void session_leave_device(rabbet_session *session, rabbet_direction direction, size_t index) {
    bool is_input = direction == RABBET_INPUT;
    rabbet_device_buffer *buffer = is_input ? &session->inputs[index].device : &session->outputs[index].device;
    if (!buffer->data)
        return;
    extension_of(session)->take_back(session->vendor, is_input ? index : session->ports->inputs.count + index);
    binding_set(is_input ? &session->inputs[index].value : &session->outputs[index].target, NULL);
    *buffer = (rabbet_device_buffer){0};
}
