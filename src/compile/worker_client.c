/* The parent's side: start a worker, follow it, hold it to its limits, and explain how it ended. */
#include "compile/worker.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/source_digest.h"
#include "base/text.h"
#include "platform/library.h"
#include "platform/machine.h"
#include "platform/process.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    READ_BYTES = 16384,
    SIZE_CHECK_MS = 50
};

typedef struct conversation {
    const worker_settings *settings;
    const worker_order *order;
    progress *work;
    child_process child;
    /** Received, and not yet a whole line. */
    char *pending;
    size_t pending_size;
    bool closed;
    /** A vendor that is refused memory may skip an optimisation and go on, which must not be cached as the real thing.
     */
    bool ran_short;
    json_t *isolation;
    json_t *reply;
    /** The signal that the worker said it was dying of, with 0 for an exit; or NULL. */
    json_t *last_signal;
    /** The end of what the worker printed: often the only word on a crash. */
    char printed[400];
} conversation;

rabbet_status worker_find(const char *named, path_buffer *out_path, rabbet_error *error) {
    if (!named)
        named = secure_getenv("RABBET_WORKER");
    if (named && named[0])
        return path_make_absolute(out_path, named, error);
    if (library_find_resource("rabbet-worker", out_path))
        return RABBET_OK;
    return fail(error, RABBET_NOT_FOUND,
                "rabbet/rabbet-worker is not beside the library; set RABBET_WORKER to its path");
}

static rabbet_status start_worker(conversation *talk, rabbet_error *error) {
    path_buffer path;
    TRY(worker_find(talk->settings->path, &path, error));
    arena memory = {0};
    char **environment = worker_environment(&memory);
    rabbet_status status = environment ? process_spawn(path.text, environment, talk->order->source, &talk->child, error)
                                       : fail_memory(error);
    arena_free(&memory);
    return status;
}

static json_int_t as_limit(uint64_t value) {
    return (json_int_t)size_min(value, INT64_MAX / 2);
}

static rabbet_status send_order(const conversation *talk, rabbet_error *error) {
    const backend *vendor = talk->order->vendor;
    const observer *sink = talk->work->sink;
    json_t *described =
        !vendor ? json_null()
                : json_pack("{s:s, s:o, s:o}", "name", vendor->table.name, "plugin", json_path(vendor->plugin_path),
                            "runtime", json_path(vendor->table.library_name ? vendor->library_path.text : NULL));
    json_auto_t *order =
        json_pack("{s:s, s:s, s:O, s:o, s:O*, s:i, s:b, s:I, s:I}", "version", RABBET_VERSION, "source", source_digest,
                  "task", talk->order->task, "backend", described, "readable", talk->order->readable, "log_level",
                  sink->log && sink->log_level > RABBET_LOG_WARNING ? sink->log_level : RABBET_LOG_WARNING,
                  "full_sandbox", talk->settings->sandbox == RABBET_SANDBOX_FULL, "memory_bytes",
                  as_limit(talk->settings->memory_bytes), "output_bytes", as_limit(talk->settings->output_bytes));
    /* If the worker has gone already, following it tells how. */
    if (!order || (!worker_send(talk->child.channel, true, order) && errno == ENOMEM))
        return fail_memory(error);
    return RABBET_OK;
}

static bool tells_of_no_memory(const char *text) {
    return strstr(text, "bad_alloc") || strcasestr(text, "failed to allocate") || strcasestr(text, "cannot allocate");
}

/* The worker may be in a model's power, so a message counts only as far as it is well formed. */
static void take_message(conversation *talk, json_t *message) {
    json_int_t stage = json_integer_value(json_object_get(message, "stage"));
    json_int_t level = json_integer_value(json_object_get(message, "level"));
    rabbet_stage current = talk->work->stage;
    if (stage >= RABBET_STAGE_READ && stage > current && stage <= RABBET_STAGE_CHECK)
        progress_begin(talk->work, (rabbet_stage)stage);
    if (json_object_get(message, "log") && level >= RABBET_LOG_ERROR && level <= RABBET_LOG_DEBUG)
        observer_log(talk->work->sink, (rabbet_log_level)level, "%s", json_text_at(message, "log"));
    talk->ran_short |= strstr(json_text_at(message, "log"), "bad_alloc") != NULL;
    if (!talk->isolation)
        talk->isolation = json_incref(json_object_get(message, "isolation"));
    if (!talk->last_signal)
        talk->last_signal = json_incref(json_object_get(message, "signal"));
    if (!talk->reply && json_object_get(message, "status"))
        talk->reply = json_incref(message);
}

static rabbet_status receive_messages(conversation *talk, rabbet_error *error) {
    if (talk->pending_size > LIMIT_RECORD_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the worker sent a message of more than %d bytes",
                    LIMIT_RECORD_BYTES);
    char *larger = realloc(talk->pending, talk->pending_size + READ_BYTES);
    if (!larger)
        return fail_memory(error);
    talk->pending = larger;
    char *fresh = larger + talk->pending_size;
    ssize_t count = recv(talk->child.channel, fresh, READ_BYTES, MSG_DONTWAIT);
    talk->closed = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
    char *end = fresh + (count > 0 ? count : 0);
    char *line = larger;
    for (char *newline; (newline = memchr(fresh, '\n', (size_t)(end - fresh))); line = fresh = newline + 1) {
        json_auto_t *message = NULL;
        if (json_read(line, (size_t)(newline - line), 0, &message, NULL) == RABBET_OUT_OF_MEMORY)
            return fail_memory(error);
        take_message(talk, message);
    }
    talk->pending_size = (size_t)(end - line);
    if (line != larger)
        memmove(larger, line, talk->pending_size);
    return RABBET_OK;
}

static bool receive_output(conversation *talk) {
    char text[sizeof talk->printed];
    ssize_t count = recv(talk->child.output, text, sizeof text - 1, MSG_DONTWAIT);
    if (count <= 0)
        return false;
    text[count] = '\0';
    observer_log(talk->work->sink, RABBET_LOG_INFO, "the worker printed: %s", text);
    size_t kept = size_min(strlen(talk->printed), sizeof text - 1 - (size_t)count);
    memmove(talk->printed, talk->printed + strlen(talk->printed) - kept, kept);
    memcpy(talk->printed + kept, text, (size_t)count + 1);
    return true;
}

static const char *inherited_limits(void) {
    return process_has_limits() ? ", unless the application's own (ulimit) is lower" : "";
}

static rabbet_status over_output_limit(const conversation *talk, rabbet_error *error) {
    return fail(error, RABBET_LIMIT_EXCEEDED, "the worker wrote too much in the %s stage; its limit is %.0f MiB%s",
                rabbet_stage_name(talk->work->stage), (double)talk->settings->output_bytes / (1 << 20),
                inherited_limits());
}

static rabbet_status check_output(const conversation *talk, rabbet_error *error) {
    const char *folder = talk->order->output_dir;
    uint64_t size = folder ? folder_size(folder, LIMIT_ARTEFACTS) : 0;
    if (size == UINT64_MAX)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the worker wrote more than %d files", LIMIT_ARTEFACTS);
    return size > talk->settings->output_bytes ? over_output_limit(talk, error) : RABBET_OK;
}

static rabbet_status follow(conversation *talk, rabbet_error *error) {
    uint64_t start_ms = clock_ns() / NS_PER_MS;
    uint64_t checked_ms = 0;
    struct pollfd sources[] = {{.fd = talk->child.channel, .events = POLLIN},
                               {.fd = talk->child.output, .events = POLLIN}};
    while (!talk->reply && !talk->closed) {
        uint64_t elapsed_ms = clock_ns() / NS_PER_MS - start_ms;
        TRY(progress_check(talk->work, error));
        if (elapsed_ms > talk->settings->timeout_ms)
            return fail(error, RABBET_TIMED_OUT, "the worker was still in the %s stage at its time limit of %g s",
                        rabbet_stage_name(talk->work->stage), (double)talk->settings->timeout_ms / 1000);
        if (elapsed_ms >= checked_ms + SIZE_CHECK_MS) {
            checked_ms = elapsed_ms;
            TRY(check_output(talk, error));
        }
        /* Asked first, so that silence afterwards means that all it sent has been read. */
        bool had_ended = process_has_ended(&talk->child);
        int ready = poll(sources, COUNT_OF(sources), PROGRESS_POLL_MS);
        talk->closed = had_ended && ready == 0;
        if (ready <= 0)
            continue;
        if (sources[1].revents && !receive_output(talk))
            sources[1].fd = -1;
        if (sources[0].revents)
            TRY(receive_messages(talk, error));
    }
    for (int i = 0; i < 64 && talk->closed && receive_output(talk); i++)
        continue;
    return RABBET_OK;
}

static rabbet_status over_memory_limit(const conversation *talk, rabbet_error *error) {
    return fail(error, RABBET_LIMIT_EXCEEDED, "the worker ran out of memory in the %s stage; its limit is %.0f MiB%s",
                rabbet_stage_name(talk->work->stage), (double)talk->settings->memory_bytes / (1 << 20),
                inherited_limits());
}

/* 0 if there was none, or if that is not known. */
static int ending_signal(const conversation *talk, int wait_status) {
    if (wait_status >= 0)
        return WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    json_int_t told = json_integer_value(talk->last_signal);
    return told > 0 && told < NSIG ? (int)told : 0;
}

static rabbet_status explain_silence(const conversation *talk, int wait_status, rabbet_error *error) {
    int signal_number = ending_signal(talk, wait_status);
    if (signal_number == SIGXFSZ)
        return over_output_limit(talk, error);
    if (tells_of_no_memory(talk->printed))
        return over_memory_limit(talk, error);
    char how[sizeof talk->printed + 64] = "";
    if (signal_number)
        text_append(how, sizeof how, " (signal %d, %s)", signal_number, strsignal(signal_number));
    else if (wait_status >= 0)
        text_append(how, sizeof how, " (exit code %d)", WEXITSTATUS(wait_status));
    if (talk->printed[0])
        text_append(how, sizeof how, "; it printed: %s", talk->printed);
    /* Until it is confined it has not looked at the model, so the fault is not the model's. */
    if (!talk->isolation)
        return fail(error, RABBET_WORKER_UNAVAILABLE, "the worker ended before it was ready%s", how);
    bool vanished = wait_status < 0 && !talk->last_signal;
    if (vanished || signal_number == SIGKILL || signal_number == SIGTERM || signal_number == SIGINT ||
        signal_number == SIGHUP)
        return fail(error, RABBET_SYSTEM_ERROR, "the worker was killed from outside in the %s stage%s",
                    rabbet_stage_name(talk->work->stage), how);
    return fail(error, RABBET_COMPILE_CRASHED, "the worker crashed in the %s stage%s",
                rabbet_stage_name(talk->work->stage), how);
}

static rabbet_status conclude(const conversation *talk, int wait_status, json_t **out_result, rabbet_error *error) {
    if (!talk->reply)
        return explain_silence(talk, wait_status, error);
    rabbet_status status = status_from_name(json_text_at(talk->reply, "status"), RABBET_COMPILE_FAILED);
    const char *message = json_text_at(talk->reply, "message");
    if (talk->ran_short || status == RABBET_OUT_OF_MEMORY || (status != RABBET_OK && tells_of_no_memory(message)))
        return over_memory_limit(talk, error);
    if (status != RABBET_OK)
        return fail(error, status, "%s", message);
    TRY(check_output(talk, error));
    json_t *result = json_object_get(talk->reply, "result");
    if (!json_is_string(talk->isolation) || !json_is_object(result))
        return fail(error, RABBET_COMPILE_FAILED, "the worker's reply is not complete");
    if (json_object_set(result, "isolation", talk->isolation) != 0)
        return fail_memory(error);
    *out_result = json_incref(result);
    return RABBET_OK;
}

rabbet_status worker_run(const worker_settings *settings, const worker_order *order, progress *work,
                         json_t **out_result, rabbet_error *error) {
    *out_result = NULL;
    conversation talk = {.settings = settings, .order = order, .work = work};
    progress_begin(work, RABBET_STAGE_RUNTIME);
    rabbet_status status = start_worker(&talk, error);
    if (status == RABBET_OUT_OF_MEMORY)
        return status;
    if (status != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker is not available");
    status = send_order(&talk, error);
    if (status == RABBET_OK)
        status = follow(&talk, error);
    int wait_status = process_finish(&talk.child);
    if (status == RABBET_OK)
        status = conclude(&talk, wait_status, out_result, error);
    progress_end(work, "");
    free(talk.pending);
    json_decref(talk.isolation);
    json_decref(talk.reply);
    json_decref(talk.last_signal);
    return status;
}

bool worker_send(int channel, bool from_parent, const json_t *message) {
    char *line = json_write(message, JSON_COMPACT);
    if (!line) {
        errno = ENOMEM;
        return false;
    }
    size_t size = strlen(line) + 1;
    line[size - 1] = '\n';
    size_t sent = 0;
    while (sent < size) {
        ssize_t count = from_parent ? send(channel, line + sent, size - sent, MSG_NOSIGNAL)
                                    : write(channel, line + sent, size - sent);
        if (count < 0 && errno != EINTR)
            break;
        sent += count > 0 ? (size_t)count : 0;
    }
    free(line);
    return sent == size;
}
