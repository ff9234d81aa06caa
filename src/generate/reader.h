/* A decoder's session, with the tokens that it has read and the ways back to an earlier one. */
#ifndef RABBET_GENERATE_READER_H
#define RABBET_GENERATE_READER_H

#include "base/buffer.h"
#include "rabbet/adapter.h"

typedef enum checkpoint_role {
    /** After a prefill or a restore, which is usually the end of a system prompt. */
    CHECKPOINT_BASE,
    /** Before the start of the last reply. */
    CHECKPOINT_TURN,
    CHECKPOINT_COUNT
} checkpoint_role;

typedef struct checkpoint {
    /** NULL if there is none. */
    rabbet_tensor *state;
    size_t position;
} checkpoint;

typedef struct reader {
    rabbet_session *session;
    /** NULL unless the decoder takes embeddings. It is then the session that makes them. */
    rabbet_session *embedder;
    const char *embeddings_name;
    const char *embedder_output;
    /** The input that takes ids, in the embedder if there is one. */
    const rabbet_port *ids_port;
    const char *logits_name;
    /** INT32_MAX if the model does not declare it. */
    size_t logit_count;
    /** The positions that the session takes; SIZE_MAX if it has no limit. */
    size_t room;
    /** The most tokens of one run. */
    size_t run_length;
    /** Its state is recurrent, so it cannot be rewound, and goes back only to a checkpoint. */
    bool needs_checkpoints;
    checkpoint checkpoints[CHECKPOINT_COUNT];

    /** As int64_t. The session has read the first `position` of them. */
    buffer tokens;
    size_t position;
    /** A run has failed, so the session's state may not be that of `position`. */
    bool is_doubtful;
    buffer narrowed;
} reader;

static inline const int64_t *ids_of(const buffer *tokens) {
    return (const int64_t *)tokens->bytes;
}

static inline size_t id_count(const buffer *tokens) {
    return tokens->size / sizeof(int64_t);
}

size_t common_start(const buffer *one, const buffer *other);

/** `max_length` is 0 for the session's default. Call reader_end even after a failure. */
rabbet_status reader_begin(reader *self, rabbet_model *model, uint64_t max_length, rabbet_error *error);
void reader_end(reader *self);

/** Makes `tokens` the reader's, and goes back until it has read only tokens of those, and at most `most`. */
rabbet_status reader_turn_to(reader *self, const buffer *tokens, size_t most, rabbet_error *error);
/** Runs the model once, on some or all of the tokens up to `end`. */
rabbet_status reader_advance(reader *self, size_t end, rabbet_error *error);
/** Those of the last token that was read. They last until the next run. */
rabbet_status reader_logits(const reader *self, const float **out_logits, size_t *out_count, rabbet_error *error);
/** Does nothing for a session that can be rewound. */
rabbet_status reader_keep_checkpoint(reader *self, checkpoint_role role, rabbet_error *error);
rabbet_status reader_forget(reader *self, rabbet_error *error);
/** It forgets what was read. `fitted` may be NULL. */
rabbet_status reader_set_adapter(reader *self, rabbet_fitted_adapter *fitted, float scale, rabbet_error *error);

rabbet_status reader_save(reader *self, rabbet_tensor **out_saved, rabbet_error *error);
rabbet_status reader_restore(reader *self, text_view saved, rabbet_error *error);

#endif
