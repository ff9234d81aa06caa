/* One case of the WebNN conformance suite, as JSON. */
#ifndef RABBET_WEBNN_CASE_H
#define RABBET_WEBNN_CASE_H

#include "base/arena.h"
#include "rabbet/rabbet.h"

#include <jansson.h>

/** What becomes of an integer that its type cannot hold. A few of the suite's 4-bit cases have them. */
typedef enum overflow {
    /** For an input, as in a typed array. */
    OVERFLOW_WRAPS,
    /** For an expected value, which the suite compares as it is written. */
    OVERFLOW_SATURATES,
} overflow;

/** Reads {data, descriptor}. */
rabbet_status case_tensor(const json_t *json, overflow rule, arena *memory, rabbet_tensor *out_tensor,
                          rabbet_error *error);
rabbet_status case_number(const json_t *json, rabbet_number *out_number, rabbet_error *error);

/** Builds the case's graph through the public calls. Its constants borrow from `memory`. */
rabbet_status case_build(json_t *test, arena *memory, rabbet_graph *graph, rabbet_error *error);

/** RABBET_TENSOR_MISMATCH names the first element that is outside the tolerance. */
rabbet_status case_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, const json_t *tolerance,
                           rabbet_error *error);

/** Whether the case carries this mark of a difference from the specification. */
bool case_drifts(const json_t *test, const char *mark);

#endif
