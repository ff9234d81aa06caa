/* Carrying a vendor's log to the callback. */
#include "backends/vendor_log.h"

#include "base/observer.h"
#include "platform/fork.h"

#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static log_listener *listeners;

/* A forked child never ends the runtimes that it inherits, so they would go on calling a host that has released them.
 */
static void drop_listeners(void *unused) {
    (void)unused;
    listeners = NULL;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    static fork_watch watch = {.lock = &lock, .in_child = drop_listeners};
    fork_watch_start(&watch);
}

void vendor_log(const rabbet_backend_host *host, rabbet_log_level level, const char *vendor, const char *message) {
    observer sink = {.log_level = host->log_level, .log = host->log, .user = host->log_user};
    observer_log(&sink, level, "%s: %s", vendor, message);
}

void vendor_log_attach(log_listener *listener) {
    pthread_mutex_lock(&lock);
    listener->next = listeners;
    listeners = listener;
    pthread_mutex_unlock(&lock);
}

void vendor_log_detach(log_listener *listener) {
    pthread_mutex_lock(&lock);
    log_listener **link = &listeners;
    while (*link && *link != listener)
        link = &(*link)->next;
    if (*link)
        *link = listener->next;
    pthread_mutex_unlock(&lock);
}

void vendor_log_broadcast(rabbet_log_level level, const char *vendor, const char *message) {
    pthread_mutex_lock(&lock);
    for (const log_listener *listener = listeners; listener; listener = listener->next)
        if (strcmp(listener->vendor, vendor) == 0)
            vendor_log(listener->host, level, vendor, message);
    pthread_mutex_unlock(&lock);
}
