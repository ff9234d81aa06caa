/* Tokenizers and chat templates, from the files that Hugging Face's libraries save. All text is UTF-8. */
#ifndef RABBET_TOKENIZER_H
#define RABBET_TOKENIZER_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Immutable, and shared between threads. */
typedef struct rabbet_tokenizer rabbet_tokenizer;

/**
 * Opens a tokenizer.json, or the one in a folder, or the one beside a model or one folder up from it. The chat template
 * is read from the same place. A LiteRT-LM bundle has its own, which also brings the bundle's settings for a generator.
 * A step that rabbet lacks is RABBET_UNSUPPORTED, by name.
 */
RABBET_API rabbet_status rabbet_tokenizer_open(const char *path, rabbet_tokenizer **out_tokenizer, rabbet_error *error);

/** What was made from the tokenizer keeps it alive. */
RABBET_API void rabbet_tokenizer_release(rabbet_tokenizer *tokenizer);

/** One more than the highest id. */
RABBET_API size_t rabbet_tokenizer_size(const rabbet_tokenizer *tokenizer);

/** The id of a token as the file spells it, or -1. */
RABBET_API int64_t rabbet_tokenizer_find(const rabbet_tokenizer *tokenizer, const char *token);

/** The source of the chat template that came with it, or NULL. It lives as long as the tokenizer. */
RABBET_API const char *rabbet_tokenizer_chat_template(const rabbet_tokenizer *tokenizer);

/** Flags. With none, encoding and decoding do what Hugging Face's `encode` and `decode` do. */
enum {
    /** Encoding adds no tokens around the text, such as [CLS] and [SEP]. */
    RABBET_TEXT_BARE = 1,
    /** Encoding takes the spelling of a special token for ordinary text. Use it for what a stranger typed. */
    RABBET_TEXT_PLAIN = 2,
    /** Decoding keeps special tokens. */
    RABBET_TEXT_KEEP_SPECIAL = 4,
};

/** Gives int64 [1, count], to be freed with rabbet_tensor_release. It never pads or truncates. */
RABBET_API rabbet_status rabbet_tokenizer_encode(const rabbet_tokenizer *tokenizer, const char *text, size_t size,
                                                 unsigned flags, rabbet_tensor **out_ids, rabbet_error *error);

/** Gives the text as uint8 [size] with a zero after it, to be freed with rabbet_tensor_release. */
RABBET_API rabbet_status rabbet_tokenizer_decode(const rabbet_tokenizer *tokenizer, const int64_t *ids, size_t count,
                                                 unsigned flags, rabbet_tensor **out_text, rabbet_error *error);

typedef struct rabbet_chat {
    uint32_t struct_size;
    /** A JSON list of objects, each with a "role" and usually a "content". */
    const char *messages;
    /** A JSON object of further variables, such as "tools"; or NULL. "add_generation_prompt" is true by default. */
    const char *variables;
    /** The source of a template to use in place of the tokenizer's; or NULL. */
    const char *chat_template;
} rabbet_chat;

/**
 * Renders and encodes a conversation. Only the template can write a control token: the same spelling in a message or a
 * tool stays text. The results are as from the two calls above, and either pointer may be NULL.
 */
RABBET_API rabbet_status rabbet_tokenizer_encode_chat(const rabbet_tokenizer *tokenizer, const rabbet_chat *chat,
                                                      rabbet_tensor **out_ids, rabbet_tensor **out_text,
                                                      rabbet_error *error);

/** Decodes a token at a time, in pieces of whole characters that join up to what rabbet_tokenizer_decode gives. */
typedef struct rabbet_detokenizer rabbet_detokenizer;

RABBET_API rabbet_status rabbet_detokenizer_create(const rabbet_tokenizer *tokenizer, unsigned flags,
                                                   rabbet_detokenizer **out_detokenizer, rabbet_error *error);

/**
 * Gives the text that the token completes, which may be empty. It has a zero after it, and lasts until the next call.
 * An id of -1 ends the text: that gives what was held back, and the next id starts another.
 */
RABBET_API rabbet_status rabbet_detokenizer_add(rabbet_detokenizer *detokenizer, int64_t id, const char **out_piece,
                                                size_t *out_size, rabbet_error *error);

RABBET_API void rabbet_detokenizer_release(rabbet_detokenizer *detokenizer);

#ifdef __cplusplus
}
#endif

#endif
