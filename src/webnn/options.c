/* Checking the options that every operator shares. */
#include "webnn/options.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define FIELD(name, kind) \
    { #name, OPTION_##kind, offsetof(rabbet_operator_options, name) }

static const option_field fields[] = {
    FIELD(dtype, DTYPE),
    FIELD(bias, OPERAND),
    FIELD(scale, OPERAND),
    FIELD(c, OPERAND),
    FIELD(recurrent_bias, OPERAND),
    FIELD(peephole_weight, OPERAND),
    FIELD(initial_hidden_state, OPERAND),
    FIELD(initial_cell_state, OPERAND),
    FIELD(axes, SIZES),
    FIELD(new_shape, SIZES),
    FIELD(permutation, SIZES),
    FIELD(repetitions, SIZES),
    FIELD(starts, SIZES),
    FIELD(sizes, SIZES),
    FIELD(splits, SIZES),
    FIELD(strides, SIZES),
    FIELD(dilations, SIZES),
    FIELD(window_dimensions, SIZES),
    FIELD(output_sizes, SIZES),
    FIELD(padding, SIZES),
    FIELD(output_padding, SIZES),
    FIELD(beginning_padding, SIZES),
    FIELD(ending_padding, SIZES),
    FIELD(axis, INTEGER),
    FIELD(groups, INTEGER),
    FIELD(diagonal, INTEGER),
    FIELD(steps, INTEGER),
    FIELD(hidden_size, INTEGER),
    FIELD(split_count, INTEGER),
    FIELD(alpha, NUMBER),
    FIELD(beta, NUMBER),
    FIELD(epsilon, NUMBER),
    FIELD(min_value, NUMBER),
    FIELD(max_value, NUMBER),
    FIELD(value, NUMBER),
    FIELD(scales, SCALES),
    FIELD(layout, WORD),
    FIELD(filter_layout, WORD),
    FIELD(mode, WORD),
    FIELD(direction, WORD),
    FIELD(output_shape_rounding, WORD),
    FIELD(activations, WORDS),
    FIELD(keep_dimensions, FLAG),
    FIELD(exclusive, FLAG),
    FIELD(reversed, FLAG),
    FIELD(a_transpose, FLAG),
    FIELD(b_transpose, FLAG),
    FIELD(return_sequence, FLAG),
    FIELD(lower, FLAG),
    FIELD(reset_before, FLAG),
};

static bool same_name(const char *field, const char *name) {
    for (; *field && *name; field++, name++) {
        bool is_capital = *name >= 'A' && *name <= 'Z';
        if ((is_capital && *field++ != '_') || *field != (is_capital ? *name - 'A' + 'a' : *name))
            return false;
    }
    return !*field && !*name;
}

const option_field *option_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (same_name(fields[i].name, name))
            return &fields[i];
    return NULL;
}

static bool is_set(const rabbet_operator_options *options, const option_field *field) {
    const void *place = option_place(options, field);
    switch (field->kind) {
    case OPTION_OPERAND:
        return *(const rabbet_operand *const *)place;
    case OPTION_SIZES:
        return ((const rabbet_sizes *)place)->items || ((const rabbet_sizes *)place)->count;
    case OPTION_INTEGER:
    case OPTION_NUMBER:
        return ((const rabbet_number *)place)->kind != RABBET_NUMBER_ABSENT;
    case OPTION_SCALES:
        return options->scales[0] != 0 || options->scales[1] != 0;
    case OPTION_WORD:
        return *(const char *const *)place;
    case OPTION_WORDS:
        return options->activations[0] || options->activations[1] || options->activations[2];
    case OPTION_DTYPE:
        return options->dtype != RABBET_DTYPE_UNKNOWN;
    default:
        return *(const bool *)place;
    }
}

static rabbet_status check_sizes(const rabbet_sizes *list, const char *name, rabbet_error *error) {
    if (!list->items)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s has a count, but is NULL", name);
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] < 0 || list->items[i] > INT32_MAX)
            return fail(error, RABBET_INVALID_ARGUMENT, "%s holds %" PRId64 "; each must be from 0 to %d", name,
                        list->items[i], INT32_MAX);
    return RABBET_OK;
}

static rabbet_status check_number(rabbet_number *value, const option_field *field, rabbet_error *error) {
    if ((unsigned)value->kind > RABBET_NUMBER_UNSIGNED)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s is not a number; make it with rabbet_integer or rabbet_real",
                    field->name);
    if (field->kind != OPTION_INTEGER)
        return RABBET_OK;
    double real = value->kind == RABBET_NUMBER_REAL     ? value->real
                  : value->kind == RABBET_NUMBER_SIGNED ? (double)(int64_t)value->integer
                                                        : (double)value->integer;
    if (real != trunc(real) || real < INT32_MIN || real > INT32_MAX)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s is %g; it must be whole, and fit in 32 bits", field->name,
                    real);
    *value = rabbet_integer((int64_t)real);
    return RABBET_OK;
}

rabbet_status options_check(rabbet_operator_options *options, const char *accepted, rabbet_error *error) {
    for (const option_field *field = fields; field < fields + COUNT_OF(fields); field++) {
        const char *mark = text_find_word(accepted, field->name);
        if (!is_set(options, field)) {
            if (mark && *mark == '!')
                return fail(error, RABBET_INVALID_ARGUMENT, "it needs the option %s", field->name);
        } else if (!mark) {
            return fail(error, RABBET_INVALID_ARGUMENT, "it does not take the option %s", field->name);
        } else if (field->kind == OPTION_SIZES) {
            TRY(check_sizes(option_place(options, field), field->name, error));
        } else if (field->kind == OPTION_INTEGER || field->kind == OPTION_NUMBER) {
            TRY(check_number(option_place(options, field), field, error));
        }
    }
    return RABBET_OK;
}
