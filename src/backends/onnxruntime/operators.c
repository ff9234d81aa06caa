/* rabbet's own operators, as ONNX Runtime's custom operators. */
#include "onnx/operators/operators.h"

#include "backends/onnxruntime/onnxruntime.h"
#include "base/error.h"

#include <stdalign.h>
#include <stdlib.h>

struct ort_operator {
    ortc_custom_op vendor;
    const own_operator *kind;
    const ortc_api *api;
};

/** What the vendor keeps for each node. */
typedef struct kernel {
    const struct ort_operator *definition;
    alignas(max_align_t) unsigned char node[];
} kernel;

typedef struct ort_call {
    own_call call;
    const ortc_api *api;
    OrtKernelContext *context;
} ort_call;

_Thread_local ort_run_state ort_this_run;

static rabbet_status make_output(const own_call *call, size_t index, const size_t *shape, size_t rank, float **out_data,
                                 rabbet_error *error) {
    const ort_call *self = (const ort_call *)call;
    int64_t sizes[ONNX_MOST_AXES];
    for (size_t axis = 0; axis < rank; axis++)
        sizes[axis] = (int64_t)shape[axis];
    OrtValue *value;
    TRY(ort_check(self->api, self->api->KernelContext_GetOutput(self->context, index, sizes, rank, &value),
                  RABBET_RUN_FAILED, error));
    return ort_check(self->api, self->api->GetTensorMutableData(value, (void **)out_data), RABBET_RUN_FAILED, error);
}

/* The vendor checks an output's shape, so one that is skipped is still made, of addresses that are never touched. */
static rabbet_status make_optional_output(const own_call *call, size_t index, size_t model_output, const size_t *shape,
                                          size_t rank, float **out_data, rabbet_error *error) {
    bool is_skipped = model_output < ort_this_run.output_count && ort_this_run.skipped[model_output];
    ort_this_run.only_reserves = is_skipped;
    rabbet_status status = make_output(call, index, shape, rank, out_data, error);
    ort_this_run.only_reserves = false;
    *out_data = is_skipped ? NULL : *out_data;
    return status;
}

static rabbet_status share(const own_call *call, own_task *task, void *user, size_t count, rabbet_error *error) {
    const ort_call *self = (const ort_call *)call;
    if (count == 1)
        task(user, 0);
    return count > 1 ? ort_check(self->api, self->api->KernelContext_ParallelFor(self->context, task, count, 0, user),
                                 RABBET_RUN_FAILED, error)
                     : RABBET_OK;
}

static rabbet_status set_type(own_tensor *out, unsigned type, const int64_t *sizes, size_t rank, rabbet_error *error) {
    if (rank > ONNX_MOST_AXES)
        return fail(error, RABBET_TENSOR_MISMATCH, "an input has rank %zu", rank);
    out->dtype = dtype_from_onnx(type);
    out->rank = rank;
    out->count = 1;
    for (size_t axis = 0; axis < rank; axis++)
        out->count *= out->shape[axis] = (size_t)sizes[axis];
    return RABBET_OK;
}

/* Before release 1.24, the only way to learn a shape has the vendor allocate. */
static rabbet_status read_type(const ortc_api *api, const OrtValue *value, own_tensor *out, rabbet_error *error) {
    unsigned type = 0;
    size_t rank = 0;
    int64_t copied[ONNX_MOST_AXES] = {0};
    const int64_t *sizes = copied;
    OrtStatus *failure;
    if (api->GetTensorElementTypeAndShapeDataReference) {
        failure = api->GetTensorElementTypeAndShapeDataReference(value, &type, &sizes, &rank);
    } else {
        OrtTensorTypeAndShapeInfo *info = NULL;
        failure = api->GetTensorTypeAndShape(value, &info);
        failure = failure ? failure : api->GetTensorElementType(info, &type);
        failure = failure ? failure : api->GetDimensionsCount(info, &rank);
        failure = failure ? failure : api->GetDimensions(info, copied, ONNX_MOST_AXES);
        api->ReleaseTensorTypeAndShapeInfo(info);
    }
    TRY(ort_check(api, failure, RABBET_RUN_FAILED, error));
    return set_type(out, type, sizes, rank, error);
}

static rabbet_status read_inputs(ort_call *self, rabbet_error *error) {
    const ortc_api *api = self->api;
    size_t count;
    TRY(ort_check(api, api->KernelContext_GetInputCount(self->context, &count), RABBET_RUN_FAILED, error));
    for (size_t i = 0; i < count && i < OWN_MOST_INPUTS; i++) {
        own_tensor *input = &self->call.inputs[i];
        const OrtValue *value;
        TRY(ort_check(api, api->KernelContext_GetInput(self->context, i, &value), RABBET_RUN_FAILED, error));
        input->present = value != NULL;
        if (!value)
            continue;
        TRY(ort_check(api, api->GetTensorMutableData((OrtValue *)value, &input->data), RABBET_RUN_FAILED, error));
        TRY(read_type(api, value, input, error));
    }
    return RABBET_OK;
}

static OrtStatus *compute(void *state, OrtKernelContext *context) {
    const kernel *made = state;
    ort_call self = {
        {.node = made->node, .output = make_output, .optional_output = make_optional_output, .share = share},
        made->definition->api,
        context};
    rabbet_error error;
    rabbet_status status = read_inputs(&self, &error);
    if (status == RABBET_OK)
        status = own_operator_run(made->definition->kind, &self.call, &error);
    const char *message = status == RABBET_OUT_OF_MEMORY ? ORT_BAD_ALLOC : error.message;
    return status == RABBET_OK
               ? NULL
               : self.api->CreateStatus(status == RABBET_INVALID_ARGUMENT ? ORTC_INVALID_ARGUMENT : ORTC_FAIL, message);
}

static OrtStatus *create_kernel(const OrtCustomOp *op, const OrtApi *vendor_api, const OrtKernelInfo *info,
                                void **out_kernel) {
    (void)vendor_api;
    const struct ort_operator *definition = (const struct ort_operator *)op;
    const own_operator *kind = definition->kind;
    const ortc_api *api = definition->api;
    kernel *made = calloc(1, sizeof *made + kind->node_size);
    if (!made)
        return api->CreateStatus(ORTC_FAIL, ORT_BAD_ALLOC);
    made->definition = definition;
    for (const own_attribute *attribute = kind->attributes; attribute->name; attribute++) {
        void *field = made->node + attribute->offset;
        api->ReleaseStatus(attribute->is_float ? api->KernelInfoGetAttribute_float(info, attribute->name, field)
                                               : api->KernelInfoGetAttribute_int64(info, attribute->name, field));
    }
    rabbet_error error;
    if (kind->prepare && kind->prepare(made->node, &error) != RABBET_OK) {
        free(made);
        return api->CreateStatus(ORTC_FAIL, error.message);
    }
    *out_kernel = made;
    return NULL;
}

static const own_operator *type_of(const OrtCustomOp *op) {
    return ((const struct ort_operator *)op)->kind;
}

static const char *get_name(const OrtCustomOp *op) {
    return type_of(op)->definition.op_types;
}

static const char *get_provider(const OrtCustomOp *op) {
    (void)op;
    return ORT_CPU_PROVIDER;
}

static size_t get_input_count(const OrtCustomOp *op) {
    size_t count = 0;
    while (type_of(op)->inputs[count].name)
        count++;
    return count;
}

static size_t get_output_count(const OrtCustomOp *op) {
    return type_of(op)->output_count;
}

/* To the vendor, the type 0 means any. */
static unsigned get_input_type(const OrtCustomOp *op, size_t index) {
    dtype_set types = type_of(op)->inputs[index].types;
    return __builtin_popcountll(types) == 1 ? (unsigned)__builtin_ctzll(types) : 0;
}

static unsigned get_output_type(const OrtCustomOp *op, size_t index) {
    (void)index;
    return dtype_from_name(type_of(op)->definition.types);
}

static unsigned get_input_need(const OrtCustomOp *op, size_t index) {
    return type_of(op)->inputs[index].is_optional ? ORTC_OPTIONAL : ORTC_REQUIRED;
}

static unsigned get_output_need(const OrtCustomOp *op, size_t index) {
    return type_of(op)->has_optional_output && index + 1 == type_of(op)->output_count ? ORTC_OPTIONAL : ORTC_REQUIRED;
}

static int get_input_memory(const OrtCustomOp *op, size_t index) {
    (void)op;
    (void)index;
    return ORTC_DEFAULT_MEMORY;
}

/* No shape inference is given: the written model declares what rabbet has inferred, and the vendor's callback would
 * take an unknown rank for a scalar. */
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
    size_t count = 1;
    while (own_operators[count])
        count++;
    library->operators = calloc(count, sizeof *library->operators);
    if (!library->operators)
        return fail_memory(error);
    TRY(ort_check(api, api->CreateCustomOpDomain(OWN_DOMAIN, &library->domain), RABBET_OUT_OF_MEMORY, error));
    for (size_t i = 0; i < count; i++) {
        library->operators[i] = (struct ort_operator){callbacks, own_operators[i], api};
        TRY(ort_check(api, api->CustomOpDomain_Add(library->domain, (const OrtCustomOp *)&library->operators[i]),
                      RABBET_OUT_OF_MEMORY, error));
    }
    return RABBET_OK;
}
