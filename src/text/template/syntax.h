/* A template's tokens, and the tree that is parsed from them. */
#ifndef RABBET_TEXT_TEMPLATE_SYNTAX_H
#define RABBET_TEXT_TEMPLATE_SYNTAX_H

#include "text/template/engine.h"

typedef enum lexeme_kind {
    LEXEME_END,
    LEXEME_TEXT,
    LEXEME_LITERAL,
    /** A name, an operator, or a tag's delimiter without its marks for whitespace. */
    LEXEME_WORD,
} lexeme_kind;

typedef struct lexeme {
    lexeme_kind kind;
    int line;
    /** "" unless it is a word. */
    const char *word;
    value literal;
    struct lexeme *next;
} lexeme;

/** The list ends with LEXEME_END, which follows itself. */
const lexeme *template_lex(engine *run, text_view source);

typedef enum syntax_kind {
    SYNTAX_LITERAL,
    SYNTAX_NAME,
    /** A list, a tuple or a dict, as `literal.kind` says, of `members`. A dict's keys and values take turns. */
    SYNTAX_COLLECTION,
    /** first.name, or with `second` first[second]. */
    SYNTAX_ITEM,
    /** first[members], which are three. */
    SYNTAX_SLICE,
    /** first(members), first | name(members), and first is name(members). */
    SYNTAX_CALL,
    SYNTAX_FILTER,
    SYNTAX_TEST,
    /** first name second; "not" has no second. */
    SYNTAX_OPERATOR,
    /** The text that `body` writes. */
    SYNTAX_CAPTURE,
    /** As an expression, `body` if first else `otherwise`. As a statement, those are lists. */
    SYNTAX_IF,

    SYNTAX_OUTPUT,
    /** for first in second if `members`. */
    SYNTAX_FOR,
    /** set first = second. */
    SYNTAX_SET,
    /** Its parameters are `members`, each with any default as its `first`. */
    SYNTAX_MACRO,
    SYNTAX_BREAK,
    SYNTAX_CONTINUE,
} syntax_kind;

typedef struct syntax {
    syntax_kind kind;
    int line;
    const char *name;
    value literal;
    struct syntax *first;
    struct syntax *second;
    struct syntax *members;
    struct syntax *body;
    struct syntax *otherwise;
    /** In a list of members or of statements. */
    struct syntax *next;
    /** For an argument that is given by name. */
    const char *keyword;
} syntax;

/** Gives the list of statements. */
const syntax *template_parse(engine *run, const lexeme *lexemes);

#endif
