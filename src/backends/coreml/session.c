/* Sessions: what is bound, and the model's state. */
#include "backends/coreml/coreml.h"

#include "base/error.h"
#include "base/text.h"
#include "tensor/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static size_t slot_count(const rabbet_backend_model *model) {
    return model->record.function.inputs.count + model->record.function.outputs.count;
}

rabbet_status ml_reset_variables(rabbet_backend_session *session, rabbet_error *error) {
    rabbet_backend_model *model = session->model;
    const objc_api *api = &model->runtime->api;
    if (!model->record.stateful)
        return RABBET_OK;
    void *pool = api->objc_autoreleasePoolPush();
    api->objc_release(session->state);
    pthread_mutex_lock(&model->lock);
    session->state = SEND(api, model->loaded, new_state);
    pthread_mutex_unlock(&model->lock);
    api->objc_autoreleasePoolPop(pool);
    session->state_is_lost = !session->state;
    return session->state ? RABBET_OK : fail(error, RABBET_OUT_OF_MEMORY, "Core ML cannot make the model's state");
}

rabbet_status ml_create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                rabbet_error *error) {
    rabbet_backend_session *session = calloc(1, sizeof *session);
    ml_slot *slots = calloc(slot_count(model) + 1, sizeof *slots);
    if (!session || !slots) {
        free(session);
        free(slots);
        return fail_memory(error);
    }
    *session = (rabbet_backend_session){
        .model = model, .inputs = slots, .outputs = slots + model->record.function.inputs.count};
    rabbet_status status = ml_reset_variables(session, error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        ml_destroy_session(session);
    return status;
}

rabbet_status ml_trim(rabbet_backend_session *session, rabbet_error *error) {
    (void)error;
    for (size_t i = 0; i < slot_count(session->model); i++) {
        rabbet_tensor_release(session->inputs[i].staged);
        rabbet_tensor_release(session->inputs[i].converted);
        session->inputs[i] = (ml_slot){0};
    }
    return RABBET_OK;
}

void ml_destroy_session(rabbet_backend_session *session) {
    const objc_api *api = &session->model->runtime->api;
    void *pool = api->objc_autoreleasePoolPush();
    api->objc_release(session->state);
    api->objc_autoreleasePoolPop(pool);
    ml_trim(session, NULL);
    free(session->inputs);
    free(session);
}

static void hold(ml_slot *slot, const rabbet_tensor *tensor) {
    tensor_hold(&slot->bound, slot->shape, tensor);
}

static bool is_in_range(const coreml_range *range, const rabbet_tensor *tensor) {
    bool within = range->rank == tensor->rank;
    for (size_t axis = 0; within && axis < range->rank; axis++)
        within = tensor->shape[axis] >= range->lower[axis] && tensor->shape[axis] <= range->upper[axis];
    return within;
}

static void append_range(char *text, size_t capacity, const coreml_range *range) {
    text_append(text, capacity, "%s[", text[0] ? " or " : "");
    for (size_t axis = 0; axis < range->rank; axis++) {
        text_append(text, capacity, "%s%" PRId64, axis ? ", " : "", range->lower[axis]);
        if (range->upper[axis] == INT64_MAX)
            text_append(text, capacity, " and up");
        else if (range->upper[axis] != range->lower[axis])
            text_append(text, capacity, " to %" PRId64, range->upper[axis]);
    }
    text_append(text, capacity, "]");
}

/* A port can say only that a size varies, not which sizes the model takes. */
static rabbet_status check_shape(const coreml_feature *feature, const rabbet_tensor *tensor, rabbet_error *error) {
    if (!tensor->byte_size)
        return fail(error, RABBET_TENSOR_MISMATCH, "it is %s, but Core ML takes no empty array",
                    tensor_format(tensor).text);
    for (size_t i = 0; i < feature->range_count; i++)
        if (is_in_range(&feature->ranges[i], tensor))
            return RABBET_OK;
    char shapes[512] = "";
    for (size_t i = 0; i < feature->range_count; i++)
        append_range(shapes, sizeof shapes, &feature->ranges[i]);
    return shapes[0] ? fail(error, RABBET_TENSOR_MISMATCH, "it is %s, but the model takes %s",
                            tensor_format(tensor).text, shapes)
                     : RABBET_OK;
}

rabbet_status ml_bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                            rabbet_error *error) {
    TRY(check_shape(&session->model->record.function.inputs.items[index], tensor, error));
    hold(&session->inputs[index], tensor);
    return RABBET_OK;
}

rabbet_status ml_bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                             rabbet_error *error) {
    (void)error;
    hold(&session->outputs[index], tensor);
    return RABBET_OK;
}

rabbet_status ml_get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                            rabbet_error *error) {
    (void)error;
    *out_tensor = *session->outputs[index].result;
    return RABBET_OK;
}

rabbet_status ml_report(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error) {
    (void)error;
    const rabbet_backend_model *model = session->model;
    const coreml_features *outputs = &model->record.function.outputs;
    for (size_t i = 0; model->profiles && i < model->operator_count; i++)
        sink->operator_ran(sink, &model->operators[i]);
    for (size_t i = outputs->count - model->record.watched_count; i < outputs->count; i++)
        sink->tensor_seen(sink, outputs->items[i].name, session->outputs[i].result);
    return RABBET_OK;
}
