/* The optional extras that a built-in backend gives by name, through its table's `extension`. */
#ifndef RABBET_BACKENDS_EXTENSIONS_H
#define RABBET_BACKENDS_EXTENSIONS_H

#include "rabbet/backend.h"

/** The backend runs the operators of formats/own_operators.h. The table is of no further use. */
#define OPERATORS_EXTENSION "own_operators"

#define STATE_EXTENSION "state"

typedef struct state_extension {
    /** The operators that a port's `sharing` tells of really take one buffer as both past and present. */
    bool shares_buffers;
    /** Optional. Whether an unbound result may be bound as an input of the next run, right where it lies. */
    bool (*result_can_feed_back)(const rabbet_backend_model *model, size_t output);
    /** Optional. Resets the variables inside a model. Results are lost, and every bind is repeated. */
    rabbet_status (*reset_variables)(rabbet_backend_session *session, rabbet_error *error);
} state_extension;

#endif
