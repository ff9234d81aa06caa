/* The process of a trial. It frees nothing that lasts, as it ends when its parent hangs up. */
#include "analysis/bench.h"
#include "analysis/model_info.h"
#include "analysis/trial/trial.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "runtime/session.h"

#include <errno.h>
#include <unistd.h>

typedef struct server {
    json_t *settings;
    arena memory;
    tensor_set attached;
    rabbet_context *context;
    rabbet_adapter *adapter;
    rabbet_model *model;
    rabbet_session *session;
    tensor_set inputs;
} server;

static pthread_mutex_t channel_lock = PTHREAD_MUTEX_INITIALIZER;

/* Vendors log from their own threads. Takes `message`. */
static void tell_parent(json_t *message, const rabbet_named_tensor *tensors, size_t count) {
    pthread_mutex_lock(&channel_lock);
    if (!frame_send(CHILD_CHANNEL, message, tensors, count))
        _exit(1);
    pthread_mutex_unlock(&channel_lock);
    json_decref(message);
}

static void forward_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    tell_parent(json_pack("{s:o, s:i}", "log", json_readable(message), "level", level), NULL, 0);
}

static rabbet_status read_exactly(void *user, void *bytes, size_t size, rabbet_error *error) {
    (void)user;
    for (size_t done = 0; done < size;) {
        ssize_t count = read(CHILD_CHANNEL, (char *)bytes + done, size - done);
        if (count == 0 || (count < 0 && errno != EINTR))
            return fail(error, RABBET_CANCELLED, "the parent has gone");
        done += count > 0 ? (size_t)count : 0;
    }
    return RABBET_OK;
}

static const char *text_at(server *self, const json_t *object, const char *key) {
    return json_path_value(json_object_get(object, key), &self->memory);
}

static bool flag_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static uint64_t count_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static rabbet_option *read_pairs(server *self, const json_t *list) {
    rabbet_option *pairs = arena_array(&self->memory, json_array_size(list), sizeof *pairs);
    for (size_t i = 0; pairs && i < json_array_size(list); i++) {
        const json_t *pair = json_array_get(list, i);
        pairs[i] = (rabbet_option){json_path_value(json_array_get(pair, 0), &self->memory),
                                   json_path_value(json_array_get(pair, 1), &self->memory)};
    }
    return pairs;
}

static rabbet_status create_context(server *self, rabbet_error *error) {
    const json_t *given = json_object_get(self->settings, "context");
    const json_t *plugins = json_object_get(given, "plugins");
    const char **paths = arena_array(&self->memory, json_array_size(plugins), sizeof *paths);
    for (size_t i = 0; paths && i < json_array_size(plugins); i++)
        paths[i] = json_path_value(json_array_get(plugins, i), &self->memory);
    rabbet_context_options options = {
        .struct_size = sizeof options,
        .threads = (uint32_t)count_at(given, "threads"),
        .spin = flag_at(given, "spin"),
        .no_cache = flag_at(self->settings, "no_cache") || !text_at(self, given, "cache_dir"),
        .log_level = (rabbet_log_level)count_at(given, "log_level"),
        .log = forward_log,
        .cache_dir = text_at(self, given, "cache_dir"),
        .cache_max_bytes = count_at(given, "cache_max_bytes"),
        .worker_path = text_at(self, self->settings, "worker"),
        .runtimes = read_pairs(self, json_object_get(given, "runtimes")),
        .runtime_count = json_array_size(json_object_get(given, "runtimes")),
        .backend_paths = paths,
        .backend_path_count = json_array_size(plugins),
    };
    return rabbet_context_create(&options, &self->context, error);
}

static rabbet_status open_adapter(server *self, const json_t *given, rabbet_error *error) {
    const rabbet_tensor *file = tensor_set_find(&self->attached, "adapter");
    if (!file)
        return RABBET_OK;
    rabbet_source source = {sizeof source, RABBET_SOURCE_BYTES, .bytes = file->data, .byte_size = file->byte_size};
    rabbet_adapter_options options = {sizeof options, json_write(json_object_get(given, "config"), 0),
                                      json_number_value(json_object_get(given, "scale_without_config"))};
    return rabbet_adapter_open_source(&source, &options, &self->adapter, error);
}

static rabbet_status open_model(server *self, float scale, rabbet_error *error) {
    static const char *const choices[] = {"options", "shapes", "watch", NULL};
    const json_t *given = self->settings;
    bool by_path = flag_at(given, "by_path");
    rabbet_source source = {sizeof source, by_path ? RABBET_SOURCE_PATH : RABBET_SOURCE_DESCRIPTOR,
                            text_at(self, given, "path"), .descriptor = by_path ? 0 : CHILD_FILE};
    rabbet_open_options options = {
        .struct_size = sizeof options,
        .threads = (uint32_t)count_at(given, "threads"),
        .backend = text_at(self, given, "backend"),
        .device = text_at(self, given, "device"),
        .entry = json_string_value(json_object_get(given, "entry")),
        .precision = text_at(self, given, "precision"),
        .no_optimize = !flag_at(given, "optimize"),
        .no_rewrite = !flag_at(given, "rewrite"),
        .last_token = flag_at(given, "last_token"),
        .require_device = flag_at(given, "require_device"),
        .sandbox = (rabbet_sandbox)count_at(given, "sandbox"),
        .retry_compile = flag_at(given, "retry"),
        .compile_timeout_ms = count_at(given, "timeout_ms"),
        .compile_memory_bytes = count_at(given, "memory_bytes"),
        .compile_output_bytes = count_at(given, "output_bytes"),
        .adapters = &self->adapter,
        .adapter_count = self->adapter != NULL,
        .adapter_slots = text_at(self, given, "adapter_slots"),
        .adapter_map = text_at(self, given, "adapter_map"),
        .merge_adapter = flag_at(json_object_get(given, "adapter"), "merge"),
        .adapter_scale = &scale,
        .format = text_at(self, given, "format"),
    };
    opening task;
    rabbet_status status = opening_init(&task, self->context, &source, &options, error);
    /* These have been checked, and are in the form that a recipe has them. */
    for (size_t i = 0; status == RABBET_OK && choices[i]; i++)
        status = json_object_set(task.choices, choices[i], json_object_get(given, choices[i])) == 0
                     ? RABBET_OK
                     : fail_memory(error);
    task.ignores_tuning = flag_at(given, "untuned");
    task.has_own_precision = flag_at(given, "own_precision");
    if (status == RABBET_OK)
        status = opening_run(&task, &self->model, error);
    opening_destroy(&task);
    return status;
}

static rabbet_status keep_state(server *self, const json_t *given, rabbet_error *error) {
    const json_t *list = json_object_get(given, "pairs");
    const rabbet_option *names = read_pairs(self, list);
    rabbet_state_pair *pairs = arena_array(&self->memory, json_array_size(list), sizeof *pairs);
    if (!names || !pairs)
        return fail_memory(error);
    for (size_t i = 0; i < json_array_size(list); i++)
        pairs[i] = (rabbet_state_pair){names[i].key, names[i].value};
    rabbet_state_options options = {sizeof options, flag_at(given, "no_find"), pairs, json_array_size(list),
                                    count_at(given, "max_length")};
    return json_is_object(given) ? rabbet_session_keep_state(self->session, &options, error) : RABBET_OK;
}

static json_t *describe(const server *self, uint64_t elapsed_ns) {
    signature ports = *self->model->ports;
    ports.inputs.count -= ports.inputs.hidden;
    json_t *optional = json_object();
    json_t *state = json_object();
    for (size_t i = 0; i < ports.inputs.count; i++)
        if (rabbet_session_fills_input(self->session, ports.inputs.ports[i]->name))
            json_object_set_new(optional, ports.inputs.ports[i]->name, json_true());
    for (size_t i = 0; i < ports.outputs.count; i++)
        if (self->session->outputs[i].slot)
            json_object_set_new(state, ports.outputs.ports[i]->name, json_true());
    return json_pack("{s:o, s:o, s:o, s:o}", "info", model_info_to_json(&self->model->info, elapsed_ns), "ports",
                     signature_to_json(&ports), "optional_inputs", optional, "state_outputs", state);
}

static rabbet_status start(server *self, json_t **out_reply, rabbet_error *error) {
    const json_t *adapter = json_object_get(self->settings, "adapter");
    float scale = self->attached.count ? (float)json_number_value(json_object_get(adapter, "scale")) : 1;
    uint64_t start_ns = clock_ns();
    TRY(create_context(self, error));
    TRY(open_adapter(self, adapter, error));
    TRY(open_model(self, scale, error));
    TRY(rabbet_session_create(self->model, &self->session, error));
    if (self->adapter && !self->model->info.adapter_merged) {
        rabbet_fitted_adapter *fitted;
        TRY(rabbet_model_fit_adapter(self->model, self->adapter, &fitted, error));
        TRY(rabbet_session_set_adapter(self->session, fitted, scale, error));
    }
    TRY(keep_state(self, json_object_get(self->settings, "state"), error));
    *out_reply = describe(self, clock_ns() - start_ns);
    return RABBET_OK;
}

/* Each run starts from the state that its own inputs give. */
static rabbet_status bind(server *self, rabbet_error *error) {
    const port_list *ports = &self->model->ports->inputs;
    if (self->session->state || self->model->ports->has_variables)
        TRY(rabbet_session_reset(self->session, error));
    for (size_t i = 0; i < self->inputs.count; i++)
        TRY(rabbet_session_set_input(self->session, self->inputs.items[i].name, self->inputs.items[i].tensor, error));
    for (size_t i = 0; i < ports->count - ports->hidden; i++)
        if (!tensor_set_find(&self->inputs, ports->ports[i]->name) && !self->session->inputs[i].is_for_adapters)
            TRY(rabbet_session_set_input(self->session, ports->ports[i]->name, NULL, error));
    return RABBET_OK;
}

static void reply(rabbet_status status, json_t *fields, const rabbet_error *error, const rabbet_named_tensor *tensors,
                  size_t count) {
    json_t *message = json_pack("{s:s, s:o}", "status", rabbet_status_name(status), "message",
                                json_readable(status == RABBET_OK ? "" : error->message));
    if (fields)
        json_object_update_new(message, fields);
    tell_parent(message, tensors, status == RABBET_OK ? count : 0);
}

static void serve_run(server *self, rabbet_named_tensor *outputs) {
    rabbet_error error;
    rabbet_status status = bind(self, &error);
    uint64_t start_ns = clock_ns();
    status = status == RABBET_OK ? rabbet_session_run(self->session, &error) : status;
    double ms = ns_to_ms(clock_ns() - start_ns);
    size_t count = rabbet_model_output_count(self->model);
    for (size_t i = 0; status == RABBET_OK && i < count; i++) {
        outputs[i].name = rabbet_model_output(self->model, i)->name;
        outputs[i].tensor = rabbet_session_output(self->session, outputs[i].name);
        status = outputs[i].tensor ? RABBET_OK : fail_memory(&error);
    }
    reply(status, json_pack("{s:f}", "ms", ms), &error, outputs, count);
}

static void serve_timing(server *self, double least_ms) {
    rabbet_error error;
    bench_result result = {0};
    rabbet_status status = bind(self, &error);
    status = status == RABBET_OK
                 ? bench_session(self->session, &(bench_plan){.seconds = least_ms / 1000}, &result, &error)
                 : status;
    reply(status, json_pack("{s:f}", "ms", result.p50_ms), &error, NULL, 0);
}

int trial_serve(void) {
    static server self;
    rabbet_error error;
    json_t *opened = NULL;
    process_become_child();
    if (frame_receive(read_exactly, NULL, &self.settings, &self.attached, &error) != RABBET_OK)
        return 2;
    rabbet_status status = start(&self, &opened, &error);
    reply(status, opened, &error, NULL, 0);
    rabbet_named_tensor *outputs = arena_array(&self.memory, rabbet_model_output_count(self.model), sizeof *outputs);
    while (status == RABBET_OK && outputs) {
        json_auto_t *request = NULL;
        tensor_set_auto given = {0};
        status = frame_receive(read_exactly, NULL, &request, &given, &error);
        if (status == RABBET_OK && json_object_get(request, "time_ms")) {
            serve_timing(&self, json_number_value(json_object_get(request, "time_ms")));
        } else if (status == RABBET_OK) {
            /* The old inputs stay until the new ones are bound. */
            tensor_set former = self.inputs;
            self.inputs = given;
            given = former;
            serve_run(&self, outputs);
        }
    }
    return 0;
}
