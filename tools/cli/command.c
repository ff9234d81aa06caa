/* What the commands share. */
#include "cli/command.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/lora.h"
#include "runtime/model.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    PROGRESS_DELAY_MS = 1000,
    PROGRESS_STEP_MS = 100
};

static void print_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    say("%s%s", level == RABBET_LOG_ERROR ? "error: " : level == RABBET_LOG_WARNING ? "warning: " : "", message);
}

static void print_event(void *user, const rabbet_event *event) {
    (void)user;
    if (event->stage != RABBET_STAGE_RUN)
        say("%-8s %9.2f ms  %s", rabbet_stage_name(event->stage), ns_to_ms(event->duration_ns), event->detail);
}

rabbet_status invocation_create_context(invocation *call, rabbet_error *error) {
    const flags *options = &call->options;
    rabbet_context_options settings = {
        .struct_size = sizeof settings,
        .threads = (uint32_t)size_min(options->threads, UINT32_MAX),
        .spin = options->spin,
        .no_cache = options->no_cache,
        .log_level = options->verbose ? RABBET_LOG_INFO : RABBET_LOG_WARNING,
        .log = print_log,
        .event = options->verbose ? print_event : NULL,
        .cache_dir = options->cache_dir,
        .backend_paths = options->backend_libraries.items,
        .backend_path_count = options->backend_libraries.count,
    };
    return rabbet_context_create(&settings, &call->context, error);
}

static rabbet_status open_with_progress(invocation *call, const rabbet_source *source,
                                        const rabbet_open_options *settings, rabbet_error *error) {
    rabbet_job *job;
    TRY(rabbet_job_start(call->context, source, settings, &job, error));
    uint64_t start_ns = clock_ns();
    struct pollfd end = {.fd = rabbet_job_descriptor(job), .events = POLLIN};
    for (int wait_ms = PROGRESS_DELAY_MS; poll(&end, 1, wait_ms) == 0; wait_ms = PROGRESS_STEP_MS) {
        char line[128];
        snprintf(line, sizeof line, "opening %.40s: %s, %.1f s", path_last_part(source->path),
                 rabbet_stage_name(rabbet_job_stage(job)), ns_to_ms(clock_ns() - start_ns) / 1000);
        show_progress(line);
    }
    show_progress(NULL);
    rabbet_status status = rabbet_job_wait(job, &call->model, error);
    rabbet_job_release(job);
    return status;
}

static rabbet_status report_open(invocation *call, uint64_t elapsed_ns, rabbet_error *error) {
    const rabbet_model_info *info = rabbet_model_get_info(call->model);
    double runtime_ms = ns_to_ms(info->runtime_load_ns);
    double open_ms = ns_to_ms(elapsed_ns - info->runtime_load_ns);
    char rewrites[512] = "";
    for (size_t i = 0; i < info->rewrite_count; i++)
        text_append_item(rewrites, sizeof rewrites, info->rewrites[i]);
    table *rows = &call->rows;
    const char *device = strcmp(info->device, info->device_name) == 0
                             ? info->device
                             : table_text(rows, "%s (%s)", info->device, info->device_name);
    table_row(rows, "%s",
              table_text(rows, "%s%s%s on %s, %s, %u thread%s%s%s%s", info->entry, info->entry[0] ? ": " : "",
                         info->backend, device, info->precision, info->threads, info->threads == 1 ? "" : "s",
                         info->optimized ? "" : ", unoptimised", rewrites[0] ? "; rewrites: " : "", rewrites));
    table_row(rows, "%s",
              table_text(rows, "opened in %.1f ms (cache %s, isolation %s), after %.1f ms to load the runtime", open_ms,
                         info->cache, info->isolation, runtime_ms));
    TRY(report_add(call,
                   json_pack("{s:s, s:s, s:o}", "entry", info->entry, "device_name", info->device_name, "left_on_cpu",
                             info->left_on_cpu ? json_readable(info->left_on_cpu) : json_null()),
                   error));
    return report_add(call,
                      json_pack("{s:s, s:s, s:s, s:s, s:o, s:s, s:f, s:f, s:b, s:i}", "backend", info->backend,
                                "device", info->device, "precision", info->precision, "isolation", info->isolation,
                                "rewrites", json_readable_array(info->rewrites, info->rewrite_count), "cache",
                                info->cache, "runtime_load_ms", runtime_ms, "open_ms", open_ms, "optimized",
                                info->optimized, "threads", (int)info->threads),
                      error);
}

rabbet_status invocation_open(invocation *call, bool require_cache, rabbet_error *error) {
    const flags *options = &call->options;
    rabbet_source source = {.struct_size = sizeof source, .path = options->operands.items[0]};
    rabbet_open_options settings = {
        .struct_size = sizeof settings,
        .backend = options->backend,
        .device = options->device,
        .entry = options->entry,
        .format = options->format,
        .require_device = options->require_device,
        .precision = options->precision,
        .vendor_options = options->vendor_options.items,
        .vendor_option_count = options->vendor_options.count,
        .shapes = options->shapes.items,
        .shape_count = options->shapes.count,
        .no_optimize = options->no_optimize,
        .no_rewrite = options->no_rewrite,
        .last_token = options->last_token,
        .require_cache = require_cache,
        .prewarm = options->prewarm,
        .sandbox = options->sandbox,
        .compile_timeout_ms =
            isnan(options->compile_timeout) ? 0 : (uint64_t)ceil(fmin(options->compile_timeout, 1e12) * 1000),
        .compile_memory_bytes = options->compile_memory,
        .compile_output_bytes = options->compile_output,
        .adapters = &call->adapter,
        .adapter_count = options->lora != NULL,
        .adapter_slots = options->lora_slots,
        .adapter_map = options->lora_map,
        .merge_adapter = options->merge_lora,
        .merge_scale = isnan(options->lora_scale) ? NULL : &(float){(float)options->lora_scale},
    };
    uint64_t start_ns = clock_ns();
    TRY(invocation_create_context(call, error));
    TRY(invocation_open_adapter(call, options->lora, error));
    if (isatty(STDERR_FILENO))
        TRY(open_with_progress(call, &source, &settings, error));
    else
        TRY(rabbet_model_open_source(call->context, &source, &settings, &call->model, error));
    TRY(rabbet_session_create(call->model, &call->session, error));
    TRY(invocation_apply_adapter(call, error));
    return report_open(call, clock_ns() - start_ns, error);
}

const signature *invocation_ports(const invocation *call) {
    return call->model->ports;
}

void invocation_release(invocation *call) {
    rabbet_session_release(call->session);
    for (size_t i = 0; call->inputs && i < rabbet_model_input_count(call->model); i++)
        rabbet_tensor_release(call->inputs[i]);
    for (size_t i = 0; call->expected && i < rabbet_model_output_count(call->model); i++)
        rabbet_tensor_release(call->expected[i]);
    rabbet_model_release(call->model);
    rabbet_adapter_release(call->adapter);
    rabbet_context_release(call->context);
    json_decref(call->report);
    arena_free(&call->rows.memory);
    arena_free(&call->options.memory);
}

rabbet_status report_add(invocation *call, json_t *fields, rabbet_error *error) {
    if (!call->report)
        call->report = json_object();
    return json_object_update_new(call->report, fields) == 0 ? RABBET_OK : fail_memory(error);
}

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_described(const char *name, rabbet_dtype dtype, size_t rank, const int64_t *shape,
                       const char *const *symbols) {
    json_t *sizes = rank == RABBET_UNKNOWN_RANK ? json_null() : json_array();
    for (size_t axis = 0; rank != RABBET_UNKNOWN_RANK && axis < rank; axis++)
        sizes = json_push(sizes, shape[axis] == RABBET_DYNAMIC && symbols && symbols[axis] ? json_string(symbols[axis])
                                                                                           : json_integer(shape[axis]));
    return json_pack("{s:s, s:s, s:o}", "name", name, "dtype", rabbet_dtype_name(dtype), "shape", sizes);
}
