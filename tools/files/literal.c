/* Tensors as text, typed or saved. One pass finds the shape, and a second stores the values. */
#include "files/literal.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    SHOWN_BYTES = 24
};

static const char spaces[] = " \t\r\n";

typedef struct parser {
    const char *text;
    const char *at;
    bool bracketed;
    /** RABBET_UNKNOWN_RANK until the first value or empty list. */
    size_t rank;
    /** RABBET_DYNAMIC until a list of that depth has ended. */
    int64_t shape[RABBET_MAX_RANK];
    /** Some value is written with a point or an exponent. */
    bool has_floats;
    /** NULL in the first pass. */
    rabbet_tensor *tensor;
    size_t stored;
} parser;

/* A spreadsheet saves a cell that it could not compute as #N/A, #DIV/0!, #NAME? or their translations. */
static bool is_error_cell(const char *text) {
    size_t length = *text == '#' ? strcspn(text, ",;\"'] \t\r\n") : 0;
    if (length < 3)
        return false;
    for (size_t i = 0; i < length; i++)
        if (text[i] >= 'a' && text[i] <= 'z')
            return false;
    return strchr("!?", text[length - 1]) || strncmp(text, "#N/", 3) == 0 || strncmp(text, "#NV", length) == 0;
}

/* A '#' that touches what is before it is part of a value, as in -1.#IND, which is how some C libraries print NaN. */
static bool starts_comment(const parser *state, const char *at) {
    return *at == '#' && (at == state->text || strchr(spaces, at[-1])) && !is_error_cell(at);
}

/* Passes blanks, line ends and comments, which run to the end of their line. */
static const char *skip_spaces(const parser *state, const char *at) {
    for (at += strspn(at, spaces); starts_comment(state, at); at += strspn(at, spaces))
        at += strcspn(at, "\r\n");
    return at;
}

static bool ends_row(const parser *state) {
    return strchr("\r\n", *state->at) || starts_comment(state, state->at);
}

/* Returns where the value ends, or NULL. */
static const char *scan_value(const char *text, number *out_value) {
    size_t length = strcspn(text, ",;\"'] \t\r\n");
    if ((length == 4 && strncasecmp(text, "true", length) == 0) ||
        (length == 5 && strncasecmp(text, "false", length) == 0)) {
        *out_value = number_from_integer(length == 4);
        return text + length;
    }
    char *end;
    errno = 0;
    *out_value = number_from_real(strtod(text, &end));
    if (length == 0 || end != text + length || (errno && isinf(out_value->real)))
        return NULL;
    const char *digits = text + (*text == '-' || *text == '+');
    errno = 0;
    out_value->magnitude = strtoull(digits, &end, 10);
    out_value->is_integer = errno == 0 && end == text + length;
    return text + length;
}

bool literal_matches(const char *text) {
    number value;
    text = skip_spaces(&(parser){.text = text}, text);
    return *text == '[' || scan_value(text + (*text == '"' || *text == '\''), &value);
}

static rabbet_status reject(const parser *state, const char *reason, rabbet_error *error) {
    size_t line = 1;
    const char *line_start = state->text;
    for (const char *at = state->text; at < state->at; at++) {
        if (*at == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    int shown = (int)size_min(strcspn(state->at, "\r\n"), SHOWN_BYTES);
    return fail(error, RABBET_INVALID_ARGUMENT, "line %zu, character %td%s%.*s%s: %s", line, state->at - line_start + 1,
                shown ? ", at '" : "", shown, state->at, shown ? "'" : "", reason);
}

static rabbet_status reach_bottom(parser *state, size_t rank, rabbet_error *error) {
    if (state->rank == RABBET_UNKNOWN_RANK)
        state->rank = rank;
    return state->rank == rank ? RABBET_OK : reject(state, "lists and values are mixed", error);
}

/* Reads a number that strtod has accepted, such as 12.0 or 1.2e1, from its digits, since a double holds only 53 bits.
 * Returns false if it has a fraction or needs more than 64 bits. */
static bool scan_whole_number(const char *text, const char *end, uint64_t *out_magnitude) {
    text += *text == '-' || *text == '+';
    if (strncasecmp(text, "0x", 2) == 0) {
        char *hex_end;
        errno = 0;
        *out_magnitude = strtoull(text, &hex_end, 16);
        return errno == 0 && hex_end == end;
    }
    const char *digits_end = text + strspn(text, "0123456789.");
    if (digits_end == text)
        return false;
    /* The exponent may have any number of digits, so it is cut to a size that no text's length can make up for. */
    double exponent = digits_end < end ? fmax(fmin(strtod(digits_end + 1, NULL), 1e18), -1e18) : 0;
    /* How many digits come before the point, once the exponent has moved it. */
    int64_t whole_digits = (int64_t)strspn(text, "0123456789") + (int64_t)exponent;
    uint64_t magnitude = 0;
    for (; text < digits_end || (magnitude && whole_digits > 0); whole_digits--) {
        text += text < digits_end && *text == '.';
        unsigned digit = text < digits_end ? (unsigned)(*text++ - '0') : 0;
        if (whole_digits > 0 ? magnitude > (UINT64_MAX - digit) / 10 : digit != 0)
            return false;
        magnitude = whole_digits > 0 ? 10 * magnitude + digit : magnitude;
    }
    *out_magnitude = magnitude;
    return true;
}

static rabbet_status parse_value(parser *state, size_t depth, rabbet_error *error) {
    number value;
    int quote = *state->at == '"' || *state->at == '\'' ? *state->at++ : '\0';
    const char *end = scan_value(state->at, &value);
    if (is_error_cell(state->at))
        return reject(state, "a spreadsheet's error stands in place of a number", error);
    if (!end && state->rank == RABBET_UNKNOWN_RANK && !state->bracketed && isalpha((unsigned char)*state->at))
        return reject(state, "expected a number; if this line is a heading, start it with '#'", error);
    if (quote && (!end || *end != quote))
        return reject(state, "quotes must hold one number, with a point for decimals and no comma", error);
    if (!end || !strchr(",;] \t\r\n", end[quote != '\0']))
        return reject(state, "expected a number such as -1.5, with a comma or a space after it", error);
    /* Most likely the second half of 1,000 or 1,05. */
    if (state->at[0] == '0' && isdigit((unsigned char)state->at[1]))
        return reject(state, "a number has a leading zero; a comma cannot be part of a number", error);
    TRY(reach_bottom(state, depth, error));
    state->has_floats |= !value.is_integer;
    if (state->tensor) {
        bool is_exact = dtype_is_exact(state->tensor->dtype);
        bool fits = !is_exact || value.is_integer || scan_whole_number(state->at, end, &value.magnitude);
        /* Someone who types 100000001 for a float means the nearest one. */
        value.is_integer = is_exact;
        if (!fits || !element_store(state->tensor->dtype, state->tensor->data, state->stored++, value))
            return fail(error, RABBET_TENSOR_MISMATCH, "%.*s does not fit %s", (int)(end - state->at), state->at,
                        rabbet_dtype_name(state->tensor->dtype));
    }
    state->at = end + (quote != '\0');
    return RABBET_OK;
}

static const char *separator_name(int separator) {
    return separator == ',' ? "commas" : separator == ';' ? "semicolons" : "spaces";
}

/* NumPy prints its arrays without commas. Two kinds of separator may mean decimal commas, or MATLAB's rows. */
static rabbet_status pass_separator(parser *state, int *usual, rabbet_error *error) {
    bool has_gap = !state->bracketed && strncmp(state->at, "\t\t", 2) == 0;
    state->at = state->bracketed ? skip_spaces(state, state->at) : state->at + strspn(state->at, " \t");
    int separator = *state->at == ',' || *state->at == ';' ? *state->at++ : ' ';
    state->at = state->bracketed ? skip_spaces(state, state->at) : state->at + strspn(state->at, " \t");
    if ((*state->at == ']' || ends_row(state)) && separator != ';')
        return RABBET_OK;
    if (has_gap)
        return reject(state, "two tabs before this may be an empty cell; separate values by one", error);
    if (*usual && *usual != separator) {
        char reason[100] = "";
        text_append(reason, sizeof reason, "both %s and %s separate values; use one, and a point for decimals",
                    separator_name(*usual == ' ' ? separator : *usual),
                    separator_name(*usual == ' ' ? *usual : separator));
        return reject(state, reason, error);
    }
    *usual = separator;
    return RABBET_OK;
}

static rabbet_status note_length(parser *state, size_t depth, int64_t count, rabbet_error *error) {
    if (state->shape[depth] != RABBET_DYNAMIC && state->shape[depth] != count)
        return reject(state, "rows differ in length", error);
    state->shape[depth] = count;
    return RABBET_OK;
}

static rabbet_status parse_item(parser *state, size_t depth, rabbet_error *error) {
    state->at = skip_spaces(state, state->at);
    if (*state->at != '[')
        return parse_value(state, depth, error);
    if (depth == RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the literal's rank is over the limit of %d", RABBET_MAX_RANK);
    int64_t count = 0;
    int separator = '\0';
    for (state->at = skip_spaces(state, state->at + 1); *state->at != ']'; count++) {
        if (!*state->at)
            return reject(state, "a ']' is missing", error);
        TRY(parse_item(state, depth + 1, error));
        TRY(pass_separator(state, &separator, error));
    }
    if (count == 0)
        TRY(reach_bottom(state, depth + 1, error));
    TRY(note_length(state, depth, count, error));
    state->at++;
    return RABBET_OK;
}

/* A row to a line, without brackets. */
static rabbet_status parse_rows(parser *state, rabbet_error *error) {
    int64_t rows = 0;
    int separator = '\0';
    do {
        int64_t count = 0;
        do {
            TRY(parse_value(state, 2, error));
            TRY(pass_separator(state, &separator, error));
            count++;
        } while (!ends_row(state));
        TRY(note_length(state, 1, count, error));
        state->at = skip_spaces(state, state->at);
        rows++;
    } while (*state->at);
    state->shape[0] = rows;
    return RABBET_OK;
}

static rabbet_status parse_all(parser *state, rabbet_error *error) {
    state->at = skip_spaces(state, state->text);
    state->bracketed = *state->at == '[';
    if (!*state->at)
        return fail(error, RABBET_INVALID_ARGUMENT, "the text holds no numbers");
    if (!state->bracketed)
        return parse_rows(state, error);
    TRY(parse_item(state, 0, error));
    state->at = skip_spaces(state, state->at);
    return *state->at ? reject(state, "unexpected text after the list", error) : RABBET_OK;
}

/* As numpy.loadtxt does: one row or one column is a vector, and one value is a scalar. */
static void drop_dimensions_of_one(rabbet_tensor *tensor) {
    int64_t shape[RABBET_MAX_RANK];
    size_t rank = 0;
    for (size_t axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != 1)
            shape[rank++] = tensor->shape[axis];
    tensor_reshape(tensor, rank, shape);
}

rabbet_status literal_read(const char *text, const rabbet_port *target, rabbet_tensor **out_tensor,
                           rabbet_error *error) {
    *out_tensor = NULL;
    if (dtype_traits_of(target->dtype)->kind == DTYPE_COMPLEX)
        return fail(error, RABBET_UNSUPPORTED, "a literal cannot hold complex numbers; use a .npy file");
    parser state = {.text = text, .rank = RABBET_UNKNOWN_RANK};
    for (size_t axis = 0; axis < RABBET_MAX_RANK; axis++)
        state.shape[axis] = RABBET_DYNAMIC;
    TRY(parse_all(&state, error));
    rabbet_dtype dtype = target->channel_count && state.has_floats ? RABBET_FLOAT32 : target->dtype;
    TRY(tensor_create(dtype, state.rank, state.shape, &state.tensor, error));
    rabbet_status status = parse_all(&state, error);
    if (status != RABBET_OK) {
        rabbet_tensor_release(state.tensor);
        return status;
    }
    if (!state.bracketed)
        drop_dimensions_of_one(state.tensor);
    *out_tensor = state.tensor;
    return RABBET_OK;
}
