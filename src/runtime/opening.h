/* What code outside runtime/ may do with an open, beyond the public calls: learn what it would open, without loading.
 */
#ifndef RABBET_RUNTIME_OPENING_H
#define RABBET_RUNTIME_OPENING_H

#include "compile/target.h"

enum {
    DEFAULT_COMPILE_TIMEOUT_MS = 10 * 60 * 1000
};

typedef struct opening opening;

/** Checks and copies the arguments of an open. Release it even after a failure. */
rabbet_status opening_create(rabbet_context *context, const rabbet_source *source, const rabbet_open_options *options,
                             opening **out_task, rabbet_error *error);
/** Takes NULL. */
void opening_release(opening *task);

/** Does all that comes before the choice of a backend: identifies the source, and matches the adapters to it. */
rabbet_status opening_identify(opening *task, rabbet_error *error);

/* What these return lasts as long as the opening, and is complete once that has been identified. */
const model_source *opening_source(const opening *task);
const source_target *opening_target(const opening *task);

/** The backend that the caller named, or NULL for "auto". */
const backend *opening_named_backend(const opening *task);

/** Like rabbet_model_open_source, but passes over any choice that tuning has stored for the model. */
rabbet_status model_open_untuned(rabbet_context *context, const rabbet_source *source,
                                 const rabbet_open_options *options, rabbet_model **out_model, rabbet_error *error);

#endif
