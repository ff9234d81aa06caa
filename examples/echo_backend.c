/* A backend to copy. It has every required slot, but its "vendor" only gives the input back, whatever the model.
 *
 *     rabbet verify model.onnx --backend-library build/examples/libecho_backend.so --backend echo
 */
#include <rabbet/backend.h>

#include <stdio.h>
#include <stdlib.h>

struct rabbet_backend_runtime {
    /* A real one looks up its vendor's functions in `host->library`, and keeps them here. */
    const rabbet_backend_host *host;
};

struct rabbet_backend_model {
    size_t source_size;
};

struct rabbet_backend_session {
    rabbet_tensor input;
};

static rabbet_status fail(rabbet_error *error, rabbet_status status, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return status;
}

static FILE *open_artefact(const rabbet_backend_request *request, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/model.echo", request->artefact_dir);
    return fopen(path, mode);
}

static rabbet_status create_runtime(const rabbet_backend_host *host, rabbet_backend_runtime **out_runtime,
                                    const rabbet_backend_identity **out_identity, rabbet_error *error) {
    static const char *const devices[] = {"cpu", NULL};
    static const rabbet_backend_identity identity = {sizeof identity, "1.0", "echo 1.0", devices};
    *out_runtime = malloc(sizeof **out_runtime);
    if (!*out_runtime)
        return fail(error, RABBET_OUT_OF_MEMORY, "out of memory");
    (*out_runtime)->host = host;
    *out_identity = &identity;
    return RABBET_OK;
}

static void destroy_runtime(rabbet_backend_runtime *runtime) {
    free(runtime);
}

/* In the sandboxed worker. What it writes is cached. */
static rabbet_status compile(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                             rabbet_error *error) {
    (void)runtime;
    if (request->input_count != 1 || request->output_count != 1)
        return fail(error, RABBET_UNSUPPORTED, "echo takes one input and gives one output");
    FILE *file = open_artefact(request, "wb");
    bool written = file && fwrite(&request->source_size, sizeof request->source_size, 1, file) == 1;
    return file && fclose(file) == 0 && written ? RABBET_OK : fail(error, RABBET_COMPILE_FAILED, "cannot write");
}

/* In the application, which never sees the source. */
static rabbet_status load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    (void)runtime;
    rabbet_backend_model loaded;
    FILE *file = open_artefact(request, "rb");
    bool is_whole = file && fread(&loaded, sizeof loaded, 1, file) == 1;
    if (file)
        fclose(file);
    if (!is_whole)
        return fail(error, RABBET_CORRUPT_DATA, "cannot read the artefact");
    *out_model = malloc(sizeof loaded);
    if (!*out_model)
        return fail(error, RABBET_OUT_OF_MEMORY, "out of memory");
    **out_model = loaded;
    *out_precision = "f32";
    return RABBET_OK;
}

static void destroy_model(rabbet_backend_model *model) {
    free(model);
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    (void)model;
    *out_session = calloc(1, sizeof **out_session);
    return *out_session ? RABBET_OK : fail(error, RABBET_OUT_OF_MEMORY, "out of memory");
}

static void destroy_session(rabbet_backend_session *session) {
    free(session);
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    (void)index, (void)error;
    session->input = *tensor;
    return RABBET_OK;
}

/* A backend that cannot write to the caller's memory may ignore it, and rabbet then copies the result there. */
static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    (void)session, (void)index, (void)tensor, (void)error;
    return RABBET_OK;
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    (void)session, (void)error;
    return RABBET_OK;
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    (void)index, (void)error;
    out_tensor->dtype = session->input.dtype;
    out_tensor->data = session->input.data;
    out_tensor->byte_size = session->input.byte_size;
    out_tensor->rank = session->input.rank;
    out_tensor->shape = session->input.shape;
    return RABBET_OK;
}

const rabbet_backend *rabbet_backend_entry(void) {
    static const char *const formats[] = {"onnx", NULL};
    static const rabbet_backend table = {
        .struct_size = sizeof table,
        .version = RABBET_BACKEND_VERSION,
        .name = "echo",
        .formats = formats,
        .create_runtime = create_runtime,
        .destroy_runtime = destroy_runtime,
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
