/* Reading the most recently used entry into the system's memory, in the background. */
#ifndef RABBET_CACHE_READ_AHEAD_H
#define RABBET_CACHE_READ_AHEAD_H

#include "base/observer.h"

#include <pthread.h>

/** Zero has not started. It must not move once it has. */
typedef struct read_ahead {
    const char *dir;
    progress work;
    pthread_t thread;
    bool started;
} read_ahead;

/** Borrows its arguments until it is stopped. It ends with a prewarm event, whose detail is the entry's key, or "". */
rabbet_status read_ahead_start(read_ahead *reader, const char *dir, const observer *sink, rabbet_error *error);

void read_ahead_stop(read_ahead *reader);

#endif
