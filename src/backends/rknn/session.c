/* The life of an RKNN session: its context, its core and its device memory. */
#include "backends/rknn/session.h"

#include "base/checked.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>

static rabbet_status take_core(rabbet_backend_session *session, core_choice choice, rabbet_error *error) {
    rabbet_backend_model *model = session->model;
    if (choice.spread) {
        pthread_mutex_lock(&model->lock);
        size_t idlest = 0;
        for (size_t core = 1; core < model->core_count; core++)
            if (model->sessions_on_core[core] < model->sessions_on_core[idlest])
                idlest = core;
        session->core_users = &model->sessions_on_core[idlest];
        ++*session->core_users;
        pthread_mutex_unlock(&model->lock);
        choice.mask = 1 << idlest;
    }
    return choice.mask == RK_ANY_CORE ? RABBET_OK : rockchip_demand_cores(model, session->context, choice.mask, error);
}

static void leave_core(rabbet_backend_session *session) {
    pthread_mutex_lock(&session->model->lock);
    if (session->core_users)
        --*session->core_users;
    session->core_users = NULL;
    pthread_mutex_unlock(&session->model->lock);
}

rabbet_status rockchip_choose_core(rabbet_backend_session *session, uint64_t core, rabbet_error *error) {
    if (core >= RK_MAX_CORES)
        return fail(error, RABBET_UNSUPPORTED, "there is no core %ju; an NPU has at most %d, from 0", (uintmax_t)core,
                    RK_MAX_CORES);
    TRY(rockchip_demand_cores(session->model, session->context, 1 << core, error));
    leave_core(session);
    return RABBET_OK;
}

static rabbet_status allocate(rabbet_backend_session *session, size_t index, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    size_t size = 0;
    for (size_t i = 0; i < model->set_count; i++)
        size = size_max(size, model->sets[i].forms[index].device_size);
    rk_memory *memory = session->ports[index].own = model->api->create_mem(session->context, (uint32_t)size);
    if (!memory || !memory->address)
        return fail(error, RABBET_OUT_OF_MEMORY, "rknn_create_mem found no %zu bytes of device memory for '%s'", size,
                    model->sets[0].forms[index].native.name);
    /* Staging skips the ends of rows. An output is left alone: a dirty cache line could land on top of a result. */
    if (index < model->input_count)
        memset(memory->address, 0, size);
    return RABBET_OK;
}

static rabbet_status start(rabbet_backend_session *session, rabbet_error *error) {
    rabbet_backend_model *model = session->model;
    TRY(rockchip_create_context(model, &session->context, error));
    session->has_context = true;
    TRY(take_core(session, model->cores, error));
    for (size_t i = 0; i < model->port_count; i++)
        TRY(allocate(session, i, error));
    return RABBET_OK;
}

rabbet_status rockchip_create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                      rabbet_error *error) {
    rabbet_backend_session *session = calloc(1, sizeof *session + model->port_count * sizeof *session->ports);
    if (!session)
        return fail_memory(error);
    session->model = model;
    rabbet_status status = start(session, error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        rockchip_destroy_session(session);
    return status;
}

void rockchip_destroy_session(rabbet_backend_session *session) {
    const rabbet_backend_model *model = session->model;
    for (size_t i = 0; i < model->port_count; i++) {
        device_port *port = &session->ports[i];
        rockchip_drop_import(session, &port->imported);
        if (port->own)
            model->api->destroy_mem(session->context, port->own);
        rabbet_tensor_release(port->result);
    }
    if (session->has_context)
        model->api->destroy(session->context);
    leave_core(session);
    free(session);
}

/* Device memory stays, as a caller may hold it and it may be hard to get again. */
rabbet_status rockchip_trim(rabbet_backend_session *session, rabbet_error *error) {
    (void)error;
    for (size_t i = 0; i < session->model->port_count; i++) {
        rabbet_tensor_release(session->ports[i].result);
        session->ports[i].result = NULL;
    }
    return RABBET_OK;
}

rabbet_status rockchip_select_set(rabbet_backend_session *session, const shape_set *set, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    if (session->set == set)
        return RABBET_OK;
    session->set = NULL;
    for (size_t i = 0; i < model->port_count; i++)
        session->ports[i].attached = false;
    if (set->selector)
        TRY(rockchip_check(model->api->set_input_shapes(session->context, (uint32_t)model->input_count, set->selector),
                           "rknn_set_input_shapes", RABBET_RUN_FAILED, error));
    session->set = set;
    return RABBET_OK;
}

rabbet_status rockchip_attach(rabbet_backend_session *session, size_t index, rk_memory *memory, rabbet_error *error) {
    rk_attributes attributes = session->set->forms[index].native;
    int result = session->model->api->set_io_mem(session->context, memory, &attributes);
    session->ports[index].attached = result == 0;
    rabbet_status status = rockchip_check(result, "rknn_set_io_mem", RABBET_RUN_FAILED, error);
    return status == RABBET_OK ? status : fail_within(error, status, "'%s'", attributes.name);
}

rabbet_status rockchip_attach_own(rabbet_backend_session *session, size_t index, rabbet_error *error) {
    device_port *port = &session->ports[index];
    if (!port->attached || port->imported.memory)
        TRY(rockchip_attach(session, index, port->own, error));
    rockchip_drop_import(session, &port->imported);
    return RABBET_OK;
}
