/* The parent's side of a trial. */
#include "adapter/adapter.h"
#include "analysis/trial/trial.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /** An open may compile with each backend, optimised and not. */
    COMPILES_IN_AN_OPEN = 4
};

bool status_is_finding(rabbet_status status) {
    return status == RABBET_COMPILE_CRASHED || status == RABBET_TIMED_OUT || status == RABBET_LIMIT_EXCEEDED;
}

void trial_end(trial *run) {
    if (run->is_running)
        process_finish(&run->child);
    json_decref(run->info);
    json_decref(run->optional_inputs);
    json_decref(run->state_outputs);
    arena_free(&run->memory);
    *run = (trial){0};
}

typedef struct waiting {
    trial *run;
    const char *activity;
    uint64_t start_ms;
    uint64_t limit_ms;
    bool output_ended;
} waiting;

static bool take_output(trial *run) {
    char text[sizeof run->printed];
    ssize_t count = recv(run->child.output, text, sizeof text - 1, MSG_DONTWAIT);
    if (count > 0) {
        text[count] = '\0';
        memcpy(run->printed, text, (size_t)count + 1);
    }
    return count > 0;
}

static rabbet_status explain_end(const waiting *wait, bool hung, rabbet_error *error) {
    trial *run = wait->run;
    take_output(run);
    int wait_status = process_finish(&run->child);
    run->is_running = false;
    if (hung)
        return fail(error, RABBET_TIMED_OUT, "it was still %s after %g s", wait->activity,
                    (double)wait->limit_ms / 1000);
    char how[sizeof run->printed + 64] = "";
    if (wait_status >= 0 && WIFSIGNALED(wait_status))
        text_append(how, sizeof how, " (signal %d, %s)", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
    if (run->printed[0])
        text_append(how, sizeof how, "; it printed: %s", run->printed);
    return fail(error, RABBET_COMPILE_CRASHED, "it crashed while %s%s", wait->activity, how);
}

static rabbet_status read_exactly(void *user, void *bytes, size_t size, rabbet_error *error) {
    waiting *wait = user;
    const child_process *child = &wait->run->child;
    for (size_t done = 0; done < size;) {
        struct pollfd sources[] = {{.fd = child->channel, .events = POLLIN},
                                   {.fd = wait->output_ended ? -1 : child->output, .events = POLLIN}};
        uint64_t elapsed_ms = clock_ns() / NS_PER_MS - wait->start_ms;
        if (elapsed_ms > wait->limit_ms)
            return explain_end(wait, true, error);
        bool had_ended = process_has_ended(child);
        if (poll(sources, COUNT_OF(sources), (int)size_min(wait->limit_ms - elapsed_ms, 1000) + 1) == 0 && had_ended)
            return explain_end(wait, false, error);
        wait->output_ended |= sources[1].revents && !take_output(wait->run);
        ssize_t count = recv(child->channel, (char *)bytes + done, size - done, MSG_DONTWAIT);
        if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN))
            return explain_end(wait, false, error);
        done += count > 0 ? (size_t)count : 0;
    }
    return RABBET_OK;
}

/* Logs come first, as messages of their own. */
static rabbet_status await_reply(waiting wait, json_t **out_reply, tensor_set *tensors, rabbet_error *error) {
    wait.start_ms = clock_ns() / NS_PER_MS;
    for (;;) {
        TRY(frame_receive(read_exactly, &wait, out_reply, tensors, error));
        if (!json_object_get(*out_reply, "log"))
            break;
        if (wait.run->sink)
            observer_log(wait.run->sink, (rabbet_log_level)json_integer_value(json_object_get(*out_reply, "level")),
                         "%s", json_text_at(*out_reply, "log"));
        json_decref(*out_reply);
        *out_reply = NULL;
    }
    rabbet_status status = status_from_name(json_text_at(*out_reply, "status"), RABBET_RUN_FAILED);
    return status == RABBET_OK ? status : fail(error, status, "%s", json_text_at(*out_reply, "message"));
}

/* If the process has gone, waiting for its reply tells how. */
static rabbet_status send_request(const trial *run, json_t *request, const rabbet_named_tensor *tensors, size_t count,
                                  rabbet_error *error) {
    if (!run->is_running)
        return fail(error, RABBET_COMPILE_CRASHED, "it has crashed or hung before");
    return frame_send(run->child.channel, request, tensors, count) || errno != ENOMEM ? RABBET_OK : fail_memory(error);
}

/* It stands in for the application, so it gets the application's environment. */
static rabbet_status spawn(trial *run, const trial_plan *plan, path_buffer *out_worker, rabbet_error *error) {
    const model_source *source = &plan->task->source;
    size_t count = 0;
    while (environ && environ[count])
        count++;
    char **environment = arena_array(&run->memory, count + 2, sizeof *environment);
    if (!environment)
        return fail_memory(error);
    environment[0] = TRIAL_VARIABLE "=1";
    for (size_t i = 0; i < count; i++)
        environment[i + 1] = environ[i];
    TRY(worker_find(plan->task->context->worker_path, out_worker, error));
    mapping bytes = plan->model.bytes ? plan->model : source->bytes;
    int copy = -1;
    if (bytes.bytes || source->file < 0)
        TRY(file_from_bytes(bytes.bytes, bytes.size, &copy, error));
    rabbet_status status =
        process_spawn(out_worker->text, environment, copy >= 0 ? copy : source->file, &run->child, error);
    file_close(&copy);
    run->is_running = status == RABBET_OK;
    return status;
}

static rabbet_status send_with_adapter(trial *run, json_t *request, const rabbet_adapter *adapter,
                                       rabbet_error *error) {
    rabbet_adapter *loaded;
    TRY(adapter_load(adapter, &loaded, error));
    mapping file = loaded->bytes;
    rabbet_tensor bytes = {
        .dtype = RABBET_UINT8, .data = (void *)file.bytes, .rank = 1, .shape = &(int64_t){(int64_t)file.size}};
    rabbet_status status = send_request(run, request, &(rabbet_named_tensor){"adapter", &bytes}, 1, error);
    rabbet_adapter_release(loaded);
    return status;
}

rabbet_status trial_start(trial *run, const trial_plan *plan, rabbet_error *error) {
    const opening *task = plan->task;
    path_buffer worker;
    trial_end(run);
    run->run_timeout_ms = plan->run_timeout_ms;
    run->sink = json_is_true(json_object_get(plan->settings, "quiet")) ? NULL : task->work.sink;
    if (spawn(run, plan, &worker, error) != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker is not available");
    json_auto_t *request = json_copy(plan->settings);
    bool by_path = json_is_true(json_object_get(request, "by_path")) && !plan->model.bytes;
    if (json_object_update_new(request,
                               json_pack("{s:o, s:b}", "worker", json_path(worker.text), "by_path", by_path)) != 0)
        return fail_memory(error);
    TRY(json_is_object(json_object_get(request, "adapter"))
            ? send_with_adapter(run, request, task->adapters.adapters[0], error)
            : send_request(run, request, NULL, 0, error));
    json_auto_t *reply = NULL;
    tensor_set_auto none = {0};
    uint64_t limit_ms =
        size_min(task->environment.worker.timeout_ms, UINT32_MAX) * COMPILES_IN_AN_OPEN + run->run_timeout_ms;
    TRY(await_reply((waiting){.run = run, .activity = "opening", .limit_ms = limit_ms}, &reply, &none, error));
    run->info = json_incref(json_object_get(reply, "info"));
    run->optional_inputs = json_incref(json_object_get(reply, "optional_inputs"));
    run->state_outputs = json_incref(json_object_get(reply, "state_outputs"));
    return signature_from_json(json_object_get(reply, "ports"), &run->memory, &run->ports, error);
}

static rabbet_status ask(trial *run, json_t *request, const tensor_set *inputs, tensor_set *outputs, double *out_ms,
                         rabbet_error *error) {
    json_auto_t *reply = NULL;
    tensor_set_clear(outputs);
    TRY(send_request(run, request, inputs->items, inputs->count, error));
    TRY(await_reply((waiting){.run = run, .activity = "running", .limit_ms = run->run_timeout_ms}, &reply, outputs,
                    error));
    if (out_ms)
        *out_ms = json_number_value(json_object_get(reply, "ms"));
    return RABBET_OK;
}

rabbet_status trial_run(trial *run, const tensor_set *inputs, tensor_set *outputs, double *out_ms,
                        rabbet_error *error) {
    json_auto_t *request = json_object();
    return ask(run, request, inputs, outputs, out_ms, error);
}

rabbet_status trial_time(trial *run, double least_ms, double *out_ms, rabbet_error *error) {
    json_auto_t *request = json_pack("{s:f}", "time_ms", least_ms);
    tensor_set_auto none = {0};
    return ask(run, request, &(tensor_set){0}, &none, out_ms, error);
}
