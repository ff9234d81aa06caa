/* One run with LiteRT, which wants a buffer for every output beforehand, even one that only the run can size. */
#include "backends/litert/session.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <string.h>

static rabbet_status read_layouts(rabbet_backend_session *session, bool prepare, rabbet_error *error) {
    bindings *bound = &session->bound;
    return litert_check(session->api->GetCompiledModelOutputTensorLayouts(session->compiled, bound->index,
                                                                          bound->entry->order.outputs.count,
                                                                          bound->layouts, prepare),
                        RABBET_RUN_FAILED, error);
}

static rabbet_status resize(rabbet_backend_session *session, rabbet_error *error) {
    bindings *bound = &session->bound;
    for (size_t i = 0; i < bound->entry->order.inputs.count; i++) {
        lrt_layout layout;
        TRY(litert_layout_of(&bound->inputs[i].given, &layout, error));
        if (layout.rank)
            TRY(litert_check(session->api->CompiledModelResizeInputTensorNonStrict(
                                 session->compiled, bound->index, bound->entry->order.inputs.place_of[i],
                                 layout.dimensions, layout.rank),
                             RABBET_RUN_FAILED, error));
    }
    return read_layouts(session, true, error);
}

/* Sets the result's type and shape from the latest layouts. */
static rabbet_status size_result(bindings *bound, size_t index, rabbet_error *error) {
    slot *output = &bound->outputs[index];
    const lrt_layout *layout = &bound->layouts[bound->entry->order.outputs.place_of[index]];
    rabbet_tensor *result = &output->result;
    *result = (rabbet_tensor){
        .dtype = bound->entry->ports->outputs.ports[index]->dtype, .rank = layout->rank, .shape = output->result_shape};
    for (size_t axis = 0; axis < layout->rank && axis < LRT_MAX_RANK; axis++)
        output->result_shape[axis] = layout->dimensions[axis];
    if (layout->rank > LRT_MAX_RANK || !shape_byte_size(result->dtype, result->rank, result->shape, &result->byte_size))
        return fail(error, RABBET_RUN_FAILED, "it gives an output a shape that is not valid");
    return RABBET_OK;
}

static rabbet_status place_output(rabbet_backend_session *session, size_t index, rabbet_error *error) {
    slot *output = &session->bound.outputs[index];
    TRY(size_result(&session->bound, index, error));
    if (output->result.byte_size && tensors_alike(&output->result, &output->given))
        return litert_buffer_set(session->api, &output->buffer, &output->given, error);
    return litert_buffer_reserve(session->api, &output->buffer, &output->result, error);
}

/* A tensor has one buffer. Given two, the vendor uses the later, and leaves the other unread or unwritten. */
static const litert_buffer *buffer_behind(const bindings *bound, size_t output) {
    const tflite_order *order = &bound->entry->order;
    size_t input = order->repeated_input[output];
    return input != TFLITE_NO_PORT ? &bound->inputs[input].buffer
                                   : &bound->outputs[order->outputs.port_at[order->outputs.place_of[output]]].buffer;
}

static rabbet_status place_outputs(rabbet_backend_session *session, rabbet_error *error) {
    bindings *bound = &session->bound;
    const tflite_side *outputs = &bound->entry->order.outputs;
    for (size_t i = 0; i < outputs->count; i++)
        TRY(place_output(session, i, error));
    for (size_t place = 0; place < outputs->count; place++)
        bound->output_buffers[place] = buffer_behind(bound, outputs->port_at[place])->wrapped;
    return RABBET_OK;
}

static void copy_unless_same(void *target, const void *source, size_t size) {
    if (target != source)
        memcpy(target, source, size);
}

static bool some_output_outgrew_its_buffer(rabbet_backend_session *session) {
    bindings *bound = &session->bound;
    bool outgrown = false;
    bool known = read_layouts(session, false, NULL) == RABBET_OK;
    for (size_t i = 0; known && i < bound->entry->order.outputs.count; i++)
        outgrown |= size_result(bound, i, NULL) == RABBET_OK &&
                    bound->outputs[i].result.byte_size > bound->outputs[i].buffer.view.byte_size;
    return outgrown;
}

/* Whether a run that stopped half way has changed nothing that it reads. */
static bool can_run_again(const rabbet_backend_session *session) {
    const bindings *bound = &session->bound;
    bool safe = !bound->entry->ports->has_variables;
    for (size_t i = 0; i < bound->entry->order.inputs.count; i++)
        for (size_t j = 0; j < bound->entry->order.outputs.count; j++)
            safe &= bound->inputs[i].given.data != bound->outputs[j].given.data;
    return safe;
}

/* The vendor stops as soon as it has sized an output that does not fit. Each round makes room for at least one more. */
static rabbet_status invoke(rabbet_backend_session *session, rabbet_error *error) {
    bindings *bound = &session->bound;
    const tflite_order *order = &bound->entry->order;
    for (size_t round = 0;; round++) {
        if (!bound->placed)
            TRY(place_outputs(session, error));
        rabbet_status status = litert_check(session->api->RunCompiledModel(session->compiled, bound->index,
                                                                           order->inputs.count, bound->input_buffers,
                                                                           order->outputs.count, bound->output_buffers),
                                            RABBET_RUN_FAILED, error);
        bound->placed = status == RABBET_OK;
        if (status == RABBET_OK || round == order->outputs.count || !some_output_outgrew_its_buffer(session))
            return status;
        if (!can_run_again(session))
            return fail(error, RABBET_UNSUPPORTED,
                        "an output is sized by the run, which it cannot do in a model with state");
    }
}

static rabbet_status collect(rabbet_backend_session *session, rabbet_error *error) {
    bindings *bound = &session->bound;
    /* Preparing costs nothing by now, and is the one call that notices an output which has left its buffer. */
    rabbet_status status = read_layouts(session, true, error);
    if (status != RABBET_OK)
        return fail_within(error, status,
                           "it cannot hand over an output whose size is known only once its operator has run");
    for (size_t i = 0; i < bound->entry->order.outputs.count; i++) {
        slot *output = &bound->outputs[i];
        TRY(size_result(bound, i, error));
        const litert_buffer *source = buffer_behind(bound, i);
        if (output->result.byte_size > output->buffer.view.byte_size && source != &output->buffer)
            TRY(litert_buffer_reserve(session->api, &output->buffer, &output->result, error));
        if (output->result.byte_size > source->view.byte_size)
            return fail(error, RABBET_RUN_FAILED, "it gave more than fits an output's buffer");
        output->result.data = output->buffer.view.data;
        copy_unless_same(output->result.data, source->view.data, output->result.byte_size);
    }
    return RABBET_OK;
}

rabbet_status litert_run(rabbet_backend_session *session, rabbet_error *error) {
    bindings *bound = &session->bound;
    litert_forget_complaints();
    if (!bound->sized)
        TRY(resize(session, error));
    bound->sized = true;
    for (size_t i = 0; i < bound->entry->order.inputs.count; i++) {
        const slot *input = &bound->inputs[i];
        copy_unless_same(input->buffer.view.data, input->given.data, input->given.byte_size);
    }
    if (session->model->profiles)
        TRY(litert_start_profile(session, error));
    TRY(invoke(session, error));
    return collect(session, error);
}
