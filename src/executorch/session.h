/* A loaded program and its sessions, as the files of the runner share them. */
#ifndef RABBET_EXECUTORCH_SESSION_H
#define RABBET_EXECUTORCH_SESSION_H

#include "backends/extensions.h"
#include "executorch/plan.h"

#include <stdatomic.h>

typedef struct program_model {
    const rabbet_backend *vendor;
    program_plan plan;
    rabbet_backend_model **blobs;
    /** The method that a new session is at. */
    size_t entry;
    /** The tensors to watch that are not a method's own outputs. */
    const char **watched;
    size_t watched_count;
} program_model;

/** A tensor with a shape of its own. Its data is NULL while it is empty. */
typedef struct held_tensor {
    rabbet_tensor tensor;
    int64_t shape[RABBET_MAX_RANK];
} held_tensor;

typedef struct call_state {
    /** NULL for a copy. */
    rabbet_backend_session *session;
    /** What the backend was last given, so that a steady run binds nothing. */
    held_tensor *inputs;
    held_tensor *outputs;
} call_state;

typedef struct method_state {
    /** One for each step; NULL until the session first turns to the method. */
    call_state *calls;
    /** What the caller has bound. */
    held_tensor *inputs;
    held_tensor *outputs;
} method_state;

typedef struct cell_state {
    held_tensor content;
    /** The memory of a variable, or of a result that had to be moved or converted; otherwise NULL. */
    rabbet_tensor *owned;
} cell_state;

typedef struct program_session {
    const program_model *model;
    arena memory;
    cell_state *cells;
    method_state *methods;
    size_t entry;
    atomic_bool cancelled;
} program_session;

/** NULL empties it. */
void held_tensor_set(held_tensor *held, const rabbet_tensor *tensor);

rabbet_status program_session_create(const program_model *model, program_session **out_session, rabbet_error *error);
void program_session_destroy(program_session *session);
rabbet_status program_session_set_entry(program_session *session, size_t entry, rabbet_error *error);
rabbet_status program_session_reset(program_session *session, rabbet_error *error);
rabbet_status program_session_trim(program_session *session, rabbet_error *error);
void program_session_set_cancelled(program_session *session, bool cancelled);

rabbet_status program_session_run(program_session *session, rabbet_error *error);

/** Passes on what the backend says of each call of the latest run. */
rabbet_status program_session_report(program_session *session, profile_sink *sink, rabbet_error *error);
/** What the operand's cell holds now. */
rabbet_status program_session_read(const program_session *session, const operand *item, rabbet_tensor *out_tensor,
                                   rabbet_error *error);

#endif
