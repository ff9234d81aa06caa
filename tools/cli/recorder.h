/* Keeping the library's events, for --trace and --profile. */
#ifndef RABBET_CLI_RECORDER_H
#define RABBET_CLI_RECORDER_H

#include "cli/terminal.h"
#include "rabbet/context.h"

#include <jansson.h>
#include <pthread.h>

/** Zero, with its lock initialised, has recorded nothing. */
typedef struct recorder {
    pthread_mutex_t lock;
    /** Chrome's events; NULL unless there is to be a trace. */
    json_t *trace;
    /** Totals for each operator, by its name and type. */
    json_t *operators;
    /** The runs that have ended. The totals leave out the first, which pays for warming up. */
    size_t runs;
    /** Something was left out, for lack of room or memory. */
    bool incomplete;
} recorder;

/** Any thread may call it. */
void recorder_add(recorder *events, const rabbet_event *event);
/** Empties the totals, when no run is under way. */
void recorder_forget_totals(recorder *events);
/** Refuses a file that holds something other than a trace, as when a slip of the hand names the model. */
rabbet_status recorder_check_path(const char *path, rabbet_error *error);
rabbet_status recorder_write_trace(const recorder *events, const char *path, rabbet_error *error);
/**
 * The costliest operators and the totals of their types, as rows and as keys of a report. The times are for one of
 * `rounds`, or for one run if that is 0. Returns NULL when memory has run out.
 */
json_t *recorder_show_profile(const recorder *events, size_t rounds, table *rows);

#endif
