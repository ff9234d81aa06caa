/* An open's arguments as a trial's settings. */
#include "adapter/adapter.h"
#include "analysis/trial/trial.h"
#include "backends/locate.h"
#include "base/checked.h"
#include "base/json.h"

static json_int_t as_integer(uint64_t limit) {
    return limit < INT64_MAX ? (json_int_t)limit : INT64_MAX;
}

static json_t *describe_context(const rabbet_context *context, uint32_t threads) {
    json_t *runtimes = json_array();
    json_t *plugins = json_array();
    for (size_t i = 0; i < context->backends.count; i++) {
        const backend *vendor = &context->backends.backends[i];
        /* The worker is in another folder, so it would not find what is beside the library. */
        path_buffer buffer;
        const char *library = runtime_suggest(&vendor->table, vendor->runtime_hint, &buffer);
        if (library)
            runtimes = json_push(runtimes, json_pack("[s, o]", vendor->table.name, json_path(library)));
        if (vendor->plugin_path)
            plugins = json_push(plugins, json_path(vendor->plugin_path));
    }
    return json_pack("{s:i, s:b, s:o, s:i, s:o, s:o, s:I}", "threads", (int)size_max(context->threads, threads), "spin",
                     context->spin, "cache_dir", json_path(context->cache_dir), "log_level", context->sink.log_level,
                     "runtimes", runtimes, "plugins", plugins, "cache_max_bytes", as_integer(context->cache_max_bytes));
}

static json_t *describe_state(const rabbet_state_options *state) {
    if (!state)
        return json_null();
    json_t *pairs = json_array();
    for (size_t i = 0; state->pairs && i < state->pair_count; i++)
        pairs =
            json_push(pairs, json_pack("[o, o]", json_path(state->pairs[i].output), json_path(state->pairs[i].input)));
    return json_pack("{s:b, s:o, s:I}", "no_find", state->no_find, "pairs", pairs, "max_length",
                     (json_int_t)state->max_length);
}

/* Its bytes go with the first message, as a tensor. */
static json_t *describe_adapter(const adapting *adapters) {
    const rabbet_adapter *adapter = adapters->count ? adapters->adapters[0] : NULL;
    if (!adapter)
        return json_null();
    return json_pack("{s:O?, s:f, s:b, s:f}", "config", adapter->config, "scale_without_config",
                     adapter->scale_without_config, "merge", adapters->merge, "scale", adapters->scale);
}

json_t *trial_settings(const opening *task, const rabbet_state_options *state) {
    const worker_settings *worker = &task->environment.worker;
    const model_source *source = &task->source;
    json_t *settings = json_pack(
        "{s:o, s:o, s:b, s:s, s:s?, s:o, s:i, s:b, s:b, s:b, s:i, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "context",
        describe_context(task->context, task->threads), "path", json_path(source->path), "by_path",
        source->opened_by_path, "format", source->format->name, "backend",
        task->named_backend ? task->named_backend->table.name : NULL, "device", json_path(task->device_name), "threads",
        task->has_own_threads ? (int)task->threads : 0, "optimize", task->optimize, "require_device",
        task->require_device, "untuned", false, "sandbox", worker->sandbox, "timeout_ms",
        as_integer(worker->timeout_ms), "memory_bytes", as_integer(worker->memory_bytes), "output_bytes",
        as_integer(worker->output_bytes), "state", describe_state(state), "adapter", describe_adapter(&task->adapters),
        "adapter_slots", json_path(task->adapters.slots), "adapter_map", json_path(task->adapters.map_path));
    if (json_object_set_new(settings, "retry", json_boolean(task->environment.retry)) == 0 &&
        json_object_set_new(settings, "own_precision", json_boolean(task->has_own_precision)) == 0 &&
        json_object_update(settings, task->choices) == 0)
        return settings;
    json_decref(settings);
    return NULL;
}
