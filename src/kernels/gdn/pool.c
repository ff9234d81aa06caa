/* Running a Gated DeltaNet call on a pthreadpool. No other file of the kernel needs more than the C library. */
#include "base/error.h"
#include "kernels/gdn/gdn.h"

#include <pthreadpool.h>

typedef struct stretch {
    rabbet_gdn_call call;
    size_t first_token;
} stretch;

static void run_task(void *argument, size_t task) {
    const stretch *work = argument;
    gdn_run_stretch(&work->call, task, work->first_token);
}

rabbet_status rabbet_gdn_run(const rabbet_gdn_call *call, struct pthreadpool *pool, rabbet_error *error) {
    stretch work;
    TRY(gdn_prepare(call, &work.call, error));
    size_t tasks = gdn_task_count(&work.call);
    for (work.first_token = 0; tasks && work.first_token < work.call.tokens; work.first_token += GDN_STRETCH_TOKENS)
        pthreadpool_parallelize_1d(pool, run_task, &work, tasks, 0);
    return RABBET_OK;
}
