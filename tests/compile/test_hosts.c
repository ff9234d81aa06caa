/* The worker under hosts that die, reap their children, run many threads or have closed their standard streams. */
#include "compile/worker.h"
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define MODEL "models/increment.onnx"

static void *start_job_and_end(void *argument) {
    fixture *test = argument;
    rabbet_source source = {.struct_size = sizeof source, .path = MODEL};
    rabbet_job_start(test->context, &source, &test->options, &test->job, &test->error);
    return NULL;
}

static void start_job_on_a_passing_thread(fixture *test) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, start_job_and_end, test) == 0)
        pthread_join(thread, NULL);
}

static pid_t start_hanging_worker(fixture *test) {
    static const char words[] = "printed: process ";
    test->context_options.log_level = RABBET_LOG_INFO;
    set_vendor_option(test, "fault", "hang");
    expect_ok(start_job(test, MODEL));
    wait_until(logged(test, " hangs"));
    return (pid_t)strtol(strstr(test->log, words) + strlen(words), NULL, 10);
}

/* Has a shell do `commands` and then become the worker. The model's files are listed first, so one worker is left. */
static void wrap_worker(fixture *test, const char *commands) {
    path_buffer worker;
    char script[2 * sizeof worker];
    expect_ok(open_path(test, MODEL));
    release_context(test);
    expect_ok(worker_find(NULL, &worker, &test->error));
    int size = snprintf(script, sizeof script, "#!/bin/sh\n%s\nexec '%s'\n", commands, worker.text);
    write_file("worker", script, (size_t)size);
    expect(chmod("worker", 0700) == 0);
    test->context_options.worker_path = "worker";
}

/* Kills an application once its job is at `stage` and its wrapped worker has written "pid". Returns that worker, which
 * is then the test's own child. */
static pid_t orphan_a_worker(fixture *test, rabbet_stage stage) {
    expect(context_of(test) && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    pid_t application = fork();
    if (application == 0) {
        alarm(PATIENCE_MS / 1000);
        start_job_on_a_passing_thread(test);
        while (rabbet_job_stage(test->job) != stage || access("pid", F_OK) != 0)
            usleep(1000);
        raise(SIGKILL);
    }
    int status;
    expect(waitpid(application, &status, 0) == application && WTERMSIG(status) == SIGKILL);
    expect(prctl(PR_SET_CHILD_SUBREAPER, 0) == 0);
    return (pid_t)strtol(read_file("pid").bytes, NULL, 10);
}

static void expect_end_of(pid_t worker) {
    uint64_t end_ns = clock_ns() + PATIENCE_MS * NS_PER_MS;
    pid_t ended;
    while ((ended = waitpid(worker, NULL, WNOHANG)) == 0 && clock_ns() < end_ns)
        usleep(1000);
    if (ended == 0)
        kill(worker, SIGKILL);
    assert_int_equal(ended, worker);
}

#define WRITE_PID "echo $$ >new; mv new pid"

TEST(test_worker_dies_with_the_application) {
    wrap_worker(test, WRITE_PID);
    set_vendor_option(test, "fault", "hang");
    expect_end_of(orphan_a_worker(test, RABBET_STAGE_COMPILE));
}

TEST(test_worker_ends_if_the_application_died_before_it_began) {
    /* The pause lets the order arrive, as it is the order that would keep the worker alive. */
    wrap_worker(test, "sleep 0.1; " WRITE_PID "; while [ -e pid ]; do sleep 0.01; done");
    set_vendor_option(test, "fault", "hang");
    set_vendor_option(test, "stage", "prepare");
    pid_t worker = orphan_a_worker(test, RABBET_STAGE_RUNTIME);
    expect(unlink("pid") == 0);
    expect_end_of(worker);
}

TEST(test_worker_outlives_the_thread_that_started_its_job) {
    set_vendor_option(test, "fault", "dawdle");
    expect(context_of(test));
    start_job_on_a_passing_thread(test);
    expect_ok(rabbet_job_wait(test->job, &test->model, &test->error));
}

TEST(test_worker_holds_only_its_streams_its_channel_and_the_model) {
    int inheritable[] = {open(".", O_RDONLY), fcntl(STDERR_FILENO, F_DUPFD, 500)};
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/fd/*", (int)start_hanging_worker(test));
    close(inheritable[0]);
    close(inheritable[1]);
    assert_int_equal(count_paths(pattern), 5);
}

TEST(test_crash_is_seen_while_another_process_holds_the_channel_open) {
    wrap_worker(test, "(while [ -e worker ]; do sleep 0.05; done) &");
    set_vendor_option(test, "fault", "crash");
    test->options.compile_timeout_ms = PATIENCE_MS;
    expect_failure(open_path(test, MODEL), RABBET_COMPILE_CRASHED, "signal 6");
}

static void reap_children(int number) {
    (void)number;
    int saved = errno;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    errno = saved;
}

static void expect_each_end_is_told_apart(fixture *test, void (*handler)(int)) {
    static const struct {
        const char *fault;
        rabbet_status status;
        const char *phrase;
    } ends[] = {
        {"crash", RABBET_COMPILE_CRASHED, "signal 6"},
        {"bad_access", RABBET_COMPILE_CRASHED, "crashed in the compile stage"},
        {"quit", RABBET_COMPILE_CRASHED, "crashed in the compile stage"},
        {"large_file", RABBET_LIMIT_EXCEEDED, "wrote too much"},
    };
    expect(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = handler}, NULL) == 0);
    test->options.compile_output_bytes = 1 << 20;
    expect(kill(start_hanging_worker(test), SIGKILL) == 0);
    expect_failure(rabbet_job_wait(test->job, &test->model, &test->error), RABBET_SYSTEM_ERROR, "from outside");
    assert_int_equal(count_paths("cache/notes/refusal-*"), 0);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        set_vendor_option(test, "fault", ends[i].fault);
        expect_failure(open_path(test, MODEL), ends[i].status, ends[i].phrase);
    }
    test->options.vendor_option_count = 0;
    expect_ok(open_path(test, MODEL));
    expect_increments();
    expect(signal(SIGCHLD, SIG_DFL) == handler);
}

TEST(test_host_may_leave_sigchld_alone) {
    expect_each_end_is_told_apart(test, SIG_DFL);
}

TEST(test_host_may_ignore_sigchld) {
    expect_each_end_is_told_apart(test, SIG_IGN);
}

TEST(test_host_may_reap_every_child) {
    expect_each_end_is_told_apart(test, reap_children);
}

/* Nothing here may fail the test, which could not print. */
static bool work_without_streams(fixture *test) {
    rabbet_source source = read_file(MODEL);
    if (open_source(test, &source) != RABBET_OK || open_path(test, "models/external/model.onnx") != RABBET_OK)
        return false;
    release_model(test);
    set_vendor_option(test, "fault", "hang");
    bool quiet = start_job(test, MODEL) == RABBET_OK;
    file_write(STDOUT_FILENO, "x", 1);
    file_write(STDERR_FILENO, "x", 1);
    quiet &= poll(&(struct pollfd){.fd = rabbet_job_descriptor(test->job), .events = POLLIN}, 1, 0) == 0;
    release_model(test);
    set_vendor_option(test, "fault", "crash");
    return quiet && open_path(test, MODEL) == RABBET_COMPILE_CRASHED && strstr(test->error.message, "last words");
}

TEST(test_host_may_have_closed_its_standard_streams) {
    int saved[3];
    fflush(NULL);
    for (int stream = 0; stream < 3; stream++) {
        saved[stream] = fcntl(stream, F_DUPFD_CLOEXEC, 10);
        close(stream);
    }
    bool worked = work_without_streams(test);
    release_context(test);
    for (int stream = 0; stream < 3; stream++) {
        dup2(saved[stream], stream);
        close(saved[stream]);
    }
    expect_that(worked, "%s", test->error.message);
}

static void *open_cold_many_times(void *argument) {
    fixture *test = argument;
    for (int round = 0; round < (is_full_run() ? 50 : 2); round++) {
        rabbet_model *model;
        if (rabbet_model_open(test->context, MODEL, &test->options, &model, NULL) != RABBET_OK)
            return NULL;
        rabbet_model_release(model);
    }
    return test;
}

TEST(test_many_threads_start_workers_at_once) {
    pthread_t threads[12];
    test->context_options.no_cache = true;
    test->context_options.max_compiles = COUNT_OF(threads);
    expect(context_of(test));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        expect(pthread_create(&threads[i], NULL, open_cold_many_times, test) == 0);
    size_t successes = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        successes += result != NULL;
    }
    assert_int_equal(successes, COUNT_OF(threads));
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}
