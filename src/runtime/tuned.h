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

/** For an identified source. `tried` is started backends and then NULL; a change to any of them voids the choice. */
rabbet_status tuned_store(opening *task, json_t *choice, const backend *const *tried, rabbet_error *error);

/** NULL if there is none, or if a runtime or the machine has changed since. */
json_t *tuned_recall(opening *task);

#endif
