/* What the commands share: an invocation, the model that it opens, and its report. */
#ifndef RABBET_TOOLS_CLI_COMMAND_H
#define RABBET_TOOLS_CLI_COMMAND_H

#include "base/json.h"
#include "cli/flags.h"
#include "cli/recorder.h"
#include "cli/terminal.h"
#include "rabbet/adapter.h"
#include "rabbet/rabbet.h"
#include "tensor/signature.h"

/** Whatever a command leaves here is released for it. */
typedef struct invocation {
    flags options;
    rabbet_context *context;
    rabbet_adapter *adapter;
    rabbet_model *model;
    rabbet_session *session;
    rabbet_tokenizer *tokenizer;
    rabbet_generator *generator;
    /** One for each input; NULL where there is none. */
    rabbet_tensor **inputs;
    /** What --lora-scale points the options to. */
    float lora_scale;
    bool profiles;
    bool verifies;
    recorder events;

    /** A command fills in both forms of its result. One of them is printed, if it succeeds. */
    json_t *report;
    table rows;
    /** Results disagree. */
    bool disagreement;
    /** Some of several files failed. The others' results are still printed. */
    bool some_failed;
} invocation;

typedef rabbet_status command_body(invocation *call, rabbet_error *error);
command_body command_devices, command_inspect, command_run, command_bench, command_verify, command_compile;
command_body command_gdn, command_tune, command_generate, command_tokenize;

rabbet_status invocation_create_context(invocation *call, rabbet_error *error);

/** They borrow from the invocation. */
rabbet_open_options invocation_open_options(invocation *call);
/** 0 for a number that was not given. */
uint64_t seconds_to_ms(double seconds);
/** Adds the rows that tell how the open in the report went. */
void show_open(invocation *call);

/** Opens the model, and adds how that went to the report. */
rabbet_status invocation_open_model(invocation *call, bool require_cache, rabbet_error *error);
/** The same with a session, and with rows that tell of it. */
rabbet_status invocation_open(invocation *call, bool require_cache, rabbet_error *error);

const signature *invocation_ports(const invocation *call);
/** The same flags, with a report and memory of its own. */
invocation invocation_like(const invocation *call);
void invocation_release(invocation *call);

/** Adds the keys of `fields` to the report, and takes it. NULL counts as running out of memory. */
rabbet_status report_add(invocation *call, json_t *fields, rabbet_error *error);

/** {name, dtype, shape}. A dynamic dimension is its symbol, or -1 without one; an unknown rank is a null shape. */
json_t *json_described(const char *name, rabbet_dtype dtype, size_t rank, const int64_t *shape,
                       const char *const *symbols);

#endif
