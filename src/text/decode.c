/* Decoding, a token at a time. Each step passes a piece on as soon as no later token could change it. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <ctype.h>
#include <stdlib.h>

#define END_OF_TEXT ((text_view){0})

typedef struct step_state {
    /** The pieces that the step has taken; for a Strip of joined tokens, the characters that it has looked at. */
    size_t count;
    buffer held;
    buffer made;
} step_state;

struct rabbet_detokenizer {
    rabbet_tokenizer *tokenizer;
    bool keeps_special;
    step_context context;
    /** The last is for the result. */
    step_state states[MOST_STEPS + 1];
};

static const step *step_at(const rabbet_detokenizer *stream, size_t index) {
    return &stream->tokenizer->decoders.steps[index];
}

/* Gives a piece to the step at `index`. */
static void pass(rabbet_detokenizer *stream, size_t index, text_view piece) {
    step_state *state = &stream->states[index];
    if (index == stream->tokenizer->decoders.count) {
        if (piece.bytes) {
            buffer_add(&state->made, " ", state->count++ && !stream->tokenizer->has_decoder);
            buffer_add_view(&state->made, piece);
        }
    } else if (piece.bytes || state->held.size) {
        state->made.size = 0;
        step_at(stream, index)->decode(stream, index, piece);
    }
    if (!piece.bytes)
        state->count = 0;
    if (!piece.bytes && index < stream->tokenizer->decoders.count)
        pass(stream, index + 1, piece);
}

static void pass_made(rabbet_detokenizer *stream, size_t index) {
    if (!stream->states[index].made.failed)
        pass(stream, index + 1, buffer_view(&stream->states[index].made));
}

static void fuse(rabbet_detokenizer *stream, size_t index, text_view piece) {
    pass(stream, index + 1, piece);
}

static void replace(rabbet_detokenizer *stream, size_t index, text_view piece) {
    rewrite_matches(step_at(stream, index), &stream->context, piece, &stream->states[index].made);
    pass_made(stream, index);
}

/* How many bytes at the start of `text` could start a character, which is at least one. */
static size_t measure_broken_character(text_view text) {
    const uint8_t *bytes = (const uint8_t *)text.bytes;
    size_t whole = bytes[0] < 0xc2 || bytes[0] > 0xf4 ? 1 : bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint8_t lowest = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t highest = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    size_t size = 1;
    for (; size < size_min(whole, text.size) && bytes[size] >= lowest && bytes[size] <= highest; size++) {
        lowest = 0x80;
        highest = 0xbf;
    }
    return size;
}

/* -1 for a character that stands for no byte. */
static int byte_of(int32_t code) {
    int beyond = code - 256;
    int byte = beyond < 0                    ? code
               : beyond <= ' '               ? beyond
               : beyond <= ' ' + 0xa1 - 0x7f ? beyond - ' ' - 1 + 0x7f
                                             : 0xad;
    return byte_level_character((uint8_t)byte) == code ? byte : -1;
}

/* A token with a character that stands for no byte, as an added one may have, stands for itself. */
static void unspell_bytes(rabbet_detokenizer *stream, size_t index, text_view piece) {
    step_state *state = &stream->states[index];
    size_t before = state->held.size;
    for (size_t at = 0; at < piece.size;) {
        int byte = byte_of(unicode_next(piece, &at));
        state->held.size = byte < 0 ? before : state->held.size;
        buffer_add_view(&state->held, byte < 0 ? piece : (text_view){&(char){(char)byte}, 1});
        at = byte < 0 ? piece.size : at;
    }
    text_view rest = buffer_view(&state->held);
    while (rest.size) {
        size_t size = unicode_valid_size(rest);
        size_t broken = size ? 0 : measure_broken_character(rest);
        if (broken == rest.size && piece.bytes && (uint8_t)rest.bytes[0] >= 0xc2 && (uint8_t)rest.bytes[0] <= 0xf4)
            break;
        buffer_add_view(&state->made, size ? view_between(rest, 0, size) : view_of(REPLACEMENT_CHARACTER));
        rest = view_between(rest, size + broken, rest.size);
    }
    buffer_drop_front(&state->held, state->held.size - rest.size);
    pass_made(stream, index);
}

/* One bad byte spoils a whole run of byte tokens in Hugging Face's decoder, so a run is held until it ends. */
static void join_byte_tokens(rabbet_detokenizer *stream, size_t index, text_view piece) {
    buffer *held = &stream->states[index].held;
    if (piece.size == strlen("<0x00>") && view_starts_with(piece, view_of("<0x")) &&
        isxdigit((uint8_t)piece.bytes[3]) && isxdigit((uint8_t)piece.bytes[4]) && piece.bytes[5] == '>') {
        buffer_add(held, &(char){(char)strtol(piece.bytes + 3, NULL, 16)}, 1);
        return;
    }
    bool is_valid = unicode_valid_size(buffer_view(held)) == held->size;
    for (size_t i = 0; i < (is_valid ? held->size > 0 : held->size); i++)
        pass(stream, index + 1, is_valid ? buffer_view(held) : view_of(REPLACEMENT_CHARACTER));
    held->size = 0;
    if (piece.bytes)
        pass(stream, index + 1, piece);
}

static void strip(rabbet_detokenizer *stream, size_t index, text_view piece) {
    const step *self = step_at(stream, index);
    size_t *seen = &stream->states[index].count;
    size_t size = self->content.size;
    *seen = self->follows_fuse ? *seen : 0;
    for (; *seen < self->from_start && piece.size && view_starts_with(piece, self->content); ++*seen)
        piece = view_between(piece, size, piece.size);
    *seen = piece.size ? SIZE_MAX : *seen;
    for (size_t i = 0; i < self->from_end && piece.size >= size &&
                       view_starts_with(view_between(piece, piece.size - size, piece.size), self->content);
         i++)
        piece.size -= size;
    pass(stream, index + 1, piece);
}

static void unmark_spaces(rabbet_detokenizer *stream, size_t index, text_view piece) {
    step self = *step_at(stream, index);
    self.content = view_of(!stream->states[index].count++ && self.tidies ? "" : " ");
    rewrite_matches(&self, &stream->context, piece, &stream->states[index].made);
    pass_made(stream, index);
}

static void join_word_pieces(rabbet_detokenizer *stream, size_t index, text_view piece) {
    static const char *const cleanups[][2] = {{" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
                                              {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
                                              {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    const step *self = step_at(stream, index);
    step_state *state = &stream->states[index];
    bool is_later = state->count++;
    bool continues = is_later && view_starts_with(piece, self->content);
    buffer_add(&state->made, " ", is_later && !continues);
    buffer_add_view(&state->made, view_between(piece, continues ? self->content.size : 0, piece.size));
    for (size_t i = 0; self->tidies && i < COUNT_OF(cleanups); i++) {
        text_view from = view_of(cleanups[i][0]);
        text_view to = view_of(cleanups[i][1]);
        text_view text = buffer_view(&state->made);
        /* No cleanup makes the text longer, so it is done in place. */
        state->made.size = 0;
        for (size_t at = 0; at < text.size;) {
            bool matches = view_starts_with(view_between(text, at, text.size), from);
            memmove(state->made.bytes + state->made.size, matches ? to.bytes : text.bytes + at, matches ? to.size : 1);
            state->made.size += matches ? to.size : 1;
            at += matches ? from.size : 1;
        }
    }
    pass_made(stream, index);
}

static rabbet_status read_decoder(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    step added = kind->usual;
    const step *last = list->count ? &list->steps[list->count - 1] : NULL;
    added.follows_fuse = last && (last->follows_fuse || last->decode == fuse || last->decode == unspell_bytes);
    added.content = json_view(json_object_get(entry, added.decode == join_word_pieces ? "prefix" : "content"));
    added.from_start = added.content.size ? (size_t)json_integer_value(json_object_get(entry, "start")) : 0;
    added.from_end = added.content.size ? (size_t)json_integer_value(json_object_get(entry, "stop")) : 0;
    added.tidies = added.decode == unmark_spaces ? strcmp(metaspace_scheme(entry), "never") != 0
                                                 : json_flag(entry, "cleanup", true);
    text_view literal = json_view(json_object_get(json_object_get(entry, "pattern"), "String"));
    bool works_on_parts = added.decode == fuse || (added.decode == strip && !added.from_end) ||
                          (added.decode == replace && unicode_count(literal) == 1);
    if (added.follows_fuse && !works_on_parts)
        return fail(error, RABBET_UNSUPPORTED, "rabbet lacks this %s decoder after one that joins the tokens",
                    kind->name);
    if (added.decode == replace)
        return steps_add_with_pattern(list, added, entry, error);
    return steps_add(list, added,
                     added.decode == unmark_spaces ? json_view(json_object_get(entry, "replacement")) : NO_REGEX, true,
                     error);
}

const step_kind decoder_kinds[] = {
    {"ByteFallback", read_decoder, .usual.decode = join_byte_tokens},
    {"ByteLevel", read_decoder, .usual.decode = unspell_bytes},
    {"Fuse", read_decoder, .usual.decode = fuse},
    {"Metaspace", read_decoder, .usual.decode = unmark_spaces},
    {"Replace", read_decoder, .usual.decode = replace},
    {"Strip", read_decoder, .usual.decode = strip},
    {"WordPiece", read_decoder, .usual.decode = join_word_pieces},
    {0},
};

rabbet_status rabbet_detokenizer_create(const rabbet_tokenizer *tokenizer, unsigned flags,
                                        rabbet_detokenizer **out_detokenizer, rabbet_error *error) {
    if (!tokenizer || !out_detokenizer)
        return fail(error, RABBET_INVALID_ARGUMENT, "the tokenizer or out_detokenizer is NULL");
    *out_detokenizer = calloc(1, sizeof **out_detokenizer);
    if (!*out_detokenizer)
        return fail_memory(error);
    (*out_detokenizer)->tokenizer = tokenizer_hold(tokenizer);
    (*out_detokenizer)->keeps_special = flags & RABBET_TEXT_KEEP_SPECIAL;
    return RABBET_OK;
}

rabbet_status rabbet_detokenizer_add(rabbet_detokenizer *detokenizer, int64_t id, const char **out_piece,
                                     size_t *out_size, rabbet_error *error) {
    if (!detokenizer || !out_piece || !out_size)
        return fail(error, RABBET_INVALID_ARGUMENT, "the detokenizer, out_piece or out_size is NULL");
    const rabbet_tokenizer *tokenizer = detokenizer->tokenizer;
    if (id < NO_TOKEN || id >= (int64_t)tokenizer->token_count)
        return fail(error, RABBET_INVALID_ARGUMENT, "there is no token %lld; the tokenizer has %zu", (long long)id,
                    tokenizer->token_count);
    buffer *result = &detokenizer->states[tokenizer->decoders.count].made;
    result->size = 0;
    if (id == NO_TOKEN)
        pass(detokenizer, 0, END_OF_TEXT);
    else if (tokenizer->tokens[id].text.bytes &&
             (detokenizer->keeps_special || !(tokenizer->tokens[id].flags & TOKEN_SPECIAL)))
        pass(detokenizer, 0, tokenizer->tokens[id].text);
    *out_piece = buffer_view(result).bytes;
    *out_size = result->size;
    for (size_t i = 0; i <= tokenizer->decoders.count; i++)
        if (detokenizer->states[i].made.failed || detokenizer->states[i].held.failed)
            return fail_memory(error);
    return detokenizer->context.search_failure ? step_context_end(&detokenizer->context, error) : RABBET_OK;
}

void rabbet_detokenizer_release(rabbet_detokenizer *detokenizer) {
    if (!detokenizer)
        return;
    for (size_t i = 0; i < COUNT_OF(detokenizer->states); i++) {
        buffer_free(&detokenizer->states[i].held);
        buffer_free(&detokenizer->states[i].made);
    }
    (void)step_context_end(&detokenizer->context, NULL);
    rabbet_tokenizer_release(detokenizer->tokenizer);
    free(detokenizer);
}

rabbet_status text_to_tensor(const buffer *text, rabbet_tensor **out_text, rabbet_error *error) {
    TRY(text->failed ? fail_memory(error)
                     : tensor_create(RABBET_UINT8, 1, &(int64_t){(int64_t)text->size + 1}, out_text, error));
    if (text->size)
        memcpy((*out_text)->data, text->bytes, text->size);
    (*out_text)->byte_size = text->size;
    tensor_reshape(*out_text, 1, &(int64_t){(int64_t)text->size});
    return RABBET_OK;
}

rabbet_status rabbet_tokenizer_decode(const rabbet_tokenizer *tokenizer, const int64_t *ids, size_t count,
                                      unsigned flags, rabbet_tensor **out_text, rabbet_error *error) {
    if ((!ids && count) || !out_text)
        return fail(error, RABBET_INVALID_ARGUMENT, "the ids or out_text is NULL");
    *out_text = NULL;
    rabbet_detokenizer *stream;
    buffer_auto text = {0};
    TRY(rabbet_detokenizer_create(tokenizer, flags, &stream, error));
    rabbet_status status = RABBET_OK;
    for (size_t i = 0; status == RABBET_OK && i <= count; i++) {
        text_view piece;
        status = i < count && ids[i] == NO_TOKEN
                     ? fail(error, RABBET_INVALID_ARGUMENT, "there is no token -1")
                     : rabbet_detokenizer_add(stream, i < count ? ids[i] : NO_TOKEN, &piece.bytes, &piece.size, error);
        if (status == RABBET_OK)
            buffer_add_view(&text, piece);
    }
    rabbet_detokenizer_release(stream);
    return status == RABBET_OK ? text_to_tensor(&text, out_text, error) : status;
}
