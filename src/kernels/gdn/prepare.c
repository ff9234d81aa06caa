/* Checking a Gated DeltaNet call, and filling in its defaults. */
#include "kernels/gdn/gdn.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "kernels/gdn/variants.h"

#include <math.h>

static rabbet_status prepare_heads(rabbet_gdn_call *call, rabbet_error *error) {
    if (!call->value_heads || !call->key_size || !call->value_size)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "value_heads is %zu, key_size %zu and value_size %zu; each must be at least 1", call->value_heads,
                    call->key_size, call->value_size);
    if (call->key_size > GDN_MAX_KEY_SIZE)
        return fail(error, RABBET_LIMIT_EXCEEDED, "key_size is %zu; the limit is %d", call->key_size, GDN_MAX_KEY_SIZE);
    if (!call->key_heads)
        call->key_heads = call->value_heads;
    if (!call->query_heads)
        call->query_heads = call->value_heads;
    if (call->value_heads % call->key_heads)
        return fail(error, RABBET_INVALID_ARGUMENT, "key_heads is %zu; it must divide value_heads, which is %zu",
                    call->key_heads, call->value_heads);
    if (call->value_heads % call->query_heads && call->query_heads % call->value_heads)
        return fail(error, RABBET_INVALID_ARGUMENT,
                    "query_heads is %zu; it must be a divisor or a multiple of value_heads, which is %zu",
                    call->query_heads, call->value_heads);
    return RABBET_OK;
}

static rabbet_status prepare_factors(rabbet_gdn_call *call, rabbet_error *error) {
    if (!isfinite(call->scale))
        return fail(error, RABBET_INVALID_ARGUMENT, "scale is %g; it must be finite", call->scale);
    if (!isfinite(call->epsilon) || call->epsilon < 0)
        return fail(error, RABBET_INVALID_ARGUMENT, "epsilon is %g; it must be finite and at least 0", call->epsilon);
    if (call->scale == 0)
        call->scale = 1 / sqrtf((float)call->key_size);
    return RABBET_OK;
}

static rabbet_status prepare_stride(const char *name, size_t heads, size_t size, size_t *stride, rabbet_error *error) {
    size_t dense;
    if (!size_mul(heads, size, &dense))
        return fail(error, RABBET_LIMIT_EXCEEDED, "%s has %zu heads of %zu, which overflows", name, heads, size);
    if (!*stride)
        *stride = dense;
    if (*stride < dense)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s_stride is %zu; it must be at least a token's %zu floats", name,
                    *stride, dense);
    return RABBET_OK;
}

/* Once these pass, no offset into a tensor can overflow. An empty tensor needs no buffer. */
static rabbet_status check_tensors(const rabbet_gdn_call *call, rabbet_error *error) {
    const struct {
        const char *name;
        const float *data;
        size_t shape[3];
    } tensors[] = {
        {"query", call->query, {call->tokens, call->query_stride, 1}},
        {"key", call->key, {call->tokens, call->key_stride, 1}},
        {"value", call->value, {call->tokens, call->value_stride, 1}},
        {"decay", call->decay, {call->tokens, call->value_heads, call->decay_per_channel ? call->key_size : 1}},
        {"beta", call->beta, {call->tokens, call->value_heads, 1}},
        {"state", call->state, {call->value_heads, call->key_size, call->value_size}},
        {"output", call->output, {call->tokens, size_max(call->query_heads, call->value_heads), call->value_size}},
    };
    for (size_t index = 0; index < COUNT_OF(tensors); index++) {
        size_t count = call->batch;
        for (size_t axis = 0; axis < COUNT_OF(tensors[index].shape); axis++)
            if (!size_mul(count, tensors[index].shape[axis], &count) || count > PTRDIFF_MAX / sizeof(float))
                return fail(error, RABBET_LIMIT_EXCEEDED, "the size of %s overflows", tensors[index].name);
        if (count && !tensors[index].data)
            return fail(error, RABBET_INVALID_ARGUMENT, "%s is NULL", tensors[index].name);
    }
    return RABBET_OK;
}

rabbet_status gdn_prepare(const rabbet_gdn_call *given, rabbet_gdn_call *out_call, rabbet_error *error) {
    if (!given)
        return fail(error, RABBET_INVALID_ARGUMENT, "the call is NULL");
    rabbet_gdn_call call;
    TRY(sized_copy(&call, sizeof call, given, "rabbet_gdn_call", error));
    call.struct_size = sizeof call;
    TRY(prepare_heads(&call, error));
    TRY(prepare_factors(&call, error));
    TRY(prepare_stride("query", call.query_heads, call.key_size, &call.query_stride, error));
    TRY(prepare_stride("key", call.key_heads, call.key_size, &call.key_stride, error));
    TRY(prepare_stride("value", call.value_heads, call.value_size, &call.value_stride, error));
    TRY(check_tensors(&call, error));
    *out_call = call;
    return RABBET_OK;
}
