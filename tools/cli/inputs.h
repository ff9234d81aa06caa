/* Gathering a model's inputs from the command line. */
#ifndef RABBET_TOOLS_CLI_INPUTS_H
#define RABBET_TOOLS_CLI_INPUTS_H

#include "cli/command.h"

typedef struct input_request {
    const signature *entry;
    /** A data folder, and a file for the first input that --input leaves; each may be NULL. */
    const char *folder;
    const char *file;
    /** The values are not yet what the model takes, so they are not converted to its types. */
    bool keeps_types;
} input_request;

/** Fills in `tensors`, one for each port, even after a failure. `symbols` gets the size of each symbol, or is NULL. */
rabbet_status inputs_read(invocation *call, const input_request *request, rabbet_tensor **tensors, json_t *symbols,
                          rabbet_error *error);

/** Binds every input from --input, then --data, then random values if `fill` allows. */
rabbet_status inputs_bind(invocation *call, bool fill, rabbet_error *error);
/** The same in two steps, of which the second may be repeated. */
rabbet_status inputs_begin(invocation *call, rabbet_error *error);
rabbet_status inputs_replace(invocation *call, bool fill, rabbet_error *error);

/** Splits the value of an --input into the input that it names, or PORT_NOT_FOUND, and the rest. */
rabbet_status input_argument_split(const port_list *inputs, const char *argument, arena *memory, size_t *out_index,
                                   const char **out_value, rabbet_error *error);

#endif
