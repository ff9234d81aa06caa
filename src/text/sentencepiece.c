/* Reading a SentencePiece model, which is a protobuf message, into the tables that tokenizer.json fills too. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "formats/wire.h"

#include <math.h>
#include <stdlib.h>

#define SPACE_MARK "\u2581"
#define USER_PIECE_BONUS 0.1

/* Field numbers. */
enum {
    MODEL_PIECES = 1,
    MODEL_TRAINER = 2,
    MODEL_NORMALIZER = 3,
    MODEL_DENORMALIZER = 5,
    PIECE_TEXT = 1,
    PIECE_SCORE = 2,
    PIECE_TYPE = 3,
    TRAINER_TYPE = 3,
    TRAINER_SPACE_AS_SUFFIX = 24,
    NORMALIZER_MAP = 2,
    NORMALIZER_ADDS_PREFIX = 3,
    NORMALIZER_SQUEEZES = 4,
    NORMALIZER_MARKS_SPACES = 5
};

enum {
    TYPE_UNIGRAM = 1,
    TYPE_BPE = 2
};

enum {
    PIECE_NORMAL = 1,
    PIECE_UNKNOWN,
    PIECE_CONTROL,
    PIECE_USER_DEFINED,
    PIECE_UNUSED,
    PIECE_BYTE
};

enum {
    /** The trainer allows 512 characters. Finding a piece's merges takes the square of its length. */
    MOST_MERGED_BYTES = 2048
};

/* Every field that is read this way is 1 by default. */
static uint64_t setting(wire_message message, uint32_t number) {
    return wire_integers(message, number, NULL, 0) ? wire_integer(message, number) : 1;
}

static text_view text_of(wire_message field) {
    return field.size ? (text_view){(const char *)field.bytes, field.size} : view_of("");
}

static void prepend_to_first(const step *self, step_context *context, text_view text, buffer *out) {
    if (context->is_first && text.size)
        buffer_add_view(out, self->content);
    buffer_add_view(out, text);
}

static void squeeze_spaces(const step *self, step_context *context, text_view text, buffer *out) {
    (void)self;
    while (text.size && text.bytes[text.size - 1] == ' ')
        text.size--;
    for (size_t i = 0; i < text.size; i++)
        buffer_add(out, &text.bytes[i], text.bytes[i] != ' ' || (i ? text.bytes[i - 1] != ' ' : !context->is_first));
}

static rabbet_status read_steps(rabbet_tokenizer *self, wire_message spec, rabbet_error *error) {
    step_list *list = &self->normalizers;
    bool adds_prefix = setting(spec, NORMALIZER_ADDS_PREFIX);
    bool squeezes = setting(spec, NORMALIZER_SQUEEZES);
    if (wire_child(spec, NORMALIZER_MAP).size)
        TRY(steps_add_character_map(list, text_of(wire_child(spec, NORMALIZER_MAP)), false, error));
    if (squeezes)
        TRY(steps_add(list, (step){.rewrite = squeeze_spaces}, NO_REGEX, false, error));
    if (adds_prefix)
        TRY(steps_add(list, (step){.rewrite = prepend_to_first, .content = view_of(" ")}, NO_REGEX, false, error));
    if (setting(spec, NORMALIZER_MARKS_SPACES))
        TRY(steps_add(list, (step){.rewrite = rewrite_matches, .content = view_of(SPACE_MARK)}, view_of(" "), true,
                      error));
    json_auto_t *decoder =
        json_pack("{s:s, s:[{s:s, s:{s:s}, s:s}, {s:s}, {s:s}, {s:s, s:s, s:i}]}", "type", "Sequence", "decoders",
                  "type", "Replace", "pattern", "String", SPACE_MARK, "content", " ", "type", "ByteFallback", "type",
                  "Fuse", "type", "Strip", "content", " ", "start", adds_prefix || squeezes);
    self->has_decoder = true;
    return decoder ? steps_read(decoder, decoder_kinds, "decoder", "decoders", &self->decoders, error)
                   : fail_memory(error);
}

/* The normaliser leaves such a piece alone wherever it meets one. So one that it would change is looked for first. */
static rabbet_status add_user_piece(rabbet_tokenizer *self, int32_t id, encoder *normalizing, rabbet_error *error) {
    text_view text = self->tokens[id].text;
    text_view normal = encoder_normalize(normalizing, text);
    if (normal.size != text.size || !view_starts_with(normal, text))
        return RABBET_OK;
    self->tokens[id].flags = TOKEN_NORMALIZED;
    /* Unigram only prefers such a piece, with a score above every other's. */
    self->tokens[id].score = USER_PIECE_BONUS * (double)(text.size - 1);
    trie *table = self->encode_word == encode_by_merges ? &self->normalized_added : &self->vocabulary;
    return trie_put(table, text, id) ? RABBET_OK : fail_memory(error);
}

static rabbet_status read_piece(rabbet_tokenizer *self, wire_message piece, encoder *normalizing, rabbet_error *error) {
    int32_t id = (int32_t)self->token_count;
    uint64_t type = setting(piece, PIECE_TYPE);
    text_view text = text_of(wire_child(piece, PIECE_TEXT));
    float score = wire_float(piece, PIECE_SCORE);
    bool is_special = type == PIECE_CONTROL || type == PIECE_UNKNOWN;
    if (!text.size || unicode_valid_size(text) != text.size || isnan(score))
        return fail(error, RABBET_CORRUPT_DATA, "its piece %d is damaged", id);
    TRY(tokenizer_add_token(self,
                            type == PIECE_NORMAL                       ? &self->vocabulary
                            : is_special || type == PIECE_USER_DEFINED ? &self->added
                                                                       : NULL,
                            text, id, error));
    self->tokens[id].score = score;
    self->tokens[id].flags = is_special ? TOKEN_SPECIAL : 0;
    if (type == PIECE_NORMAL)
        self->unknown_score = fmin(self->unknown_score, (double)score - UNKNOWN_PENALTY);
    if (type == PIECE_UNKNOWN)
        self->unknown = id;
    if (type == PIECE_BYTE && text.size == strlen("<0x00>") && text.bytes[text.size - 1] == '>')
        self->byte_tokens[(uint8_t)strtol(text.bytes + strlen("<0x"), NULL, 16)] = id;
    return type == PIECE_USER_DEFINED ? add_user_piece(self, id, normalizing, error) : RABBET_OK;
}

static rabbet_status read_pieces(rabbet_tokenizer *self, wire_message model, rabbet_error *error) {
    encoder normalizing = {.tokenizer = self};
    rabbet_status status = RABBET_OK;
    self->unknown = NO_TOKEN;
    for (size_t i = 0; i < COUNT_OF(self->byte_tokens); i++)
        self->byte_tokens[i] = NO_TOKEN;
    for (wire_message piece; status == RABBET_OK && wire_next(&model, MODEL_PIECES, &piece);)
        status = read_piece(self, piece, &normalizing, error);
    rabbet_status ended = encoder_end(&normalizing, status == RABBET_OK ? error : NULL);
    return status == RABBET_OK ? ended : status;
}

/* Any two pieces merge if they spell a third, and the one with the highest score goes first. A float's bits sort as it
 * does once they are turned by its sign, which makes a rank that is never 0. */
static rabbet_status add_merges_into(rabbet_tokenizer *self, int32_t id, rabbet_error *error) {
    text_view text = self->tokens[id].text;
    float score = (float)self->tokens[id].score + 0.0F;
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    uint32_t rank = bits >> 31 ? bits : bits ^ INT32_MAX;
    if (text.size > MOST_MERGED_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "a piece has %zu bytes; the limit is %d", text.size,
                    MOST_MERGED_BYTES);
    uint32_t node = 0;
    for (size_t split = 1; split < text.size; split++) {
        node = trie_step(&self->vocabulary, node, text.bytes[split - 1]);
        int32_t left = trie_id(&self->vocabulary, node);
        int32_t right = left == NO_TOKEN ? left : trie_find(&self->vocabulary, view_between(text, split, text.size));
        if (right != NO_TOKEN)
            TRY(tokenizer_add_merge(self, left, right, id, rank, error));
    }
    return RABBET_OK;
}

rabbet_status tokenizer_read_sentencepiece(rabbet_tokenizer *self, text_view content, rabbet_error *error) {
    bool damaged = false;
    wire_message model = {.bytes = (const uint8_t *)content.bytes, .size = content.size, .damaged = &damaged};
    wire_message trainer = wire_child(model, MODEL_TRAINER);
    uint64_t type = setting(trainer, TRAINER_TYPE);
    const char *lacking = type != TYPE_UNIGRAM && type != TYPE_BPE         ? "whole words or characters for pieces"
                          : wire_integer(trainer, TRAINER_SPACE_AS_SUFFIX) ? "treat_whitespace_as_suffix"
                          : wire_child(wire_child(model, MODEL_DENORMALIZER), NORMALIZER_MAP).size ? "a denormalizer"
                                                                                                   : NULL;
    if (lacking && !damaged)
        return fail(error, RABBET_UNSUPPORTED, "rabbet lacks SentencePiece with %s", lacking);
    self->encode_word = type == TYPE_BPE ? encode_by_merges : encode_by_likeliest_pieces;
    self->fuses_unknowns = true;
    TRY(read_steps(self, wire_child(model, MODEL_NORMALIZER), error));
    TRY(read_pieces(self, model, error));
    if (damaged || self->unknown == NO_TOKEN)
        return fail(error, RABBET_CORRUPT_DATA, "it is not a whole SentencePiece model");
    for (int32_t id = 0; type == TYPE_BPE && (size_t)id < self->token_count; id++)
        if (trie_find(&self->vocabulary, self->tokens[id].text) == id)
            TRY(add_merges_into(self, id, error));
    return RABBET_OK;
}
