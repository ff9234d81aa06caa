/* One run on the NPU: choose the shapes, stage, sync, run, sync, read back. */
#include "backends/rknn/session.h"

#include "base/clock.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <string.h>

static rabbet_status bind_port(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                               rabbet_error *error) {
    device_port *port = &session->ports[index];
    for (size_t i = 0; tensor && !port->lent && i < session->model->port_count; i++) {
        const rk_memory *own = session->ports[i].own;
        if (tensors_overlap(tensor, &(rabbet_tensor){.data = own->address, .byte_size = own->size}))
            return fail(error, RABBET_INVALID_ARGUMENT,
                        "the tensor lies in a device buffer, whose layout is not a tensor's");
    }
    /* The port's rank is the runtime's, so the shape fits. */
    tensor_hold(&port->host, port->shape, tensor);
    return RABBET_OK;
}

rabbet_status rockchip_bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                  rabbet_error *error) {
    return bind_port(session, index, tensor, error);
}

rabbet_status rockchip_bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                   rabbet_error *error) {
    return bind_port(session, session->model->input_count + index, tensor, error);
}

static rabbet_tensor tensor_of(const tensor_form *form, void *data) {
    return (rabbet_tensor){sizeof(rabbet_tensor), form->dtype, data, form->host_size, form->rank, form->shape};
}

static bool fits(const tensor_form *form, const rabbet_tensor *tensor) {
    return shapes_equal(form->rank, form->shape, tensor->rank, tensor->shape);
}

static bool takes_inputs(const rabbet_backend_session *session, const shape_set *set) {
    for (size_t i = 0; i < session->model->input_count; i++)
        if (!fits(&set->forms[i], &session->ports[i].host))
            return false;
    return true;
}

static rabbet_status follow_shapes(rabbet_backend_session *session, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    if (session->set && takes_inputs(session, session->set))
        return RABBET_OK;
    for (size_t i = 0; i < model->set_count; i++)
        if (takes_inputs(session, &model->sets[i]))
            return rockchip_select_set(session, &model->sets[i], error);
    char known[1024];
    rockchip_list_sets(model, known, sizeof known);
    return fail(error, RABBET_TENSOR_MISMATCH,
                "the inputs have none of the shapes that the model was converted for: %s", known);
}

static rk_memory *memory_of(const device_port *port) {
    return port->lent && port->imported.memory ? port->imported.memory : port->own;
}

static rabbet_status prepare_port(rabbet_backend_session *session, size_t index, rabbet_error *error) {
    device_port *port = &session->ports[index];
    const tensor_form *form = &session->set->forms[index];
    if (port->lent)
        return port->attached ? RABBET_OK : rockchip_attach(session, index, memory_of(port), error);
    rabbet_tensor wanted = tensor_of(form, NULL);
    if (!port->host.data)
        TRY(tensor_reserve(&port->result, &wanted, error));
    else if (!fits(form, &port->host))
        return fail(error, RABBET_TENSOR_MISMATCH, "output '%s' will be %s, but it is bound as %s", form->native.name,
                    tensor_format(&wanted).text, tensor_format(&port->host).text);
    return rockchip_attach_own(session, index, error);
}

static rabbet_status sync_port(const rabbet_backend_session *session, const device_port *port, int direction,
                               rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    int result = model->syncs_caches ? model->api->mem_sync(session->context, memory_of(port), direction) : 0;
    return rockchip_check(result, "rknn_mem_sync", RABBET_RUN_FAILED, error);
}

static rabbet_status send_inputs(const rabbet_backend_session *session, rabbet_error *error) {
    for (size_t i = 0; i < session->model->input_count; i++) {
        const device_port *port = &session->ports[i];
        if (!port->lent)
            form_write(&session->set->forms[i], port->host.data, port->own->address);
        TRY(sync_port(session, port, RK_TO_DEVICE, error));
    }
    return RABBET_OK;
}

static void *destination_of(const device_port *port) {
    return port->host.data ? port->host.data : port->result->data;
}

static rabbet_status fetch_outputs(const rabbet_backend_session *session, rabbet_error *error) {
    for (size_t i = session->model->input_count; i < session->model->port_count; i++) {
        const device_port *port = &session->ports[i];
        TRY(sync_port(session, port, RK_FROM_DEVICE, error));
        if (!port->lent)
            form_read(&session->set->forms[i], port->own->address, destination_of(port));
    }
    return RABBET_OK;
}

rabbet_status rockchip_run(rabbet_backend_session *session, rabbet_error *error) {
    TRY(follow_shapes(session, error));
    for (size_t i = 0; i < session->model->port_count; i++)
        TRY(prepare_port(session, i, error));
    TRY(send_inputs(session, error));
    uint64_t start_ns = clock_ns();
    int result = session->model->api->run(session->context, NULL);
    session->run_ns = clock_ns() - start_ns;
    rabbet_status status = rockchip_check(result, "rknn_run", RABBET_RUN_FAILED, error);
    if (status == RABBET_RUN_FAILED && session->model->origin.custom_operators[0])
        return fail_within(error, RABBET_UNSUPPORTED, "%s", rockchip_blame(session->model).text);
    TRY(status);
    return fetch_outputs(session, error);
}

rabbet_status rockchip_get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                  rabbet_error *error) {
    (void)error;
    index += session->model->input_count;
    *out_tensor = tensor_of(&session->set->forms[index], destination_of(&session->ports[index]));
    return RABBET_OK;
}
