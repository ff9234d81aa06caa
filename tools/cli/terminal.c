/* Writing for people. */
#include "cli/terminal.h"

#include "base/checked.h"
#include "base/name_map.h"
#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MOST_COLUMNS = 12,
    WIDEST_COLUMN = 64
};

/* These are guarded by the lock of stderr. */
static bool progress_shown;
static name_map said;
static arena said_memory;

/* Control characters, and the marks that reorder or break a line. */
static bool is_unsafe(const unsigned char *at, size_t size) {
    if (size == 3 && at[0] == 0xe2)
        return (at[1] == 0x80 && at[2] >= 0xa8 && at[2] <= 0xae) || (at[1] == 0x81 && at[2] >= 0xa6 && at[2] <= 0xa9);
    return size == 0 || at[0] < 0x20 || at[0] == 0x7f || (at[0] == 0xc2 && at[1] < 0xa0);
}

/* Returns the width in characters. With no stream it only measures. */
static size_t write_escaped(FILE *stream, const char *text) {
    size_t width = 0;
    while (*text) {
        size_t size = text_character_size(text);
        bool unsafe = is_unsafe((const unsigned char *)text, size);
        width += unsafe ? 4 : 1;
        if (stream && unsafe)
            fprintf(stream, "\\x%02x", (unsigned char)*text);
        else if (stream)
            fwrite(text, 1, size, stream);
        text += unsafe ? 1 : size;
    }
    return width;
}

static void erase_progress(void) {
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

static void say_line(bool is_once, const char *format, va_list arguments) {
    char line[8192];
    vsnprintf(line, sizeof line, format, arguments);
    /* Vendors' messages run over several lines. */
    for (char *newline = strchr(line, '\n'); newline; newline = strchr(newline, '\n'))
        *newline = ' ';
    flockfile(stderr);
    if (!is_once || !name_map_get(&said, line)) {
        erase_progress();
        fputs("rabbet: ", stderr);
        write_escaped(stderr, line);
        fputc('\n', stderr);
        /* Without the memory to remember the line, it is merely said again. */
        const char *kept = is_once ? arena_string(&said_memory, line) : NULL;
        if (kept)
            name_map_add(&said, &said_memory, kept);
    }
    funlockfile(stderr);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_line(false, format, arguments);
    va_end(arguments);
}

void say_once(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_line(true, format, arguments);
    va_end(arguments);
}

void show_progress(const char *line) {
    flockfile(stderr);
    erase_progress();
    if (line)
        write_escaped(stderr, line);
    progress_shown = line != NULL;
    fflush(stderr);
    funlockfile(stderr);
}

void print_prose(const char *text, size_t size) {
    for (const char *at = text; at < text + size;) {
        size_t length = size_max(text_character_size(at), 1);
        char character[5] = "";
        if (*at == '\n' || *at == '\t')
            putchar(*at);
        else
            write_escaped(stdout, *at ? memcpy(character, at, length) : "\\x00");
        at += length;
    }
    fflush(stdout);
}

static void add_cell(table *rows, const char *cell) {
    const char **cells = arena_grow(&rows->memory, rows->cells, rows->count, sizeof *cells);
    rows->incomplete |= !cells;
    if (cells) {
        rows->cells = cells;
        cells[rows->count++] = cell;
    }
}

const char *table_text(table *rows, const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *copy = arena_string(&rows->memory, text);
    rows->incomplete |= !copy;
    return copy ? copy : "";
}

void table_row(table *rows, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format;; at++) {
        char cell[8192] = "";
        for (; *at && *at != '\t'; at += *at == '%' ? 2 : 1) {
            if (*at == '%')
                text_append(cell, sizeof cell, "%s", va_arg(arguments, const char *));
            else
                text_append(cell, sizeof cell, "%c", *at);
        }
        add_cell(rows, table_text(rows, "%s", cell));
        if (!*at)
            break;
    }
    va_end(arguments);
    add_cell(rows, NULL);
}

void table_print(table *rows) {
    size_t widths[MOST_COLUMNS] = {0};
    for (size_t i = 0, column = 0; i + 1 < rows->count; column = rows->cells[i++] ? column + 1 : 0)
        if (rows->cells[i] && rows->cells[i + 1] && column < MOST_COLUMNS)
            widths[column] = size_max(widths[column], size_min(write_escaped(NULL, rows->cells[i]), WIDEST_COLUMN));
    for (size_t i = 0, column = 0; i < rows->count; column = rows->cells[i++] ? column + 1 : 0) {
        size_t width = rows->cells[i] ? write_escaped(stdout, rows->cells[i]) : 0;
        if (!rows->cells[i])
            putchar('\n');
        else if (i + 1 < rows->count && rows->cells[i + 1] && column < MOST_COLUMNS)
            printf("%*s", (int)(size_max(widths[column], width) - width + 2), "");
    }
    if (rows->incomplete)
        say("out of memory: the table is not complete");
    arena_free(&rows->memory);
    *rows = (table){0};
}
