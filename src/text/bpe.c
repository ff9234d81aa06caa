/* Byte-pair encoding: a word starts as its characters, and neighbours merge in the order of their ranks. */
#include "text/tokenizer.h"

#include "base/error.h"
#include "text/json_cursor.h"

typedef struct merge_rule {
    int32_t id;
    uint32_t rank;
} merge_rule;

rabbet_status tokenizer_add_merge(rabbet_tokenizer *self, int32_t left, int32_t right, int32_t merged, uint32_t rank,
                                  rabbet_error *error) {
    buffer_add(&self->merged, &(merge_rule){merged, rank}, sizeof(merge_rule));
    uint32_t place = (uint32_t)(self->merged.size / sizeof(merge_rule));
    return !self->merged.failed && pair_map_put(&self->merges, (uint32_t)left, (uint32_t)right, place)
               ? RABBET_OK
               : fail_memory(error);
}

/* It is "left right" or ["left", "right"]. */
static rabbet_status read_merge(rabbet_tokenizer *self, json_cursor *cursor, size_t index, rabbet_error *error) {
    bool is_pair = cursor_accept(cursor, '[');
    text_view left = cursor_string(cursor);
    text_view right = view_of("");
    if (is_pair) {
        cursor_expect(cursor, ',');
        right = cursor_string(cursor);
        cursor_expect(cursor, ']');
    }
    const char *space = is_pair ? NULL : memchr(left.bytes, ' ', left.size);
    if (space) {
        right = view_between(left, (size_t)(space - left.bytes) + 1, left.size);
        left.size -= right.size + 1;
    }
    const trie *vocabulary = &self->vocabulary;
    uint32_t node = trie_walk(vocabulary, 0, left);
    int32_t first = trie_id(vocabulary, node);
    int32_t second = trie_find(vocabulary, right);
    int32_t merged = trie_id(vocabulary, trie_walk(vocabulary, node, right));
    if (first == NO_TOKEN || second == NO_TOKEN || merged == NO_TOKEN)
        return fail(error, RABBET_CORRUPT_DATA, "merge %zu is not of two tokens that make a third", index);
    return tokenizer_add_merge(self, first, second, merged, (uint32_t)index + 1, error);
}

rabbet_status read_merges(rabbet_tokenizer *self, const json_t *model, text_view merges, rabbet_error *error) {
    const char *lacking = self->has_prefix                                           ? "continuing_subword_prefix"
                          : json_text_at(model, "end_of_word_suffix")[0]             ? "end_of_word_suffix"
                          : json_number_value(json_object_get(model, "dropout")) > 0 ? "dropout"
                                                                                     : NULL;
    if (lacking)
        return fail(error, RABBET_UNSUPPORTED, "rabbet lacks BPE with '%s'", lacking);
    self->fuses_unknowns = json_flag(model, "fuse_unk", false);
    self->ignores_merges = json_flag(model, "ignore_merges", false);
    if (!pair_map_reserve(&self->merges, self->token_count))
        return fail_memory(error);
    json_cursor cursor = {merges, &self->memory, false};
    cursor_expect(&cursor, '[');
    for (size_t i = 0; cursor_has_item(&cursor, i, ']'); i++)
        TRY(read_merge(self, &cursor, i, error));
    return cursor.failed ? fail(error, RABBET_CORRUPT_DATA, "its list of merges is damaged") : RABBET_OK;
}

/** One of a word's tokens. Those that have been merged away have no id. */
typedef struct symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
} symbol;

typedef struct merging {
    const encoder *owner;
    symbol *symbols;
    int32_t count;
    /** A binary heap of merges that may be due. Each has its rank in the upper half, and its left symbol in the lower.
     */
    uint64_t *heap;
    size_t heap_size;
} merging;

/* Its rank is 0 if the symbol does not merge with the next. */
static merge_rule rule_at(const merging *word, int32_t left) {
    const rabbet_tokenizer *tokenizer = word->owner->tokenizer;
    if (left < 0 || word->symbols[left].next == word->count)
        return (merge_rule){0};
    uint32_t place = pair_map_get(&tokenizer->merges, (uint32_t)word->symbols[left].id,
                                  (uint32_t)word->symbols[word->symbols[left].next].id);
    const merge_rule *rule = place ? (const merge_rule *)tokenizer->merged.bytes + place - 1 : NULL;
    return rule && encoder_allow(word->owner, rule->id) != NO_TOKEN ? *rule : (merge_rule){0};
}

static void propose(merging *word, int32_t left) {
    uint64_t merge = (uint64_t)rule_at(word, left).rank << 32 | (uint32_t)left;
    if (!(merge >> 32))
        return;
    size_t at = word->heap_size++;
    for (; at && word->heap[(at - 1) / 2] > merge; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = merge;
}

static uint64_t take_first(merging *word) {
    uint64_t first = word->heap[0];
    uint64_t last = word->heap[--word->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < word->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < word->heap_size && word->heap[child + 1] < word->heap[child];
        if (last <= word->heap[child])
            break;
        word->heap[at] = word->heap[child];
    }
    word->heap[at] = last;
    return first;
}

static void merge_all(merging *word) {
    for (int32_t i = 0; i < word->count; i++)
        propose(word, i);
    while (word->heap_size) {
        uint64_t merge = take_first(word);
        int32_t at = (int32_t)(uint32_t)merge;
        symbol *left = &word->symbols[at];
        merge_rule rule = left->id == NO_TOKEN ? (merge_rule){0} : rule_at(word, at);
        if (rule.rank != merge >> 32)
            continue;
        symbol *right = &word->symbols[left->next];
        left->id = rule.id;
        left->next = right->next;
        right->id = NO_TOKEN;
        if (left->next < word->count)
            word->symbols[left->next].previous = at;
        propose(word, left->previous);
        propose(word, at);
    }
}

/* Without an unknown token, Hugging Face leaves out a character that the vocabulary lacks. */
static void add_characters(encoder *self, text_view word) {
    const rabbet_tokenizer *tokenizer = self->tokenizer;
    bool follows_unknown = false;
    for (size_t start = 0, end = 0; start < word.size; start = end) {
        unicode_next(word, &end);
        int32_t id = encoder_allow(self, trie_find(&tokenizer->vocabulary, view_between(word, start, end)));
        bool is_unknown = id == NO_TOKEN && !encoder_add_bytes(self, view_between(word, start, end));
        if (is_unknown && !(follows_unknown && tokenizer->fuses_unknowns))
            id = tokenizer->unknown;
        if (id != NO_TOKEN)
            encoder_add(self, id);
        follows_unknown = is_unknown;
    }
}

void encode_by_merges(encoder *self, text_view word) {
    const rabbet_tokenizer *tokenizer = self->tokenizer;
    int32_t whole = tokenizer->ignores_merges ? encoder_allow(self, trie_find(&tokenizer->vocabulary, word)) : NO_TOKEN;
    if (whole != NO_TOKEN) {
        encoder_add(self, whole);
        return;
    }
    size_t start = self->ids.size;
    add_characters(self, word);
    size_t count = (self->ids.size - start) / sizeof(int64_t);
    if (count < 2)
        return;
    /* Each merge takes one proposal and makes at most two. */
    self->scratch[0].size = self->scratch[1].size = 0;
    merging state = {.owner = self,
                     .symbols = buffer_extend(&self->scratch[0], count * sizeof(symbol)),
                     .count = (int32_t)count,
                     .heap = buffer_extend(&self->scratch[1], 2 * count * sizeof(uint64_t))};
    if (!state.symbols || !state.heap)
        return;
    for (int32_t i = 0; i < state.count; i++)
        state.symbols[i] = (symbol){(int32_t)((const int64_t *)(self->ids.bytes + start))[i], i - 1, i + 1};
    merge_all(&state);
    self->ids.size = start;
    for (int32_t i = 0; i < state.count; i = state.symbols[i].next)
        encoder_add(self, state.symbols[i].id);
}
