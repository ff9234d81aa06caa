/* The table of rabbet's own operators, and what they share. */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/pool.h"

#include <inttypes.h>
#include <string.h>

enum {
    LARGEST_COUNT = 1 << 24
};

extern const own_operator own_activation, own_append_to_cache, own_cached_attention, own_delta_layer, own_delta_net,
    own_fused_attention, own_layer_norm, own_linear_attention, own_packed_gather, own_packed_matmul,
    own_residual_rms_norm, own_rms_norm;
const own_operator *const own_operators[] = {&own_activation,
                                             &own_append_to_cache,
                                             &own_cached_attention,
                                             &own_delta_layer,
                                             &own_delta_net,
                                             &own_fused_attention,
                                             &own_layer_norm,
                                             &own_linear_attention,
                                             &own_packed_gather,
                                             &own_packed_matmul,
                                             &own_residual_rms_norm,
                                             &own_rms_norm,
                                             NULL};

const own_operator *own_operator_find(const char *name) {
    const own_operator *const *kind = own_operators;
    while (*kind && strcmp((*kind)->definition.op_types, name) != 0)
        kind++;
    return *kind;
}

rabbet_status own_operator_run(const own_operator *kind, own_call *call, rabbet_error *error) {
    for (size_t i = 0; kind->inputs[i].name; i++)
        if (call->inputs[i].present && !(kind->inputs[i].types & DTYPE_BIT(call->inputs[i].dtype)))
            return fail(error, RABBET_TENSOR_MISMATCH, "the input %s cannot be %s", kind->inputs[i].name,
                        rabbet_dtype_name(call->inputs[i].dtype));
    rabbet_status status = kind->run(call, error);
    pool_free(call->scratch);
    for (size_t i = 0; status == RABBET_TENSOR_MISMATCH && kind->inputs[i].name; i++)
        for (size_t axis = 0; axis < call->inputs[i].rank; axis++)
            text_append(error->message, sizeof error->message, "%s%s%s%zu", axis ? "x" : "; ",
                        axis ? "" : kind->inputs[i].name, axis ? "" : " ", call->inputs[i].shape[axis]);
    return status;
}

bool own_has_shape(const own_tensor *value, const size_t *shape, size_t rank) {
    return value->rank == rank && memcmp(value->shape, shape, rank * sizeof *shape) == 0;
}

rabbet_status own_refuse_shapes(rabbet_error *error) {
    return fail(error, RABBET_TENSOR_MISMATCH, "the shapes of the inputs do not fit one another and the attributes");
}

rabbet_status own_check_count(const char *name, int64_t count, rabbet_error *error) {
    if (count < 1 || count > LARGEST_COUNT)
        return fail(error, RABBET_CORRUPT_MODEL, "the attribute %s is %" PRId64 "; it must be from 1 to %d", name,
                    count, LARGEST_COUNT);
    return RABBET_OK;
}

rabbet_status own_scratch(own_call *call, size_t floats, float **out_data, rabbet_error *error) {
    size_t size;
    *out_data = call->scratch = size_mul(floats, sizeof(float), &size) ? pool_allocate(size) : NULL;
    return call->scratch ? RABBET_OK : fail_memory(error);
}

void own_start_state(float *state, const own_tensor *past, size_t offset, size_t floats) {
    if (!floats)
        return;
    if (!past->present)
        memset(state, 0, floats * sizeof *state);
    else if (state != (const float *)past->data + offset)
        memcpy(state, (const float *)past->data + offset, floats * sizeof *state);
}
