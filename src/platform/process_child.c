/* A child that tells its parent how it ends, on any POSIX system. */
#include "platform/process.h"

#include "base/checked.h"
#include "platform/file.h"

#include <signal.h>
#include <stdlib.h>

static const int fatal_signals[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGXFSZ};
static struct sigaction former_actions[NSIG];

/* The first newline ends any line that another thread was in the middle of. */
static void announce(int number) {
    char line[] = "\n{\"signal\":  0}\n";
    char *units = line + sizeof line - sizeof "0}\n";
    units[0] = (char)('0' + number % 10);
    units[-1] = (char)(number >= 10 ? '0' + number / 10 : ' ');
    file_write(CHILD_CHANNEL, line, sizeof line - 1);
}

static void announce_exit(void) {
    announce(0);
}

static void announce_signal(int number, siginfo_t *facts, void *context) {
    (void)context;
    announce(number);
    sigaction(number, &former_actions[number], NULL);
    /* A bad access repeats by itself, which gives a sanitizer the true address. */
    if (number != SIGSEGV || facts->si_code != SEGV_MAPERR)
        raise(number);
}

void process_announce_own_end(void) {
    /* For a model that overflows the main thread's stack. */
    static char stack[128 << 10];
    stack_t former;
    if (sigaltstack(NULL, &former) == 0 && former.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = announce_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &former_actions[fatal_signals[i]]);
    atexit(announce_exit);
}
