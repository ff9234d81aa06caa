/* Keeping the library usable in a child that the host forks. Only the forking thread goes on there, so nobody would
 * ever give back what the other threads held. Any thread may call these.
 */
#ifndef RABBET_PLATFORM_FORK_H
#define RABBET_PLATFORM_FORK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/** How many forks lie behind this process. An object that recorded another number was inherited. */
uint32_t fork_generation(void);

/** A lock that a child must find unlocked, and what goes with it. It must not move while it is started. */
typedef struct fork_watch {
    pthread_mutex_t *lock;
    /**
     * A fork takes the lock first, so that the child finds what it guards whole. That is safe only if no holder takes
     * another lock of rabbet's, or calls a vendor or the host.
     */
    bool fork_takes_lock;
    /** Optional. It runs before fork returns in the child, and must neither block nor allocate. */
    void (*in_child)(void *user);
    void *user;

    struct fork_watch *next;
    /** NULL unless it is started. */
    struct fork_watch **link;
} fork_watch;

void fork_watch_start(fork_watch *watch);
/** Does nothing to a watch that was not started. */
void fork_watch_stop(fork_watch *watch);

/**
 * Between these, a fork on another thread waits, so that its child does not get a vendor's globals half set up or
 * locked. It waits for a few seconds at most, since this thread may need something that the forking one holds. They may
 * nest.
 */
void fork_delay_begin(void);
void fork_delay_end(void);

#endif
