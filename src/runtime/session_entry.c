/* Turning a session to another entry of its model. */
#include "base/error.h"
#include "runtime/session.h"
#include "runtime/state/state.h"

static void swap_ports(rabbet_session *a, rabbet_session *b) {
    rabbet_session held = {
        .ports = a->ports, .memory = a->memory, .inputs = a->inputs, .outputs = a->outputs, .state = a->state};
    a->ports = b->ports;
    a->memory = b->memory;
    a->inputs = b->inputs;
    a->outputs = b->outputs;
    a->state = b->state;
    b->ports = held.ports;
    b->memory = held.memory;
    b->inputs = held.inputs;
    b->outputs = held.outputs;
    b->state = held.state;
}

/* All that can fail is done on `next`, so that a failure leaves the session as it was. */
static rabbet_status turn(rabbet_session *session, rabbet_session *next, size_t entry, rabbet_error *error) {
    if (next->ports->obstacle)
        return fail(error, RABBET_UNSUPPORTED, "%s", next->ports->obstacle);
    if (!session->table->set_entry)
        return fail(error, RABBET_UNSUPPORTED, "%s runs only the entry that the model was opened with",
                    session->model->info.backend);
    TRY(session_create_ports(next, error));
    if (session->adapter)
        TRY(rabbet_session_set_adapter(next, session->adapter, session->adapter_scale, error));
    if (session->state)
        TRY(state_plan_like(session, next, error));
    TRY(session->table->set_entry(session->vendor, entry, error));
    session->vendors_entry = next->ports;
    if (session->state)
        state_move(session, next);
    swap_ports(session, next);
    return RABBET_OK;
}

rabbet_status rabbet_session_set_entry(rabbet_session *session, const char *name, rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const entry_list *entries = &session->model->entries;
    size_t entry;
    TRY(entry_list_find(entries, name, &entry, error));
    if (session->ports == &entries->items[entry])
        return RABBET_OK;
    rabbet_session next = {
        .model = session->model, .table = session->table, .vendor = session->vendor, .ports = &entries->items[entry]};
    rabbet_error cause = {0};
    rabbet_status status = turn(session, &next, entry, &cause);
    session_destroy_ports(&next);
    if (status != RABBET_OK)
        error_prefix(&cause, status, "entry '%s'", name);
    return error_forward(error, status, &cause);
}
