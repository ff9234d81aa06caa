/* A session's state as a whole, and what a session's own functions ask of it. */
#ifndef RABBET_RUNTIME_STATE_STATE_H
#define RABBET_RUNTIME_STATE_STATE_H

#include "runtime/state/decoder.h"
#include "runtime/state/slot.h"

struct session_state {
    arena memory;
    state_slot *slots;
    size_t count;
    decoder decoding;
};

/** Finds the pairs and decides how each is kept. It changes nothing in the session. */
rabbet_status state_plan(const rabbet_session *session, const rabbet_state_options *options, session_state *out_state,
                         rabbet_error *error);

/** Starts a slot at zero, in the shape that the bound inputs imply. */
rabbet_status state_start_at_zero(rabbet_session *session, state_slot *slot, rabbet_error *error);

/** A caller's value for a state input, or NULL to start it at zero again. */
rabbet_status state_set(rabbet_session *session, state_slot *slot, const rabbet_tensor *value, rabbet_error *error);

/** Gives `next`, a session on another entry, the same pairs, not yet started. It fails if the state would not fit. */
rabbet_status state_plan_like(const rabbet_session *session, rabbet_session *next, rabbet_error *error);
/** Then hands over the state's memory. */
void state_move(rabbet_session *session, rabbet_session *next);

/* Around a run. Any failure from the first on calls for the last. */
rabbet_status state_prepare(rabbet_session *session, rabbet_error *error);
rabbet_status state_commit(rabbet_session *session, rabbet_error *error);
void state_abort(rabbet_session *session, bool backend_ran);

/** RABBET_STATE_LOST if a reset is due. */
rabbet_status state_check_usable(const rabbet_session *session, rabbet_error *error);

void state_destroy(rabbet_session *session);

#endif
