/* The choice of a backend: the named one, the tuned one, or the first that accepts the model. */
#ifndef RABBET_RUNTIME_CHOICE_H
#define RABBET_RUNTIME_CHOICE_H

#include "runtime/opening_state.h"

/** Compiles and loads an identified source. Each fallback is logged with its reason. */
rabbet_status open_on_best_backend(opening *task, rabbet_model **out_model, rabbet_error *error);

#endif
