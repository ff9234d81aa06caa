/* Small helpers for strings. */
#include "base/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void text_append(char *buffer, size_t capacity, const char *format, ...) {
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer + used, capacity - used, format, arguments);
    va_end(arguments);
    if (length >= 0 && (size_t)length >= capacity - used)
        memcpy(buffer + capacity - sizeof "...", "...", sizeof "...");
}

void text_append_item(char *buffer, size_t capacity, const char *item) {
    text_append(buffer, capacity, "%s%s", buffer[0] ? ", " : "", item);
}

bool text_equal(const char *a, const char *b) {
    return a && b && strcmp(a, b) == 0;
}

bool text_in_list(const char *text, const char *const *list) {
    while (*list && strcmp(*list, text) != 0)
        list++;
    return *list != NULL;
}

bool text_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

/* The C library decodes only in the host's locale, which a library must not depend on. */
size_t text_character_size(const char *text) {
    static const unsigned smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t size = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    unsigned code = bytes[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code < smallest[size] || code > 0x10ffff || surrogate ? 0 : size;
}

bool text_is_utf8(const char *text) {
    for (size_t size; *text; text += size) {
        size = text_character_size(text);
        if (!size)
            return false;
    }
    return true;
}

bool text_to_size(const char *text, uint64_t *out_bytes) {
    static const char prefixes[] = "KMGTkmgt";
    const char *at = text;
    double bytes = 0;
    double divisor = 1;
    while (isdigit((unsigned char)*at))
        bytes = 10 * bytes + (*at++ - '0');
    at += *at == '.';
    while (isdigit((unsigned char)*at)) {
        bytes = 10 * bytes + (*at++ - '0');
        divisor *= 10;
    }
    bool has_digits = at - text > (*text == '.');
    at += strspn(at, " ");
    const char *prefix = *at ? strchr(prefixes, *at) : NULL;
    if (prefix) {
        bytes *= (double)(UINT64_C(1024) << 10 * ((prefix - prefixes) % 4));
        at += (at[1] == 'i' || at[1] == 'I') && at[2] ? 2 : 1;
    }
    bytes /= divisor;
    if (!has_digits || (*at && strcasecmp(at, "B") != 0) || !(bytes < 0x1p62))
        return false;
    *out_bytes = (uint64_t)bytes;
    return true;
}

int text_compare(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool is_word_character(char character) {
    return isalnum((unsigned char)character) || character == '_';
}

bool text_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

const char *text_find_word(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *found = length ? strstr(list, word) : NULL; found; found = strstr(found + length, word))
        if ((found == list || !is_word_character(found[-1])) && !is_word_character(found[length]))
            return found + length;
    return NULL;
}

static bool is_between_words(const char *name, const char *at) {
    int before = at > name ? (unsigned char)at[-1] : 0;
    int after = (unsigned char)*at;
    return !isalpha(before) || !isalpha(after) || (islower(before) && isupper(after));
}

bool name_has_word(const char *name, const char *word) {
    for (const char *found = strcasestr(name, word); found; found = strcasestr(found + 1, word))
        if (is_between_words(name, found) && is_between_words(name, found + strlen(word)))
            return true;
    return false;
}
