/* An outside backend named "double". Whatever the model, it adds one to a short float vector, and logs each run. */
#include "doubles/faults.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MOST_ELEMENTS = 512,
    ARTEFACT_BYTES = 4096
};

struct rabbet_backend_runtime {
    const rabbet_backend_host *host;
};

struct rabbet_backend_model {
    const rabbet_backend_host *host;
};

struct rabbet_backend_session {
    const rabbet_backend_host *host;
    rabbet_tensor input;
    float result[MOST_ELEMENTS];
};

static rabbet_status report(rabbet_error *error, rabbet_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static rabbet_status create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", "npu", NULL};
    static const rabbet_backend_identity identity = {sizeof identity, "1.2.3", "double 1.2.3", devices};
    *out_runtime = malloc(sizeof **out_runtime);
    if (!*out_runtime)
        return report(error, RABBET_OUT_OF_MEMORY, "no memory");
    (*out_runtime)->host = host;
    *out_identity = &identity;
    return RABBET_OK;
}

static void destroy_runtime(rabbet_backend_runtime *runtime) {
    free(runtime);
}

static rabbet_status prepare(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error) {
    (void)runtime;
    return fault_inject(request, "prepare", error);
}

static rabbet_status compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error) {
    if (runtime->host->log_level >= RABBET_LOG_INFO)
        runtime->host->log(runtime->host->log_user, RABBET_LOG_INFO, "the double compiles");
    if (!write_artefact(request, "artefact.bin", ARTEFACT_BYTES))
        return report(error, RABBET_COMPILE_FAILED, "cannot write the artefact");
    rabbet_status status = request->optimize ? fault_inject(request, "optimize", error) : RABBET_OK;
    return status == RABBET_OK ? fault_inject(request, "compile", error) : status;
}

static rabbet_status load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    rabbet_status status = fault_inject(request, request->check_only ? "check" : "load", error);
    if (status != RABBET_OK)
        return status;
    *out_model = malloc(sizeof **out_model);
    if (!*out_model)
        return report(error, RABBET_OUT_OF_MEMORY, "no memory");
    (*out_model)->host = runtime->host;
    *out_precision = "f32";
    return RABBET_OK;
}

static void destroy_model(rabbet_backend_model *model) {
    free(model);
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    *out_session = calloc(1, sizeof **out_session);
    if (!*out_session)
        return report(error, RABBET_OUT_OF_MEMORY, "no memory");
    (*out_session)->host = model->host;
    return RABBET_OK;
}

static void destroy_session(rabbet_backend_session *session) {
    free(session);
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    if (index > 0 || tensor->dtype != RABBET_FLOAT32 || tensor->byte_size > sizeof session->result)
        return report(error, RABBET_UNSUPPORTED, "the double takes one short float tensor");
    session->input = *tensor;
    return RABBET_OK;
}

/* The result stays in the session, which leaves it to rabbet to fill a bound output. */
static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    (void)session;
    (void)tensor;
    return index == 0 ? RABBET_OK : report(error, RABBET_UNSUPPORTED, "the double gives one output");
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    const float *values = session->input.data;
    size_t count = session->input.byte_size / sizeof *values;
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += values[i];
        session->result[i] = values[i] + 1;
    }
    char message[64];
    snprintf(message, sizeof message, "ran on %zu values that total %g", count, total);
    if (session->host->log_level >= RABBET_LOG_INFO)
        session->host->log(session->host->log_user, RABBET_LOG_INFO, message);
    return total < 0 ? report(error, RABBET_RUN_FAILED, "the total is negative") : RABBET_OK;
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    *out_tensor = session->input;
    out_tensor->data = session->result;
    return bind_output(session, index, NULL, error);
}

const rabbet_backend *rabbet_backend_entry(void) {
    static const char *const formats[] = {"onnx", NULL};
    static const rabbet_backend table = {
        .struct_size = sizeof table,
        .version = RABBET_BACKEND_VERSION,
        .name = "double",
        .formats = formats,
        .optimizer_is_optional = true,
        .create_runtime = create_runtime,
        .destroy_runtime = destroy_runtime,
        .prepare = prepare,
        .compile = compile,
        .load_model = load_model,
        .destroy_model = destroy_model,
        .create_session = create_session,
        .destroy_session = destroy_session,
        .bind_input = bind_input,
        .bind_output = bind_output,
        .run = run,
        .get_output = get_output,
    };
    return &table;
}
