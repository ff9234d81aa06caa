/* Jobs: opens that go on in the background. Any thread may use one. */
#ifndef RABBET_JOB_H
#define RABBET_JOB_H

#include "rabbet/model.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rabbet_job rabbet_job;

/** Starts rabbet_model_open_source on a new thread. */
RABBET_API rabbet_status rabbet_job_start(rabbet_context *context, const rabbet_source *source,
                                          const rabbet_open_options *options, rabbet_job **out_job,
                                          rabbet_error *error);

/** RABBET_STAGE_DONE once rabbet_job_wait would not block. */
RABBET_API rabbet_stage rabbet_job_stage(rabbet_job *job);

/** Becomes readable when the job ends, and stays so. It belongs to the job: poll it, but do not read or close it. */
RABBET_API int rabbet_job_descriptor(const rabbet_job *job);

/** Blocks until the job ends, and gives the open's result. Each call that succeeds gives a reference to release. */
RABBET_API rabbet_status rabbet_job_wait(rabbet_job *job, rabbet_model **out_model, rabbet_error *error);

/** Ends the job at once with RABBET_CANCELLED, unless it has ended already. */
RABBET_API void rabbet_job_cancel(rabbet_job *job);

/**
 * Cancels the job and joins its thread, so that nothing it borrowed is touched afterwards. A worker is killed, but a
 * vendor's call inside the application cannot be, and is waited for.
 */
RABBET_API void rabbet_job_release(rabbet_job *job);

#ifdef __cplusplus
}
#endif

#endif
