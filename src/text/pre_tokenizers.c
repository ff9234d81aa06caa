/* The pre-tokenisers, which split a text into words and spell those as the vocabulary does. */
#include "text/steps.h"

#include "base/checked.h"
#include "base/error.h"

#define PUNCTUATION "[\\p{P}!-/:-@\\x5b-`{-~]"
#define WORD "\\p{L}\\p{M}\\p{Nd}\\p{Nl}\\p{Pc}\\x{200c}\\x{200d}\\x{24b6}-\\x{24e9}"
/* GPT-2's words, which a ByteLevel takes for granted. */
#define BYTE_LEVEL_WORDS "'(?:[stmd]|re|ve|ll)| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

static void ensure_prefix(const step *self, step_context *context, text_view text, buffer *out) {
    (void)context;
    if (!view_starts_with(text, self->content))
        buffer_add_view(out, self->content);
    buffer_add_view(out, text);
}

static void ensure_first_prefix(const step *self, step_context *context, text_view text, buffer *out) {
    if (context->is_first)
        ensure_prefix(self, context, text, out);
    else
        buffer_add_view(out, text);
}

static void spell_bytes(const step *self, step_context *context, text_view text, buffer *out) {
    (void)self;
    (void)context;
    uint8_t *end = buffer_extend(out, 2 * text.size);
    for (size_t i = 0; end && i < text.size; i++)
        end += utf8proc_encode_char(byte_level_character((uint8_t)text.bytes[i]), end);
    if (end)
        out->size = (size_t)((char *)end - out->bytes);
}

static rabbet_status add_split(step_list *list, split_behavior behavior, const char *regex, rabbet_error *error) {
    return steps_add(list, (step){.behavior = behavior}, view_of(regex), false, error);
}

static rabbet_status read_bert(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    (void)kind;
    (void)entry;
    TRY(add_split(list, SPLIT_REMOVED, "\\s+", error));
    return add_split(list, SPLIT_ISOLATED, PUNCTUATION, error);
}

static rabbet_status read_byte_level(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    if (json_flag(entry, "add_prefix_space", true))
        TRY(steps_add(list, (step){.rewrite = ensure_prefix, .content = view_of(" ")}, NO_REGEX, false, error));
    if (json_flag(entry, "use_regex", true))
        TRY(add_split(list, SPLIT_ISOLATED, BYTE_LEVEL_WORDS, error));
    return steps_add(list, kind->usual, NO_REGEX, false, error);
}

static rabbet_status read_digits(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    (void)kind;
    return add_split(list, SPLIT_ISOLATED, json_flag(entry, "individual_digits", false) ? "\\p{N}" : "\\p{N}+", error);
}

static rabbet_status read_metaspace(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    (void)kind;
    text_view mark = json_view(json_object_get(entry, "replacement"));
    const char *scheme = metaspace_scheme(entry);
    step prefix = {.rewrite = strcmp(scheme, "first") == 0 ? ensure_first_prefix : ensure_prefix, .content = mark};
    TRY(steps_add(list, (step){.rewrite = rewrite_matches, .content = mark}, view_of(" "), true, error));
    if (strcmp(scheme, "never") != 0)
        TRY(steps_add(list, prefix, NO_REGEX, false, error));
    return json_flag(entry, "split", true)
               ? steps_add(list, (step){.behavior = SPLIT_MERGED_WITH_NEXT}, mark, true, error)
               : RABBET_OK;
}

/* The pattern is the row's, or else the entry's. */
static rabbet_status read_split(const step_kind *kind, const json_t *entry, step_list *list, rabbet_error *error) {
    static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"};
    const char *name = json_object_get(entry, "behavior") ? json_text_at(entry, "behavior") : names[SPLIT_ISOLATED];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        step added = {.behavior = (split_behavior)i, .inverts = json_flag(entry, "invert", false)};
        if (strcmp(name, names[i]) == 0)
            return kind->regex ? add_split(list, added.behavior, kind->regex, error)
                               : steps_add_with_pattern(list, added, entry, error);
    }
    return fail(error, RABBET_UNSUPPORTED, "rabbet lacks the split behavior '%.100s'", name);
}

const step_kind pre_tokenizer_kinds[] = {
    {"BertPreTokenizer", .read = read_bert},
    {"ByteLevel", .read = read_byte_level, .usual.rewrite = spell_bytes},
    {"Digits", .read = read_digits},
    {"Metaspace", .read = read_metaspace},
    {"Punctuation", .read = read_split, .regex = PUNCTUATION},
    {"Split", .read = read_split},
    {"Whitespace", .usual.inverts = true, .regex = "[" WORD "]+|[^\\s" WORD "]+"},
    {"WhitespaceSplit", .regex = "\\s+"},
    {0},
};
