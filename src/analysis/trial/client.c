/* The parent's side of a trial. */
#include "adapter/adapter.h"
#include "analysis/trial/request.h"
#include "analysis/trial/trial.h"
#include "backends/locate.h"
#include "base/checked.h"
#include "base/error.h"
#include "runtime/opening.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /** An open may compile with each backend, optimised and not. */
    COMPILES_IN_AN_OPEN = 4
};

bool status_is_finding(rabbet_status status) {
    return status == RABBET_COMPILE_CRASHED || status == RABBET_TIMED_OUT || status == RABBET_LIMIT_EXCEEDED;
}

void trial_end(trial *run) {
    channel_close(&run->link);
    json_decref(run->info);
    arena_free(&run->memory);
    *run = (trial){0};
}

/* Skips the logs that come before the reply, which the channel has passed on. */
static rabbet_status await_reply(trial *run, const char *activity, json_t **out_reply, tensor_set *tensors,
                                 rabbet_error *error) {
    snprintf(run->link.activity, sizeof run->link.activity, "%s", activity);
    while (!json_object_get(*out_reply, "status")) {
        json_decref(*out_reply);
        TRY(channel_receive(&run->link, out_reply, tensors, error));
    }
    rabbet_status status = status_from_name(json_text_at(*out_reply, "status"), RABBET_RUN_FAILED);
    return status == RABBET_OK ? status : fail(error, status, "%s", json_text_at(*out_reply, "message"));
}

/* A trial stands in for the application, so it gets the application's environment. */
static rabbet_status spawn(trial *run, const trial_settings *settings, path_buffer *out_worker, rabbet_error *error) {
    const model_source *source = settings->source;
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **environment = arena_array(&run->memory, count + 2, sizeof *environment);
    if (!environment)
        return fail_memory(error);
    environment[0] = TRIAL_VARIABLE "=1";
    for (size_t i = 0; i < count; i++)
        environment[i + 1] = environ[i];
    TRY(worker_find(settings->context->worker_path, out_worker, error));
    mapping bytes = settings->model.bytes ? settings->model : source->bytes;
    int copy = -1;
    if (bytes.bytes || source->file < 0)
        TRY(file_from_bytes(bytes.bytes, bytes.size, &copy, error));
    rabbet_status status =
        channel_spawn(&run->link, out_worker->text, environment, copy >= 0 ? copy : source->file, error);
    file_close(&copy);
    return status;
}

static rabbet_status describe_context(const trial_settings *settings, arena *memory, rabbet_context_options *out,
                                      rabbet_error *error) {
    const rabbet_context *context = settings->context;
    rabbet_option *runtimes = arena_array(memory, context->backends.count, sizeof *runtimes);
    const char **plugins = arena_array(memory, context->backends.count, sizeof *plugins);
    if (!runtimes || !plugins)
        return fail_memory(error);
    *out = (rabbet_context_options){.threads = (uint32_t)size_max(context->threads, settings->open.threads),
                                    .spin = context->spin,
                                    .no_cache = settings->no_cache || !context->cache_dir,
                                    .log_level = context->sink.log_level,
                                    .cache_dir = context->cache_dir,
                                    .cache_max_bytes = context->cache_max_bytes,
                                    .runtimes = runtimes,
                                    .backend_paths = plugins};
    for (size_t i = 0; i < context->backends.count; i++) {
        const backend *vendor = &context->backends.backends[i];
        /* The trial's program is in another folder, so it would not find a runtime that is beside the library. */
        path_buffer buffer;
        const char *library = runtime_suggest(&vendor->table, vendor->runtime_hint, &buffer);
        const char *copy = library ? arena_string(memory, library) : NULL;
        if (library && !copy)
            return fail_memory(error);
        if (library)
            runtimes[out->runtime_count++] = (rabbet_option){vendor->table.name, copy};
        if (vendor->plugin_path)
            plugins[out->backend_path_count++] = vendor->plugin_path;
    }
    return RABBET_OK;
}

static rabbet_status request_open(trial *run, const trial_settings *settings, const char *worker, rabbet_error *error) {
    const rabbet_open_options *open = &settings->open;
    bool by_path = !settings->model.bytes && (settings->other_path || settings->source->opened_by_path);
    trial_request request = {
        .source.kind = by_path ? RABBET_SOURCE_PATH : RABBET_SOURCE_DESCRIPTOR,
        .source.path = settings->other_path ? settings->other_path : settings->source->path,
        .source.descriptor = by_path ? 0 : CHILD_FILE,
        .open = *open,
        .ignores_tuning = settings->ignores_tuning,
        .adapter_scale = open->adapter_count && open->adapter_scale ? *open->adapter_scale : 1,
        .keeps_state = settings->state != NULL,
        .state = settings->state ? *settings->state : (rabbet_state_options){0},
    };
    TRY(describe_context(settings, &run->memory, &request.context, error));
    request.context.worker_path = worker;
    uint64_t compile_ms = open->compile_timeout_ms ? open->compile_timeout_ms : DEFAULT_COMPILE_TIMEOUT_MS;
    uint64_t limit_ms = size_min(compile_ms, UINT32_MAX) * COMPILES_IN_AN_OPEN + run->run_timeout_ms;
    if (!open->adapter_count)
        return channel_request(&run->link, trial_request_to_json(&request), NULL, 0, limit_ms, error);

    const rabbet_adapter *adapter = open->adapters[0];
    rabbet_adapter *loaded;
    TRY(adapter_load(adapter, &loaded, error));
    char *config = json_write(adapter->config, 0);
    request.adapter = (rabbet_adapter_options){.config = config, .scale_without_config = adapter->scale_without_config};
    int64_t size = (int64_t)loaded->bytes.size;
    rabbet_tensor bytes = {.dtype = RABBET_UINT8, .data = (void *)loaded->bytes.bytes, .rank = 1, .shape = &size};
    rabbet_status status = adapter->config && !config
                               ? fail_memory(error)
                               : channel_request(&run->link, trial_request_to_json(&request),
                                                 &(rabbet_named_tensor){"adapter", &bytes}, 1, limit_ms, error);
    free(config);
    rabbet_adapter_release(loaded);
    return status;
}

static rabbet_status read_names(const json_t *list, arena *memory, name_map *names, rabbet_error *error) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_path_value(json_array_get(list, i), memory);
        if (!name || !name_map_add(names, memory, name))
            return fail_memory(error);
    }
    return RABBET_OK;
}

rabbet_status trial_start(trial *run, const trial_settings *settings, rabbet_error *error) {
    path_buffer worker;
    json_auto_t *reply = NULL;
    trial_end(run);
    run->run_timeout_ms = settings->run_timeout_ms;
    run->link = (child_channel){.subject = "the trial", .sink = settings->is_quiet ? NULL : &settings->context->sink};
    if (spawn(run, settings, &worker, error) != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker is not available");
    TRY(request_open(run, settings, worker.text, error));
    TRY(await_reply(run, "while opening", &reply, NULL, error));
    TRY(read_names(json_object_get(reply, "optional_inputs"), &run->memory, &run->optional_inputs, error));
    TRY(read_names(json_object_get(reply, "state_outputs"), &run->memory, &run->state_outputs, error));
    run->info = json_incref(json_object_get(reply, "info"));
    return signature_from_json(json_object_get(reply, "ports"), &run->memory, &run->ports, error);
}

/* Takes `request`. */
static rabbet_status ask(trial *run, json_t *request, const tensor_set *inputs, tensor_set *outputs, double *out_ms,
                         rabbet_error *error) {
    json_auto_t *reply = NULL;
    if (!run->link.is_running) {
        json_decref(request);
        return fail(error, RABBET_COMPILE_CRASHED, "the process that runs the model has crashed or hung before");
    }
    TRY(channel_request(&run->link, request, inputs->items, inputs->count, run->run_timeout_ms, error));
    TRY(await_reply(run, "while running", &reply, outputs, error));
    if (out_ms)
        *out_ms = json_number_value(json_object_get(reply, "ms"));
    return RABBET_OK;
}

rabbet_status trial_run(trial *run, const tensor_set *inputs, tensor_set *outputs, double *out_ms,
                        rabbet_error *error) {
    tensor_set_clear(outputs);
    return ask(run, json_object(), inputs, outputs, out_ms, error);
}

rabbet_status trial_time(trial *run, double least_ms, double *out_ms, rabbet_error *error) {
    return ask(run, json_pack("{s:f}", "time_ms", least_ms), &(tensor_set){0}, NULL, out_ms, error);
}
