/* rabbet cache */
#ifndef RABBET_TOOLS_CLI_CACHE_H
#define RABBET_TOOLS_CLI_CACHE_H

#include "cli/command.h"

command_body command_cache;

/** For its help. */
extern const char cache_actions[];

/** `options` has one operand. */
rabbet_status cache_check_usage(const flags *options, rabbet_error *error);

#endif
