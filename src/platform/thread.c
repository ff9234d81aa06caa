/* Starting threads as a guest should. */
#include "platform/thread.h"

#include "base/checked.h"
#include "base/error.h"

#include <errno.h>
#include <signal.h>

rabbet_status thread_start(pthread_t *out_thread, void *(*body)(void *), void *argument, rabbet_error *error) {
    /* A fault with its signal blocked would bypass the host's crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    errno = pthread_create(out_thread, NULL, body, argument);
    rabbet_status status = errno ? fail_system(error, "cannot start a thread") : RABBET_OK;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
