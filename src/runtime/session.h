/* The inside of a session. */
#ifndef RABBET_RUNTIME_SESSION_H
#define RABBET_RUNTIME_SESSION_H

#include "rabbet/session.h"
#include "runtime/binding.h"
#include "runtime/model.h"

typedef struct session_input {
    /** What the backend reads. */
    binding value;
    /** The caller's float32 or pixels, which each run converts into `buffer`. */
    binding floats;
    /** The session's own memory for the value, or NULL. */
    rabbet_tensor *buffer;
    /** The session provides a value when the caller does not; and the value now bound is such a one. */
    bool optional;
    bool filled;
    /** It holds an adapter's values or zeros, unless the caller has set it. */
    bool is_for_adapters;
    /** NULL unless it is state. */
    struct state_slot *slot;
    /** Without data, unless the caller uses the device's memory. */
    rabbet_device_buffer device;
} session_input;

typedef struct session_output {
    /** What the backend writes. */
    binding target;
    /** The result is converted to float32: into `floats` if that is bound, and otherwise into `buffer`. */
    bool as_floats;
    binding floats;
    /** The session's own memory for the result, or NULL. */
    rabbet_tensor *buffer;
    /** The input that this output merely repeats, or PORT_NOT_FOUND. Vendors do not write such an output. */
    size_t echoed_input;
    /** rabbet_session_select_outputs left it out. */
    bool is_unselected;
    /** The backend has been told not to compute it. */
    bool is_skipped;
    bool has_result;
    bool in_buffer;
    rabbet_tensor result;
    /** NULL unless it is state. */
    struct state_slot *slot;
    /** As for an input. The result is then in the device's layout, and no tensor. */
    rabbet_device_buffer device;
} session_output;

typedef struct session_state session_state;

struct rabbet_session {
    rabbet_model *model;
    const rabbet_backend *table;
    rabbet_backend_session *vendor;
    /** The entry that `vendor` is on, which a helper may have left at another than `ports`. */
    const signature *vendors_entry;

    /* These go with the entry. */
    const signature *ports;
    arena memory;
    session_input *inputs;
    session_output *outputs;
    /** NULL unless the session keeps state. */
    session_state *state;
    /** NULL without one. */
    struct rabbet_fitted_adapter *adapter;
    float adapter_scale;

    /** Why the state or the model's variables need a reset; otherwise NULL. */
    const char *state_lost;
    /** A run has succeeded since the last reset, or its state was restored. */
    bool has_run;

    /** Keeps a cancel from reaching the backend outside the run that it was meant for. */
    pthread_mutex_t cancel_lock;
    fork_watch forks;
    bool running;
    atomic_bool cancelled;
    /** Another session that is making runs for this one, and that a cancel must reach; or NULL. */
    rabbet_session *helper;
    /** Optional: once set, no run starts. Unlike a cancel, it is not lost if it comes just before one. */
    const atomic_bool *abandoned;
};

static inline bool input_is_set(const session_input *input) {
    return input->value.bound || input->floats.bound;
}

/** The caller's memory that an output is bound to, or NULL. */
static inline const rabbet_tensor *output_destination(const session_output *output) {
    return output->floats.bound                    ? &output->floats.tensor
           : output->target.bound && !output->slot ? &output->target.tensor
                                                   : NULL;
}

/** Makes `inputs` and `outputs` for `ports`, with nothing bound but zeros to LoRA inputs. */
rabbet_status session_create_ports(rabbet_session *session, rabbet_error *error);
/** Frees them, the state and the adapter. */
void session_destroy_ports(rabbet_session *session);

/** Unbinds a port if it is bound to a device buffer. */
void session_leave_device(rabbet_session *session, rabbet_direction direction, size_t index);

/** For a LoRA input. */
void session_bind_zeros(rabbet_session *session, size_t index);
/** The same, but with what the session's adapter has for it, if anything. */
rabbet_status session_bind_adapter_value(rabbet_session *session, size_t index, rabbet_error *error);

/** Of the adapters that are merged or set, with their scales; empty if there is none. */
digest session_adapter_digest(const rabbet_session *session);

/** Copies a result that the session's own backend did not make to where the output is bound, or else to its buffer. */
rabbet_status session_give_result(rabbet_session *session, size_t index, const rabbet_tensor *result,
                                  rabbet_error *error);

/** Copies `tensor` into the input's own buffer, converting float32 to the model's type if they differ. */
rabbet_status session_stage_input(rabbet_session *session, size_t index, const rabbet_tensor *tensor,
                                  rabbet_error *error);

/** Converts between a port's type and float32, and tells the event callback. */
void session_convert(const rabbet_session *session, const rabbet_port *info, const rabbet_tensor *source,
                     const rabbet_tensor *target);

/** After a run that succeeded, of a model that is profiled or watched. */
rabbet_status session_report_profile(rabbet_session *session, uint64_t run_start_ns, rabbet_error *error);

/** Forgets the results of the last run. */
void session_drop_results(rabbet_session *session);

/** The same, and has every binding repeated before the next run. */
void session_forget_backend(rabbet_session *session);

#endif
