/* Reading lists of steps, and searching with their patterns. */
#include "text/steps.h"

#include "base/error.h"
#include "base/text.h"

#define SPACES "\\t-\\r\\x{85}\\p{Z}"

/* PCRE2's \s also takes U+180E, which Unicode and Hugging Face no longer call a space. */
static void translate(text_view regex, buffer *out) {
    bool is_in_class = false;
    for (size_t at = 0; at < regex.size; at++) {
        const char *rest = regex.bytes + at;
        size_t size = *rest == '\\' && at + 1 < regex.size ? 2 : 1;
        is_in_class = *rest == '[' || (is_in_class && *rest != ']');
        if (size == 2 && rest[1] == 's')
            buffer_add_view(out, view_of(is_in_class ? SPACES : "[" SPACES "]"));
        else if (size == 2 && rest[1] == 'S' && !is_in_class)
            buffer_add_view(out, view_of("[^" SPACES "]"));
        else
            buffer_add(out, rest, size);
        at += size - 1;
    }
}

static rabbet_status compile(text_view regex, bool is_literal, pcre2_code **out_pattern, rabbet_error *error) {
    buffer_auto translated = {0};
    if (!is_literal)
        translate(regex, &translated);
    text_view source = is_literal ? regex : buffer_view(&translated);
    int code;
    *out_pattern =
        pcre2_compile((PCRE2_SPTR)source.bytes, source.size,
                      PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C),
                      &code, &(PCRE2_SIZE){0}, NULL);
    if (translated.failed || (!*out_pattern && code == PCRE2_ERROR_HEAP_FAILED))
        return fail_memory(error);
    PCRE2_UCHAR reason[128];
    if (!*out_pattern && pcre2_get_error_message(code, reason, sizeof reason))
        return fail(error, RABBET_UNSUPPORTED, "the pattern '%.300s' cannot be used: %s", regex.bytes, reason);
    pcre2_jit_compile(*out_pattern, PCRE2_JIT_COMPLETE);
    return RABBET_OK;
}

rabbet_status steps_add(step_list *list, step added, text_view regex, bool is_literal, rabbet_error *error) {
    if (list->count == MOST_STEPS)
        return fail(error, RABBET_LIMIT_EXCEEDED, "a part of it has more than %d steps", MOST_STEPS);
    added.content.bytes = arena_copy(&list->memory, added.content.bytes, added.content.size);
    if (!added.content.bytes)
        return fail_memory(error);
    list->steps[list->count++] = added;
    return regex.bytes ? compile(regex, is_literal, &list->steps[list->count - 1].pattern, error) : RABBET_OK;
}

rabbet_status steps_add_with_pattern(step_list *list, step added, const json_t *entry, rabbet_error *error) {
    const json_t *literal = json_object_get(json_object_get(entry, "pattern"), "String");
    const json_t *regex = literal ? literal : json_object_get(json_object_get(entry, "pattern"), "Regex");
    if (!json_is_string(regex))
        return fail(error, RABBET_CORRUPT_DATA, "its %s has no pattern", json_text_at(entry, "type"));
    return steps_add(list, added, json_view(regex), literal, error);
}

rabbet_status steps_read(const json_t *entry, const step_kind *kinds, const char *role, const char *plural,
                         step_list *list, rabbet_error *error) {
    const char *type = json_text_at(entry, "type");
    const json_t *members = json_object_get(entry, plural);
    if (!entry || json_is_null(entry))
        return RABBET_OK;
    if (strcmp(type, "Sequence") == 0 && json_is_array(members)) {
        for (size_t i = 0; i < json_array_size(members); i++)
            TRY(steps_read(json_array_get(members, i), kinds, role, plural, list, error));
        return RABBET_OK;
    }
    for (const step_kind *kind = kinds; kind->name; kind++)
        if (strcmp(kind->name, type) == 0)
            return kind->read
                       ? kind->read(kind, entry, list, error)
                       : steps_add(list, kind->usual, kind->regex ? view_of(kind->regex) : NO_REGEX, false, error);
    return fail(error, RABBET_UNSUPPORTED, "rabbet lacks the %s '%.100s'", role, type);
}

void steps_free(step_list *list) {
    for (size_t i = 0; i < list->count; i++)
        pcre2_code_free(list->steps[i].pattern);
    arena_free(&list->memory);
}

bool step_search(const step *self, step_context *context, text_view text, size_t from, size_t *out_start,
                 size_t *out_end) {
    if (!context->match)
        context->match = pcre2_match_data_create(1, NULL);
    int found = context->search_failure ? context->search_failure
                : context->match        ? pcre2_match(self->pattern, (PCRE2_SPTR)text.bytes, text.size, from,
                                                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, context->match, NULL)
                                        : PCRE2_ERROR_NOMEMORY;
    if (found < 0) {
        context->search_failure = found == PCRE2_ERROR_NOMATCH ? 0 : found;
        return false;
    }
    *out_start = pcre2_get_ovector_pointer(context->match)[0];
    *out_end = pcre2_get_ovector_pointer(context->match)[1];
    return *out_start >= from && *out_end > *out_start;
}

rabbet_status step_context_end(step_context *context, rabbet_error *error) {
    int failure = context->search_failure;
    pcre2_match_data_free(context->match);
    *context = (step_context){0};
    if (failure == PCRE2_ERROR_NOMEMORY)
        return fail_memory(error);
    return failure ? fail(error, RABBET_LIMIT_EXCEEDED, "a pattern of the tokenizer takes too many steps on this text")
                   : RABBET_OK;
}

void rewrite_matches(const step *self, step_context *context, text_view text, buffer *out) {
    size_t at = 0;
    for (size_t start, end; at < text.size && step_search(self, context, text, at, &start, &end); at = end) {
        buffer_add_view(out, view_between(text, at, start));
        buffer_add_view(out, self->content);
        /* A replacement counts as standing where the last character of its match did. */
        context->is_first &= start || (self->content.size && unicode_count(view_between(text, 0, end)) == 1);
    }
    buffer_add_view(out, view_between(text, at, text.size));
}

/* Bytes that print stand for themselves, and the others take the characters from 256 on, in order. */
int32_t byte_level_character(uint8_t byte) {
    if (byte <= ' ')
        return 256 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return 256 + ' ' + 1 + byte - 0x7f;
    return byte == 0xad ? 256 + ' ' + 1 + 0xa1 - 0x7f : byte;
}

const char *metaspace_scheme(const json_t *entry) {
    const char *scheme = json_text_at(entry, "prepend_scheme");
    return !json_flag(entry, "add_prefix_space", true) ? "never" : scheme[0] ? scheme : "always";
}
