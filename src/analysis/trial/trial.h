/* A trial: one model, opened and run in a process of its own, which may crash or hang without harm.
 *
 * That process is an ordinary user of the library. It compiles through its own worker and loads from the cache, so what
 * it runs is what an application would. Its settings are a JSON object; see trial_settings.
 */
#ifndef RABBET_ANALYSIS_TRIAL_TRIAL_H
#define RABBET_ANALYSIS_TRIAL_TRIAL_H

#include "platform/process.h"
#include "rabbet/state.h"
#include "runtime/opening.h"
#include "tensor/tensor_set.h"

/** In the environment of a worker that is to be a trial. */
#define TRIAL_VARIABLE "RABBET_TRIAL"

/** Zero is a trial that has not started. */
typedef struct trial {
    child_process child;
    bool is_running;
    const observer *sink;
    uint64_t run_timeout_ms;
    /** The end of what it printed. */
    char printed[300];

    /** How the open went: the command's common keys. */
    json_t *info;
    /** Names of the inputs that the session fills, and of the outputs that are state. */
    json_t *optional_inputs;
    json_t *state_outputs;
    arena memory;
    signature ports;
} trial;

typedef struct trial_plan {
    const opening *task;
    json_t *settings;
    /** A model to open in place of the source, whose external files are beside the source; or nothing. */
    mapping model;
    uint64_t run_timeout_ms;
} trial_plan;

/**
 * {path, backend, device, format, threads, optimize, precision, entry, rewrite, last_token, options, shapes, state,
 * adapter...}, as the open has them. NULL when memory has run out.
 */
json_t *trial_settings(const opening *task, const rabbet_state_options *state);

/** Ends what `run` was, and opens the model. A crash is RABBET_COMPILE_CRASHED, and a hang RABBET_TIMED_OUT. */
rabbet_status trial_start(trial *run, const trial_plan *plan, rabbet_error *error);
void trial_end(trial *run);
#define trial_auto trial __attribute__((cleanup(trial_end)))

/** Replaces the contents of `outputs`. `out_ms` may be NULL. A crash or a hang leaves the trial not running. */
rabbet_status trial_run(trial *run, const tensor_set *inputs, tensor_set *outputs, double *out_ms, rabbet_error *error);
/** The median of as many more runs on the last inputs as fit in `least_ms`. */
rabbet_status trial_time(trial *run, double least_ms, double *out_ms, rabbet_error *error);

/** Whether the runtime crashed, hung or outgrew a limit, and did not just refuse. */
bool status_is_finding(rabbet_status status);

/** The process's main function. */
int trial_serve(void);

/* Both sides send a JSON object and then tensors, whose names, types and shapes it lists under "tensors". */

/** False with errno set. */
bool frame_send(int channel, json_t *message, const rabbet_named_tensor *tensors, size_t count);
typedef rabbet_status frame_reader(void *user, void *bytes, size_t size, rabbet_error *error);
/** `*out_message` may be set even after a failure. */
rabbet_status frame_receive(frame_reader *read_exactly, void *user, json_t **out_message, tensor_set *tensors,
                            rabbet_error *error);

#endif
