/* The two models that cover a word with pieces of the vocabulary: WordPiece and Unigram. */
#include "text/tokenizer.h"

void encode_by_longest_pieces(encoder *self, text_view word) {
    const rabbet_tokenizer *tokenizer = self->tokenizer;
    size_t first_id = self->ids.size;
    size_t at = 0;
    bool is_known = unicode_count(word) <= tokenizer->longest_word;
    while (is_known && at < word.size) {
        uint32_t node = at ? tokenizer->continuation : 0;
        int32_t longest = NO_TOKEN;
        bool can_go_on = node || !at || !tokenizer->has_prefix;
        for (size_t end = at; can_go_on && end < word.size; can_go_on = node) {
            node = trie_step(&tokenizer->vocabulary, node, word.bytes[end++]);
            int32_t id = encoder_allow(self, trie_id(&tokenizer->vocabulary, node));
            longest = id != NO_TOKEN ? id : longest;
            at = id != NO_TOKEN ? end : at;
        }
        is_known = longest != NO_TOKEN;
        encoder_add(self, longest);
    }
    if (!is_known) {
        self->ids.size = first_id;
        encoder_add_unknown(self);
    }
}

/** The last piece of the likeliest way to reach one byte of a word. */
typedef struct lattice_end {
    double score;
    int32_t id;
    /** 0 until a way has been found. */
    uint32_t size;
} lattice_end;

static void offer(lattice_end *ends, size_t start, size_t end, int32_t id, double score) {
    score += ends[start].score;
    if (!ends[end].size || score > ends[end].score)
        ends[end] = (lattice_end){score, id, (uint32_t)(end - start)};
}

static void fill_lattice(const encoder *self, text_view word, lattice_end *ends) {
    const rabbet_tokenizer *tokenizer = self->tokenizer;
    for (size_t start = 0, next = 0; start < word.size; start = next) {
        unicode_next(word, &next);
        bool has_character = false;
        uint32_t node = 0;
        for (size_t end = start; end < word.size && (node || end == start);) {
            node = trie_step(&tokenizer->vocabulary, node, word.bytes[end++]);
            int32_t id = encoder_allow(self, trie_id(&tokenizer->vocabulary, node));
            if (id != NO_TOKEN)
                offer(ends, start, end, id, tokenizer->tokens[id].score);
            has_character |= id != NO_TOKEN && end == next;
        }
        if (!has_character)
            offer(ends, start, next, tokenizer->unknown, tokenizer->unknown_score);
    }
}

void encode_by_likeliest_pieces(encoder *self, text_view word) {
    self->scratch[0].size = self->scratch[1].size = 0;
    lattice_end *ends = buffer_extend(&self->scratch[0], (word.size + 1) * sizeof *ends);
    uint32_t *path = buffer_extend(&self->scratch[1], word.size * sizeof *path);
    if (!ends || !path)
        return;
    memset(ends, 0, (word.size + 1) * sizeof *ends);
    fill_lattice(self, word, ends);
    size_t count = 0;
    for (size_t end = word.size; end; end -= ends[end].size)
        path[count++] = (uint32_t)end;
    /* Unknown pieces in a row are one. */
    int32_t unknown = self->tokenizer->unknown;
    for (size_t start = 0; count--;) {
        size_t end = path[count];
        if (ends[end].id == unknown && count && ends[path[count - 1]].id == unknown)
            continue;
        if (ends[end].id != unknown)
            encoder_add(self, ends[end].id);
        else if (!encoder_add_bytes(self, view_between(word, start, end)))
            encoder_add_unknown(self);
        start = end;
    }
}
