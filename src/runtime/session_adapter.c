/* Binding an adapter's values, or zeros, to a session's LoRA inputs. */
#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "runtime/fitted.h"
#include "runtime/session.h"
#include "runtime/state/state.h"

#include <math.h>

/* A product of rank 0 costs nothing. Vendors take no convolution without channels. */
static bool describe_zeros(const rabbet_port *info, int64_t shape[RABBET_MAX_RANK], rabbet_tensor *out_tensor) {
    *out_tensor =
        (rabbet_tensor){.dtype = info->dtype, .rank = port_sample_shape(info, info->rank > 2, shape), .shape = shape};
    return shape_byte_size(info->dtype, out_tensor->rank, shape, &out_tensor->byte_size);
}

rabbet_status model_make_zeros(rabbet_model *model, rabbet_error *error) {
    size_t largest = 0;
    bool any = false;
    for (const signature *entry = model->entries.items; entry < model->entries.items + model->entries.count; entry++) {
        for (size_t i = 0; i < entry->inputs.count; i++) {
            int64_t shape[RABBET_MAX_RANK];
            rabbet_tensor zeros;
            if (!input_is_for_adapters(entry->inputs.ports[i]->name))
                continue;
            any = true;
            largest =
                describe_zeros(entry->inputs.ports[i], shape, &zeros) ? size_max(largest, zeros.byte_size) : INT64_MAX;
        }
    }
    return any ? tensor_create(RABBET_UINT8, 1, &(int64_t){(int64_t)largest}, &model->zeros, error) : RABBET_OK;
}

static void bind(session_input *input, const rabbet_tensor *tensor) {
    binding_set(&input->floats, NULL);
    binding_set(&input->value, tensor);
}

void session_bind_zeros(rabbet_session *session, size_t index) {
    int64_t shape[RABBET_MAX_RANK];
    rabbet_tensor zeros;
    describe_zeros(session->ports->inputs.ports[index], shape, &zeros);
    zeros.data = session->model->zeros->data;
    bind(&session->inputs[index], &zeros);
}

static rabbet_status bind_scaled(session_input *input, const rabbet_tensor *source, float scale, rabbet_error *error) {
    enum {
        CHUNK = 1024
    };
    TRY(tensor_reserve(&input->buffer, source, error));
    size_t total = tensor_element_count(source);
    size_t width = rabbet_dtype_bits(source->dtype) / 8;
    for (size_t first = 0; first < total; first += CHUNK) {
        float values[CHUNK];
        int64_t count = (int64_t)size_min(CHUNK, total - first);
        values_read(source, first, (size_t)count, values);
        for (int64_t i = 0; i < count; i++)
            values[i] *= scale;
        values_write(&(rabbet_tensor){.dtype = source->dtype,
                                      .data = (char *)input->buffer->data + first * width,
                                      .byte_size = (size_t)count * width,
                                      .rank = 1,
                                      .shape = &count},
                     values);
    }
    bind(input, input->buffer);
    return RABBET_OK;
}

static const fitted_entry *entry_for(const rabbet_session *session, const rabbet_fitted_adapter *fitted) {
    return fitted ? &fitted->entries[session->ports - session->model->entries.items] : NULL;
}

static rabbet_status check_adapter(const rabbet_session *session, const rabbet_fitted_adapter *fitted, float scale,
                                   rabbet_error *error) {
    if (fitted->model != session->model)
        return fail(error, RABBET_ADAPTER_MISMATCH, "the adapter was fitted to another model");
    if (!isfinite(scale))
        return fail(error, RABBET_INVALID_ARGUMENT, "the adapter's scale is not a finite number");
    const fitted_entry *entry = entry_for(session, fitted);
    if (entry->refusal)
        return fail(error, RABBET_ADAPTER_MISMATCH, "%s", entry->refusal);
    if (entry->is_unscalable && scale != 1)
        return fail(error, RABBET_ADAPTER_MISMATCH,
                    "its names or types do not tell which tensors a scale applies to, so the scale must be 1");
    return RABBET_OK;
}

static rabbet_status bind_value(rabbet_session *session, size_t index, const fitted_entry *entry, float scale,
                                rabbet_error *error) {
    const fitted_input *value = entry && entry->inputs[index].tensor ? &entry->inputs[index] : NULL;
    if (value && value->is_scaled && scale != 1)
        return bind_scaled(&session->inputs[index], value->tensor, scale, error);
    if (value)
        bind(&session->inputs[index], value->tensor);
    else
        session_bind_zeros(session, index);
    return RABBET_OK;
}

rabbet_status session_bind_adapter_value(rabbet_session *session, size_t index, rabbet_error *error) {
    return bind_value(session, index, entry_for(session, session->adapter), session->adapter_scale, error);
}

static rabbet_status bind_all(rabbet_session *session, const fitted_entry *entry, float scale, rabbet_error *error) {
    for (size_t i = 0; i < session->ports->inputs.count; i++)
        if (session->inputs[i].is_for_adapters)
            TRY(bind_value(session, i, entry, scale, error));
    return RABBET_OK;
}

static void add_adapter(digest_state *state, const digest *identity, float scale) {
    digest_add_text(state, identity->hex);
    digest_add(state, &scale, sizeof scale);
}

digest session_adapter_digest(const rabbet_session *session) {
    const rabbet_model *model = session->model;
    if (!model->info.adapter_merged && !session->adapter)
        return (digest){""};
    digest_state state;
    digest_begin(&state);
    if (model->info.adapter_merged)
        add_adapter(&state, &model->merged, model->merged_scale);
    if (session->adapter)
        add_adapter(&state, &session->adapter->identity, session->adapter_scale);
    return digest_end(&state);
}

static bool is_set_already(const rabbet_session *session, const rabbet_fitted_adapter *fitted, float scale) {
    if (!fitted || !session->adapter)
        return fitted == session->adapter;
    return scale == session->adapter_scale && text_equal(fitted->identity.hex, session->adapter->identity.hex);
}

static rabbet_status set_adapter(rabbet_session *session, rabbet_fitted_adapter *fitted, float scale, bool keep_state,
                                 rabbet_error *error) {
    if (!session)
        return fail(error, RABBET_INVALID_ARGUMENT, "the session is NULL");
    if (!fitted && session->model->info.adapter_merged)
        return fail(error, RABBET_UNSUPPORTED, "the adapter is merged into the weights, so it cannot be taken off");
    if (fitted)
        TRY(check_adapter(session, fitted, scale, error));
    if (!keep_state && state_is_in_use(session) && !is_set_already(session, fitted, scale))
        return fail(error, RABBET_ADAPTER_MISMATCH,
                    "the session's state was made %s; reset the session first, or say to keep the state",
                    session->adapter ? "under another adapter or scale" : "without this adapter");
    rabbet_status status = bind_all(session, entry_for(session, fitted), scale, error);
    if (status != RABBET_OK) {
        bind_all(session, NULL, 1, NULL);
        fitted = NULL;
    }
    if (fitted)
        reference_add(&fitted->references);
    rabbet_fitted_adapter_release(session->adapter);
    session->adapter = fitted;
    session->adapter_scale = scale;
    return status;
}

rabbet_status rabbet_session_set_adapter(rabbet_session *session, rabbet_fitted_adapter *fitted, float scale,
                                         rabbet_error *error) {
    return set_adapter(session, fitted, scale, false, error);
}

rabbet_status rabbet_session_set_adapter_keeping_state(rabbet_session *session, rabbet_fitted_adapter *fitted,
                                                       float scale, rabbet_error *error) {
    return set_adapter(session, fitted, scale, true, error);
}
