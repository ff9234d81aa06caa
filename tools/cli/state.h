/* The command's use of state. */
#ifndef RABBET_TOOLS_CLI_STATE_H
#define RABBET_TOOLS_CLI_STATE_H

#include "cli/command.h"

/** Has the session keep the pairs of --state and, unless --no-state is given, those that it can find. */
rabbet_status invocation_keep_state(invocation *call, rabbet_error *error);

/** They borrow from the invocation. */
rabbet_status invocation_state_options(invocation *call, rabbet_state_options *out_options, rabbet_error *error);

#endif
