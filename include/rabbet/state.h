/* State: outputs that a session feeds back to inputs, and the inputs that it fills for a decoder.
 *
 * On a session that keeps state, rabbet_session_set_input on a state input copies the tensor in as the state, or with
 * NULL starts it at zero again. rabbet_session_output on a state output shows the state after the run. That view also
 * ends with a rewind or a restore, and when the state is set.
 *
 * Quantised state is rescaled on its way back if the two ports have different scales. The view keeps the output's.
 */
#ifndef RABBET_STATE_H
#define RABBET_STATE_H

#include "rabbet/session.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_state_pair {
    const char *output;
    const char *input;
} rabbet_state_pair;

typedef struct rabbet_state_options {
    uint32_t struct_size;
    /** Keep only `pairs`. Otherwise more are found, in genai_config.json beside the model and by the usual names. */
    bool no_find;
    const rabbet_state_pair *pairs;
    size_t pair_count;
    /**
     * The most positions that a decoder takes. With one, attention caches are updated in place where the operator
     * allows. The default is the context length in genai_config.json, when that is read, or the length of a
     * TFLite decoder's caches; otherwise there is none.
     */
    uint64_t max_length;
} rabbet_state_options;

/**
 * Once for a session. A TFLite decoder then takes any number of tokens in a run, which the session splits among its
 * signatures.
 * State starts at zero, in the shape that the first run's inputs imply. `options` may be NULL.
 */
RABBET_API rabbet_status rabbet_session_keep_state(rabbet_session *session, const rabbet_state_options *options,
                                                   rabbet_error *error);

/** The pairs that the session keeps; NULL past the last. They live as long as the session. */
RABBET_API const rabbet_state_pair *rabbet_session_state_pair(const rabbet_session *session, size_t index);

/** Whether the input may be left unbound: it is state, a LoRA input, or a decoder's mask, positions or cache switch. */
RABBET_API bool rabbet_session_fills_input(const rabbet_session *session, const char *name);

/** The tokens that a decoder has taken since its start; 0 for any other model. */
RABBET_API uint64_t rabbet_session_position(const rabbet_session *session);

/**
 * Goes back to the start, a model's own variables included. A run that fails either leaves the state as it was, or
 * makes later runs fail with RABBET_STATE_LOST until a reset or a restore.
 */
RABBET_API rabbet_status rabbet_session_reset(rabbet_session *session, rabbet_error *error);

/**
 * Goes back to an earlier position. RABBET_UNSUPPORTED unless all the state is a key/value cache. Where a sliding
 * window has moved, this runs the model over the tokens before that position.
 */
RABBET_API rabbet_status rabbet_session_rewind(rabbet_session *session, uint64_t position, rabbet_error *error);

/** Gives the state as a tensor of bytes, to store or send; free it with rabbet_tensor_release. */
RABBET_API rabbet_status rabbet_session_save_state(rabbet_session *session, rabbet_tensor **out_saved,
                                                   rabbet_error *error);

/**
 * Takes what a session with the same pairs, adapter and scale saved, of a model with the same bytes, on any backend.
 * Anything else is refused, and leaves the state as it was.
 */
RABBET_API rabbet_status rabbet_session_restore_state(rabbet_session *session, const void *bytes, size_t byte_size,
                                                      rabbet_error *error);

#ifdef __cplusplus
}
#endif

#endif
