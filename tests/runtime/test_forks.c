/* What another thread holds at a fork is free in the child. */
#include "backends/vendor_log.h"
#include "runtime/session.h"
#include "support/forks.h"
#include "support/tensors.h"

static atomic_bool holding;
static atomic_bool may_let_go;

static void hold_until_told(void) {
    holding = true;
    while (!may_let_go)
        usleep(1000);
}

/* Forks while `holder` is in hold_until_told on another thread. */
static void expect_in_child_while_held(fixture *test, void *(*holder)(void *), test_body *body) {
    pthread_t thread;
    holding = may_let_go = false;
    expect(pthread_create(&thread, NULL, holder, test) == 0);
    wait_until(holding);
    expect_in_child(test, body);
    may_let_go = true;
    pthread_join(thread, NULL);
}

static void open_run_and_release(fixture *test) {
    expect_ok(open_path(test, "suite/increment"));
    expect_ok(run_on(test, VECTOR(1)));
    expect_tensor(output(test, "y"), VECTOR(2));
    release_context(test);
}

static void *hold_the_context(void *argument) {
    rabbet_context *context = ((fixture *)argument)->context;
    static const atomic_bool never;
    budget_claim claim = {.helpers = context->threads - 1};
    budget_acquire(&context->budget, &claim, &never);
    turn_take(&context->turns, NULL, NULL);
    pthread_mutex_lock(&context->budget.lock);
    for (size_t i = 0; i < context->backends.count; i++)
        pthread_mutex_lock(&context->backends.backends[i].lock);
    hold_until_told();
    for (size_t i = 0; i < context->backends.count; i++)
        pthread_mutex_unlock(&context->backends.backends[i].lock);
    pthread_mutex_unlock(&context->budget.lock);
    turn_give_back(&context->turns);
    budget_release(&context->budget, &claim);
    return NULL;
}

TEST(test_child_gets_the_helpers_the_compile_turns_and_the_backends) {
    test->options.backend = "onnxruntime";
    test->context_options.max_compiles = 1;
    context_of(test);
    expect_in_child_while_held(test, hold_the_context, open_run_and_release);
}

static void log_slowly(void *user, rabbet_log_level level, const char *message) {
    (void)user;
    (void)level;
    (void)message;
    hold_until_told();
}

static void *hold_the_log(void *unused) {
    rabbet_backend_host host = {.log_level = RABBET_LOG_INFO, .log = log_slowly};
    log_listener listener = {.host = &host, .vendor = "slow"};
    vendor_log_attach(&listener);
    vendor_log_broadcast(RABBET_LOG_INFO, "slow", "words");
    vendor_log_detach(&listener);
    return unused;
}

TEST(test_fork_does_not_wait_for_a_log_callback_and_neither_does_the_child) {
    test->options.backend = "onnxruntime";
    expect_in_child_while_held(test, hold_the_log, open_run_and_release);
}

static void release_and_broadcast(fixture *test) {
    release_context(test);
    vendor_log_broadcast(RABBET_LOG_WARNING, "onnxruntime", "late words");
    expect(!logged(test, "late words"));
}

TEST(test_context_that_a_child_has_released_calls_back_no_more) {
    expect_ok(rabbet_context_probe_backend(context_of(test), "onnxruntime", NULL, &test->error));
    vendor_log_broadcast(RABBET_LOG_WARNING, "onnxruntime", "early words");
    expect(logged(test, "early words"));
    expect_in_child(test, release_and_broadcast);
}

static atomic_bool finished;

/* Each of these lets go by itself, as the fork waits for it. */
static void *change_the_list_of_models(void *argument) {
    rabbet_context *context = ((fixture *)argument)->context;
    pthread_mutex_lock(&context->models_lock);
    holding = true;
    usleep(100000);
    finished = true;
    pthread_mutex_unlock(&context->models_lock);
    return NULL;
}

static void *set_up_a_vendor(void *unused) {
    fork_delay_begin();
    holding = true;
    usleep(100000);
    fork_delay_begin();
    fork_delay_end();
    finished = true;
    fork_delay_end();
    return unused;
}

static void expect_finished(fixture *test) {
    expect(finished && !rabbet_context_model_is_live(test->context, 1));
}

TEST(test_fork_waits_for_what_the_child_must_find_whole) {
    context_of(test);
    expect_in_child_while_held(test, change_the_list_of_models, expect_finished);
    finished = false;
    expect_in_child_while_held(test, set_up_a_vendor, expect_finished);
}

static void *delay_until_told(void *unused) {
    fork_delay_begin();
    hold_until_told();
    fork_delay_end();
    return unused;
}

TEST(test_fork_gives_up_on_a_delay_that_waits_for_the_forking_thread) {
    test->options.backend = "onnxruntime";
    expect_in_child_while_held(test, delay_until_told, open_run_and_release);
}

static void expect_job_to_have_ended(fixture *test) {
    expect_failure(rabbet_job_wait(test->job, &test->model, &test->error), RABBET_CANCELLED, "forked");
    open_run_and_release(test);
}

TEST(test_job_that_is_under_way_ends_in_the_child_and_goes_on_in_the_parent) {
    test->options.backend = "onnxruntime";
    test->context_options.max_compiles = 1;
    expect_ok(turn_take(&context_of(test)->turns, NULL, &test->error));
    expect_ok(start_job(test, "suite/dense"));
    wait_until(rabbet_job_stage(test->job) == RABBET_STAGE_QUEUED);
    expect_in_child(test, expect_job_to_have_ended);
    turn_give_back(&test->context->turns);
    expect_ok(rabbet_job_wait(test->job, &test->model, &test->error));
}

static void *hold_the_session(void *argument) {
    rabbet_session *session = ((fixture *)argument)->session;
    pthread_mutex_lock(&session->cancel_lock);
    hold_until_told();
    pthread_mutex_unlock(&session->cancel_lock);
    return NULL;
}

static void run_the_session(fixture *test) {
    expect_ok(run_on(test, VECTOR(1)));
    expect_tensor(output(test, "y"), VECTOR(2));
}

TEST(test_child_runs_a_session_that_another_thread_was_cancelling) {
    test->options.backend = "onnxruntime";
    expect_ok(open_path(test, "suite/increment"));
    expect_in_child_while_held(test, hold_the_session, run_the_session);
}
