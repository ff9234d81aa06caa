/* Logs, events and progress. */
#include "base/observer.h"

#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const stage_names[] = {
    [RABBET_STAGE_QUEUED] = "queued",     [RABBET_STAGE_RUNTIME] = "runtime", [RABBET_STAGE_HASH] = "hash",
    [RABBET_STAGE_LOOKUP] = "lookup",     [RABBET_STAGE_WAIT] = "wait",       [RABBET_STAGE_READ] = "read",
    [RABBET_STAGE_REWRITE] = "rewrite",   [RABBET_STAGE_COMPILE] = "compile", [RABBET_STAGE_CHECK] = "check",
    [RABBET_STAGE_STORE] = "store",       [RABBET_STAGE_LOAD] = "load",       [RABBET_STAGE_PREWARM] = "prewarm",
    [RABBET_STAGE_RUN] = "run",           [RABBET_STAGE_DONE] = "done",       [RABBET_STAGE_CONVERT] = "convert",
    [RABBET_STAGE_OPERATOR] = "operator", [RABBET_STAGE_TENSOR] = "tensor",
};

const char *rabbet_stage_name(rabbet_stage stage) {
    return (size_t)stage < COUNT_OF(stage_names) ? stage_names[stage] : "unknown";
}

void observer_log(const observer *sink, rabbet_log_level level, const char *format, ...) {
    if (!sink->log || level > sink->log_level)
        return;
    char message[2 * sizeof(rabbet_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sink->log(sink->user, level, message);
}

void observer_event(const observer *sink, rabbet_stage stage, uint64_t model_id, uint64_t start_ns,
                    const char *detail) {
    if (!sink->event)
        return;
    rabbet_event event = {
        .struct_size = sizeof event,
        .stage = stage,
        .model_id = model_id,
        .start_ns = start_ns,
        .duration_ns = clock_ns() - start_ns,
        .detail = detail,
    };
    sink->event(sink->user, &event);
}

void progress_begin(progress *work, rabbet_stage stage) {
    progress_end(work, "");
    work->stage = stage;
    work->stage_start_ns = clock_ns();
    if (work->announce)
        work->announce(work->announce_user, stage);
}

void progress_end(progress *work, const char *detail) {
    if (work->stage_start_ns)
        observer_event(work->sink, work->stage, work->model_id, work->stage_start_ns, detail);
    work->stage_start_ns = 0;
}

rabbet_status progress_check(const progress *work, rabbet_error *error) {
    return work->cancelled ? fail(error, RABBET_CANCELLED, "the open was cancelled") : RABBET_OK;
}

/* A message may quote a model's names, so it must not bring control characters to a terminal. */
void rabbet_log_to_stderr(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    flockfile(stderr);
    fputs(level == RABBET_LOG_ERROR     ? "rabbet: error: "
          : level == RABBET_LOG_WARNING ? "rabbet: warning: "
                                        : "rabbet: ",
          stderr);
    for (const unsigned char *at = (const unsigned char *)message; *at;) {
        size_t size = text_character_size((const char *)at);
        if (!size || *at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
            fprintf(stderr, "\\x%02x", *at++);
        else
            at += fwrite(at, 1, size, stderr) ? size : 1;
    }
    fputc('\n', stderr);
    funlockfile(stderr);
}
