/* What the commands share. */
#include "cli/command.h"

#include "analysis/model_info.h"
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

static void take_event(void *user, const rabbet_event *event) {
    invocation *call = user;
    recorder_add(&call->events, event);
    if (call->options.verbose && event->stage != RABBET_STAGE_RUN && event->stage != RABBET_STAGE_OPERATOR)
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
        .event = options->verbose || options->trace || call->profiles ? take_event : NULL,
        .user = call,
        .cache_dir = options->cache_dir,
        .cache_max_bytes = options->cache_max_size,
        .backend_paths = options->backend_libraries.items,
        .backend_path_count = options->backend_libraries.count,
    };
    call->events.trace = options->trace ? json_array() : NULL;
    if (options->trace && !call->events.trace)
        return fail_memory(error);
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

void show_open(invocation *call) {
    const json_t *info = call->report;
    const json_t *passes = json_object_get(info, "rewrites");
    table *rows = &call->rows;
    char line[1024] = "";
    const char *entry = json_text_at(info, "entry");
    json_int_t threads = json_integer_value(json_object_get(info, "threads"));
    text_append(line, sizeof line, "%s%s%s on %s", entry, entry[0] ? ": " : "", json_text_at(info, "backend"),
                json_text_at(info, "device"));
    if (!json_equal(json_object_get(info, "device"), json_object_get(info, "device_name")))
        text_append(line, sizeof line, " (%s)", json_text_at(info, "device_name"));
    text_append(line, sizeof line, ", %s, %d thread%s%s%s", json_text_at(info, "precision"), (int)threads,
                threads == 1 ? "" : "s", json_is_true(json_object_get(info, "optimized")) ? "" : ", unoptimised",
                json_is_true(json_object_get(info, "tuned")) ? ", as tuned" : "");
    for (size_t i = 0; i < json_array_size(passes); i++)
        text_append(line, sizeof line, "%s%s", i ? ", " : "; rewrites: ", json_string_value(json_array_get(passes, i)));
    table_row(rows, "%s", line);
    const char *reason = json_text_at(info, "miss_reason");
    table_row(rows, "%s",
              table_text(rows, "opened in %.1f ms (cache %s%s%s, isolation %s), after %.1f ms to load the runtime",
                         json_number_value(json_object_get(info, "open_ms")), json_text_at(info, "cache"),
                         reason[0] ? ": " : "", reason, json_text_at(info, "isolation"),
                         json_number_value(json_object_get(info, "runtime_load_ms"))));
    table_row(rows, "check: %s (%s)", json_text_at(info, "check"), json_text_at(info, "check_detail"));
}

uint64_t seconds_to_ms(double seconds) {
    return isnan(seconds) ? 0 : (uint64_t)ceil(fmin(seconds, 1e12) * 1000);
}

rabbet_open_options invocation_open_options(invocation *call) {
    const flags *options = &call->options;
    call->lora_scale = (float)options->lora_scale;
    return (rabbet_open_options){
        .struct_size = sizeof(rabbet_open_options),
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
        .retry_compile = options->retry_compile,
        .no_rewrite = options->no_rewrite,
        .no_check = options->no_check,
        .last_token = options->last_token,

        .prewarm = options->prewarm,
        .sandbox = options->sandbox,
        .compile_timeout_ms = seconds_to_ms(options->compile_timeout),
        .compile_memory_bytes = options->compile_memory,
        .compile_output_bytes = options->compile_output,
        .adapters = &call->adapter,
        .adapter_count = options->lora != NULL,
        .adapter_slots = options->lora_slots,
        .adapter_map = options->lora_map,
        .merge_adapter = options->merge_lora,
        .adapter_scale = isnan(options->lora_scale) ? NULL : &call->lora_scale,
        .profile = call->profiles,
        .watch = options->watch.items,
        .watch_count = options->watch.count,
    };
}

rabbet_status invocation_open_model(invocation *call, bool require_cache, rabbet_error *error) {
    const flags *options = &call->options;
    rabbet_source source = {.struct_size = sizeof source, .path = options->operands.items[0]};
    rabbet_open_options settings = invocation_open_options(call);
    settings.require_cache = require_cache;
    uint64_t start_ns = clock_ns();
    TRY(invocation_create_context(call, error));
    TRY(invocation_open_adapter(call, options->lora, error));
    if (isatty(STDERR_FILENO))
        TRY(open_with_progress(call, &source, &settings, error));
    else
        TRY(rabbet_model_open_source(call->context, &source, &settings, &call->model, error));
    return report_add(call, model_info_to_json(rabbet_model_get_info(call->model), clock_ns() - start_ns), error);
}

rabbet_status invocation_open(invocation *call, bool require_cache, rabbet_error *error) {
    TRY(invocation_open_model(call, require_cache, error));
    TRY(rabbet_session_create(call->model, &call->session, error));
    TRY(invocation_apply_adapter(call, error));
    show_open(call);
    return RABBET_OK;
}

const signature *invocation_ports(const invocation *call) {
    return call->model->ports;
}

void invocation_release(invocation *call) {
    rabbet_generator_release(call->generator);
    rabbet_tokenizer_release(call->tokenizer);
    rabbet_session_release(call->session);
    for (size_t i = 0; call->inputs && i < rabbet_model_input_count(call->model); i++)
        rabbet_tensor_release(call->inputs[i]);

    rabbet_model_release(call->model);
    rabbet_adapter_release(call->adapter);
    rabbet_context_release(call->context);
    json_decref(call->report);
    json_decref(call->events.trace);
    json_decref(call->events.operators);
    arena_free(&call->rows.memory);
    arena_free(&call->options.memory);
}

rabbet_status report_add(invocation *call, json_t *fields, rabbet_error *error) {
    if (!call->report)
        call->report = json_object();
    return json_object_update_new(call->report, fields) == 0 ? RABBET_OK : fail_memory(error);
}

json_t *json_described(const char *name, rabbet_dtype dtype, size_t rank, const int64_t *shape,
                       const char *const *symbols) {
    json_t *sizes = rank == RABBET_UNKNOWN_RANK ? json_null() : json_array();
    for (size_t axis = 0; rank != RABBET_UNKNOWN_RANK && axis < rank; axis++)
        sizes = json_push(sizes, shape[axis] == RABBET_DYNAMIC && symbols && symbols[axis] ? json_string(symbols[axis])
                                                                                           : json_integer(shape[axis]));
    return json_pack("{s:s, s:s, s:o}", "name", name, "dtype", rabbet_dtype_name(dtype), "shape", sizes);
}

invocation invocation_like(const invocation *call) {
    invocation copy = {.options = call->options};
    copy.options.memory = (arena){0};
    return copy;
}
