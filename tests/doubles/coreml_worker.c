/* The worker as it is on macOS: a process of its own, without Landlock or seccomp, in which Core ML can make folders.
 */
#include "analysis/check.h"
#include "compile/worker.h"
#include "platform/sandbox.h"

#include <unistd.h>

rabbet_status sandbox_restrict_files(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    (void)policy;
    (void)error;
    *outcome = (sandbox_outcome){0};
    return RABBET_OK;
}

rabbet_status sandbox_restrict_calls(const sandbox_policy *policy, sandbox_outcome *outcome, rabbet_error *error) {
    return sandbox_restrict_files(policy, outcome, error);
}

int main(void) {
    _exit(worker_serve(check_compile));
}
