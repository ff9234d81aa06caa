/* A handler may not take the lock that a cancel needs, so it wakes a thread that does. */
#include "interrupt.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    /** The default of 8 MiB would count against a limit on the address space. */
    WATCHER_STACK_BYTES = 1 << 20
};

static int alarm_ends[2] = {-1, -1};
static atomic_bool interrupted;
static struct sigaction displaced;
/* Keeps the session alive while it is being cancelled. */
static pthread_mutex_t running_lock = PTHREAD_MUTEX_INITIALIZER;
static rabbet_session *running;

static void note_interrupt(int number) {
    (void)number;
    int saved = errno;
    if (!atomic_exchange(&interrupted, true) && write(alarm_ends[1], "", 1) < 0)
        errno = saved;
}

static bool cancel_if_interrupted(void) {
    pthread_mutex_lock(&running_lock);
    bool wanted = running && interrupted;
    if (wanted)
        rabbet_session_cancel(running);
    pthread_mutex_unlock(&running_lock);
    return wanted;
}

/* A cancel that comes just before its run starts is lost, so it is repeated each millisecond. */
static void *watch(void *unused) {
    char byte;
    while (read(alarm_ends[0], &byte, 1) == 1)
        while (cancel_if_interrupted())
            poll(NULL, 0, 1);
    return unused;
}

static void close_alarm(void) {
    for (size_t i = 0; i < 2; i++) {
        if (alarm_ends[i] >= 0)
            close(alarm_ends[i]);
        alarm_ends[i] = -1;
    }
}

/* The child has no watcher, and no run even if another thread forked during one. */
static void start_afresh_in_child(void) {
    if (running)
        sigaction(SIGINT, &displaced, NULL);
    running = NULL;
    interrupted = false;
    pthread_mutex_init(&running_lock, NULL);
    close_alarm();
}

static bool start_watcher(void) {
    static bool knows_of_forks;
    knows_of_forks = knows_of_forks || pthread_atfork(NULL, NULL, start_afresh_in_child) == 0;
    if (!knows_of_forks || pipe(alarm_ends) != 0)
        return false;
    fcntl(alarm_ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(alarm_ends[1], F_SETFD, FD_CLOEXEC);
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK_BYTES);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, &attributes, watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (started)
        pthread_detach(thread);
    else
        close_alarm();
    return started;
}

static void set_running(rabbet_session *session) {
    pthread_mutex_lock(&running_lock);
    running = session;
    pthread_mutex_unlock(&running_lock);
}

rabbet_status run_until_interrupt(rabbet_session *session, rabbet_error *error) {
    static const struct sigaction own = {.sa_handler = note_interrupt, .sa_flags = SA_RESTART | SA_ONSTACK};
    /* Without a watcher, Ctrl-C takes effect when the run ends. */
    if (alarm_ends[0] < 0 && !start_watcher())
        return rabbet_session_run(session, error);
    set_running(session);
    sigaction(SIGINT, &own, &displaced);
    rabbet_status status = rabbet_session_run(session, error);
    sigaction(SIGINT, &displaced, NULL);
    set_running(NULL);
    if (atomic_exchange(&interrupted, false))
        raise(SIGINT);
    return status;
}
