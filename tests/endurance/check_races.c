/* Eight threads over one context and one model, for ThreadSanitizer. */
#include "base/error.h"
#include "support/tensors.h"

enum {
    THREADS = 8,
    SESSIONS = 20,
    RUNS = 25
};

typedef struct runner {
    fixture *test;
    rabbet_status (*work)(struct runner *self);
    pthread_t thread;
    size_t number;
    rabbet_status status;
    rabbet_error error;
} runner;

static void *perform(void *argument) {
    runner *self = argument;
    self->status = self->work(self);
    return NULL;
}

static void on_all_threads(fixture *test, rabbet_status (*work)(runner *self)) {
    static runner runners[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        runners[i] = (runner){.test = test, .work = work, .number = i};
        expect(pthread_create(&runners[i].thread, NULL, perform, &runners[i]) == 0);
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(runners[i].thread, NULL);
    for (size_t i = 0; i < THREADS; i++)
        expect_that(runners[i].status == RABBET_OK, "%s", runners[i].error.message);
}

static rabbet_status use_session(runner *self, rabbet_session *session) {
    for (size_t i = 0; i < RUNS; i++) {
        float x[THREADS] = {(float)(self->number * RUNS + i)};
        rabbet_tensor *y;
        TRY(rabbet_session_set_input(session, "x", FLOATS(x, (int64_t)(self->number + i) % THREADS + 1), &self->error));
        TRY(rabbet_session_run(session, &self->error));
        TRY(rabbet_session_take_output(session, "y", &y, &self->error));
        bool right = *(float *)y->data == x[0] + 1;
        rabbet_tensor_release(y);
        if (!right) {
            error_set(&self->error, RABBET_RUN_FAILED, "a result is wrong");
            return RABBET_RUN_FAILED;
        }
    }
    return rabbet_session_trim(session, &self->error);
}

static rabbet_status use_model(runner *self, rabbet_model *model) {
    rabbet_session *session;
    TRY(rabbet_session_create(model, &session, &self->error));
    rabbet_status status = use_session(self, session);
    rabbet_session_release(session);
    return status;
}

static rabbet_status use_sessions(runner *self) {
    for (size_t i = 0; i < SESSIONS; i++)
        TRY(use_model(self, self->test->model));
    return RABBET_OK;
}

/* The fixture's callbacks take a lock, which would order the threads and hide races. */
static void drop_callbacks(fixture *test) {
    test->context_options.log = NULL;
    test->context_options.event = NULL;
}

TEST(test_sessions_share_a_model) {
    drop_callbacks(test);
    for (test->options.threads = 1; test->options.threads <= 2; test->options.threads++) {
        expect_ok(open_path(test, "suite/increment"));
        on_all_threads(test, use_sessions);
    }
}

static rabbet_status run_or_cancel(runner *self) {
    rabbet_session *session = self->test->session;
    for (size_t i = 0; i < (size_t)SESSIONS * RUNS; i++) {
        rabbet_status status = self->number == 0 ? rabbet_session_run(session, &self->error) : RABBET_OK;
        if (status != RABBET_OK && status != RABBET_CANCELLED)
            return status;
        if (self->number != 0)
            rabbet_session_cancel(session);
    }
    return RABBET_OK;
}

TEST(test_any_thread_may_cancel_a_run) {
    drop_callbacks(test);
    expect_ok(open_path(test, "suite/increment"));
    expect_ok(set_input(test, "x", VECTOR(1, 2, 3)));
    on_all_threads(test, run_or_cancel);
}

static rabbet_status open_through_jobs(runner *self) {
    rabbet_source source = {.struct_size = sizeof source, .path = "suite/increment"};
    for (size_t round = 0; round < 4; round++) {
        rabbet_job *job;
        rabbet_model *model = NULL;
        TRY(rabbet_job_start(self->test->context, &source, &self->test->options, &job, &self->error));
        rabbet_status status = (self->number + round) % 2 ? rabbet_job_wait(job, &model, &self->error) : RABBET_OK;
        rabbet_job_release(job);
        if (model)
            status = use_model(self, model);
        rabbet_model_release(model);
        TRY(status);
    }
    return RABBET_OK;
}

TEST(test_jobs_share_a_context) {
    drop_callbacks(test);
    test->options.prewarm = true;
    expect(context_of(test));
    on_all_threads(test, open_through_jobs);
}
