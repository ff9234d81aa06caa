/* Judging and remembering failed compiles. */
#include "compile/refusal.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/limits.h"
#include "platform/machine.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

enum {
    /** Not every passing trouble of the machine's can be recognised, so no refusal is believed for longer than this. */
    REFUSAL_SECONDS = 24 * 60 * 60
};

bool failure_is_refusal(rabbet_status status) {
    return status == RABBET_COMPILE_FAILED || status == RABBET_COMPILE_CRASHED || status == RABBET_UNSUPPORTED ||
           status == RABBET_LIMIT_EXCEEDED || status == RABBET_TIMED_OUT || status == RABBET_BACKEND_UNAVAILABLE;
}

bool failure_blames_machine(const char *message) {
    /* The worker's locale is always C, so strerror in the application could give other words. */
    static const char *const phrases[] = {
        "Resource temporarily unavailable",
        "pthread_create",
        "Too many open files",
        "No space left on device",
        "quota exceeded",
        "Input/output error",
        "Read-only file system",
        "file handle",
        "Bus error",
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(message, phrases[i]))
            return true;
    return false;
}

bool failure_may_pass(const char *message) {
    static const char *const phrases[] = {"bad_alloc",          "failed to allocate", "cannot allocate",
                                          "could not allocate", "out of memory",      "file too large",
                                          "no such file",       "file doesn't exist"};
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strcasestr(message, phrases[i]))
            return true;
    return false;
}

/* A refusal holds only under the limits that it met: the worker's own, and those that it inherited. */
static digest name_note(const worker_settings *worker, const digest *key) {
    char limits[320] = "";
    text_append(limits, sizeof limits, "%" PRIu64 " %" PRIu64 " %d %s", worker->memory_bytes, worker->output_bytes,
                worker->sandbox == RABBET_SANDBOX_OFF, process_describe_limits().text);
    return digest_of_pair(key->hex, limits);
}

void refusal_remember(const compile_environment *environment, const digest *key, rabbet_status status,
                      const rabbet_error *error) {
    if (!failure_is_refusal(status) || status == RABBET_TIMED_OUT || status == RABBET_BACKEND_UNAVAILABLE ||
        (status == RABBET_LIMIT_EXCEEDED && process_has_limits()) || failure_blames_machine(error->message))
        return;
    json_auto_t *note = json_pack("{s:s, s:o, s:I}", "status", rabbet_status_name(status), "message",
                                  json_readable(error->message), "time", (json_int_t)time(NULL));
    note_write(environment->cache_dir, "refusal", name_note(&environment->worker, key).hex, note);
}

rabbet_status refusal_recall(const compile_environment *environment, const digest *key, bool any_refusal,
                             rabbet_error *error) {
    digest name = name_note(&environment->worker, key);
    json_auto_t *note = note_read(environment->cache_dir, "refusal", name.hex);
    rabbet_status status = status_from_name(json_text_at(note, "status"), RABBET_OK);
    json_int_t noted = json_integer_value(json_object_get(note, "time"));
    if (status == RABBET_OK || noted > time(NULL) || noted < time(NULL) - REFUSAL_SECONDS)
        return RABBET_OK;
    if (environment->retry) {
        json_auto_t *blank = json_object();
        note_write(environment->cache_dir, "refusal", name.hex, blank);
        return RABBET_OK;
    }
    if (status != RABBET_COMPILE_CRASHED && !any_refusal)
        return RABBET_OK;
    return fail(error, status, "%s (at an earlier open; retry_compile or --retry-compile tries again)",
                json_text_at(note, "message"));
}
