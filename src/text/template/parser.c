/* Parsing a template's tokens into a tree, by recursive descent. */
#include "text/template/syntax.h"

#include "base/checked.h"
#include "base/text.h"

#include <ctype.h>

typedef struct parser {
    engine *run;
    const lexeme *at;
    /** Whether a break has a loop to leave. */
    bool is_in_loop;
} parser;

static syntax *parse_expression(parser *self);
static syntax *parse_or(parser *self);
static syntax *parse_body(parser *self, const char *enders);

static const lexeme *take(parser *self) {
    const lexeme *taken = self->at;
    self->run->line = taken->line;
    self->at = taken->next;
    return taken;
}

static bool sees(const parser *self, const char *word) {
    return strcmp(self->at->word, word) == 0;
}

static bool accept(parser *self, const char *word) {
    return sees(self, word) && take(self);
}

static bool is_name(const lexeme *word) {
    return isalpha((uint8_t)word->word[0]) || word->word[0] == '_';
}

static _Noreturn void unexpected(parser *self, const char *wanted) {
    const lexeme *found = take(self);
    engine_refuse(self->run, "%s should come here, and not '%s'", wanted,
                  found->kind == LEXEME_WORD  ? found->word
                  : found->kind == LEXEME_END ? "the end"
                                              : "a value");
}

static void expect(parser *self, const char *word) {
    if (!accept(self, word))
        unexpected(self, word);
}

static const char *expect_name(parser *self) {
    if (!is_name(self->at))
        unexpected(self, "a name");
    return take(self)->word;
}

static syntax *make(parser *self, syntax_kind kind, const char *name, syntax *first, syntax *second) {
    syntax *node = engine_allocate(self->run, 1, sizeof *node);
    *node = (syntax){.kind = kind, .line = self->run->line, .name = name, .first = first, .second = second};
    return node;
}

static syntax *make_literal(parser *self, value content) {
    syntax *node = make(self, SYNTAX_LITERAL, NULL, NULL, NULL);
    node->literal = content;
    return node;
}

/* From after the opening bracket. A closer of ")" allows arguments by name, and "}" wants keys. */
static syntax *parse_members(parser *self, const char *closer) {
    syntax *first = NULL;
    for (syntax **tail = &first; !accept(self, closer); tail = &(*tail)->next) {
        bool is_named = closer[0] == ')' && is_name(self->at) && strcmp(self->at->next->word, "=") == 0;
        const char *keyword = is_named ? take(self)->word : NULL;
        if (is_named)
            take(self);
        *tail = parse_expression(self);
        (*tail)->keyword = keyword;
        if (closer[0] == '}') {
            expect(self, ":");
            tail = &(*tail)->next;
            *tail = parse_expression(self);
        }
        if (!sees(self, closer))
            expect(self, ",");
    }
    return first;
}

static syntax *make_collection(parser *self, value_kind kind, syntax *members) {
    syntax *node = make(self, SYNTAX_COLLECTION, NULL, NULL, NULL);
    node->literal.kind = kind;
    node->members = members;
    return node;
}

/* One item, or several with commas between them, which make a tuple. */
static syntax *parse_tuple(parser *self, syntax *parse_item(parser *)) {
    syntax *first = parse_item(self);
    if (!sees(self, ","))
        return first;
    for (syntax *last = first; accept(self, ",") && !sees(self, ")") && !sees(self, "%}"); last = last->next)
        last->next = parse_item(self);
    return make_collection(self, VALUE_TUPLE, first);
}

static syntax *parse_primary(parser *self) {
    if (self->at->kind == LEXEME_LITERAL) {
        value content = take(self)->literal;
        while (content.kind == VALUE_STRING && self->at->kind == LEXEME_LITERAL &&
               self->at->literal.kind == VALUE_STRING)
            content = value_operate(self->run, "+", content, take(self)->literal);
        return make_literal(self, content);
    }
    if (accept(self, "["))
        return make_collection(self, VALUE_LIST, parse_members(self, "]"));
    if (accept(self, "{"))
        return make_collection(self, VALUE_DICT, parse_members(self, "}"));
    if (accept(self, "(")) {
        syntax *inner =
            sees(self, ")") ? make_collection(self, VALUE_TUPLE, NULL) : parse_tuple(self, parse_expression);
        expect(self, ")");
        return inner;
    }
    if (!is_name(self->at))
        unexpected(self, "a value");
    const char *name = take(self)->word;
    if (text_find_word("true True false False", name))
        return make_literal(self, boolean(tolower(name[0]) == 't'));
    return text_find_word("none None", name) ? make_literal(self, NONE) : make(self, SYNTAX_NAME, name, NULL, NULL);
}

static syntax *parse_subscript(parser *self, syntax *owner) {
    syntax *bounds[3];
    bool is_slice = false;
    for (size_t i = 0; i < COUNT_OF(bounds); i++) {
        bool is_given = (!i || accept(self, ":")) && !sees(self, ":") && !(i && sees(self, "]"));
        bounds[i] = is_given ? parse_expression(self) : make_literal(self, NONE);
        is_slice |= sees(self, ":");
    }
    expect(self, "]");
    if (!is_slice)
        return make(self, SYNTAX_ITEM, NULL, owner, bounds[0]);
    syntax *slice = make(self, SYNTAX_SLICE, NULL, owner, NULL);
    slice->members = bounds[0];
    bounds[0]->next = bounds[1];
    bounds[1]->next = bounds[2];
    return slice;
}

static syntax *parse_postfix(parser *self) {
    for (syntax *node = parse_primary(self);;) {
        if (accept(self, ".")) {
            node = self->at->kind == LEXEME_LITERAL ? make(self, SYNTAX_ITEM, NULL, node, parse_primary(self))
                                                    : make(self, SYNTAX_ITEM, expect_name(self), node, NULL);
        } else if (accept(self, "[")) {
            node = parse_subscript(self, node);
        } else if (accept(self, "(")) {
            node = make(self, SYNTAX_CALL, NULL, node, NULL);
            node->members = parse_members(self, ")");
        } else {
            return node;
        }
    }
}

static syntax *parse_filter(parser *self, syntax *input) {
    syntax *node = make(self, SYNTAX_FILTER, expect_name(self), input, NULL);
    node->members = accept(self, "(") ? parse_members(self, ")") : NULL;
    return node;
}

/* A test may have one argument without brackets, as in `is divisibleby 3`. */
static syntax *parse_test(parser *self, syntax *input) {
    bool is_negated = accept(self, "not");
    syntax *node = make(self, SYNTAX_TEST, expect_name(self), input, NULL);
    if (accept(self, "("))
        node->members = parse_members(self, ")");
    else if (self->at->kind == LEXEME_LITERAL || sees(self, "[") || sees(self, "{") ||
             (is_name(self->at) && !text_find_word("and else if is or", self->at->word)))
        node->members = parse_postfix(self);
    return is_negated ? make(self, SYNTAX_OPERATOR, "not", node, NULL) : node;
}

static syntax *parse_filters(parser *self, syntax *node) {
    while (sees(self, "|") || sees(self, "is"))
        node = take(self)->word[0] == '|' ? parse_filter(self, node) : parse_test(self, node);
    return node;
}

static syntax *parse_signed(parser *self) {
    if (!sees(self, "-") && !sees(self, "+"))
        return parse_postfix(self);
    engine_enter(self->run);
    syntax *sign = make_literal(self, integer(take(self)->word[0] == '-' ? -1 : 1));
    syntax *node = make(self, SYNTAX_OPERATOR, "*", sign, parse_signed(self));
    engine_leave(self->run);
    return node;
}

/* From the loosest. All join from the left. */
static const char *const arithmetic[][5] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

static syntax *parse_arithmetic(parser *self, size_t level) {
    if (level == COUNT_OF(arithmetic))
        return parse_filters(self, parse_signed(self));
    syntax *node = parse_arithmetic(self, level + 1);
    while (text_in_list(self->at->word, arithmetic[level])) {
        node = make(self, SYNTAX_OPERATOR, take(self)->word, node, NULL);
        node->second = parse_arithmetic(self, level + 1);
    }
    return node;
}

/* a < b < c is a < b and b < c. */
static syntax *parse_comparison(parser *self) {
    static const char *const symbols[] = {"==", "!=", "<", "<=", ">", ">=", "in", NULL};
    syntax *left = parse_arithmetic(self, 0);
    syntax *whole = NULL;
    for (;;) {
        bool is_negated = strcmp(self->at->next->word, "in") == 0 && accept(self, "not");
        if (!text_in_list(self->at->word, symbols))
            return whole ? whole : left;
        syntax *node = make(self, SYNTAX_OPERATOR, take(self)->word, left, NULL);
        left = node->second = parse_arithmetic(self, 0);
        node = is_negated ? make(self, SYNTAX_OPERATOR, "not", node, NULL) : node;
        whole = whole ? make(self, SYNTAX_OPERATOR, "and", whole, node) : node;
    }
}

static syntax *parse_not(parser *self) {
    engine_enter(self->run);
    syntax *node =
        accept(self, "not") ? make(self, SYNTAX_OPERATOR, "not", parse_not(self), NULL) : parse_comparison(self);
    engine_leave(self->run);
    return node;
}

static syntax *parse_joined(parser *self, const char *word, syntax *parse_side(parser *)) {
    syntax *node = parse_side(self);
    while (accept(self, word))
        node = make(self, SYNTAX_OPERATOR, word, node, parse_side(self));
    return node;
}

static syntax *parse_and(parser *self) {
    return parse_joined(self, "and", parse_not);
}

static syntax *parse_or(parser *self) {
    return parse_joined(self, "or", parse_and);
}

static syntax *parse_expression(parser *self) {
    engine_enter(self->run);
    syntax *node = parse_or(self);
    while (accept(self, "if")) {
        syntax *choice = make(self, SYNTAX_IF, NULL, parse_or(self), NULL);
        choice->body = node;
        choice->otherwise = accept(self, "else") ? parse_expression(self) : make_literal(self, UNDEFINED);
        node = choice;
    }
    engine_leave(self->run);
    return node;
}

/* From before the end of the opening tag, to the name in the closing one. */
static syntax *parse_block(parser *self, const char *ender, bool is_in_loop) {
    bool was_in_loop = self->is_in_loop;
    self->is_in_loop = is_in_loop;
    syntax *body = parse_body(self, ender);
    self->is_in_loop = was_in_loop;
    return body;
}

static void parse_if(parser *self, syntax *node) {
    for (;; node = node->otherwise = make(self, SYNTAX_IF, NULL, NULL, NULL)) {
        node->first = parse_tuple(self, parse_or);
        node->body = parse_body(self, "elif else endif");
        if (!accept(self, "elif"))
            break;
    }
    node->otherwise = accept(self, "else") ? parse_body(self, "endif") : NULL;
    take(self);
}

static void parse_for(parser *self, syntax *node) {
    node->first = parse_tuple(self, parse_primary);
    expect(self, "in");
    node->second = parse_tuple(self, parse_or);
    node->members = accept(self, "if") ? parse_expression(self) : NULL;
    node->body = parse_block(self, "else endfor", true);
    node->otherwise = accept(self, "else") ? parse_body(self, "endfor") : NULL;
    take(self);
}

static void parse_set(parser *self, syntax *node) {
    node->first = parse_tuple(self, parse_postfix);
    if (accept(self, "=")) {
        node->second = parse_tuple(self, parse_expression);
        return;
    }
    syntax *capture = make(self, SYNTAX_CAPTURE, NULL, NULL, NULL);
    node->second = parse_filters(self, capture);
    capture->body = parse_block(self, "endset", false);
    take(self);
}

static void parse_filter_block(parser *self, syntax *node) {
    syntax *capture = make(self, SYNTAX_CAPTURE, NULL, NULL, NULL);
    node->first = parse_filters(self, parse_filter(self, capture));
    capture->body = parse_block(self, "endfilter", false);
    take(self);
}

/* transformers marks the assistant's turns with this, for training. It changes no text. */
static void parse_generation(parser *self, syntax *node) {
    node->first = make(self, SYNTAX_CAPTURE, NULL, NULL, NULL);
    node->first->body = parse_block(self, "endgeneration", false);
    take(self);
}

static void parse_macro(parser *self, syntax *node) {
    node->name = expect_name(self);
    expect(self, "(");
    for (syntax **tail = &node->members; !accept(self, ")"); tail = &(*tail)->next) {
        *tail = make(self, SYNTAX_NAME, expect_name(self), NULL, NULL);
        (*tail)->first = accept(self, "=") ? parse_expression(self) : NULL;
        if (!sees(self, ")"))
            expect(self, ",");
    }
    node->body = parse_block(self, "endmacro", false);
    take(self);
}

static void parse_jump(parser *self, syntax *node) {
    if (!self->is_in_loop)
        engine_refuse(self->run, "'%s' is outside any loop", node->kind == SYNTAX_BREAK ? "break" : "continue");
}

static syntax *parse_statement(parser *self) {
    static const struct {
        const char *name;
        syntax_kind kind;
        void (*parse)(parser *self, syntax *node);
    } statements[] = {{"break", SYNTAX_BREAK, parse_jump},
                      {"continue", SYNTAX_CONTINUE, parse_jump},
                      {"filter", SYNTAX_OUTPUT, parse_filter_block},
                      {"for", SYNTAX_FOR, parse_for},
                      {"generation", SYNTAX_OUTPUT, parse_generation},
                      {"if", SYNTAX_IF, parse_if},
                      {"macro", SYNTAX_MACRO, parse_macro},
                      {"set", SYNTAX_SET, parse_set}};
    const char *name = expect_name(self);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (strcmp(name, statements[i].name) != 0)
            continue;
        syntax *node = make(self, statements[i].kind, NULL, NULL, NULL);
        statements[i].parse(self, node);
        expect(self, "%}");
        return node;
    }
    bool is_stray = strncmp(name, "end", strlen("end")) == 0 || text_find_word("elif else", name);
    engine_fail(self->run, is_stray ? RABBET_INVALID_ARGUMENT : RABBET_UNSUPPORTED,
                is_stray ? "'%s' has nothing to end here" : "rabbet lacks the tag '%s'", name);
}

/* Stops at the name of a tag that is one of `enders`. Without any, it is for the whole template. */
static syntax *parse_body(parser *self, const char *enders) {
    syntax *first = NULL;
    int line = self->run->line;
    engine_enter(self->run);
    if (enders)
        expect(self, "%}");
    for (syntax **tail = &first;; tail = &(*tail)->next) {
        const lexeme *opener = take(self);
        if (opener->kind == LEXEME_END && enders) {
            self->run->line = line;
            engine_refuse(self->run, "this block has no '%s'", strstr(enders, "end"));
        }
        bool is_tag = strcmp(opener->word, "{%") == 0;
        if (opener->kind == LEXEME_END ||
            (is_tag && enders && is_name(self->at) && text_find_word(enders, self->at->word)))
            break;
        *tail = is_tag ? parse_statement(self) : make(self, SYNTAX_OUTPUT, NULL, NULL, NULL);
        if (!is_tag)
            (*tail)->first =
                opener->kind == LEXEME_TEXT ? make_literal(self, opener->literal) : parse_tuple(self, parse_expression);
        if (!is_tag && opener->kind != LEXEME_TEXT)
            expect(self, "}}");
    }
    engine_leave(self->run);
    return first;
}

const syntax *template_parse(engine *run, const lexeme *lexemes) {
    return parse_body(&(parser){.run = run, .at = lexemes}, NULL);
}
