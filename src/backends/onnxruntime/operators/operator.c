/* What rabbet's operators share: registering with the vendor, and reading a node's attributes and tensors. */
#include "backends/onnxruntime/operators/operator.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/pool.h"

#include <stdlib.h>
#include <string.h>

static const operator_type *const types[] = {&linear_attention_operator, &delta_net_operator, &delta_layer_operator,
                                             &activation_operator};

struct ort_operator {
    ortc_custom_op vendor;
    const operator_type *type;
    const ortc_api *api;
};

typedef struct kernel {
    const struct ort_operator *definition;
    operator_attributes attributes;
} kernel;

#define ATTRIBUTE(field)                                   \
    {                                                      \
#field, offsetof(operator_attributes, field),      \
            _Generic((operator_attributes){0}.field, float \
                     : true, default                       \
                     : false)                              \
    }
static const struct {
    const char *name;
    size_t offset;
    bool is_float;
} attribute_fields[] = {
    ATTRIBUTE(query_heads), ATTRIBUTE(key_heads),    ATTRIBUTE(value_heads), ATTRIBUTE(key_size),
    ATTRIBUTE(gate),        ATTRIBUTE(sigmoid_beta), ATTRIBUTE(normalize),   ATTRIBUTE(scale),
    ATTRIBUTE(epsilon),     ATTRIBUTE(lower_bound),  ATTRIBUTE(gelu),
};

bool operand_has_shape(const operand *value, const size_t *shape, size_t rank) {
    return value->rank == rank && memcmp(value->shape, shape, rank * sizeof *shape) == 0;
}

rabbet_status operator_refuse_shapes(rabbet_error *error) {
    return fail(error, RABBET_TENSOR_MISMATCH, "the shapes of the inputs do not fit one another and the head counts");
}

rabbet_status operator_output(const operator_call *call, size_t index, const size_t *shape, size_t rank,
                              float **out_data, rabbet_error *error) {
    int64_t sizes[OPERAND_MOST_RANK];
    for (size_t axis = 0; axis < rank; axis++)
        sizes[axis] = (int64_t)shape[axis];
    OrtValue *value;
    TRY(ort_check(call->api, call->api->KernelContext_GetOutput(call->context, index, sizes, rank, &value),
                  RABBET_RUN_FAILED, error));
    return ort_check(call->api, call->api->GetTensorMutableData(value, (void **)out_data), RABBET_RUN_FAILED, error);
}

rabbet_status operator_scratch(operator_call *call, size_t floats, float **out_data, rabbet_error *error) {
    size_t size;
    *out_data = call->scratch = size_mul(floats, sizeof(float), &size) ? pool_allocate(size) : NULL;
    return call->scratch ? RABBET_OK : fail_memory(error);
}

rabbet_status operator_share(const operator_call *call, void (*task)(void *user, size_t index), void *user,
                             size_t count, rabbet_error *error) {
    return count ? ort_check(call->api, call->api->KernelContext_ParallelFor(call->context, task, count, 0, user),
                             RABBET_RUN_FAILED, error)
                 : RABBET_OK;
}

void operator_start_state(float *state, const operand *past, size_t offset, size_t floats) {
    if (!floats)
        return;
    if (!past->present)
        memset(state, 0, floats * sizeof *state);
    else if (state != (const float *)past->data + offset)
        memcpy(state, (const float *)past->data + offset, floats * sizeof *state);
}

static rabbet_status read_shape(const ortc_api *api, const OrtTensorTypeAndShapeInfo *info, operand *out,
                                rabbet_error *error) {
    int64_t sizes[OPERAND_MOST_RANK];
    TRY(ort_check(api, api->GetDimensionsCount(info, &out->rank), RABBET_RUN_FAILED, error));
    if (out->rank > OPERAND_MOST_RANK)
        return fail(error, RABBET_TENSOR_MISMATCH, "an input has rank %zu", out->rank);
    TRY(ort_check(api, api->GetDimensions(info, sizes, out->rank), RABBET_RUN_FAILED, error));
    out->count = 1;
    for (size_t axis = 0; axis < out->rank; axis++)
        out->count *= out->shape[axis] = (size_t)sizes[axis];
    return RABBET_OK;
}

static rabbet_status read_inputs(operator_call *call, rabbet_error *error) {
    const ortc_api *api = call->api;
    size_t count;
    TRY(ort_check(api, api->KernelContext_GetInputCount(call->context, &count), RABBET_RUN_FAILED, error));
    for (size_t i = 0; i < count && i < MOST_OPERANDS; i++) {
        const OrtValue *value;
        OrtTensorTypeAndShapeInfo *info;
        TRY(ort_check(api, api->KernelContext_GetInput(call->context, i, &value), RABBET_RUN_FAILED, error));
        call->inputs[i].present = value != NULL;
        if (!value)
            continue;
        TRY(ort_check(api, api->GetTensorMutableData((OrtValue *)value, &call->inputs[i].data), RABBET_RUN_FAILED,
                      error));
        TRY(ort_check(api, api->GetTensorTypeAndShape(value, &info), RABBET_RUN_FAILED, error));
        rabbet_status status = read_shape(api, info, &call->inputs[i], error);
        api->ReleaseTensorTypeAndShapeInfo(info);
        TRY(status);
    }
    return RABBET_OK;
}

static void append_shapes(const operator_type *type, const operator_call *call, rabbet_error *error) {
    for (size_t i = 0; type->input_names[i]; i++) {
        const operand *input = &call->inputs[i];
        for (size_t axis = 0; axis < input->rank && axis < OPERAND_MOST_RANK; axis++)
            text_append(error->message, sizeof error->message, "%s%s%s%zu", axis ? "x" : "; ",
                        axis ? "" : type->input_names[i], axis ? "" : " ", input->shape[axis]);
    }
}

static OrtStatus *compute(void *state, OrtKernelContext *context) {
    const kernel *self = state;
    const operator_type *type = self->definition->type;
    operator_call call = {.api = self->definition->api, .context = context, .attributes = &self->attributes};
    rabbet_error error;
    rabbet_status status = read_inputs(&call, &error);
    if (status == RABBET_OK)
        status = type->compute(&call, &error);
    pool_free(call.scratch);
    if (status == RABBET_TENSOR_MISMATCH)
        append_shapes(type, &call, &error);
    return status == RABBET_OK ? NULL : call.api->CreateStatus(ORTC_FAIL, error.message);
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *vendor_api, const OrtKernelInfo *info,
                                void **out_kernel) {
    (void)vendor_api;
    const struct ort_operator *definition = (const struct ort_operator *)op;
    const ortc_api *api = definition->api;
    kernel *self = calloc(1, sizeof *self);
    if (!self)
        return api->CreateStatus(ORTC_FAIL, "out of memory");
    self->definition = definition;
    for (size_t i = 0; i < COUNT_OF(attribute_fields); i++) {
        void *field = (char *)&self->attributes + attribute_fields[i].offset;
        const char *name = attribute_fields[i].name;
        api->ReleaseStatus(attribute_fields[i].is_float ? api->KernelInfoGetAttribute_float(info, name, field)
                                                        : api->KernelInfoGetAttribute_int64(info, name, field));
    }
    *out_kernel = self;
    return NULL;
}

static const operator_type *type_of(const OrtCustomOp *op) {
    return ((const struct ort_operator *)op)->type;
}

static const char *get_name(const OrtCustomOp *op) {
    return type_of(op)->name;
}

static const char *get_provider(const OrtCustomOp *op) {
    (void)op;
    return ORT_CPU_PROVIDER;
}

static size_t get_input_count(const OrtCustomOp *op) {
    size_t count = 0;
    while (type_of(op)->input_names[count])
        count++;
    return count;
}

static size_t get_output_count(const OrtCustomOp *op) {
    return type_of(op)->output_count;
}

static unsigned get_input_type(const OrtCustomOp *op, size_t index) {
    return type_of(op)->integer_inputs >> index & 1 ? RABBET_INT32 : RABBET_FLOAT32;
}

static unsigned get_output_type(const OrtCustomOp *op, size_t index) {
    (void)op;
    (void)index;
    return RABBET_FLOAT32;
}

static unsigned get_input_need(const OrtCustomOp *op, size_t index) {
    return type_of(op)->optional_inputs >> index & 1 ? ORTC_OPTIONAL : ORTC_REQUIRED;
}

static unsigned get_output_need(const OrtCustomOp *op, size_t index) {
    (void)op;
    (void)index;
    return ORTC_REQUIRED;
}

static int get_input_memory(const OrtCustomOp *op, size_t index) {
    (void)op;
    (void)index;
    return ORTC_DEFAULT_MEMORY;
}

/* No shape inference is given: the passes keep the shapes that a graph declares, and the vendor's callback would take
 * an unknown rank for a scalar. */
static const ortc_custom_op callbacks = {
    .version = ORTC_CUSTOM_OP_VERSION,
    .GetName = get_name,
    .GetExecutionProviderType = get_provider,
    .GetInputType = get_input_type,
    .GetInputTypeCount = get_input_count,
    .GetOutputType = get_output_type,
    .GetOutputTypeCount = get_output_count,
    .KernelDestroy = free,
    .GetInputCharacteristic = get_input_need,
    .GetOutputCharacteristic = get_output_need,
    .GetInputMemoryType = get_input_memory,
    .CreateKernelV2 = create_kernel,
    .KernelComputeV2 = compute,
};

rabbet_status ort_create_operators(ort_library *library, rabbet_error *error) {
    const ortc_api *api = &library->api;
    library->operators = calloc(COUNT_OF(types), sizeof *library->operators);
    if (!library->operators)
        return fail_memory(error);
    TRY(ort_check(api, api->CreateCustomOpDomain(OWN_DOMAIN, &library->domain), RABBET_OUT_OF_MEMORY, error));
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        library->operators[i] = (struct ort_operator){callbacks, types[i], api};
        TRY(ort_check(api, api->CustomOpDomain_Add(library->domain, (const OrtCustomOp *)&library->operators[i]),
                      RABBET_OUT_OF_MEMORY, error));
    }
    return RABBET_OK;
}
