/* The normalisers, which rewrite a text before it is split. */
#include "text/steps.h"

#include "base/checked.h"
#include "base/error.h"

#include <openssl/evp.h>

enum {
    DOTTED_CAPITAL_I = 0x130,
    /** Hugging Face looks a cluster up as a whole only if it is shorter than this. */
    SHORT_CLUSTER_BYTES = 6,
    /** A map replaces a few characters at a time. One with a loop in it must not read the whole text each time. */
    MOST_MAPPED_BYTES = 256
};

static void normal_form(const step *self, step_context *context, text_view text, buffer *out) {
    (void)context;
    unicode_normalize(text, self->form, out);
}

static void prepend(const step *self, step_context *context, text_view text, buffer *out) {
    (void)context;
    if (text.size)
        buffer_add_view(out, self->content);
    buffer_add_view(out, text);
}

static void strip(const step *self, step_context *context, text_view text, buffer *out) {
    size_t start = 0;
    size_t end = text.size;
    for (size_t at = 0; self->from_start && start < end && unicode_is_space(unicode_next(text, &at));)
        start = at;
    for (size_t at = end; self->from_end && start < end && unicode_is_space(unicode_previous(text, &at));)
        end = at;
    context->is_first &= !start;
    buffer_add_view(out, view_between(text, start, end));
}

/* Defines a step_rewrite from the body of a function that adds to `out` what becomes of `code`. */
#define EACH_CHARACTER(name)                                                                 \
    static void name##_character(int32_t code, buffer *out);                                 \
    static void name(const step *self, step_context *context, text_view text, buffer *out) { \
        (void)self;                                                                          \
        for (size_t at = 0; at < text.size;) {                                               \
            name##_character(unicode_next(text, &at), out);                                  \
            context->is_first &= out->size > 0;                                              \
        }                                                                                    \
    }                                                                                        \
    static void name##_character(int32_t code, buffer *out)

EACH_CHARACTER(lowercase) {
    unicode_add(out, utf8proc_tolower(code));
    if (code == DOTTED_CAPITAL_I)
        unicode_add(out, 0x307);
}

EACH_CHARACTER(drop_marks) {
    if (!unicode_is_mark(code))
        unicode_add(out, code);
}

EACH_CHARACTER(drop_accents) {
    if (utf8proc_category(code) != UTF8PROC_CATEGORY_MN)
        unicode_add(out, code);
}

EACH_CHARACTER(clean) {
    utf8proc_category_t category = utf8proc_category(code);
    bool is_control = category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
                      category == UTF8PROC_CATEGORY_CO || code == 0xfffd;
    if (!is_control || code == '\t' || code == '\n' || code == '\r')
        unicode_add(out, unicode_is_space(code) ? ' ' : code);
}

EACH_CHARACTER(space_ideographs) {
    static const int32_t ranges[][2] = {{0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},  {0x20000, 0x2a6df},
                                        {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f}};
    bool is_ideograph = false;
    for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++)
        is_ideograph = code <= ranges[i][1];
    buffer_add(out, " ", is_ideograph);
    unicode_add(out, code);
    buffer_add(out, " ", is_ideograph);
}

/* The map is a size, that many bytes of a double-array trie, and the replacements, each ended by a zero. A unit of the
 * trie has its label in the low byte, a flag for a leaf in bit 8, and from bit 9 on the way to its children. Gives the
 * replacement for the shortest start of `text` that has one, or a view of NULL. With `out_size` it is the longest. */
static text_view look_up(text_view map, text_view text, size_t *out_size) {
    const uint32_t *units = (const uint32_t *)map.bytes + 1;
    size_t count = units[-1] / sizeof *units;
    size_t node = 0;
    text_view found = {0};
    for (size_t i = 0; i < size_min(text.size, MOST_MAPPED_BYTES) && text.bytes[i] && (out_size || !found.bytes); i++) {
        node ^= (units[node] >> 10 << ((units[node] & 0x200) >> 6)) ^ (unsigned char)text.bytes[i];
        if (node >= count || (units[node] & 0x800000ff) != (unsigned char)text.bytes[i])
            break;
        size_t leaf = node ^ units[node] >> 10 << ((units[node] & 0x200) >> 6);
        if (!(units[node] & 0x100) || leaf >= count || (i + 1 < text.size && (text.bytes[i + 1] & 0xc0) == 0x80))
            continue;
        size_t start = sizeof *units + units[-1] + (units[leaf] & INT32_MAX);
        if (start >= map.size || (map.bytes[start] & 0xc0) == 0x80)
            continue;
        found = (text_view){map.bytes + start, strnlen(map.bytes + start, map.size - start)};
        if (out_size)
            *out_size = i + 1;
    }
    return found;
}

/* SentencePiece's own way. */
static void map_longest_matches(const step *self, step_context *context, text_view text, buffer *out) {
    (void)context;
    while (text.size) {
        size_t size = 0;
        unicode_next(text, &size);
        text_view found = look_up(self->content, text, &size);
        buffer_add_view(out, found.bytes ? found : view_between(text, 0, size));
        text = view_between(text, size, text.size);
    }
}

static void map_cluster(text_view map, text_view cluster, buffer *out) {
    text_view found = cluster.size < SHORT_CLUSTER_BYTES ? look_up(map, cluster, NULL) : (text_view){0};
    if (found.bytes) {
        buffer_add_view(out, found);
        return;
    }
    for (size_t start = 0, end = 0; start < cluster.size; start = end) {
        unicode_next(cluster, &end);
        found = end - start < cluster.size ? look_up(map, view_between(cluster, start, end), NULL) : (text_view){0};
        buffer_add_view(out, found.bytes ? found : view_between(cluster, start, end));
    }
}

static void map_characters(const step *self, step_context *context, text_view text, buffer *out) {
    (void)context;
    int32_t state = 0;
    int32_t previous = 0;
    size_t start = 0;
    for (size_t at = 0, next = 0; at < text.size; at = next) {
        int32_t code = unicode_next(text, &next);
        if (at && utf8proc_grapheme_break_stateful(previous, code, &state)) {
            map_cluster(self->content, view_between(text, start, at), out);
            start = at;
        }
        previous = code;
    }
    map_cluster(self->content, view_between(text, start, text.size), out);
}

rabbet_status steps_add_character_map(step_list *list, text_view map, bool by_clusters, rabbet_error *error) {
    uint32_t trie_size = 0;
    if (map.size > sizeof trie_size)
        memcpy(&trie_size, map.bytes, sizeof trie_size);
    size_t start = sizeof trie_size + trie_size;
    if (start < 2 * sizeof trie_size || start > map.size ||
        unicode_valid_size(view_between(map, start, map.size)) != map.size - start)
        return fail(error, RABBET_CORRUPT_DATA, "its precompiled character map is damaged");
    step added = {.rewrite = by_clusters ? map_characters : map_longest_matches, .content = map};
    return steps_add(list, added, NO_REGEX, false, error);
}

static rabbet_status read_character_map(const step_kind *kind, const json_t *entry, step_list *list,
                                        rabbet_error *error) {
    (void)kind;
    text_view encoded = json_view(json_object_get(entry, "precompiled_charsmap"));
    buffer_auto decoded = {0};
    if (!buffer_extend(&decoded, encoded.size))
        return fail_memory(error);
    int size = EVP_DecodeBlock((uint8_t *)decoded.bytes, (const uint8_t *)encoded.bytes, (int)encoded.size);
    return steps_add_character_map(list, (text_view){decoded.bytes, size > 0 ? (size_t)size : 0}, true, error);
}

static rabbet_status read_bert(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    (void)kind;
    bool lowers = json_flag(entry, "lowercase", true);
    bool strips = json_flag(entry, "strip_accents", lowers);
    step_rewrite *const parts[] = {json_flag(entry, "clean_text", true) ? clean : NULL,
                                   json_flag(entry, "handle_chinese_chars", true) ? space_ideographs : NULL,
                                   strips ? normal_form : NULL, strips ? drop_accents : NULL,
                                   lowers ? lowercase : NULL};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i])
            TRY(steps_add(list, (step){.rewrite = parts[i]}, NO_REGEX, false, error));
    return RABBET_OK;
}

static rabbet_status read_settings(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    step added = kind->usual;
    added.content = json_view(json_object_get(entry, added.rewrite == prepend ? "prepend" : "content"));
    added.from_start = json_flag(entry, "strip_left", false);
    added.from_end = json_flag(entry, "strip_right", false);
    return added.rewrite == rewrite_matches ? steps_add_with_pattern(list, added, entry, error)
                                            : steps_add(list, added, NO_REGEX, false, error);
}

const step_kind normalizer_kinds[] = {
    {"BertNormalizer", .read = read_bert},
    {"Lowercase", .usual.rewrite = lowercase},
    {"NFC", .usual = {.rewrite = normal_form, .form = UTF8PROC_COMPOSE}},
    {"NFD", .usual.rewrite = normal_form},
    {"NFKC", .usual = {.rewrite = normal_form, .form = UTF8PROC_COMPOSE | UTF8PROC_COMPAT}},
    {"NFKD", .usual = {.rewrite = normal_form, .form = UTF8PROC_COMPAT}},
    {"Precompiled", .read = read_character_map},
    {"Prepend", .read = read_settings, .usual.rewrite = prepend},
    {"Replace", .read = read_settings, .usual.rewrite = rewrite_matches},
    {"Strip", .read = read_settings, .usual.rewrite = strip},
    {"StripAccents", .usual.rewrite = drop_marks},
    {0},
};
