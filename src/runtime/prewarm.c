/* The run that warms a model before its first real one. */
#include "runtime/session.h"

#include "base/error.h"

static rabbet_status bind_zeros(rabbet_session *session, size_t index, rabbet_error *error) {
    const rabbet_port *input = session->ports->inputs.ports[index];
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = port_sample_shape(input, 1, shape);
    TRY(tensor_create(input->dtype, rank, shape, &session->inputs[index].buffer, error));
    binding_set(&session->inputs[index].value, session->inputs[index].buffer);
    return RABBET_OK;
}

rabbet_status model_prewarm(rabbet_session *session, const rabbet_named_tensor *inputs, size_t count,
                            rabbet_error *error) {
    for (size_t i = 0; i < count; i++)
        TRY(rabbet_session_set_input(session, inputs[i].name, inputs[i].tensor, error));
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        if (!input_is_set(&session->inputs[i]))
            TRY(bind_zeros(session, i, error));
    return rabbet_session_run(session, error);
}
