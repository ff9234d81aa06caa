/* Jobs: an opening on a thread of its own. */
#include "rabbet/job.h"

#include "base/clock.h"
#include "base/error.h"
#include "platform/file.h"
#include "platform/fork.h"
#include "platform/thread.h"
#include "runtime/opening_state.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct rabbet_job {
    opening task;
    pthread_t thread;
    bool started;
    /** A pipe that gets one byte at the end. */
    int signal_ends[2];

    pthread_mutex_t lock;
    pthread_cond_t ending;
    fork_watch forks;
    /** The job's thread stayed in the process that this one was forked from. */
    bool inherited;
    /** The first of the thread and a cancel to set this decides the result. */
    bool ended;
    rabbet_model *model;
    rabbet_error outcome;
};

/* False if the job had ended already. */
static bool end_job(rabbet_job *job, rabbet_status status, const char *message, rabbet_model *model) {
    fork_delay_begin();
    pthread_mutex_lock(&job->lock);
    bool first = !job->ended;
    if (first) {
        job->ended = true;
        job->model = model;
        if (model)
            model_publish(model);
        error_set(&job->outcome, status, "%s", message);
        file_write(job->signal_ends[1], "", 1);
        pthread_cond_broadcast(&job->ending);
    }
    pthread_mutex_unlock(&job->lock);
    fork_delay_end();
    return first;
}

static void *run_job(void *argument) {
    rabbet_job *job = argument;
    rabbet_model *model;
    rabbet_error error = {0};
    uint64_t start_ns = clock_ns();
    rabbet_status status = opening_run(&job->task, &model, &error);
    if (!end_job(job, status, error.message, model))
        rabbet_model_release(model);
    const progress *work = &job->task.work;
    observer_event(work->sink, RABBET_STAGE_DONE, work->model_id, start_ns, rabbet_status_name(job->outcome.status));
    return NULL;
}

/* In a host that closed its stdio, whatever was printed would otherwise end up in the pipe, and look like the end. */
static bool keep_off_stdio(int *descriptor) {
    if (*descriptor > STDERR_FILENO)
        return true;
    int copy = fcntl(*descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    file_close(descriptor);
    *descriptor = copy;
    return copy >= 0;
}

/* The pipe is the parent's too, so it is left alone: it becomes readable when the parent's job ends. */
static void end_in_child(void *argument) {
    rabbet_job *job = argument;
    pthread_cond_init(&job->ending, NULL);
    job->inherited = true;
    if (!job->ended)
        error_set(&job->outcome, RABBET_CANCELLED, "the open was still going on when this process was forked");
    job->ended = true;
}

static rabbet_status start(rabbet_job *job, rabbet_context *context, const rabbet_source *source,
                           const rabbet_open_options *options, rabbet_error *error) {
    TRY(opening_init(&job->task, context, source, options, error));
    if (!file_make_pipe(job->signal_ends) || !keep_off_stdio(&job->signal_ends[0]) ||
        !keep_off_stdio(&job->signal_ends[1]))
        return fail_system(error, "cannot make the job's descriptor");
    TRY(thread_start(&job->thread, run_job, job, error));
    job->started = true;
    return RABBET_OK;
}

rabbet_status rabbet_job_start(rabbet_context *context, const rabbet_source *source, const rabbet_open_options *options,
                               rabbet_job **out_job, rabbet_error *error) {
    if (!out_job)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_job is NULL");
    *out_job = NULL;
    rabbet_job *job = calloc(1, sizeof *job);
    if (!job)
        return fail_memory(error);
    job->signal_ends[0] = job->signal_ends[1] = -1;
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->ending, NULL);
    job->forks = (fork_watch){.lock = &job->lock, .in_child = end_in_child, .user = job};
    fork_watch_start(&job->forks);
    rabbet_status status = start(job, context, source, options, error);
    if (status == RABBET_OK)
        *out_job = job;
    else
        rabbet_job_release(job);
    return status;
}

rabbet_stage rabbet_job_stage(rabbet_job *job) {
    if (!job)
        return RABBET_STAGE_DONE;
    pthread_mutex_lock(&job->lock);
    rabbet_stage stage = job->ended ? RABBET_STAGE_DONE : job->task.work.stage;
    pthread_mutex_unlock(&job->lock);
    return stage;
}

int rabbet_job_descriptor(const rabbet_job *job) {
    return job ? job->signal_ends[0] : -1;
}

rabbet_status rabbet_job_wait(rabbet_job *job, rabbet_model **out_model, rabbet_error *error) {
    if (out_model)
        *out_model = NULL;
    if (!job || !out_model)
        return fail(error, RABBET_INVALID_ARGUMENT, "the job or out_model is NULL");
    pthread_mutex_lock(&job->lock);
    while (!job->ended)
        pthread_cond_wait(&job->ending, &job->lock);
    pthread_mutex_unlock(&job->lock);
    if (job->model)
        reference_add(&job->model->references);
    *out_model = job->model;
    return error_forward(error, job->outcome.status, &job->outcome);
}

void rabbet_job_cancel(rabbet_job *job) {
    if (job && end_job(job, RABBET_CANCELLED, "the open was cancelled", NULL))
        opening_cancel(&job->task);
}

void rabbet_job_release(rabbet_job *job) {
    /* The thread of an inherited job may have been half way through changing anything that the job holds. */
    if (!job || job->inherited)
        return;
    if (job->started) {
        rabbet_job_cancel(job);
        pthread_join(job->thread, NULL);
    }
    fork_watch_stop(&job->forks);
    rabbet_model_release(job->model);
    opening_destroy(&job->task);
    file_close(&job->signal_ends[0]);
    file_close(&job->signal_ends[1]);
    pthread_cond_destroy(&job->ending);
    pthread_mutex_destroy(&job->lock);
    free(job);
}
