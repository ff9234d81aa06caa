/* What verify and tune share: a study whose samples come from the command line. */
#ifndef RABBET_CLI_CHECKING_H
#define RABBET_CLI_CHECKING_H

#include "analysis/verify.h"
#include "cli/command.h"

typedef rabbet_status study_body(invocation *call, study *work, json_t **out_report, rabbet_error *error);

/** Runs `body`, and makes its result the report. */
rabbet_status invocation_study(invocation *call, study_body *body, rabbet_error *error);

/** A cell for a number of the report, or "-" for null. */
const char *figure_at(table *rows, const json_t *object, const char *key, int digits);
/** A row for each of the report's random nodes. */
void show_random_nodes(invocation *call);

#endif
