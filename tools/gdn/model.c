/* Fitting Gated DeltaNet's tensors to the types and shapes that a model declares, and running it on them. */
#include "gdn/model.h"

#include "adapter/values.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "kernels/convert/convert.h"
#include "runtime/session.h"
#include "tensor/signature.h"
#include "tensor/staging.h"

#include <string.h>

typedef struct bound_model {
    rabbet_session *session;
    /** NULL for an output that the session sizes itself. */
    rabbet_tensor *buffers[GDN_PART_COUNT];
    /** The head size, if the data has a decay for each head and the model wants one for each channel; else 1. */
    size_t decay_repeats;
    /** NULL unless the backend can time a run without its staging. */
    const npu_extension *npu;
} bound_model;

typedef struct arrangement {
    size_t rank;
    int64_t shape[RABBET_MAX_RANK];
} arrangement;

static const rabbet_port *find_port(const rabbet_model *model, gdn_part part) {
    for (size_t index = 0;; index++) {
        const rabbet_port *info =
            part < GDN_OUTPUT ? rabbet_model_input(model, index) : rabbet_model_output(model, index);
        if (!info || strcmp(info->name, gdn_part_names[part]) == 0)
            return info;
    }
}

/* A fixed shape needs only the right size. A dynamic one takes the first that it allows, LinearAttention's if it can.
 */
static bool arrange(const rabbet_port *info, const gdn_sizes *sizes, gdn_part part, arrangement *out_found) {
    gdn_shape shape = gdn_part_shape(sizes, part);
    int64_t outer = shape.sizes[0], middle = shape.sizes[1], inner = shape.sizes[2];
    size_t bytes;
    if (info->rank <= RABBET_MAX_RANK && shape_byte_size(RABBET_UINT8, info->rank, info->shape, &bytes)) {
        out_found->rank = info->rank;
        for (size_t axis = 0; axis < info->rank; axis++)
            out_found->shape[axis] = info->shape[axis];
        return bytes == (size_t)(outer * middle * inner);
    }
    const arrangement candidates[] = {
        {3, {1, outer, middle * inner}}, {4, {1, outer, middle, inner}}, {3, {outer, middle, inner}},
        {2, {outer, middle * inner}},    {1, {outer * middle * inner}},
    };
    for (size_t index = part == GDN_STATE || part == GDN_NEW_STATE ? 1 : 0; index < COUNT_OF(candidates); index++) {
        *out_found = candidates[index];
        if (port_accepts_shape(info, out_found->rank, out_found->shape))
            return true;
    }
    return false;
}

static rabbet_status check_dtype(gdn_part part, rabbet_dtype dtype, rabbet_error *error) {
    if (values_are_floats(dtype))
        return RABBET_OK;
    return fail(error, RABBET_UNSUPPORTED, "'%s' is %s; it must be float32, float16, bfloat16, or 8 bits with a scale",
                gdn_part_names[part], rabbet_dtype_name(dtype));
}

static rabbet_status bind_part(bound_model *bound, const rabbet_port *info, gdn_sizes sizes, gdn_part part,
                               rabbet_error *error) {
    /* The session quantises. */
    rabbet_dtype dtype = info->channel_count && staging_supports(info) ? RABBET_FLOAT32 : info->dtype;
    TRY(check_dtype(part, dtype, error));
    gdn_shape wanted = gdn_part_shape(&sizes, part);
    arrangement found;
    bool fits = arrange(info, &sizes, part, &found);
    if (!fits && part == GDN_DECAY && sizes.decay_per_head) {
        sizes.decay_per_head = false;
        bound->decay_repeats = sizes.head_size;
        fits = arrange(info, &sizes, part, &found);
    }
    if (!fits)
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' is %s, which does not fit the data's %s", info->name,
                    type_format(info->dtype, info->rank, info->shape, info->symbols).text,
                    type_format(RABBET_FLOAT32, 3, wanted.sizes, NULL).text);
    TRY(tensor_create(dtype, found.rank, found.shape, &bound->buffers[part], error));
    return part < GDN_OUTPUT ? rabbet_session_set_input(bound->session, info->name, bound->buffers[part], error)
                             : rabbet_session_set_output(bound->session, info->name, bound->buffers[part], error);
}

static rabbet_status bind_parts(bound_model *bound, const rabbet_model *model, gdn_sizes sizes, rabbet_error *error) {
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        const rabbet_port *info = find_port(model, part);
        if (!info)
            return fail(error, RABBET_NOT_FOUND,
                        "there is no %s '%s'; a model takes query, key, value, decay, beta and state, and gives output "
                        "and new_state",
                        part < GDN_OUTPUT ? "input" : "output", gdn_part_names[part]);
        if (part < GDN_OUTPUT || (info->dtype != RABBET_DTYPE_UNKNOWN && info->rank != RABBET_UNKNOWN_RANK))
            TRY(bind_part(bound, info, sizes, part, error));
    }
    return RABBET_OK;
}

static void unbind_parts(bound_model *bound) {
    for (gdn_part part = 0; part < GDN_PART_COUNT; part++) {
        if (part < GDN_OUTPUT)
            rabbet_session_set_input(bound->session, gdn_part_names[part], NULL, NULL);
        else
            rabbet_session_set_output(bound->session, gdn_part_names[part], NULL, NULL);
        rabbet_tensor_release(bound->buffers[part]);
    }
}

static void store_floats(rabbet_tensor *target, size_t first, const float *source, size_t count) {
    uint8_t *bytes = (uint8_t *)target->data + first * rabbet_dtype_bits(target->dtype) / 8;
    if (target->dtype == RABBET_FLOAT32)
        memcpy(bytes, source, count * sizeof *source);
    else
        convert_from_f32(target->dtype, NULL, source, bytes, count);
}

static void fill_input(rabbet_tensor *target, const float *source, size_t repeats) {
    size_t count = tensor_element_count(target);
    if (repeats == 1) {
        store_floats(target, 0, source, count);
        return;
    }
    for (size_t index = 0; index < count; index++)
        store_floats(target, index, &source[index / repeats], 1);
}

static rabbet_status fetch_output(const bound_model *bound, gdn_part part, float *target, size_t count,
                                  rabbet_error *error) {
    const rabbet_tensor *result = rabbet_session_output(bound->session, gdn_part_names[part]);
    TRY(check_dtype(part, result->dtype, error));
    if (tensor_element_count(result) != count)
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' is %s; it should have %zu values", gdn_part_names[part],
                    tensor_format(result).text, count);
    values_read(result, 0, count, target);
    return RABBET_OK;
}

static rabbet_status run_model(void *self, const rabbet_gdn_call *call, uint64_t *out_ns, rabbet_error *error) {
    const bound_model *bound = self;
    const float *inputs[GDN_OUTPUT] = {call->query, call->key, call->value, call->decay, call->beta, call->state};
    for (gdn_part part = 0; part < GDN_OUTPUT; part++)
        fill_input(bound->buffers[part], inputs[part], part == GDN_DECAY ? bound->decay_repeats : 1);
    uint64_t start_ns = clock_ns();
    TRY(rabbet_session_run(bound->session, error));
    *out_ns = bound->npu ? bound->npu->last_run_ns(bound->session->vendor) : clock_ns() - start_ns;
    size_t width = call->value_heads * call->value_size;
    TRY(fetch_output(bound, GDN_OUTPUT, call->output, call->tokens * width, error));
    return fetch_output(bound, GDN_NEW_STATE, call->state, call->key_size * width, error);
}

rabbet_status gdn_choose_core(rabbet_session *session, uint64_t core, rabbet_error *error) {
    const npu_extension *npu = backend_extension(session->table, NPU_EXTENSION);
    return npu ? npu->choose_core(session->vendor, core, error) : RABBET_OK;
}

rabbet_status gdn_measure_model(const rabbet_model *model, rabbet_session *session, const gdn_data *data, gdn_pace pace,
                                gdn_measurement *out_measured, rabbet_error *error) {
    *out_measured = (gdn_measurement){0};
    bound_model bound = {
        .session = session, .decay_repeats = 1, .npu = backend_extension(session->table, NPU_EXTENSION)};
    gdn_sizes sizes = data->sizes;
    sizes.tokens = pace.tokens_per_call;
    rabbet_status status = bind_parts(&bound, model, sizes, error);
    if (status == RABBET_OK)
        status = gdn_measure(&(gdn_subject){run_model, &bound}, data, pace, out_measured, error);
    if (status == RABBET_OK) {
        const rabbet_port *output = find_port(model, GDN_OUTPUT);
        out_measured->input_dtype = find_port(model, GDN_QUERY)->dtype;
        out_measured->output_dtype =
            output->dtype ? output->dtype : rabbet_session_output(session, output->name)->dtype;
        out_measured->timed_backend = bound.npu ? session->table->name : NULL;
    }
    unbind_parts(&bound);
    return status;
}
