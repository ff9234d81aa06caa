/* ONNX Runtime's profiler, which writes a Chrome trace for each run. */
#include "backends/extensions.h"
#include "backends/onnxruntime/onnxruntime.h"
#include "base/error.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"
#include "platform/file.h"
#include "platform/folder.h"

#include <string.h>
#include <unistd.h>

rabbet_status ort_start_profile(const ortc_api *api, OrtRunOptions *options, scratch_folder *out_folder,
                                rabbet_error *error) {
    path_buffer prefix;
    if (!api->RunOptionsEnableProfiling)
        return fail(error, RABBET_UNSUPPORTED, "a profile needs ONNX Runtime 1.%d or later", ORTC_PROFILE_API_VERSION);
    TRY(scratch_make(out_folder, error));
    TRY(path_format(&prefix, error, "%s/run", out_folder->path));
    return ort_check(api, api->RunOptionsEnableProfiling(options, prefix.text), RABBET_UNSUPPORTED, error);
}

static uint64_t nanoseconds_at(const json_t *event, const char *key) {
    json_int_t microseconds = json_integer_value(json_object_get(event, key));
    return microseconds > 0 ? (uint64_t)microseconds * 1000 : 0;
}

static rabbet_status report_events(const json_t *events, profile_sink *sink, arena *memory, rabbet_error *error) {
    static const char suffix[] = "_kernel_time";
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        const json_t *facts = json_object_get(event, "args");
        const char *name = json_text_at(event, "name");
        const char *provider = json_text_at(facts, "provider");
        if (!text_ends_with(name, suffix))
            continue;
        name = arena_format(memory, "%.*s", (int)(strlen(name) - strlen(suffix)), name);
        if (!name)
            return fail_memory(error);
        sink->operator_ran(sink,
                           &(operator_report){.name = name,
                                              .type = json_text_at(facts, "op_name"),
                                              .device = strcmp(provider, ORT_CPU_PROVIDER) == 0 ? "cpu" : provider,
                                              .has_offset = true,
                                              .offset_ns = nanoseconds_at(event, "ts"),
                                              .duration_ns = nanoseconds_at(event, "dur")});
    }
    return RABBET_OK;
}

/* It quotes the model's names as they are, which need not be UTF-8. */
static rabbet_status read_events(const char *path, arena *memory, json_t **out_events, rabbet_error *error) {
    mapping file;
    TRY(file_map_path(path, &file, error));
    char *text = arena_array(memory, file.size + 1, 1);
    if (text && file.size)
        memcpy(text, file.bytes, file.size);
    file_unmap(&file);
    json_auto_t *readable = text ? json_readable(text) : NULL;
    if (!readable)
        return fail_memory(error);
    return json_malformed_as(json_read(json_string_value(readable), json_string_length(readable), 0, out_events, error),
                             RABBET_RUN_FAILED);
}

/* Runs that failed have left files too. The names end in the time, so the last is this run's. */
static rabbet_status report_last(const char *folder, profile_sink *sink, arena *memory, rabbet_error *error) {
    const char **names;
    size_t count;
    json_auto_t *events = NULL;
    TRY(folder_list(folder, SIZE_MAX, memory, &names, &count, error));
    rabbet_status status = count ? RABBET_OK : fail(error, RABBET_RUN_FAILED, "there is no file");
    for (size_t i = 0; i < count; i++) {
        path_buffer path;
        TRY(path_format(&path, error, "%s/%s", folder, names[i]));
        if (i == count - 1)
            status = read_events(path.text, memory, &events, error);
        unlink(path.text);
    }
    return status == RABBET_OK ? report_events(events, sink, memory, error)
                               : fail_within(error, status, "ONNX Runtime's profile cannot be read");
}

rabbet_status ort_report_profile(const char *folder, profile_sink *sink, rabbet_error *error) {
    arena memory = {0};
    rabbet_status status = report_last(folder, sink, &memory, error);
    arena_free(&memory);
    return status;
}
