/* Starting threads as a guest should. */
#include "platform/thread.h"

#include "base/checked.h"
#include "base/error.h"

#include <errno.h>
#include <signal.h>

/* Vendors' loaders recurse deeply. They are written for a main thread's stack, and macOS gives others a sixteenth. */
static int create_with_full_stack(pthread_t *out_thread, void *(*body)(void *), void *argument) {
    const size_t least_size = 8 << 20;
    pthread_attr_t attributes;
    size_t size = 0;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    pthread_attr_setstacksize(&attributes, size_max(size, least_size));
    int code = pthread_create(out_thread, &attributes, body, argument);
    pthread_attr_destroy(&attributes);
    return code;
}

rabbet_status thread_start(pthread_t *out_thread, void *(*body)(void *), void *argument, rabbet_error *error) {
    /* A fault with its signal blocked would bypass the host's crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    errno = create_with_full_stack(out_thread, body, argument);
    rabbet_status status = errno ? fail_system(error, "cannot start a thread") : RABBET_OK;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
