/* The choice that tuning stored for a model. It lives in the cache's folder, but no eviction touches it.
 *
 * A choice is {backend, device, threads, optimize, precision, options, shapes}.
 */
#ifndef RABBET_RUNTIME_TUNED_H
#define RABBET_RUNTIME_TUNED_H

#include "runtime/opening.h"

/** Raise it only with a reader for the older ones. */
enum {
    TUNED_FORMAT_VERSION = 1
};

/** For an identified source. `tried` is an array of the backends' names: a change of any makes the choice void. */
rabbet_status tuned_store(opening *task, json_t *choice, const json_t *tried, rabbet_error *error);

/** NULL if there is none, or if a runtime or the machine has changed since. */
json_t *tuned_recall(opening *task);

#endif
