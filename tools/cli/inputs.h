/* Gathering a model's inputs from the command line. */
#ifndef RABBET_TOOLS_CLI_INPUTS_H
#define RABBET_TOOLS_CLI_INPUTS_H

#include "cli/command.h"

/** Binds every input from --input, then --data, then random values if `fill` allows. */
rabbet_status inputs_bind(invocation *call, bool fill, rabbet_error *error);

#endif
