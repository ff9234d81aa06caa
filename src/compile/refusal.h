/* Failed compiles: which are the model's and which the machine's, and the cache's memory of the first kind. */
#ifndef RABBET_COMPILE_REFUSAL_H
#define RABBET_COMPILE_REFUSAL_H

#include "compile/source.h"

/** Whether a failure is one backend's with this model, so that another backend might do better. */
bool failure_is_refusal(rabbet_status status);

/**
 * Whether a message tells of a shortage or a broken disk. Vendors give such failures the same code as a bad model, but
 * they quote the system's words.
 */
bool failure_blames_machine(const char *message);

/**
 * Whether a message tells of a missing file, or of memory or a file's size, which the worker's limits bound. A refusal
 * may record such a failure, since it expires and goes by the limits. A cache entry does neither, so it must not.
 */
bool failure_may_pass(const char *message);

/** Notes a failed compile of the entry `key`, unless it says more of the machine at the time than of the model. */
void refusal_remember(const compile_environment *environment, const digest *key, rabbet_status status,
                      const rabbet_error *error);

/**
 * Repeats a remembered crash, and with `any_refusal` every other remembered failure too. If the environment asks for a
 * retry, the note is dropped instead.
 */
rabbet_status refusal_recall(const compile_environment *environment, const digest *key, bool any_refusal,
                             rabbet_error *error);

#endif
