/* Reading tokenizer.json. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "text/json_cursor.h"

#include <math.h>
#include <stdio.h>

enum {
    USUAL_LONGEST_WORD = 100
};

/** The file, with its two long lists still as text. Each is empty if the model has none. */
typedef struct tokenizer_file {
    json_t *settings;
    text_view vocabulary;
    text_view merges;
} tokenizer_file;

static rabbet_status split_file(text_view text, arena *memory, tokenizer_file *out, rabbet_error *error) {
    json_cursor cursor = {text, memory, false};
    buffer_auto rest = {0};
    const char *copied = text.bytes;
    cursor_expect(&cursor, '{');
    for (size_t i = 0; cursor_has_item(&cursor, i, '}'); i++) {
        bool is_model = view_equals(cursor_string(&cursor), "model");
        cursor_expect(&cursor, ':');
        if (!is_model || !cursor_accept(&cursor, '{')) {
            cursor_skip(&cursor);
            continue;
        }
        for (size_t j = 0; cursor_has_item(&cursor, j, '}'); j++) {
            text_view key = cursor_string(&cursor);
            cursor_expect(&cursor, ':');
            text_view content = cursor_skip(&cursor);
            if (!view_equals(key, "vocab") && !view_equals(key, "merges"))
                continue;
            *(view_equals(key, "vocab") ? &out->vocabulary : &out->merges) = content;
            buffer_add(&rest, copied, (size_t)(content.bytes - copied));
            buffer_add_view(&rest, view_of("null"));
            copied = content.bytes + content.size;
        }
    }
    buffer_add(&rest, copied, (size_t)(text.bytes + text.size - copied));
    TRY(rest.failed ? fail_memory(error) : RABBET_OK);
    if (!cursor.failed && json_read(rest.bytes, rest.size, JSON_ALLOW_NUL, &out->settings, error) == RABBET_OK)
        return RABBET_OK;
    /* Only the whole text gives the right line. */
    TRY(json_read(text.bytes, text.size, JSON_ALLOW_NUL, &out->settings, error));
    return fail(error, RABBET_CORRUPT_DATA, "it is not a tokenizer");
}

static rabbet_status read_id(const rabbet_tokenizer *self, const json_t *number, int32_t *out_id, rabbet_error *error) {
    json_int_t id = json_integer_value(number);
    if (!json_is_integer(number) || id < 0 || (size_t)id >= self->token_count)
        return fail(error, RABBET_CORRUPT_DATA, "it has an id that is not one of its %zu tokens", self->token_count);
    *out_id = (int32_t)id;
    return RABBET_OK;
}

rabbet_status tokenizer_add_token(rabbet_tokenizer *self, trie *table, text_view text, double id, rabbet_error *error) {
    if (id < 0 || id != floor(id))
        return fail(error, RABBET_CORRUPT_DATA, "a token has the id %g", id);
    if (id >= MOST_TOKENS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "it has the id %.0f; the limit is %d tokens", id, MOST_TOKENS);
    if (text.size > MOST_TOKEN_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "a token has %zu bytes; the limit is %d", text.size,
                    MOST_TOKEN_BYTES);
    for (; self->token_count <= (size_t)id; self->token_count++)
        buffer_add(&self->token_memory, &(token){0}, sizeof(token));
    self->tokens = (token *)self->token_memory.bytes;
    const char *copy = arena_copy(&self->memory, text.bytes, text.size);
    if (self->token_memory.failed || !copy || (table && !trie_put(table, text, (int32_t)id)))
        return fail_memory(error);
    self->tokens[(size_t)id].text = (text_view){copy, text.size};
    return RABBET_OK;
}

/* Unigram's is a list of [text, score], and the others' an object from text to id. */
static rabbet_status read_vocabulary(rabbet_tokenizer *self, text_view text, rabbet_error *error) {
    enum {
        USUAL_BYTES_FOR_A_NODE = 16
    };
    json_cursor cursor = {text, &self->memory, false};
    bool has_scores = self->encode_word == encode_by_likeliest_pieces;
    double lowest = INFINITY;
    if (!cursor_accept(&cursor, has_scores ? '[' : '{'))
        return fail(error, RABBET_CORRUPT_DATA, "it is not a tokenizer, as it has no model with a vocabulary");
    if (!pair_map_reserve(&self->vocabulary.edges, text.size / USUAL_BYTES_FOR_A_NODE))
        return fail_memory(error);
    size_t index = 0;
    for (; cursor_has_item(&cursor, index, has_scores ? ']' : '}'); index++) {
        if (has_scores)
            cursor_expect(&cursor, '[');
        text_view spelling = cursor_string(&cursor);
        cursor_expect(&cursor, has_scores ? ',' : ':');
        double number = cursor_number(&cursor);
        TRY(tokenizer_add_token(self, &self->vocabulary, spelling, has_scores ? (double)index : number, error));
        if (has_scores) {
            cursor_expect(&cursor, ']');
            lowest = fmin(lowest, self->tokens[index].score = number);
        }
    }
    self->unknown_score = lowest - UNKNOWN_PENALTY;
    return cursor.failed ? fail(error, RABBET_CORRUPT_DATA, "its vocabulary is damaged at entry %zu", index)
                         : RABBET_OK;
}

static rabbet_status read_model(rabbet_tokenizer *self, const tokenizer_file *file, rabbet_error *error) {
    const json_t *model = json_object_get(file->settings, "model");
    /* Early files do not name their model. */
    const char *type = json_object_get(model, "type")                     ? json_text_at(model, "type")
                       : json_object_get(model, "merges")                 ? "BPE"
                       : view_starts_with(file->vocabulary, view_of("[")) ? "Unigram"
                                                                          : "WordPiece";
    self->encode_word = strcmp(type, "BPE") == 0         ? encode_by_merges
                        : strcmp(type, "WordPiece") == 0 ? encode_by_longest_pieces
                        : strcmp(type, "Unigram") == 0   ? encode_by_likeliest_pieces
                                                         : NULL;
    if (!self->encode_word)
        return fail(error, RABBET_UNSUPPORTED, "rabbet lacks the tokenizer model '%.100s'", type);
    TRY(read_vocabulary(self, file->vocabulary, error));

    self->unknown = trie_find(&self->vocabulary, json_view(json_object_get(model, "unk_token")));
    if (json_is_integer(json_object_get(model, "unk_id")))
        TRY(read_id(self, json_object_get(model, "unk_id"), &self->unknown, error));
    for (unsigned byte = 0; byte < COUNT_OF(self->byte_tokens); byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        self->byte_tokens[byte] =
            json_flag(model, "byte_fallback", false) ? trie_find(&self->vocabulary, view_of(name)) : NO_TOKEN;
    }
    text_view prefix = json_view(json_object_get(model, "continuing_subword_prefix"));
    const json_t *longest = json_object_get(model, "max_input_chars_per_word");
    self->has_prefix = prefix.size;
    self->continuation = trie_walk(&self->vocabulary, 0, prefix);
    self->longest_word = longest ? (size_t)json_integer_value(longest) : USUAL_LONGEST_WORD;
    return self->encode_word == encode_by_merges ? read_merges(self, model, file->merges, error) : RABBET_OK;
}

static rabbet_status read_added_token(rabbet_tokenizer *self, const json_t *entry, encoder *normalizing,
                                      rabbet_error *error) {
    int32_t id;
    text_view text = json_view(json_object_get(entry, "content"));
    const json_t *number = json_object_get(entry, "id");
    TRY(tokenizer_add_token(self, &self->added, text, json_is_integer(number) ? json_number_value(number) : -1, error));
    TRY(read_id(self, number, &id, error));
    self->tokens[id].flags = (json_flag(entry, "special", false) ? TOKEN_SPECIAL : 0) |
                             (json_flag(entry, "normalized", false) ? TOKEN_NORMALIZED : 0) |
                             (json_flag(entry, "single_word", false) ? TOKEN_SINGLE_WORD : 0) |
                             (json_flag(entry, "lstrip", false) ? TOKEN_STRIPS_LEFT : 0) |
                             (json_flag(entry, "rstrip", false) ? TOKEN_STRIPS_RIGHT : 0);
    return self->tokens[id].flags & TOKEN_NORMALIZED
               ? tokenizer_add_token(self, &self->normalized_added, encoder_normalize(normalizing, text), id, error)
               : RABBET_OK;
}

static rabbet_status read_added_tokens(rabbet_tokenizer *self, const json_t *added, rabbet_error *error) {
    encoder normalizing = {.tokenizer = self};
    rabbet_status status = RABBET_OK;
    for (size_t i = 0; status == RABBET_OK && i < json_array_size(added); i++)
        status = read_added_token(self, json_array_get(added, i), &normalizing, error);
    rabbet_status ended = encoder_end(&normalizing, status == RABBET_OK ? error : NULL);
    return status == RABBET_OK ? ended : status;
}

static rabbet_status add_special_id(const rabbet_tokenizer *self, const json_t *number, buffer *side,
                                    rabbet_error *error) {
    int32_t id;
    TRY(read_id(self, number, &id, error));
    buffer_add(side, &(int64_t){id}, sizeof(int64_t));
    return RABBET_OK;
}

/* Only the form for a single text is read. A later processor goes around an earlier one. */
static rabbet_status read_post_processor(rabbet_tokenizer *self, const json_t *entry, rabbet_error *error) {
    const char *type = json_text_at(entry, "type");
    const json_t *parts = json_object_get(entry, strcmp(type, "Sequence") == 0 ? "processors" : "single");
    buffer_auto before = {0};
    if (strcmp(type, "Sequence") == 0) {
        for (size_t i = 0; i < json_array_size(parts); i++)
            TRY(read_post_processor(self, json_array_get(parts, i), error));
    } else if (text_find_word("BertProcessing RobertaProcessing", type) && type[0]) {
        TRY(add_special_id(self, json_array_get(json_object_get(entry, "cls"), 1), &before, error));
        TRY(add_special_id(self, json_array_get(json_object_get(entry, "sep"), 1), &self->after, error));
    } else if (strcmp(type, "TemplateProcessing") == 0) {
        buffer *side = &before;
        for (size_t i = 0; i < json_array_size(parts); i++) {
            const char *name = json_text_at(json_object_get(json_array_get(parts, i), "SpecialToken"), "id");
            const json_t *ids = json_object_get(json_object_get(json_object_get(entry, "special_tokens"), name), "ids");
            side = json_object_get(json_array_get(parts, i), "Sequence") ? &self->after : side;
            for (size_t j = 0; j < json_array_size(ids); j++)
                TRY(add_special_id(self, json_array_get(ids, j), side, error));
        }
    } else if (json_is_object(entry) && strcmp(type, "ByteLevel") != 0) {
        return fail(error, RABBET_UNSUPPORTED, "rabbet lacks the post-processor '%.100s'", type);
    }
    buffer_add_view(&before, buffer_view(&self->before));
    self->before.size = 0;
    buffer_add_view(&self->before, buffer_view(&before));
    return before.failed || self->before.failed || self->after.failed ? fail_memory(error) : RABBET_OK;
}

rabbet_status tokenizer_read_json(rabbet_tokenizer *self, text_view text, rabbet_error *error) {
    tokenizer_file parts = {.vocabulary = view_of(""), .merges = view_of("[]")};
    TRY(unicode_require(text, "it", error));
    rabbet_status status = split_file(text, &self->memory, &parts, error);
    json_auto_t *file = parts.settings;
    TRY(status);
    TRY(read_model(self, &parts, error));
    TRY(steps_read(json_object_get(file, "normalizer"), normalizer_kinds, "normalizer", "normalizers",
                   &self->normalizers, error));
    TRY(steps_read(json_object_get(file, "pre_tokenizer"), pre_tokenizer_kinds, "pre-tokenizer", "pretokenizers",
                   &self->pre_tokenizers, error));
    TRY(steps_read(json_object_get(file, "decoder"), decoder_kinds, "decoder", "decoders", &self->decoders, error));
    self->has_decoder = json_is_object(json_object_get(file, "decoder"));
    TRY(read_added_tokens(self, json_object_get(file, "added_tokens"), error));
    return read_post_processor(self, json_object_get(file, "post_processor"), error);
}
