/* The worker's side: load the runtime, enter the sandbox, do one task. It frees nothing, as it is about to end. */
#include "compile/worker.h"

#include "base/error.h"
#include "compile/recipe.h"
#include "platform/process.h"
#include "platform/sandbox.h"

#include <stdio.h>
#include <string.h>

/* Vendors log from their own threads. Takes `message`. */
static void tell_parent(json_t *message) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    worker_send(CHILD_CHANNEL, false, message);
    pthread_mutex_unlock(&lock);
    json_decref(message);
}

static void forward_log(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    tell_parent(json_pack("{s:o, s:i}", "log", json_readable(message), "level", level));
}

static void forward_stage(void *user, rabbet_stage stage) {
    (void)user;
    tell_parent(json_pack("{s:i}", "stage", stage));
}

typedef struct worker {
    json_t *order;
    json_t *task;
    arena memory;
    observer sink;
    registry backends;
    backend *vendor;
} worker;

static rabbet_status start_backend(worker *self, rabbet_error *error) {
    const json_t *described = json_object_get(self->order, "backend");
    const char *plugin = json_path_value(json_object_get(described, "plugin"), &self->memory);
    rabbet_option runtime = {json_text_at(described, "name"),
                             json_path_value(json_object_get(described, "runtime"), &self->memory)};
    rabbet_context_options options = {
        .log_level = self->sink.log_level,
        .log = forward_log,
        .runtimes = &runtime,
        .runtime_count = runtime.value != NULL,
        .backend_paths = &plugin,
        .backend_path_count = plugin != NULL,
    };
    TRY(registry_create(&self->backends, &options, error));
    TRY(registry_find(&self->backends, runtime.key, &self->vendor, error));
    TRY(backend_start(self->vendor, error));

    json_t *recipe = json_object_get(self->task, "recipe");
    if (!json_equal(json_object_get(recipe, "build"), json_readable(self->vendor->identity->build)))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "%s was replaced on disk after the application loaded it",
                    runtime.key);
    rabbet_backend_request request;
    TRY(recipe_to_request(recipe, &(entry_list){.items = &(signature){0}, .count = 1}, &self->memory, &request, error));
    return self->vendor->table.prepare ? self->vendor->table.prepare(self->vendor->runtime, &request, error)
                                       : RABBET_OK;
}

static rabbet_status confine(worker *self, rabbet_error *error) {
    const json_t *granted = json_object_get(self->order, "readable");
    const char **readable = arena_array(&self->memory, json_array_size(granted), sizeof *readable);
    if (!readable)
        return fail_memory(error);
    sandbox_policy policy = {
        .readable = readable,
        .writable = task_get_paths(self->task, &self->memory).artefact_dir,
        .memory_bytes = (uint64_t)json_integer_value(json_object_get(self->order, "memory_bytes")),
        .file_bytes = (uint64_t)json_integer_value(json_object_get(self->order, "output_bytes")),
    };
    for (size_t i = 0; i < json_array_size(granted); i++)
        readable[policy.readable_count++] = json_path_value(json_array_get(granted, i), &self->memory);
    if (self->vendor && self->vendor->table.library_name)
        policy.library = self->vendor->library_path.text;

    sandbox_outcome outcome;
    if (sandbox_enter(&policy, &outcome, error) != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker cannot enter its sandbox");
    static const char *const names[2][2] = {{"process", "seccomp"}, {"landlock", "full"}};
    tell_parent(json_pack("{s:s}", "isolation", names[outcome.files][outcome.system_calls]));
    if (json_is_true(json_object_get(self->order, "full_sandbox")) && !(outcome.files && outcome.system_calls))
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the full sandbox was demanded, but %s is not available",
                    outcome.files ? "seccomp" : "Landlock");
    return RABBET_OK;
}

static rabbet_status serve(worker *self, json_t **out_result, rabbet_error *error) {
    const char *version = json_text_at(self->order, "version");
    if (strcmp(version, RABBET_VERSION) != 0)
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the worker is version %s, but the library is %s", RABBET_VERSION,
                    version);
    self->task = json_object_get(self->order, "task");
    self->sink =
        (observer){.log_level = (rabbet_log_level)json_integer_value(json_object_get(self->order, "log_level")),
                   .log = forward_log};
    mapping source;
    TRY(file_map(CHILD_FILE, "the model", &source, error));
    if (json_object_get(self->task, "recipe"))
        TRY(start_backend(self, error));
    TRY(confine(self, error));
    progress work = {.sink = &self->sink, .announce = forward_stage};
    return task_perform(self->task, source, self->vendor, &work, out_result, error);
}

int worker_serve(void) {
    static worker self;
    process_become_child();
    FILE *channel = fdopen(CHILD_CHANNEL, "r");
    self.order = channel ? json_loadf(channel, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    if (!self.order) {
        fputs("rabbet-worker is started by the rabbet library, not by hand\n", stderr);
        return 2;
    }
    rabbet_error error = {0};
    json_t *result = NULL;
    rabbet_status status = serve(&self, &result, &error);
    error.message[sizeof error.message - 1] = '\0';
    tell_parent(json_pack("{s:s, s:o, s:o*}", "status", rabbet_status_name(status), "message",
                          json_readable(status == RABBET_OK ? "" : error.message), "result", result));
    return 0;
}
