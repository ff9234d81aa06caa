/* Decoders whose shapes are all fixed, as TFLite's are.
 *
 * Each entry reads a set number of tokens, and writes them into caches of a set length at the positions that it is
 * given. The mask hides whatever lies beyond, so going back is only a matter of counting from an earlier position.
 */
#ifndef RABBET_RUNTIME_STATE_STATIC_CACHE_H
#define RABBET_RUNTIME_STATE_STATIC_CACHE_H

#include "runtime/state/decoder.h"

typedef struct static_entry {
    size_t tokens;
    size_t positions;
    /** PORT_NOT_FOUND if the model makes its own, or takes one that rabbet does not know. */
    size_t mask;
    /** The tokens of one run. */
    int64_t count;
    /** The positions in the caches. */
    int64_t length;
} static_entry;

/** Whether the entry is such a decoder's. */
bool static_entry_find(const signature *ports, static_entry *out_entry);

/** Whether a state input holds keys or values for each position, unlike a recurrent layer's or a ring's. */
bool static_cache_is_port(const rabbet_port *input, int64_t length);

/**
 * The entry that takes one token to logits, under the adapter or, with NULL, without one. The opened entry is
 * preferred. NULL if there is none, as in any other kind of model.
 */
const signature *model_decoding_entry(const rabbet_model *model, const struct rabbet_fitted_adapter *fitted);

typedef struct widened_port {
    port tokens;
    int64_t shape[3];
} widened_port;

/** The input for tokens as a session with state takes it, with any number of them. */
const rabbet_port *static_cache_widen(const rabbet_port *tokens, widened_port *storage);

/** In place of decoder_prepare. It sets `is_chunked` if one run of the session's entry cannot take the tokens. */
rabbet_status static_cache_prepare(decoder *self, rabbet_session *session, rabbet_error *error);

/** Then this takes the place of the backend's run and of state_commit. */
rabbet_status state_run_in_chunks(rabbet_session *session, rabbet_error *error);

/** The least number of tokens from `least` on that the session reads without padding or waste. */
size_t session_best_run_length(const rabbet_session *session, size_t least);

#endif
