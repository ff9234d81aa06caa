/* The worker's limits on macOS. Neither files nor system calls are confined, so its isolation is "process". */
#include "platform/sandbox.h"

#include "base/clock.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/machine.h"
#include "platform/system.h"
#include "platform/thread.h"

#include <sys/resource.h>
#include <unistd.h>

enum {
    MEMORY_CHECK_MS = 10
};

/* No resource limit counts the memory that is really in use, so a thread looks. */
static void *end_when_over_limit(void *argument) {
    /* The parent knows a lack of memory by the first two words. */
    static const char last_words[] = "cannot allocate memory beyond the worker's limit\n";
    const uint64_t *limit = argument;
    while (process_data_bytes() <= *limit)
        nanosleep(&(struct timespec){.tv_nsec = MEMORY_CHECK_MS * NS_PER_MS}, NULL);
    file_write(STDERR_FILENO, last_words, sizeof last_words - 1);
    _exit(1);
}

rabbet_status sandbox_restrict_files(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    outcome->files = false;
    TRY(system_lower_limit(RLIMIT_CORE, 0, error));
    return system_lower_limit(RLIMIT_FSIZE, policy->file_bytes, error);
}

rabbet_status sandbox_restrict_calls(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    static uint64_t limit;
    outcome->system_calls = false;
    outcome->data_bytes = process_data_bytes();
    limit = outcome->data_bytes + policy->memory_bytes;
    pthread_t watcher;
    TRY(thread_start(&watcher, end_when_over_limit, &limit, error));
    pthread_detach(watcher);
    return RABBET_OK;
}
