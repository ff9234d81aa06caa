/* The worker's side: load the runtime, enter the sandbox, do one task. It frees nothing, as it is about to end. */
#include "compile/worker.h"

#include "backends/devices.h"
#include "backends/extensions.h"
#include "backends/locate.h"
#include "base/error.h"
#include "base/source_digest.h"
#include "base/text.h"
#include "compile/channel.h"
#include "compile/recipe.h"
#include "platform/sandbox.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void forward_stage(void *user, rabbet_stage stage) {
    (void)user;
    channel_notify(json_pack("{s:i}", "stage", stage));
}

typedef struct worker {
    child_channel link;
    json_t *order;
    json_t *task;
    /** NULL for a listing. */
    json_t *recipe;
    arena memory;
    observer sink;
    registry backends;
    backend *vendor;
    tensor_set inputs;
} worker;

static rabbet_status start_backend(worker *self, rabbet_error *error) {
    const json_t *described = json_object_get(self->order, "backend");
    const char *plugin = json_path_value(json_object_get(described, "plugin"), &self->memory);
    rabbet_option runtime = {json_text_at(described, "name"),
                             json_path_value(json_object_get(described, "runtime"), &self->memory)};
    rabbet_context_options options = {
        .log_level = self->sink.log_level,
        .log = channel_log,
        .runtimes = &runtime,
        .runtime_count = runtime.value != NULL,
        .backend_paths = &plugin,
        .backend_path_count = plugin != NULL,
    };
    TRY(registry_create(&self->backends, &options, error));
    TRY(registry_find(&self->backends, runtime.key, &self->vendor, error));
    TRY(backend_start(self->vendor, error));

    if (!json_equal(json_object_get(self->recipe, "build"), json_readable(self->vendor->identity->build)))
        return fail(error, RABBET_BACKEND_UNAVAILABLE, "%s was replaced on disk after the application loaded it",
                    runtime.key);
    return RABBET_OK;
}

static rabbet_status prepare_backend(worker *self, rabbet_error *error) {
    if (!self->vendor || !self->vendor->table.prepare)
        return RABBET_OK;
    rabbet_backend_request request;
    const entry_list no_ports = {.items = &(signature){0}, .count = 1};
    TRY(recipe_to_request(self->recipe, &no_ports, &self->memory, &request, error));
    return self->vendor->table.prepare(self->vendor->runtime, &request, error);
}

/* A vendor's own name for a processor may stand for a plugin, which needs what a driver does. */
static bool needs_drivers(const worker *self) {
    if (!self->recipe || capabilities_of(&self->vendor->table).compiles_without_drivers)
        return false;
    return strcmp(json_text_at(self->recipe, "device_kind"), "cpu") != 0 ||
           !text_in_list(json_text_at(self->recipe, "device"), self->vendor->identity->devices);
}

static rabbet_status find_device_again(worker *self, rabbet_error *error) {
    const char *name = json_text_at(self->recipe, "device");
    rabbet_backend_device device;
    if (backend_find_device(self->vendor, name, &device, error) != RABBET_OK)
        return fail_within(error, RABBET_BACKEND_UNAVAILABLE,
                           "the sandboxed worker cannot reach the device; turn the sandbox off to compile without it");
    if (!json_equal(json_object_get(self->recipe, "device_build"), json_readable(device.build)))
        return fail(error, RABBET_BACKEND_UNAVAILABLE,
                    "the worker finds other hardware or another driver behind '%s' than the application did", name);
    return RABBET_OK;
}

/* A wheel's libraries load those of other wheels, and those that it bundles in a folder named after its own. */
static bool add_wheel_folders(path_list *readable, const char *library, arena *memory) {
    path_buffer folder;
    path_buffer bundled;
    if (path_resolve(&folder, library, NULL) != RABBET_OK)
        return true;
    path_to_parent(&folder);
    if (path_format(&bundled, NULL, "%s.libs", folder.text) == RABBET_OK && access(bundled.text, R_OK) == 0 &&
        !path_list_add(readable, memory, bundled.text))
        return false;
    return !path_to_packages(&folder) || path_list_add(readable, memory, folder.text);
}

static rabbet_status make_policy(worker *self, sandbox_policy *policy, rabbet_error *error) {
    arena *memory = &self->memory;
    bool drivers = needs_drivers(self);
    path_list readable = {0};
    path_list libraries = {0};
    bool complete = !drivers || worker_inherited_paths(memory, &libraries);
    if (self->vendor && self->vendor->table.library_name)
        complete &= path_list_add(&libraries, memory, self->vendor->library_path.text);
    const json_t *granted = json_object_get(self->order, "readable");
    for (size_t i = 0; i < json_array_size(granted); i++)
        complete &= path_list_add(&readable, memory, json_path_value(json_array_get(granted, i), memory));
    for (size_t i = 0; drivers && i < libraries.count; i++)
        complete &= add_wheel_folders(&readable, libraries.items[i], memory);
    *policy = (sandbox_policy){
        .drivers = drivers,
        .readable = readable.items,
        .readable_count = readable.count,
        .libraries = libraries.items,
        .library_count = libraries.count,
        .writable = task_get_paths(self->task, memory).artefact_dir,
        .memory_bytes = (uint64_t)json_integer_value(json_object_get(self->order, "memory_bytes")),
        .file_bytes = (uint64_t)json_integer_value(json_object_get(self->order, "output_bytes")),
    };
    return complete ? RABBET_OK : fail_memory(error);
}

static rabbet_status enter_sandbox(worker *self, const sandbox_policy *policy, sandbox_outcome *outcome,
                                   rabbet_error *error) {
    if (!policy->drivers)
        TRY(prepare_backend(self, error));
    if (sandbox_restrict_files(policy, outcome, error) != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker cannot enter its sandbox");
    if (policy->drivers) {
        TRY(find_device_again(self, error));
        TRY(prepare_backend(self, error));
    }
    if (sandbox_restrict_calls(policy, outcome, error) != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker cannot enter its sandbox");
    return RABBET_OK;
}

static rabbet_status confine(worker *self, rabbet_error *error) {
    static const char *const levels[2][2][2] = {{{"process", "seccomp"}, {"landlock", "full"}},
                                                {{"process", "device-seccomp"}, {"device-landlock", "device"}}};
    bool full_demanded = json_is_true(json_object_get(self->order, "full_sandbox"));
    sandbox_policy policy;
    sandbox_outcome outcome = {0};
    TRY(make_policy(self, &policy, error));
    if (full_demanded && policy.drivers)
        return fail(error, RABBET_WORKER_UNAVAILABLE,
                    "the full sandbox was demanded, but compiling for '%s' needs a driver, which it shuts out",
                    json_text_at(self->recipe, "device"));
    TRY(enter_sandbox(self, &policy, &outcome, error));
    channel_notify(json_pack("{s:s}", "isolation", levels[policy.drivers][outcome.files][outcome.system_calls]));
    if (full_demanded && !(outcome.files && outcome.system_calls))
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the full sandbox was demanded, but %s is not available",
                    outcome.files ? "seccomp" : "Landlock");
    return RABBET_OK;
}

void worker_announce_reference(bool is_reference) {
    channel_notify(json_pack("{s:b}", "runs_reference", is_reference));
}

static rabbet_status serve(worker *self, worker_check *check, json_t **out_result, rabbet_error *error) {
    const char *version = json_text_at(self->order, "version");
    if (strcmp(version, RABBET_VERSION) != 0)
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the worker is version %s, but the library is %s", RABBET_VERSION,
                    version);
    /* What it compiled would be stored under a key that stands for the library's code. */
    if (strcmp(json_text_at(self->order, "source"), source_digest) != 0)
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the worker and the library were built from different source");
    self->task = json_object_get(self->order, "task");
    self->sink =
        (observer){.log_level = (rabbet_log_level)json_integer_value(json_object_get(self->order, "log_level")),
                   .log = channel_log};
    mapping source;
    TRY(file_map(CHILD_FILE, "the model", &source, error));
    self->recipe = json_object_get(self->task, "recipe");
    if (self->recipe)
        TRY(start_backend(self, error));
    TRY(confine(self, error));
    progress work = {.sink = &self->sink, .announce = forward_stage};
    task_run run = {.task = self->task, .source = source, .vendor = self->vendor, .work = &work};
    TRY(task_perform(&run, out_result, error));
    if (!self->recipe || json_object_get(*out_result, "check"))
        return RABBET_OK;
    channel_notify(json_pack("{s:O}", "compiled", *out_result));
    check_outcome found = check(&run, *out_result, &self->inputs);
    return facts_set_check(*out_result, found.outcome, found.detail, error);
}

int worker_serve(worker_check *check) {
    static worker self;
    channel_become_child(&self.link);
    if (channel_receive(&self.link, &self.order, &self.inputs, NULL) != RABBET_OK) {
        fputs("rabbet-worker is started by the rabbet library, not by hand\n", stderr);
        return 2;
    }
    rabbet_error error = {0};
    json_t *result = NULL;
    rabbet_status status = serve(&self, check, &result, &error);
    error.message[sizeof error.message - 1] = '\0';
    channel_reply(status, &error, json_pack("{s:o*}", "result", result), NULL, 0);
    return 0;
}
