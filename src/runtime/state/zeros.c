/* The shape in which state starts, where the model leaves it open. */
#include "runtime/state/state.h"

#include "base/error.h"

#include <string.h>

/* The size that a bound input gives to `symbol`, or with no symbol to its first axis if that is dynamic. */
static int64_t size_in_inputs(const rabbet_session *session, const char *symbol) {
    const port_list *inputs = &session->ports->inputs;
    for (size_t i = 0; i < inputs->count; i++) {
        const rabbet_port *info = inputs->ports[i];
        const binding *value = &session->inputs[i].value;
        if (!value->bound || session->inputs[i].slot || session->inputs[i].is_for_adapters ||
            info->rank == RABBET_UNKNOWN_RANK)
            continue;
        for (size_t axis = 0; axis < info->rank; axis++)
            if (symbol ? info->symbols[axis] && strcmp(info->symbols[axis], symbol) == 0
                       : axis == 0 && info->rank > 1 && info->shape[0] == RABBET_DYNAMIC)
                return value->shape[axis];
    }
    return RABBET_DYNAMIC;
}

static int64_t starting_size(const rabbet_session *session, const state_slot *slot, size_t axis) {
    const rabbet_port *input = session->ports->inputs.ports[slot->input];
    const rabbet_port *output = session->ports->outputs.ports[slot->output];
    if (input->shape[axis] != RABBET_DYNAMIC)
        return input->shape[axis];
    if (axis == slot->axis)
        return slot->window;
    if (output->rank == input->rank && output->shape[axis] != RABBET_DYNAMIC)
        return output->shape[axis];
    if (slot->head_size && axis + 1 == input->rank)
        return slot->head_size;
    return port_shared_symbol(input, axis) ? size_in_inputs(session, input->symbols[axis]) : RABBET_DYNAMIC;
}

rabbet_status state_start_at_zero(rabbet_session *session, state_slot *slot, rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[slot->input];
    int64_t shape[RABBET_MAX_RANK];
    size_t guessed_axis = NO_AXIS;
    bool known = info->rank != RABBET_UNKNOWN_RANK;
    for (size_t axis = 0; known && axis < info->rank; axis++) {
        shape[axis] = starting_size(session, slot, axis);
        if (shape[axis] != RABBET_DYNAMIC)
            continue;
        /* One open axis before the growing one may be the batch. The first run shows whether it was. */
        known = guessed_axis == NO_AXIS && axis < slot->axis;
        guessed_axis = axis;
        int64_t batch = size_in_inputs(session, NULL);
        shape[axis] = batch == RABBET_DYNAMIC ? 1 : batch;
    }
    if (!known)
        return fail(error, RABBET_TENSOR_MISMATCH,
                    "the shape in which state '%s' starts is not known, as it is %s; give it a first value", info->name,
                    port_format(info).text);
    TRY(slot_start(session, slot, &(rabbet_tensor){.dtype = info->dtype, .rank = info->rank, .shape = shape}, error));
    slot->guessed_axis = guessed_axis;
    return RABBET_OK;
}
