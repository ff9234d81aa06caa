/* A decoder's position, and the inputs that follow from it. */
#ifndef RABBET_RUNTIME_STATE_DECODER_H
#define RABBET_RUNTIME_STATE_DECODER_H

#include "formats/onnx/genai_config.h"
#include "runtime/session.h"
#include "runtime/state/history.h"

typedef enum decoder_input {
    DECODER_MASK,
    DECODER_POSITIONS,
    DECODER_CACHE_POSITIONS,
    DECODER_CACHE_SWITCH,
    DECODER_INPUT_COUNT,
} decoder_input;

typedef struct decoder {
    /** The input that holds the tokens; PORT_NOT_FOUND if the model is no decoder. */
    size_t tokens;
    /** Each is PORT_NOT_FOUND if the model lacks it, or has it in a form that rabbet does not know. */
    size_t inputs[DECODER_INPUT_COUNT];
    /** The mask covers earlier tokens as well as new ones. */
    bool mask_has_past;
    /** 0 for none. */
    int64_t max_length;
    /** As in the signature. */
    int64_t rotary_switch;
    /** The caches may have to be computed again, so the tokens are kept. */
    bool keeps_history;
    /** Its runs after the first may have been traced for a single token. */
    bool steps_singly;
    /** The length of its caches if they are static, as static_cache.h describes; otherwise 0. */
    int64_t static_length;

    int64_t position;
    /** Which positions the caller's masks hid, as uint8 [position, batch]; NULL while they have hidden none. */
    rabbet_tensor *hidden;
    /** A bit for each decoder_input that only the caller can give, because the session has lost track of it. */
    unsigned unfillable;
    /** The caches were made with the rotary tables for sequences that are longer than `rotary_switch`. */
    bool long_tables;
    token_history history;

    /* Of the run in progress. */
    int64_t batch;
    int64_t count;
    rabbet_tensor *next_hidden;
    rabbet_tensor *own_positions;
    bool hides;
    bool positions_differ;
    bool takes_long_tables;
    bool is_chunked;
} decoder;

static inline bool is_decoder(const decoder *self) {
    return self->tokens != PORT_NOT_FOUND;
}

/** Finds the tokens and the inputs that can be filled. `has_cache` is whether some state grows with the tokens. */
void decoder_init(decoder *self, const port_list *inputs, const genai_config *config, bool has_cache);
void decoder_destroy(decoder *self);

/** Checks the inputs that the caller bound, and fills the rest. Nothing moves until decoder_commit. */
rabbet_status decoder_prepare(decoder *self, rabbet_session *session, rabbet_error *error);
void decoder_commit(decoder *self);
/** Whether the run in progress has tokens, and the caches have room for them. */
rabbet_status decoder_check_room(const decoder *self, const rabbet_session *session, rabbet_error *error);

/** Whether the mask of the run in progress hides that position. */
bool decoder_hides(const decoder *self, int64_t row, int64_t position);

/** For a session that keeps no decoder's state: refuses padding that the model's attention would take for tokens. */
rabbet_status decoder_check_padding(const rabbet_session *session, rabbet_error *error);

/** Goes back to an earlier position. */
void decoder_rewind(decoder *self, int64_t position);

/** Goes to any position, by a way that it does not know, and takes `hidden`, which may be NULL. */
void decoder_jump(decoder *self, int64_t position, rabbet_tensor *hidden, unsigned unfillable);

/** The caller has set a cache of this length. Its rows may have been reordered, so what was hidden is not known. */
void decoder_follow_cache(decoder *self, int64_t length);

#endif
