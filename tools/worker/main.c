/* rabbet-worker: the process in which models are parsed and compiled, or run on trial. */
#include "analysis/check.h"
#include "analysis/trial/trial.h"
#include "compile/worker.h"

#include <stdlib.h>
#include <unistd.h>

int main(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    /* Otherwise OpenVINO's thread library loads a part of itself in a way that the sanitizer refuses. */
    setenv("TBB_ENABLE_SANITIZERS", "1", 1);
#endif
    /* The vendors' destructors would only delay the parent. */
    _exit(getenv(TRIAL_VARIABLE) ? trial_serve() : worker_serve(check_compile));
}
