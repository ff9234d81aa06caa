/* Starting and ending a child process, without disturbing the host. */
#ifndef RABBET_PLATFORM_PROCESS_H
#define RABBET_PLATFORM_PROCESS_H

#include "rabbet/error.h"

#include <stdbool.h>
#include <sys/types.h>

/** Where the child finds what it is given. Its standard input is empty. */
enum {
    CHILD_CHANNEL = 3,
    CHILD_FILE = 4,
    CHILD_DESCRIPTOR_END = 5
};

typedef struct child_process {
    pid_t pid;
    /** Names the process even after a host that ignores SIGCHLD has let its pid go; -1 on macOS and old kernels. */
    int handle;
    /** A stream socket to the child's CHILD_CHANNEL. */
    int channel;
    /** What the child prints. */
    int output;
} child_process;

/** The child gets `environment` alone, default signals, and `file` as CHILD_FILE. */
rabbet_status process_spawn(const char *path, char *const *environment, int file, child_process *out_child,
                            rabbet_error *error);

/**
 * Kills the child if it still runs, waits until it has gone, and closes its descriptors. Returns the wait status, or
 * -1 if the host reaped the child first.
 */
int process_finish(child_process *child);

/** A closed channel does not tell this for sure: a process that the host forks during the spawn keeps it open. */
bool process_has_ended(const child_process *child);

/**
 * The child's first call: closes what it inherited by accident, and has it die with its parent. On Linux that is the
 * thread that started it, so that thread must be the one that calls process_finish.
 */
void process_become_child(void);

/**
 * In the child: has a crash or a call of exit first write the line {"signal": N} to CHILD_CHANNEL, with 0 for an exit.
 * A parent whose host reaps children gets no wait status, and could not otherwise tell those from a kill.
 */
void process_announce_own_end(void);

#endif
