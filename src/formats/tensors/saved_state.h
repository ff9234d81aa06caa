/* The saved form of a session's state. docs/state.md gives the layout. */
#ifndef RABBET_FORMATS_TENSORS_SAVED_STATE_H
#define RABBET_FORMATS_TENSORS_SAVED_STATE_H

#include "base/arena.h"
#include "platform/file.h"
#include "rabbet/tensor.h"

enum {
    SAVED_STATE_VERSION = 2
};

typedef struct saved_pair {
    const char *input;
    const char *output;
    /** NULL for state that has not started. */
    const rabbet_tensor *tensor;
} saved_pair;

typedef struct saved_state {
    /** The digest of the model's bytes. */
    const char *model;
    uint64_t position;
    /** Whether the caller has to give the mask, and the positions. */
    bool needs_mask;
    bool needs_positions;
    saved_pair *pairs;
    size_t count;
    /** Which positions the mask hid, as uint8 [position, batch]; NULL if none. */
    const rabbet_tensor *hidden;

    /* Version 1 has none of these. */
    /** The digest of the adapters and their scales, or "" for none. NULL if it is not known. */
    const char *adapter;
    /** The digests of the inputs from which the encoder's state was made, each followed by a comma; or "". */
    const char *encoder_inputs;
    /** The cache was made with the model's rotary tables for long sequences. */
    bool long_tables;
    /** The tokens so far, as [position, batch] or [position, batch, width]; NULL if they were not kept. */
    const rabbet_tensor *tokens;
} saved_state;

rabbet_status saved_state_write(const saved_state *state, rabbet_tensor **out_bytes, rabbet_error *error);

/** The result lives in `memory`. Its tensors' data is in `file`, and may be misaligned. */
rabbet_status saved_state_read(mapping file, arena *memory, saved_state *out_state, rabbet_error *error);

#endif
