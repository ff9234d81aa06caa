/* Characters of UTF-8 text, on utf8proc. */
#ifndef RABBET_TEXT_UNICODE_H
#define RABBET_TEXT_UNICODE_H

#include "base/buffer.h"
#include "rabbet/error.h"

#include <utf8proc.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

/** The size of the longest start of `text` that is valid. */
size_t unicode_valid_size(text_view text);
/** Also holds the text to its limit. `name` starts the message. */
rabbet_status unicode_require(text_view text, const char *name, rabbet_error *error);

/** Reads the character at `*at` of valid text, and moves past it. */
static inline int32_t unicode_next(text_view text, size_t *at) {
    int32_t code = (unsigned char)text.bytes[*at];
    const uint8_t *start = (const uint8_t *)text.bytes + *at;
    utf8proc_ssize_t size = code < 0x80 ? 1 : utf8proc_iterate(start, (utf8proc_ssize_t)(text.size - *at), &code);
    *at += size > 0 ? (size_t)size : 1;
    return code;
}

/** Reads the character before `*at`, and moves to its start. */
static inline int32_t unicode_previous(text_view text, size_t *at) {
    while (--*at && (text.bytes[*at] & 0xc0) == 0x80)
        continue;
    return unicode_next(text, &(size_t){*at});
}

void unicode_add(buffer *out, int32_t code);
size_t unicode_count(text_view text);

bool unicode_is_space(int32_t code);
bool unicode_is_mark(int32_t code);
/** As \w of a regular expression, which also takes the two joiners and circled letters. */
bool unicode_is_word(int32_t code);

/** `form` has UTF8PROC_COMPOSE or not, and UTF8PROC_COMPAT or not. */
void unicode_normalize(text_view text, utf8proc_option_t form, buffer *out);

#endif
