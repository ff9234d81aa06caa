/* Tensors typed on a command line. One pass finds the shape, and a second stores the values. */
#include "formats/literal.h"

#include "base/error.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char spaces[] = " \t\r\n";

typedef struct parser {
    const char *text;
    const char *at;
    /** RABBET_UNKNOWN_RANK until the first value or empty list. */
    size_t rank;
    /** RABBET_DYNAMIC until a list of that depth has ended. */
    int64_t shape[RABBET_MAX_RANK];
    /** NULL in the first pass. */
    rabbet_tensor *tensor;
    size_t stored;
} parser;

/* Returns where the value ends, or NULL. */
static const char *scan_value(const char *text, number *out_value) {
    size_t length = strcspn(text, ",] \t\r\n");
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
    text += strspn(text, spaces);
    const char *end = scan_value(text, &value);
    return *text == '[' || (end && !end[strspn(end, spaces)]);
}

static rabbet_status reject(const parser *state, const char *reason, rabbet_error *error) {
    return fail(error, RABBET_INVALID_ARGUMENT, "%s at character %td of the literal", reason,
                state->at - state->text + 1);
}

static rabbet_status reach_bottom(parser *state, size_t rank, rabbet_error *error) {
    if (state->rank == RABBET_UNKNOWN_RANK)
        state->rank = rank;
    return state->rank == rank ? RABBET_OK : reject(state, "lists and values are mixed", error);
}

static rabbet_status parse_value(parser *state, size_t depth, rabbet_error *error) {
    number value;
    const char *end = scan_value(state->at, &value);
    if (!end)
        return reject(state, "expected a number", error);
    TRY(reach_bottom(state, depth, error));
    if (state->tensor) {
        /* Someone who types 100000001 for a float means the nearest one. */
        value.is_integer &= dtype_is_exact(state->tensor->dtype);
        if (!element_store(state->tensor->dtype, state->tensor->data, state->stored++, value))
            return fail(error, RABBET_TENSOR_MISMATCH, "%.*s does not fit %s", (int)(end - state->at), state->at,
                        rabbet_dtype_name(state->tensor->dtype));
    }
    state->at = end;
    return RABBET_OK;
}

static rabbet_status parse_item(parser *state, size_t depth, rabbet_error *error) {
    state->at += strspn(state->at, spaces);
    if (*state->at != '[')
        return parse_value(state, depth, error);
    if (depth == RABBET_MAX_RANK)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the literal's rank is over the limit of %d", RABBET_MAX_RANK);
    int64_t count = 0;
    for (state->at += 1 + strspn(state->at + 1, spaces); *state->at != ']'; count++) {
        if (!*state->at)
            return reject(state, "a ']' is missing", error);
        TRY(parse_item(state, depth + 1, error));
        state->at += strspn(state->at, spaces);
        /* NumPy prints its arrays without commas. */
        if (*state->at == ',')
            state->at += 1 + strspn(state->at + 1, spaces);
    }
    if (count == 0)
        TRY(reach_bottom(state, depth + 1, error));
    if (state->shape[depth] != RABBET_DYNAMIC && state->shape[depth] != count)
        return reject(state, "lists differ in length", error);
    state->shape[depth] = count;
    state->at++;
    return RABBET_OK;
}

rabbet_status literal_read(const char *text, rabbet_dtype dtype, rabbet_tensor **out_tensor, rabbet_error *error) {
    *out_tensor = NULL;
    if (dtype_traits_of(dtype)->kind == DTYPE_COMPLEX)
        return fail(error, RABBET_UNSUPPORTED, "a literal cannot hold complex numbers; use a .npy file");
    parser state = {.text = text, .at = text, .rank = RABBET_UNKNOWN_RANK};
    for (size_t axis = 0; axis < RABBET_MAX_RANK; axis++)
        state.shape[axis] = RABBET_DYNAMIC;
    TRY(parse_item(&state, 0, error));
    state.at += strspn(state.at, spaces);
    if (*state.at)
        return reject(&state, "unexpected text", error);
    TRY(tensor_create(dtype, state.rank, state.shape, &state.tensor, error));
    state.at = text;
    rabbet_status status = parse_item(&state, 0, error);
    if (status == RABBET_OK)
        *out_tensor = state.tensor;
    else
        rabbet_tensor_release(state.tensor);
    return status;
}
