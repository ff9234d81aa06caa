/* The fields of rabbet_operator_options, as a table. */
#ifndef RABBET_WEBNN_OPTIONS_H
#define RABBET_WEBNN_OPTIONS_H

#include "rabbet/graph.h"

typedef enum option_kind {
    OPTION_OPERAND,
    OPTION_SIZES,
    /** A rabbet_number that must be whole and fit in 32 bits. */
    OPTION_INTEGER,
    OPTION_NUMBER,
    OPTION_SCALES,
    OPTION_WORD,
    OPTION_WORDS,
    OPTION_DTYPE,
    OPTION_FLAG,
} option_kind;

typedef struct option_field {
    const char *name;
    option_kind kind;
    size_t offset;
} option_field;

/** NULL if there is none. The specification's spelling will do too. */
const option_field *option_find(const char *name);
/** False also if there is no such operator. */
bool operator_takes(const char *name, const option_field *field);

static inline void *option_place(const rabbet_operator_options *options, const option_field *field) {
    return (char *)options + field->offset;
}

/**
 * `accepted` has the names of the fields that may be set, apart by spaces, with '!' after those that must be. It checks
 * the range of each integer, and makes its kind signed.
 */
rabbet_status options_check(rabbet_operator_options *options, const char *accepted, rabbet_error *error);

#endif
