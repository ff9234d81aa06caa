/* Running part of a test in a forked child. */
#ifndef RABBET_TESTS_SUPPORT_FORKS_H
#define RABBET_TESTS_SUPPORT_FORKS_H

#include "support/host.h"

#include <signal.h>
#include <sys/wait.h>

/** Fails the test unless `body` returns in the child. It may use the assertions, and a hang ends at an alarm. */
static inline void expect_in_child(fixture *test, test_body *body) {
    fflush(NULL);
    pid_t child = fork();
    expect(child >= 0);
    if (child == 0) {
        /* cmocka would otherwise go on to the next test in the child as well. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        pthread_mutex_init(&test->lock, NULL);
        signal(SIGSEGV, SIG_DFL);
        alarm(PATIENCE_MS / 1000);
        body(test);
        _exit(0);
    }
    int status;
    expect(waitpid(child, &status, 0) == child);
    expect_that(status == 0, "the child %s", WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "hung" : "failed");
}

#endif
