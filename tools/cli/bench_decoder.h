/* rabbet bench --prefill N --decode N */
#ifndef RABBET_CLI_BENCH_DECODER_H
#define RABBET_CLI_BENCH_DECODER_H

#include "analysis/bench.h"
#include "cli/command.h"

/** Opens the model and times it. Each of the plan's runs is a prompt and the steps after it. */
rabbet_status bench_decoder(invocation *call, const bench_plan *plan, size_t *out_rounds, rabbet_error *error);

#endif
