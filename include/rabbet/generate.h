/* Generating text with a language model, on any backend.
 *
 * A generator has a session, a tokenizer and a conversation. Whatever it is asked, it reads only the tokens after the
 * longest start that the session has read already. One thread uses it at a time; a model can have many.
 */
#ifndef RABBET_GENERATE_H
#define RABBET_GENERATE_H

#include "rabbet/adapter.h"
#include "rabbet/tokenizer.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_generator rabbet_generator;

typedef struct rabbet_generator_options {
    uint32_t struct_size;
    /** The default is the one that comes with the model. Without any, the generator takes and gives only ids. */
    const rabbet_tokenizer *tokenizer;
    /** These two are as in rabbet_chat. */
    const char *chat_template;
    const char *variables;
    /** The most tokens that the model may read. It is never more than its configs allow. */
    uint64_t max_length;
} rabbet_generator_options;

/**
 * Opens a model's file or folder, with `last_token` where its format allows, and makes a generator for it. The first of
 * the open's adapters is set. Either options may be NULL.
 */
RABBET_API rabbet_status rabbet_generator_open(rabbet_context *context, const char *path,
                                               const rabbet_open_options *open_options,
                                               const rabbet_generator_options *options,
                                               rabbet_generator **out_generator, rabbet_error *error);

/** The same for a decoder that is open already. Long prompts are quicker if that was with `last_token`. */
RABBET_API rabbet_status rabbet_generator_create(rabbet_model *model, const rabbet_generator_options *options,
                                                 rabbet_generator **out_generator, rabbet_error *error);

RABBET_API void rabbet_generator_release(rabbet_generator *generator);

/** It lives as long as the generator. */
RABBET_API rabbet_model *rabbet_generator_model(const rabbet_generator *generator);

/** Replaces the conversation by a JSON list of {role, content}, or with NULL by an empty one. */
RABBET_API rabbet_status rabbet_generator_set_messages(rabbet_generator *generator, const char *messages,
                                                       rabbet_error *error);
RABBET_API rabbet_status rabbet_generator_add_message(rabbet_generator *generator, const char *role,
                                                      const char *content, rabbet_error *error);
/** Gives the conversation as JSON, in the form of rabbet_tokenizer_decode's text. */
RABBET_API rabbet_status rabbet_generator_get_messages(const rabbet_generator *generator, rabbet_tensor **out_json,
                                                       rabbet_error *error);

/** As rabbet_session_set_adapter, at any time. The next reply reads the whole conversation again. */
RABBET_API rabbet_status rabbet_generator_set_adapter(rabbet_generator *generator, rabbet_fitted_adapter *fitted,
                                                      float scale, rabbet_error *error);

/** Takes whole UTF-8 characters, with a zero after them. Returning false ends the reply as cancelled. */
typedef bool rabbet_text_callback(void *user, const char *piece, size_t size);

/** It is borrowed only for the call that takes it. */
typedef struct rabbet_request {
    uint32_t struct_size;
    /** A user's message for the conversation. With none of these three, the reply is to the conversation as it is. */
    const char *message;
    /** Text to go on from, without the template. It leaves the conversation alone, and so do bare ids. */
    const char *text;
    const int64_t *tokens;
    size_t token_count;

    /** The most tokens to make; 0 for no limit. */
    uint64_t max_tokens;
    /**
     * Each is NULL for the value in the model's configs. A temperature of 0 is greedy, and so is a model whose configs
     * do not ask for sampling, unless one of the first four is given. A `top_k` of 0 is no limit.
     */
    const double *temperature;
    const uint64_t *top_k;
    const double *top_p;
    const double *min_p;
    const double *repeat_penalty;
    /** NULL for another one each time. */
    const uint64_t *seed;
    /** The reply ends before the first of these that it would hold. */
    const char *const *stop;
    size_t stop_count;
    /** NULL for those in the configs. */
    const int64_t *end_tokens;
    size_t end_token_count;
    /** The reply's text spells out special tokens, with which some models mark tool calls. */
    bool keep_special;

    /** For rabbet_generate; optional. */
    rabbet_text_callback *on_text;
    void *user;
} rabbet_request;

/** It is the generator's, and each of its calls may change it. */
typedef struct rabbet_reply {
    uint32_t struct_size;
    /** NULL while it goes on. Then "end_token", "stop_string", "max_tokens", "context_full", "cancelled" or "error". */
    const char *finish_reason;
    /** What the last step added, and all so far. A zero follows each. */
    const char *piece;
    size_t piece_size;
    const char *text;
    size_t text_size;
    /** The new ids, without the end token. */
    const int64_t *tokens;
    size_t token_count;
    const int64_t *prompt_tokens;
    size_t prompt_token_count;
    /** How many of those did not have to be read again. */
    size_t reused_token_count;
    /** The time until the first token was chosen, and after that. */
    uint64_t prefill_ns;
    uint64_t decode_ns;
} rabbet_reply;

/**
 * Makes a whole reply. One to the conversation joins it, even if it is cancelled. After a failure the conversation is
 * as it was. A prompt that the context cannot hold is RABBET_LIMIT_EXCEEDED; nothing is ever cut from it.
 */
RABBET_API rabbet_status rabbet_generate(rabbet_generator *generator, const rabbet_request *request,
                                         rabbet_error *error);

/** The same in steps, until the reply has a `finish_reason`. Any other call that changes the generator cancels it. */
RABBET_API rabbet_status rabbet_generator_start(rabbet_generator *generator, const rabbet_request *request,
                                                rabbet_error *error);
/** Runs the model once: on a part of the prompt, or for one token. */
RABBET_API rabbet_status rabbet_generator_step(rabbet_generator *generator, rabbet_error *error);

RABBET_API const rabbet_reply *rabbet_generator_reply(const rabbet_generator *generator);

/** Callable from any thread. The reply in progress, if any, ends as cancelled at the model's next operator. */
RABBET_API void rabbet_generator_cancel(rabbet_generator *generator);

/** Reads the conversation ahead of the next message, as far as its tokens do not depend on that. */
RABBET_API rabbet_status rabbet_generator_prefill(rabbet_generator *generator, rabbet_error *error);

/**
 * Gives what the model has read, as bytes; free them with rabbet_tensor_release. A generator of the same model and
 * adapter that restores them need not read those tokens. The messages are not part of it.
 */
RABBET_API rabbet_status rabbet_generator_save_state(rabbet_generator *generator, rabbet_tensor **out_saved,
                                                     rabbet_error *error);
RABBET_API rabbet_status rabbet_generator_restore_state(rabbet_generator *generator, const void *bytes,
                                                        size_t byte_size, rabbet_error *error);

#ifdef __cplusplus
}
#endif

#endif
