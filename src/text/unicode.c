/* Validation, classes and normal forms. */
#include "text/unicode.h"

#include "base/error.h"
#include "base/limits.h"

#include <stdlib.h>

enum {
    LONGEST_DECOMPOSITION = 18,
    CODE_BITS = 21
};

size_t unicode_valid_size(text_view text) {
    size_t at = 0;
    for (size_t next = 0; at < text.size && unicode_next(text, &next) >= 0;)
        at = next;
    return at;
}

rabbet_status unicode_require(text_view text, const char *name, rabbet_error *error) {
    if (text.size > LIMIT_TEXT_BYTES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "%s has %zu bytes; the limit is %d", name, text.size,
                    LIMIT_TEXT_BYTES);
    size_t valid = unicode_valid_size(text);
    return valid == text.size ? RABBET_OK
                              : fail(error, RABBET_INVALID_ARGUMENT, "%s is not valid UTF-8 at byte %zu", name, valid);
}

void unicode_add(buffer *out, int32_t code) {
    uint8_t bytes[4];
    buffer_add(out, bytes, (size_t)utf8proc_encode_char(code, bytes));
}

size_t unicode_count(text_view text) {
    size_t count = 0;
    for (size_t i = 0; i < text.size; i++)
        count += (text.bytes[i] & 0xc0) != 0x80;
    return count;
}

static bool is_in(int32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= first && category <= last;
}

bool unicode_is_space(int32_t code) {
    return (code >= '\t' && code <= '\r') || code == 0x85 || is_in(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool unicode_is_mark(int32_t code) {
    return is_in(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool unicode_is_word(int32_t code) {
    return is_in(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) || utf8proc_category(code) == UTF8PROC_CATEGORY_PC ||
           code == 0x200c || code == 0x200d || (code >= 0x24b6 && code <= 0x24e9);
}

static uint64_t class_of(int32_t code) {
    return code < 0x300 ? 0 : (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_keys(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

/* utf8proc's own sort of combining marks takes time in the square of their number. */
static void order_marks(int32_t *codes, size_t count, buffer *scratch) {
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && class_of(codes[end]);)
            end++;
        scratch->size = 0;
        uint64_t *keys = end - start > 1 ? buffer_extend(scratch, (end - start) * sizeof *keys) : NULL;
        if (!keys)
            continue;
        for (size_t i = 0; i < end - start; i++)
            keys[i] = class_of(codes[start + i]) << 56 | (uint64_t)i << CODE_BITS | (uint64_t)codes[start + i];
        qsort(keys, end - start, sizeof *keys, compare_keys);
        for (size_t i = 0; i < end - start; i++)
            codes[start + i] = (int32_t)(keys[i] % (1 << CODE_BITS));
    }
}

void unicode_normalize(text_view text, utf8proc_option_t form, buffer *out) {
    if (unicode_count(text) == text.size) {
        buffer_add_view(out, text);
        return;
    }
    buffer_auto decomposed = {0};
    buffer_auto scratch = {0};
    for (size_t at = 0; at < text.size;) {
        int32_t parts[LONGEST_DECOMPOSITION];
        utf8proc_ssize_t count = utf8proc_decompose_char(unicode_next(text, &at), parts, LONGEST_DECOMPOSITION,
                                                         UTF8PROC_DECOMPOSE | (form & UTF8PROC_COMPAT), &(int){0});
        buffer_add(&decomposed, parts, (size_t)count * sizeof *parts);
    }
    int32_t *codes = (int32_t *)decomposed.bytes;
    size_t count = decomposed.size / sizeof *codes;
    order_marks(codes, count, &scratch);
    /* utf8proc would join U+11A7 to a Hangul syllable, and so lose it. Each one starts a new run. */
    for (size_t start = 0, end; start < count; start = end) {
        for (end = start + 1; end < count && codes[end] != 0x11a7;)
            end++;
        utf8proc_ssize_t size = (utf8proc_ssize_t)(end - start);
        if (form & UTF8PROC_COMPOSE)
            size = utf8proc_normalize_utf32(codes + start, size, UTF8PROC_COMPOSE | UTF8PROC_STABLE);
        for (size_t i = 0; i < (size_t)size; i++)
            unicode_add(out, codes[start + i]);
    }
    out->failed |= decomposed.failed || scratch.failed;
}
