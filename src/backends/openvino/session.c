/* Binding and running with OpenVINO, and the backend's table. */
#include "backends/openvino/openvino.h"

#include "backends/extensions.h"
#include "backends/registry.h"
#include "base/error.h"
#include "platform/fork.h"
#include "rewrite/workarounds/workarounds.h"
#include "tensor/tensor.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct output_slot {
    bool bound;
    /** The view holds for every run, as the output has a static shape and its memory has not changed. */
    bool settled;
    rabbet_tensor view;
    int64_t shape[RABBET_MAX_RANK];
} output_slot;

struct rabbet_backend_session {
    const rabbet_backend_model *model;
    const ovc_api *api;
    ovc_request *request;
    atomic_bool cancelled;
    atomic_bool running;
    bool has_helpers;
    /** Set once check_inherited has passed. */
    bool runs_without_threads;
    /** The bound inputs, without their shapes. */
    rabbet_tensor *inputs;
    output_slot slots[];
};

static void destroy_session(rabbet_backend_session *session) {
    session->api->infer_request_free(session->request);
    free(session->inputs);
    free(session);
}

/* With one stream or none on the CPU, the caller's thread does the work. Otherwise it waits for threads of the vendor's
 * or a driver's, which a forked child lacks. */
static rabbet_status check_inherited(rabbet_backend_session *session, rabbet_error *error) {
    const rabbet_backend_model *model = session->model;
    if (!model->inherited || session->runs_without_threads)
        return RABBET_OK;
    if (strstr(vino_property(model, "EXECUTION_DEVICES").text, "GPU"))
        return fail(error, RABBET_UNSUPPORTED, FORK_LOST_GPU);
    long streams = strtol(vino_property(model, "NUM_STREAMS").text, NULL, 10);
    if (streams > 1)
        return fail(
            error, RABBET_UNSUPPORTED,
            "the model has %ld streams, whose threads were lost when this process was forked; open it again here",
            streams);
    session->runs_without_threads = true;
    return RABBET_OK;
}

/* Also serves as trimming. The graph's own scratch memory stays: the C interface cannot release it. */
static rabbet_status renew_request(rabbet_backend_session *session, rabbet_error *error) {
    const ovc_api *api = session->api;
    ovc_request *request;
    TRY(check_inherited(session, error));
    TRY(vino_check(api, api->compiled_model_create_infer_request(session->model->compiled, &request), RABBET_RUN_FAILED,
                   error));
    api->infer_request_free(session->request);
    session->request = request;
    memset(session->slots, 0, session->model->output_count * sizeof *session->slots);
    return RABBET_OK;
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    rabbet_backend_session *session = calloc(1, sizeof *session + model->output_count * sizeof *session->slots);
    if (!session)
        return fail_memory(error);
    session->model = model;
    session->api = model->api;
    session->has_helpers = strtol(vino_property(model, "INFERENCE_NUM_THREADS").text, NULL, 10) > 1;
    session->inputs = calloc(model->input_count + 1, sizeof *session->inputs);
    rabbet_status status = session->inputs ? renew_request(session, error) : fail_memory(error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        destroy_session(session);
    return status;
}

/* With NULL, gives the port memory of its own again. */
static rabbet_status set_tensor(rabbet_backend_session *session, const vino_port *port, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    const ovc_api *api = session->api;
    if (tensor && vino_type_of(tensor->dtype) != port->type)
        return fail(error, RABBET_UNSUPPORTED, "OpenVINO has it as %s, not %s",
                    rabbet_dtype_name(vino_dtype_of(port->type)), rabbet_dtype_name(tensor->dtype));
    ovc_tensor *wrapped;
    int result = tensor ? api->tensor_create_from_host_ptr(port->type,
                                                           (ovc_shape){(int64_t)tensor->rank, (int64_t *)tensor->shape},
                                                           tensor->data, &wrapped)
                        : api->tensor_create(port->type, (ovc_shape){(int64_t)port->rank, port->shape}, &wrapped);
    TRY(vino_check(api, result, RABBET_UNSUPPORTED, error));
    result = api->infer_request_set_tensor_by_const_port(session->request, port->handle, wrapped);
    api->tensor_free(wrapped);
    return vino_check(api, result, RABBET_TENSOR_MISMATCH, error);
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    const vino_port *port = &session->model->inputs[index];
    session->inputs[index] =
        (rabbet_tensor){.dtype = tensor->dtype, .data = tensor->data, .byte_size = tensor->byte_size};
    return port->handle ? set_tensor(session, port, tensor, error) : RABBET_OK;
}

static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    output_slot *slot = &session->slots[index];
    /* The vendor would only copy a dynamic result into the tensor, and release 2025.1 can forget to. rabbet copies it.
     */
    if ((!tensor && !slot->bound) || !session->model->outputs[index].is_static)
        return RABBET_OK;
    TRY(set_tensor(session, &session->model->outputs[index], tensor, error));
    slot->bound = tensor != NULL;
    slot->settled = false;
    return RABBET_OK;
}

/* The vendor keeps the low 32 bits of an input, and gives zeros for a row that a table lacks. The caller may have
 * written to an input since it was bound, so every run looks. */
static rabbet_status check_integers(const vino_port *port, const rabbet_tensor *input, rabbet_error *error) {
    bool is_long = input->dtype == RABBET_INT64 || input->dtype == RABBET_UINT64;
    if (!port->handle || !(is_long || (port->table_size && input->dtype == RABBET_INT32)))
        return RABBET_OK;
    int64_t lowest = port->table_size || input->dtype == RABBET_UINT64 ? 0 : INT32_MIN;
    int64_t highest = port->table_size ? port->table_size - 1 : INT32_MAX;
    for (size_t i = 0; i < input->byte_size / (is_long ? sizeof(int64_t) : sizeof(int32_t)); i++) {
        int64_t value = is_long ? ((const int64_t *)input->data)[i] : ((const int32_t *)input->data)[i];
        if (value < lowest || value > highest)
            return fail(error, RABBET_RUN_FAILED, "element %zu of the input '%s' %s", i, port->name ? port->name : "",
                        port->table_size ? "is outside the table that it indexes"
                                         : "does not fit the 32 bits in which it computes");
    }
    return RABBET_OK;
}

/* Replaces the vendor's account of a guard that fired by the guard's own. */
static rabbet_status explain_guard(rabbet_status status, rabbet_error *error) {
    const char *start = strstr(error->message, GUARD_START);
    const char *end = start ? strstr(start, GUARD_END) : NULL;
    if (!end)
        return status;
    char sentence[sizeof error->message];
    start += strlen(GUARD_START);
    snprintf(sentence, sizeof sentence, "%.*s", (int)(end - start), start);
    return fail(error, status, "%s", sentence);
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    TRY(check_inherited(session, error));
    for (size_t i = 0; i < session->model->input_count; i++)
        TRY(check_integers(&session->model->inputs[i], &session->inputs[i], error));
    /* Waking helpers takes a lock that TBB has for the whole process, and a forked child would find it held. */
    if (session->has_helpers)
        fork_delay_begin();
    session->running = true;
    rabbet_status status =
        session->cancelled
            ? fail(error, RABBET_CANCELLED, "cancelled")
            : vino_check(session->api, session->api->infer_request_infer(session->request), RABBET_RUN_FAILED, error);
    session->running = false;
    if (session->has_helpers)
        fork_delay_end();
    return status == RABBET_OK ? status : explain_guard(status, error);
}

static void set_cancelled(rabbet_backend_session *session, bool cancelled) {
    enum {
        ATTEMPTS = 20,
        PAUSE_US = 250
    };
    session->cancelled = cancelled;
    /* The vendor drops a cancel that comes in the moment before it has marked the request as busy. */
    for (int attempt = 0; cancelled && session->running && attempt < ATTEMPTS; attempt++) {
        session->api->infer_request_cancel(session->request);
        usleep(PAUSE_US);
    }
}

static rabbet_status read_result(const ovc_api *api, const ovc_tensor *result, output_slot *slot, rabbet_error *error) {
    unsigned type;
    ovc_shape shape = {0};
    rabbet_tensor *view = &slot->view;
    TRY(vino_check(api, api->tensor_get_element_type(result, &type), RABBET_RUN_FAILED, error));
    /* The vendor cannot make a shape of rank 0, and blames the arguments. */
    int outcome = api->tensor_get_shape(result, &shape);
    if (outcome != OVC_INVALID_PARAMETER)
        TRY(vino_check(api, outcome, RABBET_RUN_FAILED, error));
    *view = (rabbet_tensor){.dtype = vino_dtype_of(type), .rank = (size_t)shape.rank, .shape = slot->shape};
    if (view->rank && view->rank <= RABBET_MAX_RANK)
        memcpy(slot->shape, shape.dims, view->rank * sizeof *slot->shape);
    api->shape_free(&shape);
    if (!view->dtype || view->rank > RABBET_MAX_RANK ||
        !shape_byte_size(view->dtype, view->rank, view->shape, &view->byte_size))
        return fail(error, RABBET_UNSUPPORTED, "rabbet cannot hold element type %u at rank %zu", type, view->rank);
    return vino_check(api, api->tensor_data(result, &view->data), RABBET_RUN_FAILED, error);
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    const ovc_api *api = session->api;
    const vino_port *port = &session->model->outputs[index];
    output_slot *slot = &session->slots[index];
    if (!slot->settled) {
        ovc_tensor *result;
        TRY(vino_check(api, api->infer_request_get_tensor_by_const_port(session->request, port->handle, &result),
                       RABBET_RUN_FAILED, error));
        rabbet_status status = read_result(api, result, slot, error);
        api->tensor_free(result);
        TRY(status);
        slot->settled = port->is_static;
    }
    *out_tensor = slot->view;
    return RABBET_OK;
}

/* The vendor keeps two buffers for a dynamic output, and writes the other when one is an input. */
static bool result_can_feed_back(const rabbet_backend_model *model, size_t output) {
    return !model->outputs[output].is_static && vino_dtype_of(model->outputs[output].type) == RABBET_FLOAT32;
}

/* A node that was fused into another is listed as not run. */
static rabbet_status report_profile(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error) {
    const ovc_api *api = session->api;
    const char *device = session->model->profiled_device;
    ovc_profile profile;
    if (!device)
        return RABBET_OK;
    TRY(vino_check(api, api->infer_request_get_profiling_info(session->request, &profile), RABBET_RUN_FAILED, error));
    for (const ovc_node_profile *node = profile.nodes; node < profile.nodes + profile.count; node++)
        if (node->status == OVC_EXECUTED)
            sink->operator_ran(sink, &(operator_report){.name = node->node_name,
                                                        .type = node->node_type,
                                                        .device = device,
                                                        .duration_ns = (uint64_t)node->real_time * 1000});
    api->profiling_info_list_free(&profile);
    return RABBET_OK;
}

static void inherit(rabbet_backend_model *model) {
    model->inherited = true;
}

static const void *extension(const char *name) {
    static const forms_extension forms = {.plain_form_cost = "compile its source again"};
    /* The C interface has no call for variables, but a new request starts with fresh ones. */
    static const state_extension state = {.result_can_feed_back = result_can_feed_back,
                                          .reset_variables = renew_request};
    static const blob_extension blobs = {.unpack = vino_unpack_blob, .load = vino_load_blob};
    static const profile_extension profiler = {.report = report_profile};
    static const fork_extension forks = {.inherit = inherit};
    if (strcmp(name, FORK_EXTENSION) == 0)
        return &forks;
    if (strcmp(name, PROFILE_EXTENSION) == 0)
        return &profiler;
    if (strcmp(name, BLOB_EXTENSION) == 0)
        return &blobs;
    if (strcmp(name, FORMS_EXTENSION) == 0)
        return &forms;
    if (strcmp(name, WORKAROUNDS_EXTENSION) == 0)
        return &vino_workarounds;
    return strcmp(name, STATE_EXTENSION) == 0 ? &state : NULL;
}

const rabbet_backend openvino_backend = {
    .struct_size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = "openvino",
    .formats = (const char *const[]){"onnx", "openvino-ir", "tflite", "openvino-blob", NULL},
    .library_name = "libopenvino_c.so",
    .wheel_dir = "openvino/libs",
    .create_runtime = vino_create_runtime,
    .destroy_runtime = vino_destroy_runtime,
    .prepare = vino_prepare,
    .compile = vino_compile,
    .load_model = vino_load_model,
    .destroy_model = vino_destroy_model,
    .create_session = create_session,
    .destroy_session = destroy_session,
    .bind_input = bind_input,
    .bind_output = bind_output,
    .run = run,
    .get_output = get_output,
    .set_cancelled = set_cancelled,
    .trim = renew_request,
    .find_devices = vino_find_devices,
    .extension = extension,
};
