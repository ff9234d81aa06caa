/* The parent's side: start a worker, follow it, hold it to its limits, and explain how it ended. */
#include "compile/worker.h"

#include "backends/source_files.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/source_digest.h"
#include "base/text.h"
#include "compile/channel.h"
#include "platform/library.h"
#include "platform/machine.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SIZE_CHECK_MS = 50,
    /** The check of a compile may take this long, and so many times as long as the compile did. */
    LEAST_CHECK_MS = 10000,
    CHECK_TIMES_COMPILE = 4
};

typedef struct conversation {
    const worker_settings *settings;
    const worker_order *order;
    progress *work;
    child_channel link;
    /** When the size of the output folder was last checked. */
    uint64_t checked_ms;
    /** A vendor that is refused memory may skip an optimisation and go on, and that result must not be cached. */
    bool ran_short;
    json_t *isolation;
    /** The facts of the finished compile, once the worker has begun its check. */
    json_t *compiled;
    /** The check is running the compiled model, and not the reference. */
    bool runs_compiled;
    json_t *reply;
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
    rabbet_status status = environment ? channel_spawn(&talk->link, path.text, environment, talk->order->source, error)
                                       : fail_memory(error);
    arena_free(&memory);
    return status;
}

static json_int_t as_limit(uint64_t value) {
    return (json_int_t)size_min(value, INT64_MAX / 2);
}

static rabbet_status send_order(conversation *talk, rabbet_error *error) {
    const backend *vendor = talk->order->vendor;
    const observer *sink = talk->work->sink;
    json_t *described =
        !vendor ? json_null()
                : json_pack("{s:s, s:o, s:o}", "name", vendor->table.name, "plugin", json_path(vendor->plugin_path),
                            "runtime", json_path(vendor->table.library_name ? vendor->library_path.text : NULL));
    json_t *order =
        json_pack("{s:s, s:s, s:O, s:o, s:O*, s:i, s:b, s:I, s:I}", "version", RABBET_VERSION, "source", source_digest,
                  "task", talk->order->task, "backend", described, "readable", talk->order->readable, "log_level",
                  sink->log && sink->log_level > RABBET_LOG_WARNING ? sink->log_level : RABBET_LOG_WARNING,
                  "full_sandbox", talk->settings->sandbox == RABBET_SANDBOX_FULL, "memory_bytes",
                  as_limit(talk->settings->memory_bytes), "output_bytes", as_limit(talk->settings->output_bytes));
    return channel_request(&talk->link, order, talk->order->inputs, talk->order->input_count,
                           talk->settings->timeout_ms, error);
}

static bool tells_of_no_memory(const char *text) {
    return strstr(text, "bad_alloc") || strcasestr(text, "failed to allocate") || strcasestr(text, "cannot allocate");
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

static rabbet_status check_while_waiting(void *user, rabbet_error *error) {
    conversation *talk = user;
    TRY(progress_check(talk->work, error));
    uint64_t now_ms = clock_ns() / NS_PER_MS;
    if (now_ms < talk->checked_ms + SIZE_CHECK_MS)
        return RABBET_OK;
    talk->checked_ms = now_ms;
    return check_output(talk, error);
}

static void begin_stage(conversation *talk, rabbet_stage stage) {
    progress_begin(talk->work, stage);
    snprintf(talk->link.activity, sizeof talk->link.activity, "in the %s stage", rabbet_stage_name(stage));
}

/* What a vendor says of inputs that were made up is not for the application's log. */
static void begin_check(conversation *talk, json_t *facts) {
    child_channel *link = &talk->link;
    uint64_t spent_ms = clock_ns() / NS_PER_MS - link->start_ms;
    talk->compiled = json_incref(facts);
    link->sink = NULL;
    link->limit_ms = size_min(link->limit_ms, spent_ms + LEAST_CHECK_MS + CHECK_TIMES_COMPILE * spent_ms);
}

/* A model may have taken over the worker, so a field counts only if it is well formed. */
static rabbet_status await_reply(conversation *talk, rabbet_error *error) {
    while (!talk->reply) {
        json_auto_t *message = NULL;
        TRY(channel_receive(&talk->link, &message, NULL, error));
        json_int_t stage = json_integer_value(json_object_get(message, "stage"));
        rabbet_stage current = talk->work->stage;
        if (stage >= RABBET_STAGE_READ && stage > current && stage <= RABBET_STAGE_CHECK)
            begin_stage(talk, (rabbet_stage)stage);
        talk->ran_short |= !talk->compiled && strstr(json_text_at(message, "log"), "bad_alloc") != NULL;
        if (!talk->compiled && json_is_object(json_object_get(message, "compiled")))
            begin_check(talk, json_object_get(message, "compiled"));
        if (json_object_get(message, "runs_reference"))
            talk->runs_compiled = json_is_false(json_object_get(message, "runs_reference"));
        if (!talk->isolation)
            talk->isolation = json_incref(json_object_get(message, "isolation"));
        if (json_object_get(message, "status"))
            talk->reply = json_incref(message);
    }
    return RABBET_OK;
}

static rabbet_status over_memory_limit(const conversation *talk, rabbet_error *error) {
    return fail(error, RABBET_LIMIT_EXCEEDED, "the worker ran out of memory in the %s stage; its limit is %.0f MiB%s",
                rabbet_stage_name(talk->work->stage), (double)talk->settings->memory_bytes / (1 << 20),
                inherited_limits());
}

/* Replaces the channel's account of a death, which is `status`, where the worker's limits or progress say more. */
static rabbet_status explain_death(const conversation *talk, rabbet_status status, rabbet_error *error) {
    if (talk->link.signal_number == SIGXFSZ)
        return over_output_limit(talk, error);
    if (tells_of_no_memory(talk->link.printed))
        return over_memory_limit(talk, error);
    /* Until it is confined it has not looked at the model, so the fault is not the model's. */
    return talk->isolation ? status
                           : fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker ended before it was ready");
}

static rabbet_status take_reply(const conversation *talk, json_t **out_result, rabbet_error *error) {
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

/* The artefacts were whole before the check began. Only a crash of the compiled model is held against them. */
static rabbet_status survive_check(conversation *talk, rabbet_status status, rabbet_error *error) {
    bool differs = talk->runs_compiled && status == RABBET_COMPILE_CRASHED && !tells_of_no_memory(talk->link.printed);
    char detail[sizeof error->message] = "";
    text_append(detail, sizeof detail, "%s: %s", differs ? "it crashes" : "the check did not end",
                status == RABBET_TIMED_OUT ? "it ran out of time" : error->message);
    if (!json_is_string(json_object_get(talk->compiled, "plain_form")))
        source_copy_remove(talk->order->output_dir);
    TRY(facts_set_check(talk->compiled, differs ? CHECK_DIFFERS : CHECK_UNCHECKED, detail, error));
    talk->reply = json_pack("{s:s, s:O}", "status", rabbet_status_name(RABBET_OK), "result", talk->compiled);
    return talk->reply ? RABBET_OK : fail_memory(error);
}

rabbet_status worker_run(const worker_settings *settings, const worker_order *order, progress *work,
                         json_t **out_result, rabbet_error *error) {
    *out_result = NULL;
    conversation talk = {.settings = settings, .order = order, .work = work, .checked_ms = clock_ns() / NS_PER_MS};
    talk.link =
        (child_channel){.subject = "the worker", .sink = work->sink, .check = check_while_waiting, .user = &talk};
    begin_stage(&talk, RABBET_STAGE_RUNTIME);
    rabbet_status status = start_worker(&talk, error);
    if (status == RABBET_OUT_OF_MEMORY)
        return status;
    if (status != RABBET_OK)
        return fail_within(error, RABBET_WORKER_UNAVAILABLE, "the worker is not available");
    status = send_order(&talk, error);
    if (status == RABBET_OK)
        status = await_reply(&talk, error);
    channel_close(&talk.link);
    if (talk.compiled && order->output_dir && status != RABBET_OK && status != RABBET_CANCELLED)
        status = survive_check(&talk, status, error);
    if (status == RABBET_OK)
        status = take_reply(&talk, out_result, error);
    else if (talk.link.has_died)
        status = explain_death(&talk, status, error);
    progress_end(work, "");
    json_decref(talk.isolation);
    json_decref(talk.compiled);
    json_decref(talk.reply);
    return status;
}
