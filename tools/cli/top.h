/* --top and --labels. */
#ifndef RABBET_TOOLS_CLI_TOP_H
#define RABBET_TOOLS_CLI_TOP_H

#include "cli/command.h"

/**
 * Adds the highest of `scores`, which are float32, to the report. Of several rows it takes the last, and it refuses
 * an output that it cannot tell to be scores of classes. `are_integers` says that they were integers with no scale.
 */
rabbet_status report_top(invocation *call, const rabbet_tensor *scores, bool are_integers, rabbet_error *error);

#endif
