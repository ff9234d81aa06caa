/* Encoding: added tokens are found first, and the text between them is normalised, split and encoded word by word. */
#include "text/tokenizer.h"

#include "base/checked.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <stdlib.h>
#include <strings.h>

bool encoder_add_bytes(encoder *self, text_view text) {
    const int32_t *tokens = self->tokenizer->byte_tokens;
    for (size_t i = 0; i < text.size; i++)
        if (tokens[(uint8_t)text.bytes[i]] == NO_TOKEN)
            return false;
    for (size_t i = 0; i < text.size; i++)
        encoder_add(self, tokens[(uint8_t)text.bytes[i]]);
    return true;
}

void encoder_add_unknown(encoder *self) {
    self->has_met_unknown |= self->tokenizer->unknown == NO_TOKEN;
    encoder_add(self, self->tokenizer->unknown);
}

/* A buffer that failed may have lost part of a character, so nothing of it goes on. */
static text_view rewrite(encoder *self, const step *rule, text_view text, buffer *out) {
    out->size = 0;
    rule->rewrite(rule, &self->context, text, out);
    return out->failed ? view_of("") : buffer_view(out);
}

text_view encoder_normalize(encoder *self, text_view text) {
    const step_list *list = &self->tokenizer->normalizers;
    for (size_t i = 0; i < list->count; i++)
        text = rewrite(self, &list->steps[i], text, &self->normalized[i % 2]);
    return text;
}

static void pre_tokenize(encoder *self, size_t index, text_view text, bool is_first);

/* The text falls into delimiters and the gaps between them. A piece is one of those, or two or more that are joined. */
static void split(encoder *self, size_t index, text_view text, bool is_first) {
    const step *rule = &self->tokenizer->pre_tokenizers.steps[index];
    size_t piece = 0;
    bool follows_delimiter = false;
    for (size_t at = 0, start = 0, end = 0; at < text.size;) {
        if (at == end && !step_search(rule, &self->context, text, at, &start, &end))
            start = end = text.size;
        bool is_delimiter = (at == start) != rule->inverts;
        bool joins = (rule->behavior == SPLIT_MERGED_WITH_PREVIOUS && is_delimiter && !follows_delimiter) ||
                     (rule->behavior == SPLIT_MERGED_WITH_NEXT && !is_delimiter && follows_delimiter) ||
                     (rule->behavior == SPLIT_CONTIGUOUS && is_delimiter == follows_delimiter);
        if (!joins) {
            pre_tokenize(self, index + 1, view_between(text, piece, at), is_first && !piece);
            piece = at;
        }
        at = at == start ? end : start;
        piece = is_delimiter && rule->behavior == SPLIT_REMOVED ? at : piece;
        follows_delimiter = is_delimiter;
    }
    pre_tokenize(self, index + 1, view_between(text, piece, text.size), is_first && !piece);
}

static void pre_tokenize(encoder *self, size_t index, text_view text, bool is_first) {
    const step_list *list = &self->tokenizer->pre_tokenizers;
    self->context.is_first = is_first;
    for (; text.size && index < list->count && list->steps[index].rewrite; index++)
        text = rewrite(self, &list->steps[index], text, &self->rewritten[index]);
    if (text.size && index < list->count)
        split(self, index, text, is_first);
    else if (text.size)
        self->tokenizer->encode_word(self, text);
}

/* Control tokens are looked for before the text is normalised whatever their settings, since only then is it known who
 * wrote each byte. Text without origins is all a stranger's. */
static bool is_wanted(const encoder *self, int32_t id, traced_text match, bool is_normalized) {
    uint8_t forbidden_from = self->forbidden_from ? self->forbidden_from[id] : 0;
    if (!forbidden_from)
        return is_normalized || !(self->tokenizer->tokens[id].flags & TOKEN_NORMALIZED);
    for (size_t i = 0; match.origins && i < match.text.size; i++)
        if (match.origins[i] >= forbidden_from)
            return false;
    return match.origins;
}

/* The longest added token that starts at `start`. */
static int32_t match_added(const encoder *self, traced_text text, size_t start, bool is_normalized, size_t *out_end) {
    const trie *table = is_normalized ? &self->tokenizer->normalized_added : &self->tokenizer->added;
    int32_t longest = NO_TOKEN;
    uint32_t node = 0;
    for (size_t end = start; end < text.text.size && (node || end == start);) {
        node = trie_step(table, node, text.text.bytes[end++]);
        int32_t id = trie_id(table, node);
        if (id != NO_TOKEN && is_wanted(self, id, traced_between(text, start, end), is_normalized)) {
            longest = id;
            *out_end = end;
        }
    }
    return longest;
}

static bool is_inside_word(text_view text, size_t start, size_t end) {
    return (start && unicode_is_word(unicode_previous(text, &start))) ||
           (end < text.size && unicode_is_word(unicode_next(text, &end)));
}

static void find_added(encoder *self, traced_text text, bool is_normalized, bool is_first);

static void encode_gap(encoder *self, text_view gap, bool is_normalized, bool is_first) {
    if (is_normalized || !gap.size) {
        pre_tokenize(self, 0, gap, is_first);
        return;
    }
    self->context.is_first = is_first;
    gap = encoder_normalize(self, gap);
    find_added(self, (traced_text){.text = gap}, true, self->context.is_first);
}

static void find_added(encoder *self, traced_text traced, bool is_normalized, bool is_first) {
    text_view text = traced.text;
    size_t gap = 0;
    for (size_t at = 0, end; at < text.size; at = end) {
        end = at + 1;
        int32_t id = match_added(self, traced, at, is_normalized, &end);
        unsigned flags = id == NO_TOKEN ? 0 : self->tokenizer->tokens[id].flags;
        if (id == NO_TOKEN || (flags & TOKEN_SINGLE_WORD && is_inside_word(text, at, end)))
            continue;
        size_t start = size_max(at, gap);
        for (size_t next = start;
             flags & TOKEN_STRIPS_LEFT && start > gap && unicode_is_space(unicode_previous(text, &next));)
            start = next;
        encode_gap(self, view_between(text, gap, start), is_normalized, is_first && !gap);
        encoder_add(self, id);
        gap = flags & TOKEN_STRIPS_RIGHT ? size_max(end, gap) : end;
        for (size_t next = gap;
             flags & TOKEN_STRIPS_RIGHT && gap < text.size && unicode_is_space(unicode_next(text, &next));)
            gap = next;
    }
    encode_gap(self, view_between(text, gap, text.size), is_normalized, is_first && !gap);
}

rabbet_status encoder_end(encoder *self, rabbet_error *error) {
    bool failed = self->ids.failed;
    for (size_t i = 0; i < MOST_STEPS; i++) {
        failed |= self->rewritten[i].failed;
        buffer_free(&self->rewritten[i]);
    }
    for (size_t i = 0; i < 2; i++) {
        failed |= self->scratch[i].failed || self->normalized[i].failed;
        buffer_free(&self->scratch[i]);
        buffer_free(&self->normalized[i]);
    }
    TRY(step_context_end(&self->context, error));
    if (self->has_met_unknown)
        return fail(error, RABBET_INVALID_ARGUMENT, "the text has a character that the tokenizer has no token for");
    return failed ? fail_memory(error) : RABBET_OK;
}

static bool names_a_turn(text_view spelling) {
    static const char *const roles[] = {"user", "assistant", "system", "turn", "im_start", "im_end"};
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        for (size_t at = 0, size = strlen(roles[i]); at + size <= spelling.size; at++)
            if (strncasecmp(spelling.bytes + at, roles[i], size) == 0)
                return true;
    return false;
}

static void forbid_markers_in(const rabbet_tokenizer *self, text_view text, text_origin origin,
                              uint8_t *forbidden_from) {
    for (size_t at = 0; at < text.size; at++) {
        uint32_t node = 0;
        for (size_t end = at; end < text.size && (node || (end == at && strchr("<[", text.bytes[at])));) {
            node = trie_step(&self->added, node, text.bytes[end++]);
            if (trie_id(&self->added, node) != NO_TOKEN)
                forbidden_from[trie_id(&self->added, node)] = origin;
        }
    }
}

/* Some families leave their markers without the flag "special". Those are known by being in the template or the
 * configs, or by how they start. A model's replies may hold them, as they do for thinking and tool calls,
 * but not the ones that open or end a turn. */
static uint8_t *list_control_tokens(const rabbet_tokenizer *self, text_view source) {
    static const char *const marker_starts[] = {"<|", "<\uff5c", "<start_of_", "<end_of_"};
    uint8_t *forbidden_from = calloc(self->token_count + 1, 1);
    if (!forbidden_from)
        return NULL;
    forbid_markers_in(self, source, ORIGIN_DATA, forbidden_from);
    for (uint32_t node = 1; node <= self->added.edges.count; node++) {
        int32_t id = trie_id(&self->added, node);
        if (id == NO_TOKEN)
            continue;
        text_view spelling = self->tokens[id].text;
        for (size_t i = 0; i < COUNT_OF(marker_starts); i++)
            if (view_starts_with(spelling, view_of(marker_starts[i])))
                forbidden_from[id] = ORIGIN_DATA;
        if (self->tokens[id].flags & TOKEN_SPECIAL || (forbidden_from[id] && names_a_turn(spelling)))
            forbidden_from[id] = ORIGIN_REPLY;
    }
    const char *name;
    json_t *spelling;
    json_object_foreach (self->special_tokens, name, spelling)
        forbid_markers_in(self, view_of(json_string_value(spelling)), ORIGIN_REPLY, forbidden_from);
    /* A bundle's stops end a turn, and its affixes open and end one. */
    const json_t *ends = json_object_get(self->generation, "end_tokens");
    for (size_t i = 0; i < json_array_size(ends); i++)
        forbid_markers_in(self, self->tokens[json_integer_value(json_array_get(ends, i))].text, ORIGIN_REPLY,
                          forbidden_from);
    json_t *affixes;
    json_object_foreach (json_object_get(self->generation, "affixes"), name, affixes) {
        forbid_markers_in(self, view_of(json_text_at(affixes, "prefix")), ORIGIN_REPLY, forbidden_from);
        forbid_markers_in(self, view_of(json_text_at(affixes, "suffix")), ORIGIN_REPLY, forbidden_from);
    }
    return forbidden_from;
}

/* A bundle's start token goes before every prompt, so a prompt that spells it must not have it twice. */
static traced_text without_start(const encoder *self, traced_text text) {
    text_view start = view_of(json_text_at(self->tokenizer->special_tokens, "bos_token"));
    if (!start.size || !view_starts_with(text.text, start))
        return text;
    bool is_trusted = !self->forbidden_from || text.origins;
    for (size_t i = 0; text.origins && i < start.size; i++)
        is_trusted &= text.origins[i] == ORIGIN_TEMPLATE;
    return is_trusted ? traced_between(text, start.size, text.text.size) : text;
}

static rabbet_status encode(const rabbet_tokenizer *self, traced_text text, text_view source, unsigned flags,
                            buffer *out_ids, rabbet_error *error) {
    TRY(unicode_require(text.text, "the text", error));
    uint8_t *forbidden_from = flags & RABBET_TEXT_PLAIN ? list_control_tokens(self, source) : NULL;
    if (flags & RABBET_TEXT_PLAIN && !forbidden_from)
        return fail_memory(error);
    encoder state = {.tokenizer = self, .ids = *out_ids, .forbidden_from = forbidden_from};
    buffer_add(&state.ids, self->before.bytes, flags & RABBET_TEXT_BARE ? 0 : self->before.size);
    find_added(&state, self->generation && !(flags & RABBET_TEXT_BARE) ? without_start(&state, text) : text, false,
               true);
    buffer_add(&state.ids, self->after.bytes, flags & RABBET_TEXT_BARE ? 0 : self->after.size);
    free(forbidden_from);
    *out_ids = state.ids;
    return encoder_end(&state, error);
}

rabbet_status tokenizer_encode(const rabbet_tokenizer *self, text_view text, unsigned flags, buffer *out_ids,
                               rabbet_error *error) {
    return encode(self, (traced_text){.text = text}, view_of(json_text_at(self->templates, "default")), flags, out_ids,
                  error);
}

rabbet_status tokenizer_encode_rendered(const rabbet_tokenizer *self, traced_text text, text_view source,
                                        buffer *out_ids, rabbet_error *error) {
    return encode(self, text, source, (self->generation ? 0 : RABBET_TEXT_BARE) | RABBET_TEXT_PLAIN, out_ids, error);
}

rabbet_status ids_to_tensor(const buffer *ids, rabbet_tensor **out_ids, rabbet_error *error) {
    int64_t shape[] = {1, (int64_t)(ids->size / sizeof(int64_t))};
    rabbet_tensor view = {.dtype = RABBET_INT64, .data = ids->bytes, .byte_size = ids->size, .rank = 2, .shape = shape};
    return tensor_clone(&view, out_ids, error);
}

rabbet_status rabbet_tokenizer_encode(const rabbet_tokenizer *tokenizer, const char *text, size_t size, unsigned flags,
                                      rabbet_tensor **out_ids, rabbet_error *error) {
    if (!tokenizer || (!text && size) || !out_ids)
        return fail(error, RABBET_INVALID_ARGUMENT, "the tokenizer, the text or out_ids is NULL");
    *out_ids = NULL;
    buffer_auto ids = {0};
    TRY(tokenizer_encode(tokenizer, (text_view){text ? text : "", size}, flags, &ids, error));
    return ids_to_tensor(&ids, out_ids, error);
}
