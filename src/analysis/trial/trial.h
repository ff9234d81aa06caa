/* A trial: one model, opened and run in a process of its own, which may crash or hang without harm.
 *
 * That process is an ordinary user of the library. It compiles through its own worker and loads from the cache, so what
 * it runs is what an application would.
 */
#ifndef RABBET_ANALYSIS_TRIAL_TRIAL_H
#define RABBET_ANALYSIS_TRIAL_TRIAL_H

#include "compile/channel.h"
#include "compile/source.h"
#include "rabbet/state.h"
#include "runtime/context.h"

/** In the environment of a worker that is to be a trial. */
#define TRIAL_VARIABLE "RABBET_TRIAL"

/** What a trial opens, and how. It borrows all that it points to, so a variation is a copy with a member changed. */
typedef struct trial_settings {
    /** The trial makes itself a context like this one. */
    const rabbet_context *context;
    const model_source *source;
    /** The bytes of a model to open in place of the source, whose external files are beside the source; or nothing. */
    mapping model;
    /** The absolute path of another model to open in place of the source, or NULL. */
    const char *other_path;
    /** It has at most one adapter. A trial does not prewarm or profile, and does not require a cache. */
    rabbet_open_options open;
    /** NULL if the session keeps no state. */
    const rabbet_state_options *state;
    uint64_t run_timeout_ms;
    bool no_cache;
    bool ignores_tuning;
    /** The trial's logs are dropped. */
    bool is_quiet;
} trial_settings;

/** Zero is a trial that has not started. */
typedef struct trial {
    child_channel link;
    uint64_t run_timeout_ms;
    /** How the open went, as the keys that every report of the command has; NULL unless it succeeded. */
    json_t *info;
    signature ports;
    /** The names of the inputs that the session fills by itself. */
    name_map optional_inputs;
    /** The names of the outputs that the session keeps as state. */
    name_map state_outputs;
    arena memory;
} trial;

/** Ends what `run` was, and opens the model. A process that dies or hangs fails as channel_receive describes. */
rabbet_status trial_start(trial *run, const trial_settings *settings, rabbet_error *error);
void trial_end(trial *run);
#define trial_auto trial __attribute__((cleanup(trial_end)))

/** Whether it has opened its model, and has neither died nor hung since. */
static inline bool trial_is_ready(const trial *run) {
    return run->info && run->link.is_running;
}

/** Replaces the contents of `outputs`. `out_ms` may be NULL. */
rabbet_status trial_run(trial *run, const tensor_set *inputs, tensor_set *outputs, double *out_ms, rabbet_error *error);
/** The median of as many more runs on the last inputs as fit in `least_ms`. */
rabbet_status trial_time(trial *run, double least_ms, double *out_ms, rabbet_error *error);

/** Whether the runtime crashed, hung or outgrew a limit, and did not just refuse. */
bool status_is_finding(rabbet_status status);

/** The process's main function. */
int trial_serve(void);

#endif
