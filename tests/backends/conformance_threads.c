/* Every backend shares a model between threads, can be cancelled, and keeps its own threads quiet. */
#include "support/host.h"
#include "support/tensors.h"

#include <glob.h>
#include <sched.h>

enum {
    THREADS = 6,
    RUNS = 50
};

typedef struct runner {
    pthread_t thread;
    rabbet_model *model;
    size_t number;
    size_t right_answers;
} runner;

static void *run_many(void *argument) {
    runner *self = argument;
    rabbet_session *session;
    if (rabbet_session_create(self->model, &session, NULL) != RABBET_OK)
        return NULL;
    for (size_t i = 0; i < RUNS; i++) {
        float x[THREADS] = {0};
        x[self->number] = (float)(self->number * RUNS + i);
        rabbet_session_set_input(session, "x", FLOATS(x, (int64_t)self->number + 1), NULL);
        rabbet_session_run(session, NULL);
        const rabbet_tensor *y = rabbet_session_output(session, "y");
        self->right_answers += y && ((float *)y->data)[self->number] == x[self->number] + 1;
    }
    rabbet_session_release(session);
    return NULL;
}

TEST(test_sessions_on_many_threads_share_models_and_one_budget) {
    rabbet_model *models[2];
    runner runners[THREADS];
    for (size_t i = 0; i < COUNT_OF(models); i++)
        expect_ok(rabbet_model_open(context_of(test), "suite/increment", &test->options, &models[i], &test->error));
    for (size_t i = 0; i < THREADS; i++) {
        runners[i] = (runner){.model = models[i % 2], .number = i};
        expect(pthread_create(&runners[i].thread, NULL, run_many, &runners[i]) == 0);
    }
    size_t right_answers = 0;
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(runners[i].thread, NULL);
        right_answers += runners[i].right_answers;
    }
    rabbet_model_release(models[0]);
    rabbet_model_release(models[1]);
    assert_int_equal(right_answers, THREADS * RUNS);
}

/* Repeats, as a cancel that comes before the run has begun means nothing. */
static void *cancel_until_a_run_ends(void *argument) {
    fixture *test = argument;
    while (!test->event_counts[RABBET_STAGE_RUN]) {
        usleep(50000);
        rabbet_session_cancel(test->session);
    }
    return NULL;
}

TEST(test_long_run_is_cancelled_from_another_thread_and_the_next_is_not) {
    static float large[1536 * 1536];
    float identity[] = {1, 0, 0, 1};
    pthread_t canceller;
    expect_ok(open_path(test, "suite/power"));
    expect_ok(set_input(test, "x", FLOATS(large, 1536, 1536)));
    expect(pthread_create(&canceller, NULL, cancel_until_a_run_ends, test) == 0);
    rabbet_status status = run(test);
    pthread_join(canceller, NULL);
    expect_failure(status, RABBET_CANCELLED, "cancelled");
    expect(!rabbet_session_output(test->session, "y"));

    rabbet_session_cancel(test->session);
    expect_ok(run_on(test, FLOATS(identity, 2, 2)));
    expect_tensor(output(test, "y"), FLOATS(identity, 2, 2));
}

static void run_on_helpers(fixture *test) {
    static float x[512 * 256];
    expect_ok(open_path(test, "suite/dense"));
    assert_int_equal(model_info(test)->threads, 2);
    for (int i = 0; i < 3; i++)
        expect_ok(run_on(test, FLOATS(x, 512, 256)));
}

TEST(test_no_thread_is_pinned) {
    cpu_set_t allowed;
    expect(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    if (CPU_COUNT(&allowed) < 2)
        skip_because("pinning cannot be seen on one core");
    run_on_helpers(test);
    glob_t threads;
    expect(glob("/proc/self/task/*", 0, NULL, &threads) == 0 && threads.gl_pathc > 1);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        cpu_set_t actual;
        pid_t thread = (pid_t)strtol(strrchr(threads.gl_pathv[i], '/') + 1, NULL, 10);
        expect(sched_getaffinity(thread, sizeof actual, &actual) != 0 || CPU_EQUAL(&allowed, &actual));
    }
    globfree(&threads);
}

TEST(test_idle_threads_do_not_spin) {
    run_on_helpers(test);
    /* CPU time does not grow with the machine's load. One thread that spins would use up to 300 ms. */
    clock_t before = clock();
    usleep(300000);
    assert_in_range((clock() - before) * 1000 / CLOCKS_PER_SEC, 0, 20);
}
