/* Binding a caller's tensors to a session. */
#include "runtime/session.h"

#include "backends/extensions.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/sized.h"
#include "runtime/state/state.h"
#include "tensor/staging.h"

#include <stdio.h>
#include <string.h>

static bool needs_staging(const rabbet_port *info, rabbet_dtype dtype) {
    return dtype == RABBET_FLOAT32 && staging_supports(info);
}

static rabbet_status accept_for_port(const rabbet_port *info, rabbet_direction side, const rabbet_tensor *given,
                                     rabbet_tensor *out_tensor, rabbet_error *error) {
    const char *role = side == RABBET_INPUT ? "input" : "output";
    rabbet_status status = tensor_accept(given, out_tensor, error);
    if (status != RABBET_OK)
        return fail_within(error, status, "%s '%s'", role, info->name);
    /* ONNX Runtime takes shape [1] for a scalar and its users rely on that. Other vendors need the declared rank. */
    if (side == RABBET_INPUT && port_takes_as_scalar(info, out_tensor))
        out_tensor->rank = 0;
    if (side == RABBET_INPUT && staging_takes_pixels(info, out_tensor, NULL))
        return RABBET_OK;
    bool staged = needs_staging(info, out_tensor->dtype);
    if ((info->dtype && info->dtype != out_tensor->dtype && !staged) ||
        !port_accepts_shape(info, out_tensor->rank, out_tensor->shape))
        return fail(error, RABBET_TENSOR_MISMATCH, "%s '%s' is %s, but the model expects %s%s", role, info->name,
                    tensor_format(out_tensor).text, port_format(info).text, port_explain_pixels(info, out_tensor));
    return staged ? staging_check(info, out_tensor, error) : RABBET_OK;
}

/* Whether the next run may change or free the tensor's memory. */
static bool is_owned_result(const rabbet_session *session, const rabbet_tensor *tensor) {
    for (size_t i = 0; i < session->ports->outputs.count; i++) {
        const session_output *output = &session->outputs[i];
        if ((output->slot && slot_holds(session, output->slot, tensor)) ||
            (output->has_result && !output_destination(output) && tensors_overlap(&output->result, tensor)))
            return true;
    }
    return false;
}

void session_convert(const rabbet_session *session, const rabbet_port *info, const rabbet_tensor *source,
                     const rabbet_tensor *target) {
    const observer *sink = &session->model->context->sink;
    char detail[256] = "";
    if (sink->event)
        snprintf(detail, sizeof detail, "%s to %s: %s", rabbet_dtype_name(source->dtype),
                 rabbet_dtype_name(target->dtype), info->name);
    uint64_t start_ns = sink->event ? clock_ns() : 0;
    staging_convert(info, source, target);
    observer_event(sink, RABBET_STAGE_CONVERT, session->model->info.id, start_ns, detail);
}

rabbet_status session_stage_input(rabbet_session *session, size_t index, const rabbet_tensor *tensor,
                                  rabbet_error *error) {
    const rabbet_port *info = session->ports->inputs.ports[index];
    session_input *input = &session->inputs[index];
    int64_t shape[4];
    if (staging_takes_pixels(info, tensor, shape)) {
        TRY(tensor_reserve(&input->buffer, &(rabbet_tensor){.dtype = info->dtype, .rank = 4, .shape = shape}, error));
        staging_normalize(info, tensor, input->buffer);
        return RABBET_OK;
    }
    if (tensor->dtype != info->dtype && !input->slot)
        TRY(staging_check_range(info, tensor, error));
    TRY(tensor_reserve(&input->buffer,
                       &(rabbet_tensor){.dtype = info->dtype, .rank = tensor->rank, .shape = tensor->shape}, error));
    if (tensor->dtype != info->dtype)
        session_convert(session, info, tensor, input->buffer);
    else if (tensor->byte_size)
        memmove(input->buffer->data, tensor->data, tensor->byte_size);
    return RABBET_OK;
}

static rabbet_status set_input(rabbet_session *session, size_t index, const rabbet_tensor *tensor,
                               rabbet_error *error) {
    session_input *input = &session->inputs[index];
    const rabbet_port *info = session->ports->inputs.ports[index];
    bool staged = tensor && (needs_staging(info, tensor->dtype) || staging_takes_pixels(info, tensor, NULL));
    if (tensor && (input->slot ? staged : is_owned_result(session, tensor))) {
        TRY(session_stage_input(session, index, tensor, error));
        tensor = input->buffer;
        staged = false;
    }
    if (input->slot)
        return state_set(session, input->slot, tensor, error);
    session_leave_device(session, RABBET_INPUT, index);
    binding_set(&input->floats, staged ? tensor : NULL);
    binding_set(&input->value, staged ? NULL : tensor);
    input->filled = false;
    return !tensor && input->is_for_adapters ? session_bind_adapter_value(session, index, error) : RABBET_OK;
}

rabbet_status rabbet_session_set_input(rabbet_session *session, const char *name, const rabbet_tensor *given,
                                       rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const port_list *inputs = &session->ports->inputs;
    size_t index;
    rabbet_tensor tensor;
    TRY(port_list_require(inputs, "input", name, &index, error));
    const decoder *decoding = session->state ? &session->state->decoding : NULL;
    widened_port widened;
    const rabbet_port *info = decoding && decoding->static_length && index == decoding->tokens
                                  ? static_cache_widen(inputs->ports[index], &widened)
                                  : inputs->ports[index];
    if (given)
        TRY(accept_for_port(info, RABBET_INPUT, given, &tensor, error));
    if (given && tensor.rank != given->rank && capabilities_of(session->table).keeps_rank_of_scalars &&
        !session->inputs[index].slot)
        tensor.rank = given->rank;
    return set_input(session, index, given ? &tensor : NULL, error);
}

/* Leaves `out_tensor` without data if the caller only asks for a type. */
static rabbet_status accept_output(const rabbet_session *session, const rabbet_port *info, const rabbet_tensor *given,
                                   rabbet_tensor *out_tensor, rabbet_error *error) {
    TRY(sized_copy(out_tensor, sizeof *out_tensor, given, "rabbet_tensor", error));
    if (out_tensor->rank == RABBET_UNKNOWN_RANK && !out_tensor->data) {
        if (out_tensor->dtype != info->dtype && !needs_staging(info, out_tensor->dtype))
            return fail(error, RABBET_TENSOR_MISMATCH, "output '%s' is %s, and cannot be given as %s", info->name,
                        port_format(info).text, rabbet_dtype_name(out_tensor->dtype));
        return RABBET_OK;
    }
    TRY(accept_for_port(info, RABBET_OUTPUT, given, out_tensor, error));
    if (is_owned_result(session, out_tensor))
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "output '%s' cannot be bound to memory that the session owns; take that first", info->name);
    return RABBET_OK;
}

rabbet_status rabbet_session_set_output(rabbet_session *session, const char *name, const rabbet_tensor *given,
                                        rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const port_list *outputs = &session->ports->outputs;
    size_t index;
    rabbet_tensor tensor = {.rank = RABBET_UNKNOWN_RANK};
    TRY(port_list_require(outputs, "output", name, &index, error));
    session_output *output = &session->outputs[index];
    if (output->slot)
        return given ? fail(error, RABBET_INVALID_ARGUMENT, "output '%s' is state, which the session keeps", name)
                     : RABBET_OK;
    if (given)
        TRY(accept_output(session, outputs->ports[index], given, &tensor, error));
    const rabbet_tensor *memory = tensor.rank == RABBET_UNKNOWN_RANK ? NULL : &tensor;
    session_leave_device(session, RABBET_OUTPUT, index);
    output->as_floats = needs_staging(outputs->ports[index], tensor.dtype);
    binding_set(&output->floats, output->as_floats ? memory : NULL);
    binding_set(&output->target, output->as_floats ? NULL : memory);
    output->has_result = false;
    return RABBET_OK;
}

rabbet_status rabbet_session_select_outputs(rabbet_session *session, const char *const *names, size_t count,
                                            rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    const port_list *outputs = &session->ports->outputs;
    size_t index;
    for (size_t i = 0; names && i < count; i++)
        TRY(port_list_require(outputs, "output", names[i], &index, error));
    for (size_t i = 0; i < outputs->count; i++)
        session->outputs[i].is_unselected = names != NULL;
    for (size_t i = 0; names && i < count; i++)
        session->outputs[port_list_find(outputs, names[i])].is_unselected = false;
    return RABBET_OK;
}
