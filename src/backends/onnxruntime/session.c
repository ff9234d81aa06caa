/* Binding and running with ONNX Runtime, and the backend's table. */
#include "backends/onnxruntime/onnxruntime.h"

#include "backends/extensions.h"
#include "backends/registry.h"
#include "base/checked.h"
#include "base/error.h"
#include "platform/pool.h"
#include "tensor/dtype.h"
#include "tensor/signature.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

typedef struct output_slot {
    /** The value is over the caller's memory, and stays from run to run. */
    bool bound;
    rabbet_tensor view;
    int64_t shape[RABBET_MAX_RANK];
} output_slot;

struct rabbet_backend_session {
    const rabbet_backend_model *model;
    const ortc_api *api;
    OrtRunOptions *run_options;
    /** Only if the runs are profiled. */
    scratch_folder profile_folder;
    arena memory;
    OrtValue **inputs;
    OrtValue **outputs;
    output_slot *slots;
    bool *skipped;
};

static const struct {
    rabbet_dtype dtype;
    unsigned vendor;
} renumbered[] = {{RABBET_UINT2, ORTC_UINT2}, {RABBET_INT2, ORTC_INT2}, {RABBET_FLOAT8_E8M0, ORTC_FLOAT8_E8M0}};

static unsigned type_to_vendor(rabbet_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(renumbered); i++)
        if (renumbered[i].dtype == dtype)
            return renumbered[i].vendor;
    return dtype;
}

static rabbet_dtype type_from_vendor(unsigned type) {
    for (size_t i = 0; i < COUNT_OF(renumbered); i++)
        if (renumbered[i].vendor == type)
            return renumbered[i].dtype;
    return dtype_from_onnx(type);
}

static void release_value(const rabbet_backend_session *session, OrtValue **value) {
    if (*value)
        session->api->ReleaseValue(*value);
    *value = NULL;
}

static void release_results(rabbet_backend_session *session) {
    for (size_t i = 0; i < session->model->output_count; i++)
        if (!session->slots[i].bound)
            release_value(session, &session->outputs[i]);
}

static void destroy_session(rabbet_backend_session *session) {
    for (size_t i = 0; session->inputs && i < session->model->input_count; i++)
        release_value(session, &session->inputs[i]);
    for (size_t i = 0; session->outputs && i < session->model->output_count; i++)
        release_value(session, &session->outputs[i]);
    session->api->ReleaseRunOptions(session->run_options);
    scratch_remove(&session->profile_folder);
    arena_free(&session->memory);
    free(session);
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    rabbet_backend_session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    const ortc_api *api = &model->library->api;
    session->model = model;
    session->api = api;
    session->inputs = arena_array(&session->memory, model->input_count, sizeof(OrtValue *));
    session->outputs = arena_array(&session->memory, model->output_count, sizeof(OrtValue *));
    session->slots = arena_array(&session->memory, model->output_count, sizeof *session->slots);
    session->skipped = arena_array(&session->memory, model->output_count, sizeof *session->skipped);
    rabbet_status status =
        session->inputs && session->outputs && session->slots && session->skipped
            ? ort_check(api, api->CreateRunOptions(&session->run_options), RABBET_OUT_OF_MEMORY, error)
            : fail_memory(error);
    if (status == RABBET_OK && model->profiles)
        status = ort_start_profile(api, session->run_options, &session->profile_folder, error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        destroy_session(session);
    return status;
}

static rabbet_status wrap(const rabbet_backend_session *session, const rabbet_tensor *tensor, OrtValue **value,
                          rabbet_error *error) {
    OrtValue *wrapped = NULL;
    if (tensor)
        TRY(ort_check(session->api,
                      session->api->CreateTensorWithDataAsOrtValue(session->model->library->cpu, tensor->data,
                                                                   tensor->byte_size, tensor->shape, tensor->rank,
                                                                   type_to_vendor(tensor->dtype), &wrapped),
                      RABBET_UNSUPPORTED, error));
    release_value(session, value);
    *value = wrapped;
    return RABBET_OK;
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    return wrap(session, tensor, &session->inputs[index], error);
}

static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    TRY(wrap(session, tensor, &session->outputs[index], error));
    output_slot *slot = &session->slots[index];
    slot->bound = tensor != NULL;
    if (tensor) {
        tensor_hold(&slot->view, slot->shape, tensor);
    }
    return RABBET_OK;
}

static void skip_output(rabbet_backend_session *session, size_t index, bool is_skipped) {
    session->skipped[index] = is_skipped;
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    if (model->turn && model->library->queue_is_lost)
        return fail(error, RABBET_UNSUPPORTED, FORK_LOST_GPU);
    release_results(session);
    ort_turn_begin(model->turn);
    ort_this_run = (ort_run_state){session->skipped, .output_count = model->output_count};
    OrtStatus *result = session->api->Run(model->session, session->run_options, model->input_names,
                                          (const OrtValue *const *)session->inputs, model->input_count,
                                          model->output_names, model->output_count, session->outputs);
    ort_this_run = (ort_run_state){0};
    ort_turn_end(model->turn);
    /* The Python package reads these names, to raise what the vendor's own package would. */
    unsigned code = result ? session->api->GetErrorCode(result) : 0;
    const char *kind = code == ORTC_INVALID_ARGUMENT    ? "INVALID_ARGUMENT"
                       : code == ORTC_RUNTIME_EXCEPTION ? "RUNTIME_EXCEPTION"
                       : code == ORTC_NOT_IMPLEMENTED   ? "NOT_IMPLEMENTED"
                                                        : NULL;
    rabbet_status status = ort_check(session->api, result, RABBET_RUN_FAILED, error);
    return kind ? fail_within(error, status, "%s", kind) : status;
}

static rabbet_status read_type(const ortc_api *api, const OrtTensorTypeAndShapeInfo *info, output_slot *slot,
                               rabbet_error *error) {
    unsigned type;
    rabbet_tensor *view = &slot->view;
    TRY(ort_check(api, api->GetTensorElementType(info, &type), RABBET_RUN_FAILED, error));
    TRY(ort_check(api, api->GetDimensionsCount(info, &view->rank), RABBET_RUN_FAILED, error));
    TRY(ort_check(api, api->GetDimensions(info, slot->shape, RABBET_MAX_RANK), RABBET_RUN_FAILED, error));
    view->dtype = type_from_vendor(type);
    view->shape = slot->shape;
    if (!view->dtype || view->rank > RABBET_MAX_RANK ||
        !shape_byte_size(view->dtype, view->rank, view->shape, &view->byte_size))
        return fail(error, RABBET_UNSUPPORTED, "rabbet cannot hold element type %u at rank %zu", type, view->rank);
    return RABBET_OK;
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    const ortc_api *api = session->api;
    output_slot *slot = &session->slots[index];
    /* The vendor itself fails a run that does not fit a bound output. */
    if (!slot->bound) {
        OrtTensorTypeAndShapeInfo *info;
        TRY(ort_check(api, api->GetTensorTypeAndShape(session->outputs[index], &info), RABBET_UNSUPPORTED, error));
        rabbet_status status = read_type(api, info, slot, error);
        api->ReleaseTensorTypeAndShapeInfo(info);
        TRY(status);
        TRY(ort_check(api, api->GetTensorMutableData(session->outputs[index], &slot->view.data), RABBET_RUN_FAILED,
                      error));
    }
    *out_tensor = slot->view;
    return RABBET_OK;
}

static rabbet_status describe_output(const ortc_api *api, const OrtTypeInfo *type, const char *name, arena *memory,
                                     signature *ports, rabbet_error *error) {
    const OrtTensorTypeAndShapeInfo *info = NULL;
    const char *symbols[RABBET_MAX_RANK] = {0};
    int64_t shape[RABBET_MAX_RANK] = {0};
    size_t rank = RABBET_UNKNOWN_RANK;
    unsigned element = 0;
    port *output;
    OrtStatus *failure = api->CastTypeInfoToTensorInfo(type, &info);
    if (info) {
        failure = failure ? failure : api->GetTensorElementType(info, &element);
        failure = failure ? failure : api->GetDimensionsCount(info, &rank);
        failure = failure ? failure : api->GetDimensions(info, shape, RABBET_MAX_RANK);
        failure = failure ? failure : api->GetSymbolicDimensions(info, symbols, RABBET_MAX_RANK);
    }
    TRY(ort_check(api, failure, RABBET_COMPILE_FAILED, error));
    /* The vendor gives the rank 0 for one that it does not know, too. */
    bool is_known = rank && rank <= RABBET_MAX_RANK;
    TRY(port_list_add(&ports->outputs, memory, name, type_from_vendor(element), is_known ? rank : RABBET_UNKNOWN_RANK,
                      &output, error));
    for (size_t axis = 0; is_known && axis < rank; axis++)
        TRY(port_set_dimension(output, memory, axis, shape[axis], symbols[axis], error));
    return RABBET_OK;
}

static rabbet_status describe_outputs(const rabbet_backend_model *model, arena *memory, signature *ports,
                                      rabbet_error *error) {
    const ortc_api *api = &model->library->api;
    size_t count;
    TRY(ort_check(api, api->SessionGetOutputCount(model->session, &count), RABBET_COMPILE_FAILED, error));
    /* The vendor has more if the graph lists an output twice, and then numbers them differently. */
    for (size_t i = 0; count == model->output_count && i < count; i++) {
        OrtTypeInfo *type;
        TRY(ort_check(api, api->SessionGetOutputTypeInfo(model->session, i, &type), RABBET_COMPILE_FAILED, error));
        rabbet_status status = describe_output(api, type, model->output_names[i], memory, ports, error);
        api->ReleaseTypeInfo(type);
        TRY(status);
    }
    return RABBET_OK;
}

static void *detach_output(rabbet_backend_session *session, size_t index) {
    OrtValue *value = session->outputs[index];
    session->outputs[index] = NULL;
    return value;
}

static void free_output(rabbet_backend_model *model, void *detached) {
    model->library->api.ReleaseValue(detached);
}

static void set_cancelled(rabbet_backend_session *session, bool cancelled) {
    const ortc_api *api = session->api;
    api->ReleaseStatus((cancelled ? api->RunOptionsSetTerminate : api->RunOptionsUnsetTerminate)(session->run_options));
}

static rabbet_status trim(rabbet_backend_session *session, rabbet_error *error) {
    (void)error;
    release_results(session);
    pool_trim();
    return RABBET_OK;
}

static const char *left_on_cpu(const rabbet_backend_model *model) {
    return model->left_on_cpu[0] ? model->left_on_cpu : NULL;
}

static rabbet_status report_profile(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error) {
    return session->profile_folder.path ? ort_report_profile(session->profile_folder.path, sink, error) : RABBET_OK;
}

static void inherit(rabbet_backend_model *model) {
    model->library->queue_is_lost |= model->turn != NULL;
}

static const void *extension(const char *name) {
    static const forms_extension forms = {
        "optimise its source again", true, {{ORT_LEVEL_KEY, "enable_extended"}, {ORT_LEVEL_KEY, "enable_basic"}}};
    static const backend_capabilities capabilities = {.runs_own_operators = true,
                                                      .takes_dynamic_convolutions = true,
                                                      .shares_state_buffers = true,
                                                      .keeps_rank_of_scalars = true};
    static const profile_extension profiler = {.report = report_profile};
    static const rabbet_option switches[] = {{"session.disable_prepacking", "1"}, {0}};
    static const fork_extension forks = {.inherit = inherit};
    static const skip_extension skips = {.skip_output = skip_output};
    static const inference_extension inference = {.describe_outputs = describe_outputs};
    if (strcmp(name, INFERENCE_EXTENSION) == 0)
        return &inference;
    if (strcmp(name, SKIP_EXTENSION) == 0)
        return &skips;
    if (strcmp(name, FORK_EXTENSION) == 0)
        return &forks;
    if (strcmp(name, PROFILE_EXTENSION) == 0)
        return &profiler;
    if (strcmp(name, TUNING_EXTENSION) == 0)
        return switches;
    if (strcmp(name, FORMS_EXTENSION) == 0)
        return &forms;
    if (strcmp(name, WORKAROUNDS_EXTENSION) == 0)
        return &ort_workarounds;
    return strcmp(name, CAPABILITIES_EXTENSION) == 0 ? &capabilities : NULL;
}

const rabbet_backend onnxruntime_backend = {
    .struct_size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = "onnxruntime",
    .formats = (const char *const[]){"onnx", "ort", NULL},
    .library_name = "libonnxruntime.so",
    .wheel_dir = "onnxruntime/capi",
    .optimizer_is_optional = true,
    .create_runtime = ort_create_runtime,
    .destroy_runtime = ort_destroy_runtime,
    .compile = ort_compile,
    .load_model = ort_load_model,
    .destroy_model = ort_destroy_model,
    .create_session = create_session,
    .destroy_session = destroy_session,
    .bind_input = bind_input,
    .bind_output = bind_output,
    .run = run,
    .get_output = get_output,
    .detach_output = detach_output,
    .free_output = free_output,
    .set_cancelled = set_cancelled,
    .trim = trim,
    .find_devices = ort_find_devices,
    .left_on_cpu = left_on_cpu,
    .extension = extension,
};
