/* JSON text into Jansson's values. */
#include "base/json.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    /** For a number's rewritten exponent. */
    SPARE_BYTES = 32
};

typedef struct reader {
    const char *text;
    size_t size;
    size_t at;
    bool rejects_duplicates;
    /** Each string or number is decoded at its own offset in the text, so a key lasts while its value is read. */
    char *decoded;
    rabbet_error *error;
} reader;

static rabbet_status malformed(const reader *self, const char *problem) {
    size_t line = 1;
    for (size_t i = 0; i < self->at; i++)
        line += self->text[i] == '\n';
    return fail(self->error, RABBET_CORRUPT_DATA, "line %zu: %s", line,
                self->at < self->size ? problem : "the text ends too soon");
}

/* NUL at the end. */
static char peek(const reader *self) {
    return (char)(self->at < self->size ? self->text[self->at] : '\0');
}

static bool take(reader *self, char wanted) {
    bool found = peek(self) == wanted;
    self->at += found;
    return found;
}

static bool take_word(reader *self, const char *word) {
    bool found = self->size - self->at >= strlen(word) && memcmp(self->text + self->at, word, strlen(word)) == 0;
    self->at += found ? strlen(word) : 0;
    return found;
}

static void skip_space(reader *self) {
    while (take(self, ' ') || take(self, '\n') || take(self, '\t') || take(self, '\r'))
        continue;
}

static bool take_mark(reader *self, char wanted) {
    skip_space(self);
    return take(self, wanted);
}

/* Four hexadecimal digits; 0 if they are not there. */
static uint32_t take_code_unit(reader *self) {
    char digits[5] = "";
    memcpy(digits, self->text + self->at, size_min(4, self->size - self->at));
    if (strspn(digits, "0123456789abcdefABCDEF") != 4)
        return 0;
    self->at += 4;
    return (uint32_t)strtoul(digits, NULL, 16);
}

/* After a backslash. 0 for an escape that is not valid, or that stands for NUL. */
static uint32_t take_escape(reader *self) {
    static const char letters[] = "\"\\/bfnrt";
    static const unsigned char meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; letters[i]; i++)
        if (take(self, letters[i]))
            return meanings[i];
    uint32_t first = take(self, 'u') ? take_code_unit(self) : 0;
    if (first < 0xd800 || first > 0xdfff)
        return first;
    uint32_t second = first < 0xdc00 && take_word(self, "\\u") ? take_code_unit(self) : 0;
    return second >= 0xdc00 && second <= 0xdfff ? 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff)) : 0;
}

static char *put_utf8(char *end, uint32_t code) {
    static const uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *end++ = (char)(leads[following] | code >> 6 * following);
    while (following--)
        *end++ = (char)(0x80 | (code >> 6 * following & 0x3f));
    return end;
}

/* After the opening quote. */
static rabbet_status read_text(reader *self, const char **out_text) {
    char *end = self->decoded + self->at;
    unsigned all_bits = 0;
    *out_text = end;
    for (char next; (next = peek(self)) != '"';) {
        if ((unsigned char)next < ' ')
            return malformed(self, "a string holds a control character");
        self->at++;
        all_bits |= (unsigned char)next;
        uint32_t code = next == '\\' ? take_escape(self) : 0;
        if (code)
            end = put_utf8(end, code);
        else if (next == '\\')
            return malformed(self, "a string has an escape that is not valid");
        else
            *end++ = next;
    }
    *end = '\0';
    if (all_bits >= 0x80 && !text_is_utf8(*out_text))
        return malformed(self, "a string is not UTF-8");
    self->at++;
    return RABBET_OK;
}

static size_t copy_digits(reader *self, char **end) {
    size_t start = self->at;
    while (peek(self) >= '0' && peek(self) <= '9')
        *(*end)++ = self->text[self->at++];
    **end = '\0';
    return self->at - start;
}

/* 12.5e3 is converted as 125e2, since the host's locale may have another decimal point. `end` follows the whole part.
 */
static rabbet_status read_real(reader *self, const char *digits, char *end, json_t **out_value) {
    bool has_fraction = take(self, '.');
    long long places = has_fraction ? (long long)copy_digits(self, &end) : 0;
    if (has_fraction && !places)
        return malformed(self, "a number has no digits after its point");
    long long exponent = 0;
    if (take(self, 'e') || take(self, 'E')) {
        int sign = !take(self, '+') && take(self, '-') ? -1 : 1;
        if (!copy_digits(self, &(char *){end}))
            return malformed(self, "a number has no digits in its exponent");
        exponent = sign * (long long)size_min(strtoull(end, NULL, 10), INT32_MAX);
    }
    snprintf(end, SPARE_BYTES, "e%lld", exponent - places);
    double value = strtod(digits, NULL);
    *out_value = json_real(value);
    return isfinite(value) ? RABBET_OK : malformed(self, "a number is too large");
}

static rabbet_status read_number(reader *self, json_t **out_value) {
    char *digits = self->decoded + self->at;
    char *end = digits;
    if (take(self, '-'))
        *end++ = '-';
    bool starts_with_zero = peek(self) == '0';
    size_t count = copy_digits(self, &end);
    if (!count || (starts_with_zero && count > 1))
        return malformed(self, "a value was expected");
    if (peek(self) == '.' || peek(self) == 'e' || peek(self) == 'E')
        return read_real(self, digits, end, out_value);
    errno = 0;
    json_int_t value = strtoll(digits, NULL, 10);
    if (errno)
        return malformed(self, "an integer is too large");
    *out_value = json_integer(value);
    return RABBET_OK;
}

static rabbet_status read_value(reader *self, size_t depth, json_t **out_value);

static rabbet_status read_item(reader *self, size_t depth, json_t *container) {
    const char *key = NULL;
    if (json_is_object(container)) {
        TRY(take_mark(self, '"') ? read_text(self, &key) : malformed(self, "a key was expected"));
        if (self->rejects_duplicates && json_object_get(container, key))
            return malformed(self, "an object has a duplicate key");
        if (!take_mark(self, ':'))
            return malformed(self, "':' was expected");
    }
    json_auto_t *value = NULL;
    TRY(read_value(self, depth, &value));
    int result = key ? json_object_set_nocheck(container, key, value) : json_array_append(container, value);
    return result == 0 ? RABBET_OK : fail_memory(self->error);
}

static rabbet_status read_items(reader *self, size_t depth, char closing, json_t *container) {
    if (!container)
        return fail_memory(self->error);
    if (depth > LIMIT_NESTING)
        return fail(self->error, RABBET_LIMIT_EXCEEDED, "it is nested more than %d deep", LIMIT_NESTING);
    if (take_mark(self, closing))
        return RABBET_OK;
    do
        TRY(read_item(self, depth, container));
    while (take_mark(self, ','));
    return take(self, closing) ? RABBET_OK : malformed(self, "',' or a closing bracket was expected");
}

/* `*out_value` may be set even after a failure. */
static rabbet_status read_value(reader *self, size_t depth, json_t **out_value) {
    if (take_mark(self, '{'))
        return read_items(self, depth + 1, '}', *out_value = json_object());
    if (take(self, '['))
        return read_items(self, depth + 1, ']', *out_value = json_array());
    if (take(self, '"')) {
        const char *text;
        TRY(read_text(self, &text));
        *out_value = json_string_nocheck(text);
    } else if (take_word(self, "true")) {
        *out_value = json_true();
    } else if (take_word(self, "false")) {
        *out_value = json_false();
    } else if (take_word(self, "null")) {
        *out_value = json_null();
    } else {
        TRY(read_number(self, out_value));
    }
    return *out_value ? RABBET_OK : fail_memory(self->error);
}

static rabbet_status read_document(reader *self, size_t *out_used, json_t **out_json) {
    json_auto_t *value = NULL;
    skip_space(self);
    if (peek(self) != '{' && peek(self) != '[')
        return malformed(self, "'[' or '{' was expected");
    TRY(read_value(self, 0, &value));
    if (out_used)
        *out_used = self->at;
    skip_space(self);
    if (!out_used && self->at < self->size)
        return malformed(self, "more text follows the end");
    *out_json = json_incref(value);
    return RABBET_OK;
}

rabbet_status json_read_start(const void *text, size_t size, size_t flags, size_t *out_used, json_t **out_json,
                              rabbet_error *error) {
    *out_json = NULL;
    reader self = {.text = text,
                   .size = size,
                   .rejects_duplicates = flags & JSON_REJECT_DUPLICATES,
                   .decoded = malloc(size + SPARE_BYTES),
                   .error = error};
    rabbet_status status = self.decoded ? read_document(&self, out_used, out_json) : fail_memory(error);
    free(self.decoded);
    return status;
}

rabbet_status json_read(const void *text, size_t size, size_t flags, json_t **out_json, rabbet_error *error) {
    return json_read_start(text, size, flags, NULL, out_json, error);
}
