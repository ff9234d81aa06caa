/* Loading a program, and the table through which the core runs it like any backend's model. */
#include "executorch/program.h"

#include "base/error.h"
#include "executorch/session.h"

#include <stdlib.h>
#include <string.h>

static void destroy_model(rabbet_backend_model *handle) {
    program_model *model = (program_model *)handle;
    for (size_t i = 0; model->blobs && i < model->plan.blob_count; i++)
        if (model->blobs[i])
            model->vendor->destroy_model(model->blobs[i]);
    plan_destroy(&model->plan);
    free(model);
}

static bool is_output(const rabbet_backend_request *request, const char *name) {
    for (size_t i = 0; i < request->output_count; i++)
        if (strcmp(request->outputs[i]->name, name) == 0)
            return true;
    return false;
}

static rabbet_status keep_watched(program_model *model, const rabbet_backend_request *request, rabbet_error *error) {
    model->watched = arena_array(&model->plan.memory, request->watch_count, sizeof *model->watched);
    if (!model->watched)
        return fail_memory(error);
    for (size_t i = 0; i < request->watch_count; i++) {
        if (is_output(request, request->watch[i]))
            continue;
        model->watched[model->watched_count] = arena_string(&model->plan.memory, request->watch[i]);
        if (!model->watched[model->watched_count++])
            return fail_memory(error);
    }
    return RABBET_OK;
}

static rabbet_status load(program_model *model, backend *vendor, const rabbet_backend_request *request,
                          const char **out_precision, rabbet_error *error) {
    program_plan *plan = &model->plan;
    TRY(plan_read(plan, request->artefact_dir, error));
    if (plan->method_count != request->entry_count)
        return fail(error, RABBET_CORRUPT_METADATA, "the plan has %zu methods for %zu entries", plan->method_count,
                    request->entry_count);
    model->blobs = arena_array(&plan->memory, plan->blob_count, sizeof(rabbet_backend_model *));
    *out_precision = arena_string(&plan->memory, request->precision);
    if (!model->blobs || !*out_precision)
        return fail_memory(error);
    const blob_extension *blobs = backend_extension(&vendor->table, BLOB_EXTENSION);
    for (size_t i = 0; i < plan->blob_count; i++) {
        const char *precision;
        TRY(blobs->load(vendor->runtime, request, plan_blob_name(i).text, &model->blobs[i], &precision, error));
        /* Any blob that departs from the request is the one to tell of. */
        if (strcmp(precision, request->precision) != 0)
            *out_precision = precision;
    }
    return keep_watched(model, request, error);
}

static rabbet_status load_model(rabbet_backend_runtime *runtime, const rabbet_backend_request *request,
                                rabbet_backend_model **out_model, const char **out_precision, rabbet_error *error) {
    backend *vendor = (backend *)runtime;
    program_model *model = calloc(1, sizeof *model);
    if (!model)
        return fail_memory(error);
    *model = (program_model){.vendor = &vendor->table, .entry = request->entry};
    rabbet_status status = load(model, vendor, request, out_precision, error);
    if (status == RABBET_OK)
        *out_model = (rabbet_backend_model *)model;
    else
        destroy_model((rabbet_backend_model *)model);
    return status;
}

static const char *left_on_cpu(const rabbet_backend_model *handle) {
    const program_model *model = (const program_model *)handle;
    const char *left = NULL;
    for (size_t i = 0; model->vendor->left_on_cpu && !left && i < model->plan.blob_count; i++)
        left = model->vendor->left_on_cpu(model->blobs[i]);
    return left;
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    program_session *session;
    TRY(program_session_create((program_model *)model, &session, error));
    *out_session = (rabbet_backend_session *)session;
    return RABBET_OK;
}

static void destroy_session(rabbet_backend_session *session) {
    program_session_destroy((program_session *)session);
}

static rabbet_status bind_input(rabbet_backend_session *handle, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    (void)error;
    program_session *session = (program_session *)handle;
    held_tensor_set(&session->methods[session->entry].inputs[index], tensor);
    return RABBET_OK;
}

static rabbet_status bind_output(rabbet_backend_session *handle, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    (void)error;
    program_session *session = (program_session *)handle;
    held_tensor_set(&session->methods[session->entry].outputs[index], tensor);
    return RABBET_OK;
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    return program_session_run((program_session *)session, error);
}

static rabbet_status get_output(rabbet_backend_session *handle, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    const program_session *session = (program_session *)handle;
    return program_session_read(session, &session->model->plan.methods[session->entry].outputs.items[index], out_tensor,
                                error);
}

static void set_cancelled(rabbet_backend_session *session, bool cancelled) {
    program_session_set_cancelled((program_session *)session, cancelled);
}

static rabbet_status trim(rabbet_backend_session *session, rabbet_error *error) {
    return program_session_trim((program_session *)session, error);
}

static rabbet_status set_entry(rabbet_backend_session *session, size_t entry, rabbet_error *error) {
    return program_session_set_entry((program_session *)session, entry, error);
}

static rabbet_status reset_variables(rabbet_backend_session *session, rabbet_error *error) {
    return program_session_reset((program_session *)session, error);
}

static void inherit(rabbet_backend_model *handle) {
    program_model *model = (program_model *)handle;
    const fork_extension *forks = backend_extension(model->vendor, FORK_EXTENSION);
    for (size_t i = 0; forks && i < model->plan.blob_count; i++)
        if (model->blobs[i])
            forks->inherit(model->blobs[i]);
}

static const void *extension(const char *name) {
    static const state_extension state = {.reset_variables = reset_variables};
    static const fork_extension forks = {.inherit = inherit};
    if (strcmp(name, FORK_EXTENSION) == 0)
        return &forks;
    return strcmp(name, STATE_EXTENSION) == 0 ? &state : NULL;
}

static rabbet_status report(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error) {
    return program_session_report((program_session *)session, sink, error);
}

static const void *extension_with_profile(const char *name) {
    static const profile_extension profile = {.report = report};
    return strcmp(name, PROFILE_EXTENSION) == 0 ? &profile : extension(name);
}

#define PROGRAM_TABLE(extras)                                                                                 \
    {                                                                                                         \
        .struct_size = sizeof(rabbet_backend), .version = RABBET_BACKEND_VERSION, .load_model = load_model,   \
        .destroy_model = destroy_model, .create_session = create_session, .destroy_session = destroy_session, \
        .bind_input = bind_input, .bind_output = bind_output, .run = run, .get_output = get_output,           \
        .set_cancelled = set_cancelled, .trim = trim, .set_entry = set_entry, .left_on_cpu = left_on_cpu,     \
        .extension = (extras)                                                                                 \
    }

model_runner runner_for(backend *vendor, const model_format *format) {
    static const rabbet_backend plain = PROGRAM_TABLE(extension);
    static const rabbet_backend profiled = PROGRAM_TABLE(extension_with_profile);
    if (format != &executorch_format)
        return (model_runner){&vendor->table, vendor->runtime};
    /* Only a backend that watches by itself sees into a blob. */
    return (model_runner){capabilities_of(&vendor->table).watches_tensors ? &profiled : &plain,
                          (rabbet_backend_runtime *)vendor};
}
