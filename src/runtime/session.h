/* The inside of a session. */
#ifndef RABBET_RUNTIME_SESSION_H
#define RABBET_RUNTIME_SESSION_H

#include "rabbet/session.h"
#include "runtime/binding.h"
#include "runtime/model.h"

typedef struct session_output {
    binding target;
    /** The input that this output merely repeats, or PORT_NOT_FOUND. Vendors do not write such an output. */
    size_t echoed_input;
    bool has_result;
    rabbet_tensor result;
    /** The session's own copy of an echoed input. */
    rabbet_tensor *echo;
} session_output;

struct rabbet_session {
    rabbet_model *model;
    const rabbet_backend *table;
    rabbet_backend_session *vendor;
    arena memory;
    binding *inputs;
    session_output *outputs;

    /** Keeps a cancel from reaching the backend outside the run that it was meant for. */
    pthread_mutex_t cancel_lock;
    bool running;
    atomic_bool cancelled;
    /** Optional: once set, no run starts. Unlike a cancel, it is not lost if it comes just before one. */
    const atomic_bool *abandoned;
};

/** Forgets the results of the last run. */
void session_drop_results(rabbet_session *session);

#endif
