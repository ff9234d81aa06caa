/* Starting threads as a guest should. */
#ifndef RABBET_PLATFORM_THREAD_H
#define RABBET_PLATFORM_THREAD_H

#include "rabbet/error.h"

#include <pthread.h>

/** The thread blocks the asynchronous signals, so that the host's handlers run on the host's threads. */
rabbet_status thread_start(pthread_t *out_thread, void *(*body)(void *), void *argument, rabbet_error *error);

#endif
