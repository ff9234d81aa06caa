/* Samples of a model's behaviour, and sessions that must repeat them. */
#include "self_test/drill.h"

#include "base/error.h"
#include "runtime/session.h"
#include "tensor/compare.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

rabbet_status tensor_row_create(tensor_row *set, size_t count, rabbet_error *error) {
    set->items = calloc(count + 1, sizeof(rabbet_tensor *));
    set->count = set->items ? count : 0;
    return set->items ? RABBET_OK : fail_memory(error);
}

rabbet_status tensor_row_clone(tensor_row *set, rabbet_tensor *const *tensors, size_t count, rabbet_error *error) {
    TRY(tensor_row_create(set, count, error));
    for (size_t i = 0; i < count; i++)
        if (tensors[i])
            TRY(tensor_clone(tensors[i], &set->items[i], error));
    return RABBET_OK;
}

void tensor_row_release(tensor_row *set) {
    for (size_t i = 0; i < set->count; i++)
        rabbet_tensor_release(set->items[i]);
    free(set->items);
    *set = (tensor_row){0};
}

rabbet_status drill_start(drill *self, const self_test_plan *plan, rabbet_model *model, const tensor_row *inputs,
                          rabbet_error *error) {
    self->model = model;
    TRY(rabbet_session_create(model, &self->session, error));
    TRY(plan->prepare_session(plan->user, model, self->session, error));
    return drill_bind(self, inputs, error);
}

void drill_end(drill *self) {
    rabbet_session_release(self->session);
    tensor_row_release(&self->inputs);
    tensor_row_release(&self->outputs);
    *self = (drill){0};
}

bool session_has_state(const rabbet_session *session) {
    return session->ports->has_variables || rabbet_session_state_pair(session, 0);
}

static rabbet_status set_input(drill *self, size_t index, rabbet_error *error) {
    const rabbet_tensor *tensor = self->inputs.items[index];
    const char *name = rabbet_model_input(self->model, index)->name;
    return tensor ? rabbet_session_set_input(self->session, name, tensor, error) : RABBET_OK;
}

rabbet_status drill_bind(drill *self, const tensor_row *inputs, rabbet_error *error) {
    /* Kept until the end, so that the new copy is sure to be at another address. */
    tensor_row earlier = self->inputs;
    rabbet_status status = tensor_row_clone(&self->inputs, inputs->items, inputs->count, error);
    for (size_t i = 0; i < self->inputs.count && status == RABBET_OK; i++)
        status = set_input(self, i, error);
    tensor_row_release(&earlier);
    return status;
}

void drill_overwrite(drill *self, const tensor_row *inputs) {
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i])
            memcpy(self->inputs.items[i]->data, inputs->items[i]->data, inputs->items[i]->byte_size);
}

rabbet_status drill_restart(drill *self, rabbet_error *error) {
    if (!session_has_state(self->session))
        return RABBET_OK;
    TRY(rabbet_session_reset(self->session, error));
    for (size_t i = 0; i < self->inputs.count; i++)
        if (self->session->inputs[i].slot)
            TRY(set_input(self, i, error));
    return RABBET_OK;
}

static rabbet_status get_result(const drill *self, size_t index, const rabbet_tensor **out_result,
                                rabbet_error *error) {
    const char *name = rabbet_model_output(self->model, index)->name;
    *out_result = rabbet_session_output(self->session, name);
    return *out_result ? RABBET_OK : fail(error, RABBET_RUN_FAILED, "output '%s' has no result", name);
}

rabbet_status drill_record(drill *self, tensor_row *outputs, rabbet_error *error) {
    TRY(rabbet_session_run(self->session, error));
    TRY(tensor_row_create(outputs, rabbet_model_output_count(self->model), error));
    for (size_t i = 0; i < outputs->count; i++) {
        const rabbet_tensor *result;
        TRY(get_result(self, i, &result, error));
        TRY(tensor_clone(result, &outputs->items[i], error));
    }
    return RABBET_OK;
}

/* Not exact, because a device may add in another order at each run. */
static tolerance choose_tolerance(const rabbet_model *model, rabbet_dtype dtype) {
    const char *precision = rabbet_model_get_info(model)->precision;
    if (rabbet_dtype_bits(dtype) >= 32 && strcmp(precision, "f32") != 0)
        dtype = strcmp(precision, "bf16") == 0 ? RABBET_BFLOAT16 : RABBET_FLOAT16;
    return tolerance_for(dtype);
}

rabbet_status drill_compare(drill *self, const tensor_row *outputs, rabbet_error *error) {
    for (size_t i = 0; i < outputs->count; i++) {
        const char *name = rabbet_model_output(self->model, i)->name;
        const rabbet_tensor *expected = outputs->items[i];
        const rabbet_tensor *result;
        TRY(get_result(self, i, &result, error));
        if (!tensors_alike(result, expected))
            return fail(error, RABBET_RUN_FAILED, "output '%s' is %s, not %s", name, tensor_format(result).text,
                        tensor_format(expected).text);
        comparison found = tensor_compare(result, expected, choose_tolerance(self->model, expected->dtype));
        if (found.disagreeing)
            return fail(error, RABBET_RUN_FAILED, "output '%s' differs in %zu of %zu values, by up to %.3g", name,
                        found.disagreeing, found.count, found.max_abs);
        self->difference = fmax(self->difference, found.max_abs);
    }
    return RABBET_OK;
}

rabbet_status drill_expect(drill *self, const tensor_row *outputs, rabbet_error *error) {
    TRY(rabbet_session_run(self->session, error));
    return drill_compare(self, outputs, error);
}
