/* The inside of a generator. */
#ifndef RABBET_GENERATE_GENERATOR_H
#define RABBET_GENERATE_GENERATOR_H

#include "generate/reader.h"
#include "generate/sampler.h"
#include "rabbet/generate.h"
#include "text/tokenizer.h"

#include <stdatomic.h>

/** What a model's configs say about generating. */
typedef struct generation_defaults {
    sampling settings;
    /** Without this, replies are greedy unless the caller asks otherwise. */
    bool samples;
    /** As int64_t. */
    buffer end_tokens;
    buffer suppressed;
    /** Each with its zero. They go with the end tokens. */
    buffer stops;
    bool has_seed;
    uint64_t seed;
    /** 0 if they do not say. */
    uint64_t context_length;
} generation_defaults;

/** `model_path` and `tokenizer` may be NULL. */
rabbet_status defaults_read(const char *model_path, const rabbet_tokenizer *tokenizer, generation_defaults *out,
                            rabbet_error *error);

struct rabbet_generator {
    rabbet_model *model;
    /** NULL without one, and then `no_tokenizer` says why. */
    rabbet_tokenizer *tokenizer;
    rabbet_error no_tokenizer;
    char *chat_template;
    json_t *variables;
    json_t *messages;
    generation_defaults defaults;
    /** SIZE_MAX for none. */
    size_t max_length;
    reader decoder;
    sampler chooser;
    /** A copy of the logits, made only to suppress some. */
    buffer logits;

    /* The reply in progress, or the last one. */
    rabbet_reply reply;
    atomic_bool is_cancelled;
    /** It will join the conversation, which had `earlier_messages` before its request. */
    bool is_in_conversation;
    size_t earlier_messages;
    size_t max_tokens;
    /** Where in the prompt to keep a checkpoint. */
    size_t turn_start;
    buffer end_tokens;
    /** The stop strings, each with its zero. */
    buffer stops;
    rabbet_detokenizer *detokenizer;
    /** What the caller has been given; what the last step gave; and what may be the start of a stop string. */
    buffer text;
    buffer piece;
    buffer held;
};

/** Ends the reply in progress, if there is one, as cancelled. */
rabbet_status reply_abandon(rabbet_generator *self, rabbet_error *error);

/** Makes the last reply an empty one, for a call that replaces the tokens that it points into. */
void reply_clear(rabbet_generator *self);

rabbet_status generator_require_tokenizer(const rabbet_generator *self, rabbet_error *error);
rabbet_status generator_add_message(rabbet_generator *self, const char *role, text_view content, rabbet_error *error);
void generator_drop_messages_from(rabbet_generator *self, size_t count);
/** Adds the conversation's ids to `out_ids`. Without `opens_reply`, the template's opening of the next turn is left
 * off. */
rabbet_status generator_encode_messages(const rabbet_generator *self, bool opens_reply, buffer *out_ids,
                                        rabbet_error *error);
rabbet_status generator_check_length(const rabbet_generator *self, const buffer *prompt, rabbet_error *error);

/** Fits and sets the first adapter that the model was opened with, unless there is none or it was merged. */
rabbet_status generator_set_first_adapter(rabbet_generator *self, const rabbet_open_options *options,
                                          rabbet_error *error);

/** Whether the path leads to a model that `last_token` can cut. */
bool generator_wants_last_token(const char *path);

#endif
