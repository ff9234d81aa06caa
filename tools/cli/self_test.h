/* rabbet devices --self-test */
#ifndef RABBET_CLI_SELF_TEST_H
#define RABBET_CLI_SELF_TEST_H

#include "cli/command.h"

/** Opens the model, runs the checks and reports them. `call->model` stays NULL if the open is the check that failed. */
rabbet_status invocation_self_test(invocation *call, rabbet_error *error);

#endif
