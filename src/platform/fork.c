/* The library's one set of fork handlers. */
#include "platform/fork.h"

#include "base/clock.h"

#include <stdatomic.h>
#include <unistd.h>

enum {
    LONGEST_DELAY_MS = 5000,
    /** A vendor's helpers spin for a moment after their work, and then take its locks to go to sleep. */
    SETTLING_MS = 10
};

static uint32_t generation;

static pthread_mutex_t watches_lock = PTHREAD_MUTEX_INITIALIZER;
static fork_watch *watches;

/* A fork holds this while it waits, so that a stream of new delays cannot starve it. */
static pthread_mutex_t delay_gate = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint delaying_threads;
static _Atomic uint64_t last_delay_end_ns;
static _Thread_local unsigned delay_depth;

uint32_t fork_generation(void) {
    return generation;
}

void fork_watch_start(fork_watch *watch) {
    pthread_mutex_lock(&watches_lock);
    watch->link = &watches;
    watch->next = watches;
    if (watch->next)
        watch->next->link = &watch->next;
    watches = watch;
    pthread_mutex_unlock(&watches_lock);
}

void fork_watch_stop(fork_watch *watch) {
    pthread_mutex_lock(&watches_lock);
    if (watch->link) {
        *watch->link = watch->next;
        if (watch->next)
            watch->next->link = watch->link;
        watch->link = NULL;
    }
    pthread_mutex_unlock(&watches_lock);
}

void fork_delay_begin(void) {
    if (delay_depth++)
        return;
    pthread_mutex_lock(&delay_gate);
    delaying_threads++;
    pthread_mutex_unlock(&delay_gate);
}

void fork_delay_end(void) {
    if (--delay_depth)
        return;
    last_delay_end_ns = clock_ns();
    delaying_threads--;
}

static bool must_wait(void) {
    unsigned own = delay_depth > 0;
    return delaying_threads > own || clock_ns() < last_delay_end_ns + SETTLING_MS * NS_PER_MS;
}

/* The delays come first, because a delaying thread may need the watched locks to finish. */
static void before_fork(void) {
    pthread_mutex_lock(&delay_gate);
    for (int waited_ms = 0; must_wait() && waited_ms < LONGEST_DELAY_MS; waited_ms++)
        usleep(1000);
    pthread_mutex_lock(&watches_lock);
    for (const fork_watch *watch = watches; watch; watch = watch->next)
        if (watch->fork_takes_lock)
            pthread_mutex_lock(watch->lock);
}

static void unlock_after_fork(void) {
    for (const fork_watch *watch = watches; watch; watch = watch->next)
        if (watch->fork_takes_lock)
            pthread_mutex_unlock(watch->lock);
    pthread_mutex_unlock(&watches_lock);
    pthread_mutex_unlock(&delay_gate);
}

static void recover_in_child(void) {
    generation++;
    delaying_threads = delay_depth > 0;
    for (const fork_watch *watch = watches; watch; watch = watch->next) {
        if (!watch->fork_takes_lock)
            pthread_mutex_init(watch->lock, NULL);
        if (watch->in_child)
            watch->in_child(watch->user);
    }
    unlock_after_fork();
}

/* Handlers nest in the order of registration, so those that the host adds later may call rabbet. */
__attribute__((constructor)) static void register_handlers(void) {
    pthread_atfork(before_fork, unlock_after_fork, recover_in_child);
}
