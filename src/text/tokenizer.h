/* The inside of a tokenizer. */
#ifndef RABBET_TEXT_TOKENIZER_H
#define RABBET_TEXT_TOKENIZER_H

#include "base/references.h"
#include "rabbet/tokenizer.h"
#include "text/steps.h"
#include "text/template/template.h"
#include "text/trie.h"

enum {
    MOST_TOKENS = 1 << 22,
    MOST_TOKEN_BYTES = 4096,
    /** Unigram gives an unknown character this much less than the lowest score. */
    UNKNOWN_PENALTY = 10
};

/** The settings of an added token. */
enum {
    TOKEN_SPECIAL = 1,
    TOKEN_NORMALIZED = 2,
    TOKEN_SINGLE_WORD = 4,
    TOKEN_STRIPS_LEFT = 8,
    TOKEN_STRIPS_RIGHT = 16,
};

typedef struct token {
    /** A view of NULL for an id that the file leaves out. */
    text_view text;
    /** Unigram's log probability. */
    double score;
    unsigned flags;
} token;

typedef struct encoder encoder;
/** Adds the ids of one word, which is not empty. */
typedef void word_encoder(encoder *self, text_view word);

struct rabbet_tokenizer {
    reference_count references;
    arena memory;
    step_list normalizers;
    step_list pre_tokenizers;
    step_list decoders;
    /** Without a decoder, tokens are joined by spaces. */
    bool has_decoder;
    /** The post-processor's ids, or a bundle's start token, as int64_t. */
    buffer before;
    buffer after;

    buffer token_memory;
    token *tokens;
    size_t token_count;
    trie vocabulary;
    /** The added tokens as they are written; and those that are looked for in normalised text, as they are there. */
    trie added;
    trie normalized_added;

    word_encoder *encode_word;
    int32_t unknown;
    /** The token that stands for each byte where nothing else does, or NO_TOKEN. */
    int32_t byte_tokens[256];
    /* For BPE. A pair of ids leads to its place in `merged`, from 1 on. */
    pair_map merges;
    buffer merged;
    bool fuses_unknowns;
    bool ignores_merges;
    /* For WordPiece: the node of the vocabulary after the prefix of a word's later pieces, or 0 if none has it. */
    uint32_t continuation;
    bool has_prefix;
    size_t longest_word;
    /* For Unigram. */
    double unknown_score;

    /** A template's source under each name, of which "default" is the usual one. */
    json_t *templates;
    /** Such as "bos_token", each with its spelling. */
    json_t *special_tokens;
    /**
     * NULL unless it is a bundle's. These are then the bundle's settings, with the stops sorted into the arrays
     * "end_tokens" and "stop_strings".
     */
    json_t *generation;
};

/** One call that encodes. */
struct encoder {
    const rabbet_tokenizer *tokenizer;
    step_context context;
    /** The results, as int64_t. */
    buffer ids;
    /** For each id, the first text_origin that may not spell it, or 0. NULL if any text may spell any token. */
    const uint8_t *forbidden_from;
    /** For what a word_encoder needs. */
    buffer scratch[2];
    /** For what each step writes. */
    buffer rewritten[MOST_STEPS];
    buffer normalized[2];
    /** A word has a character that the vocabulary lacks, and there is no unknown token. */
    bool has_met_unknown;
};

static inline void encoder_add(encoder *self, int64_t id) {
    buffer_add(&self->ids, &id, sizeof id);
}

/** A vocabulary may hold a control token too. A word must not lead to one where messages are being kept as text. */
static inline int32_t encoder_allow(const encoder *self, int32_t id) {
    return id != NO_TOKEN && self->forbidden_from && self->forbidden_from[id] ? NO_TOKEN : id;
}

/** Adds the tokens for the bytes of `text`, if the vocabulary has them all. */
bool encoder_add_bytes(encoder *self, text_view text);
void encoder_add_unknown(encoder *self);
/** The result lasts until the next call. */
text_view encoder_normalize(encoder *self, text_view text);
/** Frees all but the ids, and gives the failure that the encoder has met, if any. */
rabbet_status encoder_end(encoder *self, rabbet_error *error);

word_encoder encode_by_merges, encode_by_longest_pieces, encode_by_likeliest_pieces;
rabbet_status read_merges(rabbet_tokenizer *self, const json_t *model, text_view merges, rabbet_error *error);

/** Gives an empty tokenizer its tables from the content of one kind of file. Only a bundle brings a chat template. */
typedef rabbet_status tokenizer_reader(rabbet_tokenizer *self, text_view content, rabbet_error *error);
tokenizer_reader tokenizer_read_json, tokenizer_read_sentencepiece, tokenizer_read_bundle;
rabbet_status tokenizer_create(tokenizer_reader *reader, text_view content, rabbet_tokenizer **out_tokenizer,
                               rabbet_error *error);

/** Without a `table`, no text leads to the token. */
rabbet_status tokenizer_add_token(rabbet_tokenizer *self, trie *table, text_view text, double id, rabbet_error *error);
/** The lowest rank merges first, and of equal ones the leftmost. A rank is not 0. */
rabbet_status tokenizer_add_merge(rabbet_tokenizer *self, int32_t left, int32_t right, int32_t merged, uint32_t rank,
                                  rabbet_error *error);

rabbet_tokenizer *tokenizer_hold(const rabbet_tokenizer *self);

/** Reads the chat template and the special tokens that come with the file at `path`. */
rabbet_status tokenizer_read_companions(rabbet_tokenizer *self, const char *path, rabbet_error *error);

/** Adds int64_t ids to `out_ids`. `flags` are those of rabbet_tokenizer_encode. */
rabbet_status tokenizer_encode(const rabbet_tokenizer *self, text_view text, unsigned flags, buffer *out_ids,
                               rabbet_error *error);
/** The same for what the template `source` rendered. */
rabbet_status tokenizer_encode_rendered(const rabbet_tokenizer *self, traced_text text, text_view source,
                                        buffer *out_ids, rabbet_error *error);
/** `variables` and `source` may be NULL, and so may either result. */
rabbet_status tokenizer_encode_chat(const rabbet_tokenizer *self, json_t *messages, json_t *variables,
                                    const char *source, buffer *out_ids, buffer *out_text, rabbet_error *error);

/** Parses and checks a caller's JSON for the fields of rabbet_chat. Without `text` the result is empty. */
rabbet_status chat_read_messages(const char *text, json_t **out_messages, rabbet_error *error);
rabbet_status chat_read_variables(const char *text, json_t **out_variables, rabbet_error *error);

/* The results of the public calls. */
rabbet_status ids_to_tensor(const buffer *ids, rabbet_tensor **out_ids, rabbet_error *error);
rabbet_status text_to_tensor(const buffer *text, rabbet_tensor **out_text, rabbet_error *error);

#endif
