/* Where logs and events go, and the progress of one open. */
#ifndef RABBET_BASE_OBSERVER_H
#define RABBET_BASE_OBSERVER_H

#include "rabbet/context.h"

#include <stdatomic.h>

typedef struct observer {
    rabbet_log_level log_level;
    rabbet_log_callback *log;
    rabbet_event_callback *event;
    void *user;
} observer;

__attribute__((format(printf, 3, 4))) void observer_log(const observer *sink, rabbet_log_level level,
                                                        const char *format, ...);

/** Reports a stage that began at `start_ns` and ends now. */
void observer_event(const observer *sink, rabbet_stage stage, uint64_t model_id, uint64_t start_ns, const char *detail);

/** One thread advances this. Others may read the stage and set `cancelled`. */
typedef struct progress {
    const observer *sink;
    uint64_t model_id;
    _Atomic rabbet_stage stage;
    atomic_bool cancelled;
    /** 0 between stages. */
    uint64_t stage_start_ns;
    /** Optional: hears of each stage as it begins. */
    void (*announce)(void *user, rabbet_stage stage);
    void *announce_user;
} progress;

/** Ends the current stage, if there is one, and begins another. */
void progress_begin(progress *work, rabbet_stage stage);
void progress_end(progress *work, const char *detail);

/** RABBET_CANCELLED once the open has been cancelled. */
rabbet_status progress_check(const progress *work, rabbet_error *error);

/** How often anything that blocks calls progress_check. */
enum {
    PROGRESS_POLL_MS = 5
};

#endif
