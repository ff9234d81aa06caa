/* Splitting a template into text and the tokens inside its tags, with Jinja's trim_blocks and lstrip_blocks. */
#include "text/template/syntax.h"

#include "text/unicode.h"

#include <ctype.h>
#include <stdlib.h>

#define SPACES " \t\n\v\f"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

typedef struct lexer {
    engine *run;
    /** The source, with every line ended by \n alone, and a zero after it. */
    const char *start;
    const char *at;
    lexeme **tail;
} lexer;

static void advance(lexer *self, size_t size) {
    for (; size; size--)
        self->run->line += *self->at++ == '\n';
}

static lexeme *add(lexer *self, lexeme_kind kind, value content) {
    lexeme *added = *self->tail = engine_allocate(self->run, 1, sizeof *added);
    *added = (lexeme){.kind = kind, .line = self->run->line, .word = "", .literal = content};
    self->tail = &added->next;
    return added;
}

static void add_word(lexer *self, size_t size) {
    add(self, LEXEME_WORD, UNDEFINED)->word = memcpy(engine_allocate(self->run, size + 1, 1), self->at, size);
    advance(self, size);
}

/* Python's escapes. One that it does not know keeps its backslash. */
static void read_escape(lexer *self, builder *out) {
    static const char names[] = "abfnrtv\\'\"\n";
    static const char meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char letter = self->at[1];
    const char *known = letter ? strchr(names, letter) : NULL;
    size_t hex_digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    size_t octal_digits = strspn(self->at + 1, "01234567");
    if (!hex_digits && !octal_digits) {
        builder_add_as(self->run, out, known ? (text_view){meanings + (known - names), letter != '\n'} : view_of("\\"),
                       ORIGIN_TEMPLATE);
        advance(self, known ? 2 : 1);
        return;
    }
    char digits[9] = "";
    size_t count = hex_digits ? hex_digits : octal_digits < 3 ? octal_digits : 3;
    advance(self, hex_digits ? 2 : 1);
    for (size_t i = 0; i < count && isxdigit((uint8_t)self->at[i]); i++)
        digits[i] = self->at[i];
    long code = strtol(digits, NULL, hex_digits ? 16 : 8);
    if (strlen(digits) < count || code > 0x10ffff || !utf8proc_codepoint_valid((int32_t)code))
        engine_refuse(self->run, "the escape \\%c is not followed by the digits of a character", letter);
    uint8_t bytes[4];
    builder_add_as(self->run, out, (text_view){(char *)bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes)},
                   ORIGIN_TEMPLATE);
    advance(self, count);
}

static void read_string(lexer *self) {
    const char stops[] = {*self->at, '\\', '\0'};
    lexeme *added = add(self, LEXEME_LITERAL, UNDEFINED);
    builder out = {0};
    for (advance(self, 1); *self->at != stops[0];) {
        size_t size = strcspn(self->at, stops);
        builder_add_as(self->run, &out, (text_view){self->at, size}, ORIGIN_TEMPLATE);
        advance(self, size);
        if (*self->at == '\\') {
            read_escape(self, &out);
        } else if (!*self->at) {
            self->run->line = added->line;
            engine_refuse(self->run, "a string is not closed");
        }
    }
    advance(self, 1);
    added->literal = builder_end(&out);
}

/* After a dot it is an index, as in pair.0.name, and so has no fraction. */
static void read_number(lexer *self) {
    const char *end = self->at + strspn(self->at, DIGITS);
    if (self->at[-1] != '.' && end[0] == '.' && isdigit((uint8_t)end[1]))
        end += 1 + strspn(end + 1, DIGITS);
    const char *exponent = *end == 'e' || *end == 'E' ? end + 1 + (end[1] == '+' || end[1] == '-') : NULL;
    end = exponent && isdigit((uint8_t)*exponent) ? exponent + strspn(exponent, DIGITS) : end;
    json_t *number = json_loadb(self->at, (size_t)(end - self->at), JSON_DECODE_ANY, NULL);
    value found = !number                   ? UNDEFINED
                  : json_is_integer(number) ? integer(json_integer_value(number))
                                            : (value){.kind = VALUE_FLOAT, .real = json_real_value(number)};
    json_decref(number);
    if (found.kind == VALUE_UNDEFINED)
        engine_refuse(self->run, "'%.*s' is not a number of 64 bits", (int)(end - self->at), self->at);
    add(self, LEXEME_LITERAL, found);
    advance(self, (size_t)(end - self->at));
}

static void skip_spaces(lexer *self) {
    text_view rest = {self->at, strnlen(self->at, 4)};
    for (size_t size = 0; rest.size && unicode_is_space(unicode_next(rest, &size)); size = 0) {
        advance(self, size);
        rest = (text_view){self->at, strnlen(self->at, 4)};
    }
}

/* Passes the two characters that close a tag, and the whitespace that `mark` takes with them. */
static void close_tag(lexer *self, int mark, bool is_block) {
    if (mark == '-')
        skip_spaces(self);
    else
        advance(self, is_block && mark != '+' && *self->at == '\n');
}

static void read_inside(lexer *self, char closer) {
    for (int brackets = 0;;) {
        advance(self, strspn(self->at, SPACES));
        const char *at = self->at;
        bool is_marked = *at == '-' || (*at == '+' && closer == '%');
        if (brackets <= 0 && at[is_marked] == closer && at[is_marked + 1] == '}') {
            advance(self, is_marked);
            add_word(self, 2);
            close_tag(self, is_marked ? *at : ' ', closer == '%');
            return;
        }
        brackets += (*at && strchr("([{", *at)) - (*at && strchr(")]}", *at));
        if (!*at)
            engine_refuse(self->run, "a tag is not closed");
        else if (*at == '"' || *at == '\'')
            read_string(self);
        else if (isdigit((uint8_t)*at))
            read_number(self);
        else if (strchr(NAME_CHARACTERS, *at))
            add_word(self, strspn(at, NAME_CHARACTERS));
        else if (strchr("+-*/%~()[]{}<>=!.,:|", *at))
            add_word(self, 1 + ((strchr("<>=!", *at) && at[1] == '=') || (strchr("*/", *at) && at[1] == *at)));
        else
            engine_refuse(self->run, "'%.*s' cannot stand in a tag", (int)utf8proc_utf8class[(uint8_t)*at], at);
    }
}

/* Adds the text up to `tag`, less the whitespace that the tag takes. */
static void add_text(lexer *self, const char *tag) {
    text_view text = {self->at, (size_t)(tag - self->at)};
    bool strips_all = *tag && tag[2] == '-';
    bool strips_line = *tag && tag[1] != '{' && tag[2] != '+';
    size_t end = text.size;
    for (size_t at = end; (strips_all || strips_line) && end && (strips_all || text.bytes[end - 1] != '\n') &&
                          unicode_is_space(unicode_previous(text, &at));)
        end = at;
    bool starts_line = text.bytes + end == self->start || (text.bytes + end)[-1] == '\n';
    text.size = strips_all || starts_line ? end : text.size;
    if (text.size)
        add(self, LEXEME_TEXT, string((traced_text){.text = text}));
    advance(self, (size_t)(tag - self->at));
}

/* If a block tag that holds only `name` starts at `tag`, gives its closing mark or delimiter. */
static const char *match_bare_tag(const char *tag, const char *name) {
    if (strncmp(tag, "{%", 2) != 0)
        return NULL;
    tag += 2 + (tag[2] == '-' || tag[2] == '+');
    tag += strspn(tag, SPACES);
    if (strncmp(tag, name, strlen(name)) != 0)
        return NULL;
    tag += strlen(name) + strspn(tag + strlen(name), SPACES);
    return strncmp(tag + (*tag == '-'), "%}", 2) == 0 ? tag : NULL;
}

static void pass_closer(lexer *self, const char *closer, bool is_block) {
    bool is_marked = *closer == '-' || *closer == '+';
    advance(self, (size_t)(closer - self->at) + is_marked + 2);
    close_tag(self, is_marked ? *closer : ' ', is_block);
}

static void read_tag(lexer *self) {
    const char *tag = self->at;
    if (match_bare_tag(tag, "raw")) {
        pass_closer(self, match_bare_tag(tag, "raw"), false);
        for (tag = self->at; !match_bare_tag(tag, "endraw"); tag++)
            if (!*tag)
                engine_refuse(self->run, "'raw' has no 'endraw'");
        add_text(self, tag);
        pass_closer(self, match_bare_tag(tag, "endraw"), true);
    } else if (tag[1] == '#') {
        const char *end = strstr(tag + 2, "#}");
        if (!end)
            engine_refuse(self->run, "a comment is not closed");
        pass_closer(self, end - (end > tag + 2 && (end[-1] == '-' || end[-1] == '+')), true);
    } else {
        add_word(self, 2);
        advance(self, *self->at == '-' || *self->at == '+');
        read_inside(self, tag[1] == '{' ? '}' : '%');
    }
}

const lexeme *template_lex(engine *run, text_view source) {
    char *text = engine_allocate(run, source.size + 1, 1);
    size_t size = 0;
    if (memchr(source.bytes, '\0', source.size))
        engine_refuse(run, "it has a zero byte");
    for (size_t i = view_starts_with(source, view_of("\ufeff")) ? strlen("\ufeff") : 0; i < source.size; i++) {
        i += source.bytes[i] == '\r' && i + 1 < source.size && source.bytes[i + 1] == '\n';
        text[size++] = (char)(source.bytes[i] == '\r' ? '\n' : source.bytes[i]);
    }
    if (size && text[size - 1] == '\n')
        text[size - 1] = '\0';
    lexeme *first = NULL;
    lexer self = {.run = run, .start = text, .at = text, .tail = &first};
    while (*self.at) {
        const char *tag = self.at;
        while (*tag && !(tag[0] == '{' && tag[1] && strchr("{%#", tag[1])))
            tag++;
        add_text(&self, tag);
        if (*tag)
            read_tag(&self);
    }
    lexeme *end = add(&self, LEXEME_END, UNDEFINED);
    end->next = end;
    return first;
}
