/* One output that is fed back to one input. The state itself is whatever the input is bound to. */
#ifndef RABBET_RUNTIME_STATE_SLOT_H
#define RABBET_RUNTIME_STATE_SLOT_H

#include "rabbet/state.h"
#include "runtime/session.h"

typedef enum slot_role {
    /** Replaced by each run. */
    ROLE_RECURRENT,
    /** A decoder's keys or values, which grow by a row for each token. */
    ROLE_CACHE,
    /** Keys or values of only the latest positions, in a buffer of constant size that the operator shifts. */
    ROLE_WINDOW,
    /** Computed by a decoder's first run, and then kept. */
    ROLE_ENCODER,
} slot_role;

/** How a run's result becomes the state, best first. */
typedef enum slot_method {
    /** One buffer is both. A cache's has room for the maximum length. */
    METHOD_IN_PLACE,
    /** The same for a cache of SHARING_GROWS, whose room follows its length. Its first run's result is copied in. */
    METHOD_GROW,
    /** The vendor gives up the result's memory. */
    METHOD_ADOPT,
    /** Two buffers of ours take turns. */
    METHOD_SWAP,
    /** Two buffers of the vendor's take turns. */
    METHOD_BORROW,
    METHOD_COPY,
} slot_method;

#define NO_AXIS SIZE_MAX

typedef struct state_slot {
    rabbet_state_pair names;
    size_t input;
    size_t output;
    slot_role role;
    slot_method method;
    /** Of ROLE_RECURRENT: it is a static cache, of which a run writes only the rows at its own positions. */
    bool is_static;
    /** The axis that starts empty and grows, or NO_AXIS. */
    size_t axis;
    /** The size of a cache's last axis, if the model leaves it open and its config does not; otherwise 0. */
    int64_t head_size;
    /** The size that `axis` starts with, in place of 0, if the model keeps a window there. */
    int64_t window;
    /** Of an in-place cache: the positions that there is room for, and those in use. */
    int64_t capacity;
    int64_t length;
    /** An axis whose starting size was taken to be the batch, until a run has confirmed that; or NO_AXIS. */
    size_t guessed_axis;
    /** It was started at zero for the run in progress, so a failure of that run only has to undo that. */
    bool provisional;
    /** A run made the value, not the caller. */
    bool from_run;
    /** The input's code for each of the output's, where their scales differ; otherwise NULL. */
    const uint8_t *rescaling;

    /* The memory behind the input is one of these two, or else the vendor's own. */
    rabbet_tensor *current;
    void *adopted;
    /** What a swap or a copy writes next. */
    rabbet_tensor *spare;
    /** An in-place cache without its unused room, made on request. */
    rabbet_tensor *compact;
} state_slot;

bool slot_is_started(const rabbet_session *session, const state_slot *slot);
/** Whether it is a cache in place, whose buffer is longer than it is. */
bool slot_has_room_to_grow(const state_slot *slot);

/** The size along the slot's axis; 0 if it has not started. */
int64_t slot_length(const rabbet_session *session, const state_slot *slot);

/** Whether the tensor lies in memory that slot_view gave out. */
bool slot_holds(const rabbet_session *session, const state_slot *slot, const rabbet_tensor *tensor);

/** Whether slot_start would take a value of this shape. */
rabbet_status slot_check(const rabbet_session *session, const state_slot *slot, const rabbet_tensor *value,
                         rabbet_error *error);

/** Copies `value` in as the state; with no data, zeros of its shape. After a failure the state is as it was. */
rabbet_status slot_start(rabbet_session *session, state_slot *slot, const rabbet_tensor *value, rabbet_error *error);

/** Back to not having started. */
void slot_clear(rabbet_session *session, state_slot *slot);

/** The state as the model means it, valid until it changes. */
rabbet_status slot_view(const rabbet_session *session, state_slot *slot, const rabbet_tensor **out_value,
                        rabbet_error *error);

/** Keeps the first `length` along the axis. */
rabbet_status slot_truncate(rabbet_session *session, state_slot *slot, int64_t length, rabbet_error *error);

/** After the method is chosen. Where the ports' scales differ, it changes that to a copy through a table. */
rabbet_status slot_plan_rescaling(state_slot *slot, const signature *ports, arena *memory, rabbet_error *error);
/** Where the port is quantised, that is its zero point. */
void slot_fill_with_zeros(const rabbet_port *info, const rabbet_tensor *target);
void slot_copy_result(const state_slot *slot, const rabbet_tensor *result, void *target);

/* Around a run. Committing cannot fail once reserving has succeeded, so all the slots move on or none does. */
rabbet_status slot_bind_output(rabbet_session *session, state_slot *slot, int64_t tokens, rabbet_error *error);
rabbet_status slot_reserve(rabbet_session *session, state_slot *slot, rabbet_error *error);
void slot_commit(rabbet_session *session, state_slot *slot, int64_t tokens);

/** Frees all that is not the state, and moves the state out of memory that the vendor only lent. */
rabbet_status slot_trim(rabbet_session *session, state_slot *slot, rabbet_error *error);
void slot_destroy(rabbet_session *session, state_slot *slot);

#endif
