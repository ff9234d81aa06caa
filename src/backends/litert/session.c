/* LiteRT's sessions, and the backend's table. Each session has an interpreter of its own. */
#include "backends/litert/session.h"
#include "backends/extensions.h"
#include "backends/registry.h"
#include "base/error.h"
#include "platform/fork.h"
#include "platform/machine.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <string.h>

static void free_bindings(const lrt_api *api, bindings *bound) {
    for (size_t i = 0; bound->inputs && i < bound->entry->order.inputs.count; i++)
        litert_buffer_clear(api, &bound->inputs[i].buffer);
    for (size_t i = 0; bound->outputs && i < bound->entry->order.outputs.count; i++)
        litert_buffer_clear(api, &bound->outputs[i].buffer);
    arena_free(&bound->memory);
}

static rabbet_status set_entry(rabbet_backend_session *session, size_t index, rabbet_error *error) {
    const litert_entry *entry = &session->model->entries[index];
    bindings fresh = {.index = index, .entry = entry};
    fresh.inputs = arena_array(&fresh.memory, entry->order.inputs.count, sizeof(slot));
    fresh.outputs = arena_array(&fresh.memory, entry->order.outputs.count, sizeof(slot));
    fresh.input_buffers = arena_array(&fresh.memory, entry->order.inputs.count, sizeof(lrt_buffer *));
    fresh.output_buffers = arena_array(&fresh.memory, entry->order.outputs.count, sizeof(lrt_buffer *));
    fresh.layouts = arena_array(&fresh.memory, entry->order.outputs.count, sizeof(lrt_layout));
    bool complete = fresh.inputs && fresh.outputs && fresh.input_buffers && fresh.output_buffers && fresh.layouts;
    free_bindings(session->api, complete ? &session->bound : &fresh);
    if (!complete)
        return fail_memory(error);
    session->bound = fresh;
    return RABBET_OK;
}

static bool is_cancelled(void *session) {
    return ((rabbet_backend_session *)session)->cancelled;
}

/* An interpreter from before a fork is abandoned, since destroying it would wait for threads that are gone. */
static void use_interpreter(rabbet_backend_session *session, lrt_compiled_model *compiled) {
    if (session->compiled && session->generation == fork_generation())
        session->api->DestroyCompiledModel(session->compiled);
    session->compiled = compiled;
    session->generation = fork_generation();
    session->holds_state = session->has_kernel_threads = false;
    if (compiled)
        session->api->SetCompiledModelCancellationFunction(compiled, session, is_cancelled);
}

static rabbet_status check_device(const rabbet_backend_model *model, rabbet_error *error) {
    return model->accelerators & LRT_GPU ? litert_check_gpu_usable(error) : RABBET_OK;
}

static rabbet_status replace_interpreter(rabbet_backend_session *session, rabbet_error *error) {
    TRY(check_device(session->model, error));
    lrt_compiled_model *compiled;
    fork_delay_begin();
    rabbet_status status = litert_create_compiled(session->model, &compiled, error);
    fork_delay_end();
    TRY(status);
    use_interpreter(session, compiled);
    session->bound.sized = session->bound.placed = false;
    return RABBET_OK;
}

/* The vendor has no call that resets variables or frees scratch memory, but a new interpreter does both. */
static rabbet_status renew(rabbet_backend_session *session, rabbet_error *error) {
    TRY(replace_interpreter(session, error));
    return set_entry(session, session->bound.index, error);
}

/* A forked child gets an interpreter with threads of its own, unless that would lose state. The parent's can go on
 * without XNNPACK's threads, whose work the caller takes over, but would wait for those of the built-in kernels. */
static rabbet_status recover_from_fork(rabbet_backend_session *session, rabbet_error *error) {
    if (!session->holds_state)
        return replace_interpreter(session, error);
    if (session->has_kernel_threads)
        return fail(error, RABBET_UNSUPPORTED,
                    "the session's variables depend on threads that were lost when this process was forked; reset the "
                    "session, or open the model with 1 thread");
    return check_device(session->model, error);
}

static rabbet_status run(rabbet_backend_session *session, rabbet_error *error) {
    if (session->generation != fork_generation())
        TRY(recover_from_fork(session, error));
    if (session->bound.entry->embedded_input != PORT_NOT_FOUND)
        TRY(litert_embed(session, error));
    if (!session->bound.entry->ports->has_variables)
        return litert_run(session, error);
    session->holds_state = true;
    /* Built-in kernels start their threads at the first run that is large enough, and the vendor does not tell. */
    bool may_start_threads = session->model->threads > 1 && !session->bound.sized && !session->has_kernel_threads;
    uint32_t threads_before = may_start_threads ? process_thread_count() : 0;
    rabbet_status status = litert_run(session, error);
    session->has_kernel_threads |= may_start_threads && process_thread_count() > threads_before;
    return status;
}

static void destroy_session(rabbet_backend_session *session) {
    use_interpreter(session, NULL);
    free_bindings(session->api, &session->bound);
    litert_end_embedding(&session->embedding);
    free(session);
}

static rabbet_status create_session(rabbet_backend_model *model, rabbet_backend_session **out_session,
                                    rabbet_error *error) {
    rabbet_backend_session *session = calloc(1, sizeof *session);
    if (!session)
        return fail_memory(error);
    session->model = model;
    session->api = model->api;
    session->bound.index = model->opened_entry;
    use_interpreter(session, atomic_exchange(&model->spare, NULL));
    rabbet_status status = session->compiled ? set_entry(session, model->opened_entry, error) : renew(session, error);
    if (status == RABBET_OK)
        *out_session = session;
    else
        destroy_session(session);
    return status;
}

static void remember(slot *target, const rabbet_tensor *tensor) {
    tensor_hold(&target->given, target->shape, tensor);
}

static rabbet_status bind_input(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                rabbet_error *error) {
    bindings *bound = &session->bound;
    slot *input = &bound->inputs[index];

    if (!tensor->byte_size)
        return fail(error, RABBET_UNSUPPORTED, "it is %s; LiteRT takes no empty input", tensor_format(tensor).text);
    if (index == bound->entry->embedded_input)
        TRY(litert_bind_tokens(session, tensor, &tensor, error));
    bound->sized &= tensors_alike(tensor, &input->given);
    bound->placed = false;
    remember(input, tensor);
    litert_forget_complaints();
    TRY(litert_buffer_set(session->api, &input->buffer, tensor, error));
    bound->input_buffers[bound->entry->order.inputs.place_of[index]] = input->buffer.wrapped;
    return RABBET_OK;
}

static rabbet_status bind_output(rabbet_backend_session *session, size_t index, const rabbet_tensor *tensor,
                                 rabbet_error *error) {
    (void)error;
    remember(&session->bound.outputs[index], tensor);
    session->bound.placed = false;
    return RABBET_OK;
}

static rabbet_status get_output(rabbet_backend_session *session, size_t index, rabbet_tensor *out_tensor,
                                rabbet_error *error) {
    (void)error;
    *out_tensor = session->bound.outputs[index].result;
    return RABBET_OK;
}

static void set_cancelled(rabbet_backend_session *session, bool cancelled) {
    session->cancelled = cancelled;
}

static const char *left_on_cpu(const rabbet_backend_model *model) {
    return model->left_on_cpu;
}

/* The spare interpreter has the parent's threads, so the child's first session makes its own. */
static void inherit(rabbet_backend_model *model) {
    model->spare = NULL;
}

static const void *extension(const char *name) {
    static const forms_extension forms = {.plain_form_cost = "pack its weights again"};
    static const backend_capabilities capabilities = {.shares_state_buffers = true};
    static const state_extension state = {.reset_variables = renew};
    static const profile_extension profiler = {.report = litert_report_profile};
    static const fork_extension forks = {.inherit = inherit};
    if (strcmp(name, CAPABILITIES_EXTENSION) == 0)
        return &capabilities;
    if (strcmp(name, FORK_EXTENSION) == 0)
        return &forks;
    if (strcmp(name, PROFILE_EXTENSION) == 0)
        return &profiler;
    if (strcmp(name, FORMS_EXTENSION) == 0)
        return &forms;
    return strcmp(name, STATE_EXTENSION) == 0 ? &state : NULL;
}

const rabbet_backend litert_backend = {
    .struct_size = sizeof(rabbet_backend),
    .version = RABBET_BACKEND_VERSION,
    .name = LITERT_NAME,
    .formats = (const char *const[]){"tflite", "litertlm", NULL},
    .library_name = "libLiteRt.so",
    .wheel_dir = "ai_edge_litert",
    .optimizer_is_optional = true,
    .create_runtime = litert_create_runtime,
    .destroy_runtime = litert_destroy_runtime,
    .prepare = litert_prepare,
    .compile = litert_compile,
    .load_model = litert_load_model,
    .destroy_model = litert_destroy_model,
    .create_session = create_session,
    .destroy_session = destroy_session,
    .bind_input = bind_input,
    .bind_output = bind_output,
    .run = run,
    .get_output = get_output,
    .set_cancelled = set_cancelled,
    .trim = renew,
    .set_entry = set_entry,
    .find_devices = litert_find_devices,
    .left_on_cpu = left_on_cpu,
    .extension = extension,
};
