/* SIGKILL in a cold open. The points are system calls, so that the short steps are hit as often as the long ones. */
#include "cache/users.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

enum {
    EXIT_UNTRACEABLE = 77
};

typedef enum victim {
    APPLICATION,
    WORKER,
} victim;

static int open_traced(fixture *test, unsigned addend) {
    child_needs(rabbet_context_probe_backend(context_of(test), test->options.backend, NULL, &test->error) == RABBET_OK);
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
        return EXIT_UNTRACEABLE;
    raise(SIGSTOP);
    /* With its worker killed it may fail, but may not be wrong. */
    child_needs(open_path(test, adder_path(addend).text) != RABBET_OK || session_adds(test, (float)addend));
    release_model(test);
    return EXIT_SUCCESS;
}

static int open_plainly(fixture *test, unsigned addend) {
    child_use(test, addend);
    release_model(test);
    return EXIT_SUCCESS;
}

static pid_t worker_of(pid_t application) {
    char path[64];
    char text[32] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", application, application);
    rabbet_source listed = read_file(path);
    memcpy(text, listed.bytes, size_min(listed.byte_size, sizeof text - 1));
    return (pid_t)strtol(text, NULL, 10);
}

/* Kills at that stop, of those at which the victim exists. Returns how many there were, if there were fewer. */
static size_t kill_at(fixture *test, victim target, size_t point) {
    pid_t application = start_child(test, open_traced, 1);
    size_t passed = 0;
    int status;
    while (waitpid(application, &status, 0) == application && WIFSTOPPED(status)) {
        pid_t living = target == APPLICATION ? application : worker_of(application);
        if (living > 0 && passed++ == point)
            expect(kill(living, SIGKILL) == 0);
        expect(WSTOPSIG(status) != SIGSEGV && WSTOPSIG(status) != SIGABRT);
        ptrace(PTRACE_SYSCALL, application, NULL, NULL);
    }
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_UNTRACEABLE)
        skip_because("a process may not trace its child here");
    expect(status == 0 || (target == APPLICATION && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    /* An orphaned worker. */
    while (wait(NULL) > 0)
        continue;
    return passed;
}

/* With an entry to evict, so that evicting is among what is cut short. */
static void reset_cache(void) {
    expect(mkdir("fresh", 0700) == 0 && mkdir("fresh/entries", 0700) == 0);
    test_path folder;
    snprintf(folder.text, sizeof folder.text, "fresh/entries/%064d", 0);
    expect(mkdir(folder.text, 0700) == 0);
    snprintf(folder.text, sizeof folder.text, "fresh/entries/%064d/artefact.bin", 0);
    copy_file("adds01/weights.bin", folder.text);
    if (count_paths("cache"))
        remove_tree("cache");
    expect(rename("fresh", "cache") == 0);
}

/* One point is drawn from each of `count` equal stretches. Returns how many left something to sweep. */
static size_t kill_throughout(fixture *test, victim target, size_t count) {
    test->context_options.threads = 1;
    test->context_options.cache_max_bytes = 1;
    write_adder(1);
    expect(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
    reset_cache();
    size_t length = kill_at(test, target, SIZE_MAX);
    expect(length > 0);
    size_t untidy = 0;
    for (size_t i = 0; i < count; i++) {
        size_t point = (i * length + random_next(test) % length) / count;
        reset_cache();
        kill_at(test, target, point);
        untidy += count_leftovers() > 0;
        expect_that(exit_code_of(start_child(test, open_plainly, 1)) == 0, "the open after point %zu failed", point);
        expect_that(count_leftovers() == 0, "point %zu of %zu left something behind", point, length);
        assert_int_equal(count_paths("cache/entries/*"), 1);
    }
    return untidy;
}

TEST(test_next_open_is_right_and_sweeps_wherever_the_application_was_killed) {
    test->options.backend = is_full_run() ? "onnxruntime" : "double";
    expect(kill_throughout(test, APPLICATION, is_full_run() ? 200 : 24) > 0);
}

TEST(test_next_open_is_right_and_sweeps_after_a_kill_with_the_sandbox_off) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    expect(kill_throughout(test, APPLICATION, is_full_run() ? 400 : 40) > 0);
}

TEST(test_next_open_is_right_wherever_the_worker_was_killed) {
    if (access("/proc/thread-self/children", R_OK) != 0)
        skip_because("the kernel does not list a process's children");
    test->options.backend = is_full_run() ? "onnxruntime" : "double";
    assert_int_equal(kill_throughout(test, WORKER, is_full_run() ? 200 : 12), 0);
}

static int hang_uncached(fixture *test, unsigned addend) {
    set_vendor_option(test, "fault", "hang");
    open_path(test, adder_path(addend).text);
    return EXIT_FAILURE;
}

TEST(test_temporary_folder_is_swept_once_its_process_is_dead_and_not_before) {
    test->context_options.no_cache = true;
    test->options.sandbox = RABBET_SANDBOX_OFF;
    write_adder(1);
    expect(mkdir("tmp/rabbet-master", 0700) == 0 && mkdir("tmp/rabbet-scratch-public", 0755) == 0);
    expect(chmod("tmp/rabbet-scratch-public", 0755) == 0);
    pid_t hung = start_child(test, hang_uncached, 1);
    wait_until(count_paths("tmp/*/artefact.bin"));
    int code = exit_code_of(start_child(test, open_plainly, 1));
    size_t while_alive = count_paths("tmp/*");
    expect(kill(hung, SIGKILL) == 0 && exit_code_of(hung) == -1);
    expect(code == 0 && while_alive == 3);
    assert_int_equal(exit_code_of(start_child(test, open_plainly, 1)), 0);
    expect(count_paths("tmp/*") == 2 && count_paths("tmp/*/artefact.bin") == 0);
}
