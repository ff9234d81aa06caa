/* Writing for people. Whatever may have come from a model or a file is escaped here. */
#ifndef RABBET_TOOLS_CLI_TERMINAL_H
#define RABBET_TOOLS_CLI_TERMINAL_H

#include "base/arena.h"

#include <stdbool.h>

/** A line on stderr, after "rabbet: ". Any thread may call it. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/** The same, unless this very line has been said so before. It is for inputs, which a command may read many times. */
__attribute__((format(printf, 1, 2))) void say_once(const char *format, ...);

/** Shows a line on stderr that the next one replaces. NULL erases it. */
void show_progress(const char *line);

/** Writes whole characters to stdout at once, with their line ends and tabs but no other control character. */
void print_prose(const char *text, size_t size);

/** Zero is an empty table. */
typedef struct table {
    arena memory;
    /** Row after row, each ended by NULL. */
    const char **cells;
    size_t count;
    bool incomplete;
} table;

/** Adds a row. Tabs in `format` itself, not those in its arguments, separate the cells; it may hold only %s. */
__attribute__((format(printf, 2, 3))) void table_row(table *rows, const char *format, ...);

/** Formats a cell that lives as long as the table. */
__attribute__((format(printf, 2, 3))) const char *table_text(table *rows, const char *format, ...);

/** Prints aligned columns on stdout, and empties the table. */
void table_print(table *rows);

#endif
