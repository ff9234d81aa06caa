/* Walking through JSON without building it.
 *
 * A vocabulary and its merges are megabytes of short strings. Jansson takes longer over them than a model takes to
 * open, so they are read in place, and Jansson gets only the rest of the file.
 */
#ifndef RABBET_TEXT_JSON_CURSOR_H
#define RABBET_TEXT_JSON_CURSOR_H

#include "base/arena.h"
#include "base/buffer.h"

typedef struct json_cursor {
    /** What is left of valid UTF-8. */
    text_view rest;
    /** For strings that have escapes. */
    arena *memory;
    /** The text was not what a call wanted, or memory ran out. Later calls then find nothing. */
    bool failed;
} json_cursor;

/** Passes the mark, and any spaces before it, if it comes next. */
bool cursor_accept(json_cursor *self, char mark);
void cursor_expect(json_cursor *self, char mark);
/** Inside a list or an object: passes the comma before item `index`, or else `closer`, and then returns false. */
bool cursor_has_item(json_cursor *self, size_t index, char closer);
text_view cursor_string(json_cursor *self);
double cursor_number(json_cursor *self);
/** Passes any value and gives its text. Only its brackets and quotes are checked. */
text_view cursor_skip(json_cursor *self);

#endif
