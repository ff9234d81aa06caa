/* A session's state as a whole, and what a session's own functions ask of it. */
#ifndef RABBET_RUNTIME_STATE_STATE_H
#define RABBET_RUNTIME_STATE_STATE_H

#include "runtime/state/decoder.h"
#include "runtime/state/slot.h"
#include "runtime/state/static_cache.h"

struct session_state {
    arena memory;
    state_slot *slots;
    size_t count;
    decoder decoding;
    /**
     * For each input, the digest of the value from which the encoder's state was computed, or "" if that is not known.
     * NULL if there is no such state, and in a helper, whose inputs have been checked already.
     */
    digest *encoder_inputs;
    /** The same for the run in progress. */
    digest *next_encoder_inputs;
};

bool state_has_role(const session_state *state, slot_role role);
/** The first state that cannot be taken back to an earlier position; NULL if there is none. */
const state_slot *state_recurrent_slot(const session_state *state);

/** rabbet_session_keep_state, for options that have been checked. */
rabbet_status state_keep(rabbet_session *session, const rabbet_state_options *options, rabbet_error *error);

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

/** Gives `other`, a new session on the same entry, state that is kept in the same way and has not started. */
rabbet_status state_copy_plan(const rabbet_session *session, rabbet_session *other, rabbet_error *error);

/** Whether the input is none of those that a decoder's session knows: not the tokens, state, or one that it fills. */
bool state_input_is_callers(const rabbet_session *session, size_t index);

typedef enum input_extent {
    /** It does not follow the tokens. */
    EXTENT_OTHER,
    /** One axis has a place for each token of this run. */
    EXTENT_NEW_TOKENS,
    /** One axis has a place for each token so far. */
    EXTENT_ALL_TOKENS,
    /** It has the size to follow the tokens, but its port does not say whether it does, or along which axis. */
    EXTENT_UNCLEAR,
} input_extent;

/** How an input of the caller's goes with the tokens of the run in progress. */
input_extent state_input_extent(const rabbet_session *session, size_t index, size_t *out_axis);

/** Refuses a run whose encoder inputs differ from the sequence's. Nothing is recorded until encoder_inputs_commit. */
rabbet_status encoder_inputs_check(rabbet_session *session, rabbet_error *error);
void encoder_inputs_commit(session_state *state);
/** The digests as saved state has them; NULL if memory has run out. */
const char *encoder_inputs_to_text(const rabbet_session *session, arena *memory);
/** "" forgets them all. */
void encoder_inputs_from_text(rabbet_session *session, const char *text);

/**
 * Makes `session->helper`, with no state yet. It reads the session's adapter, and the inputs of which
 * state_input_is_callers holds. Call helper_end even after a failure.
 */
rabbet_status helper_begin(rabbet_session *session, rabbet_error *error);
/** Copies a tensor of the port's own type in. */
rabbet_status helper_set_input(rabbet_session *session, size_t index, const rabbet_tensor *tensor, rabbet_error *error);
/** Makes the helper's state the session's, with each cache cut to `length`. The decoder's position does not move. */
rabbet_status helper_hand_back(rabbet_session *session, int64_t length, rabbet_error *error);
void helper_end(rabbet_session *session);
/** Has a cancel of the session reach `helper`, or with NULL no longer. */
void helper_set(rabbet_session *session, rabbet_session *helper);

/**
 * Replaces the caches by those of the first `position` tokens, with the long rotary tables or the short ones. `reason`
 * starts the message that is logged, or the error if that cannot be done.
 */
rabbet_status state_recompute(rabbet_session *session, int64_t position, bool long_tables, const char *reason,
                              rabbet_error *error);

/** After state_prepare: whether to call state_run_stepwise in place of the backend and state_commit. */
static inline bool state_needs_steps(const session_state *state) {
    return state && state->decoding.steps_singly && state->decoding.position > 0 && state->decoding.count > 1;
}
rabbet_status state_run_stepwise(rabbet_session *session, rabbet_error *error);

/** Whether runs have left anything in the state or the model's variables, since the start or the last reset. */
bool state_is_in_use(const rabbet_session *session);

/* Around a run. Any failure from the first on calls for the last. */
rabbet_status state_prepare(rabbet_session *session, rabbet_error *error);
rabbet_status state_commit(rabbet_session *session, rabbet_error *error);
void state_abort(rabbet_session *session, bool backend_ran);

/** RABBET_STATE_LOST if a reset is due. */
rabbet_status state_check_usable(const rabbet_session *session, rabbet_error *error);

void state_destroy(rabbet_session *session);

#endif
