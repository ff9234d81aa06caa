/* The command's use of adapters. */
#ifndef RABBET_CLI_LORA_H
#define RABBET_CLI_LORA_H

#include "cli/command.h"

/** Opens the adapter at `path`, unless that is NULL. */
rabbet_status invocation_open_adapter(invocation *call, const char *path, rabbet_error *error);

/** Fits it and sets it on the session, unless it was merged. */
rabbet_status invocation_apply_adapter(invocation *call, rabbet_error *error);

/** `rabbet inspect` of the open adapter. With a model, it shows how each tensor matches. */
rabbet_status inspect_adapter(invocation *call, const char *model_path, rabbet_error *error);

#endif
