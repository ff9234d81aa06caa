/* Measuring and restricting the test's own process. */
#ifndef RABBET_TESTS_SUPPORT_HOST_H
#define RABBET_TESTS_SUPPORT_HOST_H

#include "base/clock.h"
#include "support/suite.h"

#include <unistd.h>

/** Long enough that only a hang reaches it. */
#define PATIENCE_MS 30000

#define wait_until(condition)                                                                  \
    for (uint64_t wait_end = clock_ns() + PATIENCE_MS * NS_PER_MS; !(condition); usleep(1000)) \
    expect_that(clock_ns() < wait_end, "never came true: %s", #condition)

/** A size in /proc/self/status, such as "VmRSS". */
size_t memory_bytes(const char *field);

/** Makes a system call fail with `code`, in this process and its children, for good. */
void deny_system_call(const char *name, int code);

bool kernel_has_landlock(void);
void skip_without_landlock(void);

/** Makes file permissions bind this thread for good, even when it is root's. */
void obey_permissions(void);

#endif
