/* Running a Gated DeltaNet call on a pthreadpool. No other file of the kernel needs more than the C library. */
#include "base/error.h"
#include "kernels/gdn/gdn.h"

#include <pthreadpool.h>

static void run_task(void *prepared, size_t task) {
    gdn_run_task(prepared, task);
}

rabbet_status rabbet_gdn_run(const rabbet_gdn_call *call, struct pthreadpool *pool, rabbet_error *error) {
    rabbet_gdn_call prepared;
    TRY(gdn_prepare(call, &prepared, error));
    pthreadpool_parallelize_1d(pool, run_task, &prepared, gdn_task_count(&prepared), 0);
    return RABBET_OK;
}
