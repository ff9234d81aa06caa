/* The one way in which rabbet talks to a child process, whether that is a worker or a trial.
 *
 * A message is a JSON object on one line. The bytes of its tensors follow the line, which lists their names, types and
 * shapes under "tensors". The child may send {log, level} at any time, and answers a request with {status, message}.
 * It succeeds by saying so, since some drivers exit with 0 when they give up. A crash sends {signal}, if it can.
 */
#ifndef RABBET_COMPILE_CHANNEL_H
#define RABBET_COMPILE_CHANNEL_H

#include "base/json.h"
#include "base/observer.h"
#include "platform/process.h"
#include "tensor/tensor_set.h"

/** One end of the conversation. The parent fills in the first four fields, and the rest start as zero. */
typedef struct child_channel {
    /** What messages call the child, such as "the worker". */
    const char *subject;
    /** Where the child's logs and what it prints go, or NULL to drop them. */
    const observer *sink;
    /** Optional. Is called every PROGRESS_POLL_MS of a wait, which ends if it fails. */
    rabbet_status (*check)(void *user, rabbet_error *error);
    void *user;

    /** What messages say that the child was doing, such as "while opening". */
    char activity[48];
    child_process child;
    bool is_running;
    /** The child ended by itself or was killed from outside, while the parent was waiting for it. */
    bool has_died;
    /** The signal that the child died of, or 0 if there was none or it is not known. */
    int signal_number;
    /** The child sent {signal}, so it was not killed from outside. */
    bool announced_end;
    /** The end of what the child printed, which is often the only explanation of a crash. */
    char printed[400];
    bool output_has_ended;
    uint64_t start_ms;
    uint64_t limit_ms;

    /** In a child, the descriptor that leads to the parent; 0 in the parent. */
    int to_parent;
    /** The bytes from `start` to `end` have been received and not yet used. */
    char *buffer;
    size_t start;
    size_t end;
} child_channel;

/**
 * Waits for the next message, and adds its tensors to `tensors`. With NULL for that, none are read, so a child that is
 * not trusted cannot make the parent allocate them.
 *
 * In the parent any failure ends the child. A hang is RABBET_TIMED_OUT, a crash or an exit is RABBET_COMPILE_CRASHED,
 * and a kill from outside is RABBET_SYSTEM_ERROR. `*out_message` is the caller's even after a failure.
 */
rabbet_status channel_receive(child_channel *link, json_t **out_message, tensor_set *tensors, rabbet_error *error);

/** Kills the child if it still runs, and frees the buffer. */
void channel_close(child_channel *link);

/* The parent's calls. */

/** Starts the child as process_spawn does. The thread that calls this must be the one that closes the channel. */
rabbet_status channel_spawn(child_channel *link, const char *path, char *const *environment, int file,
                            rabbet_error *error);

/**
 * Sends a request, which it takes and which is NULL if memory has run out, and gives the child `limit_ms` to reply.
 * A child that has died is no failure here: the next channel_receive says how it died.
 */
rabbet_status channel_request(child_channel *link, json_t *request, const rabbet_named_tensor *tensors, size_t count,
                              uint64_t limit_ms, rabbet_error *error);

/* The child's calls. Those that send are callable from any thread, and take their JSON. */

/** The child's first call. */
void channel_become_child(child_channel *link);
void channel_notify(json_t *message);
/** A log callback that forwards to the parent. */
void channel_log(void *user, rabbet_log_level level, const char *message);
/** Sends the status, the error's message and the keys of `fields`, which may be NULL. Ends the child if it cannot. */
void channel_reply(rabbet_status status, const rabbet_error *error, json_t *fields, const rabbet_named_tensor *tensors,
                   size_t count);

#endif
