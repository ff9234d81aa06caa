/* What a test sets and reads in the stand-in for librknnrt, which exports one of these as `rknn_stand_in`. */
#ifndef RABBET_TESTS_DOUBLES_RKNN_H
#define RABBET_TESTS_DOUBLES_RKNN_H
#include <stdbool.h>
#include <stddef.h>

typedef struct stand_in {
    /** With fewer than 2, every core mask is refused. */
    int cores;
    /** As old releases do. */
    bool ignores_priority_flag;
    bool lacks_mask_for_all;
    /** The call that counts this down to 0 fails, with `failure` if it returns a code. */
    int calls_until_failure;
    int failure;
    const char *failed_call;
    /** Optional. May alter the native attributes, an rk_attributes, before a query gives them. */
    void (*tamper)(void *attributes);

    int live_contexts, live_memories;
    int weight_loads, allocations, binds, shape_changes;
    int last_run_mask;
    bool asked_for_priority;
    /** The first rule that the caller broke, or NULL. */
    const char *violation;
} stand_in;

#endif
