/* The plain cases are read here, and Jansson is given each string with an escape and each number with a fraction. */
#include "text/json_cursor.h"

#include <ctype.h>
#include <jansson.h>

static text_view take(json_cursor *self, size_t size) {
    text_view taken = {self->rest.bytes, size};
    self->rest = view_between(self->rest, size, self->rest.size);
    return taken;
}

/* 0 at the end, and after a failure. */
static char peek(json_cursor *self) {
    while (self->rest.size && (*self->rest.bytes == ' ' || *self->rest.bytes == '\n' || *self->rest.bytes == '\r' ||
                               *self->rest.bytes == '\t'))
        take(self, 1);
    return (char)(self->rest.size && !self->failed ? *self->rest.bytes : '\0');
}

bool cursor_accept(json_cursor *self, char mark) {
    return peek(self) == mark && take(self, 1).size;
}

void cursor_expect(json_cursor *self, char mark) {
    self->failed = !cursor_accept(self, mark);
}

bool cursor_has_item(json_cursor *self, size_t index, char closer) {
    if (cursor_accept(self, closer))
        return false;
    if (index)
        cursor_expect(self, ',');
    return !self->failed;
}

/* With its quotes. */
static text_view take_string(json_cursor *self, bool *out_is_plain) {
    *out_is_plain = true;
    size_t size = 1;
    for (; size < self->rest.size && self->rest.bytes[size] != '"'; size++) {
        *out_is_plain &= self->rest.bytes[size] != '\\' && (unsigned char)self->rest.bytes[size] >= ' ';
        size += self->rest.bytes[size] == '\\';
    }
    self->failed |= size >= self->rest.size;
    return self->failed ? view_of("\"\"") : take(self, size + 1);
}

text_view cursor_string(json_cursor *self) {
    bool is_plain;
    self->failed = peek(self) != '"';
    text_view quoted = self->failed ? view_of("\"\"") : take_string(self, &is_plain);
    if (self->failed || is_plain)
        return view_between(quoted, 1, quoted.size - 1);
    json_auto_t *string = json_loadb(quoted.bytes, quoted.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    const char *copy = string ? arena_copy(self->memory, json_string_value(string), json_string_length(string)) : NULL;
    self->failed = !copy;
    return copy ? (text_view){copy, json_string_length(string)} : view_of("");
}

double cursor_number(json_cursor *self) {
    text_view text = cursor_skip(self);
    double whole = 0;
    size_t digits = 0;
    for (; digits < text.size && isdigit((unsigned char)text.bytes[digits]); digits++)
        whole = 10 * whole + (text.bytes[digits] - '0');
    if (digits && digits == text.size)
        return whole;
    json_auto_t *number = json_loadb(text.bytes, text.size, JSON_DECODE_ANY, NULL);
    self->failed |= !json_is_number(number);
    return json_number_value(number);
}

text_view cursor_skip(json_cursor *self) {
    peek(self);
    const char *start = self->rest.bytes;
    const char *end = start;
    size_t depth = 0;
    for (char next; (next = peek(self)) && (depth || (next != ',' && next != ']' && next != '}'));
         end = self->rest.bytes) {
        depth += (next == '[' || next == '{') - (next == ']' || next == '}');
        if (next == '"')
            take_string(self, &(bool){false});
        else
            take(self, 1);
    }
    self->failed |= depth || end == start;
    return (text_view){start, (size_t)(end - start)};
}
