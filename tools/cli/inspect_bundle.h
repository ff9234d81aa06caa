/* What rabbet inspect shows of a LiteRT-LM bundle, beyond its decoder. */
#ifndef RABBET_CLI_INSPECT_BUNDLE_H
#define RABBET_CLI_INSPECT_BUNDLE_H

#include "cli/command.h"
#include "platform/file.h"

rabbet_status inspect_bundle(invocation *call, mapping file, rabbet_error *error);

#endif
