/* Several files for one input, which `run` takes one after another. */
#ifndef RABBET_CLI_SERIES_H
#define RABBET_CLI_SERIES_H

#include "cli/command.h"

typedef struct series {
    /** Empty if each input has one value. */
    text_list files;
    /** The --input that they take turns in, and its "NAME=" or "". */
    size_t argument;
    const char *prefix;
} series;

/**
 * A series is a folder, a pattern, or several --input files for one input. It leaves one --input in the options for
 * them all.
 */
rabbet_status series_find(invocation *call, series *out_series, rabbet_error *error);

#endif
