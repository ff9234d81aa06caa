/* What a compiler cannot do in the worker. Each deed is also done unconfined, to show that the sandbox stopped it. */
#include "base/text.h"
#include "compile/worker.h"
#include "support/files.h"
#include "support/host.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

static rabbet_status attempt(fixture *test, const char *deed, const char *path, rabbet_sandbox sandbox) {
    static test_path target;
    target = absolute_path(path);
    if (path[0] == '/')
        snprintf(target.text, sizeof target.text, "%s", path);
    test->context_options.no_cache = true;
    test->options.sandbox = sandbox;
    set_vendor_option(test, "fault", deed);
    set_vendor_option(test, "path", target.text);
    copy_file("models/external/model.onnx", "model.onnx");
    copy_file("models/external/weights.bin", "weights.bin");
    write_file("neighbour", "private", 7);
    return open_path(test, "model.onnx");
}

static void expect_denied(fixture *test, const char *deed, const char *path, const char *reason) {
    expect_failure(attempt(test, deed, path, RABBET_SANDBOX_BEST), RABBET_COMPILE_FAILED, reason);
    expect_ok(attempt(test, deed, path, RABBET_SANDBOX_OFF));
}

TEST(test_environment_is_scrubbed) {
    setenv("RABBET_TEST_SECRET", "1", 1);
    expect_denied(test, "environment", "", "environment: No such file");
}

TEST(test_variables_that_choose_a_device_are_inherited_even_when_empty) {
    arena memory = {0};
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    const char *const *environment = (const char *const *)worker_environment(&memory);
    unsetenv("CUDA_VISIBLE_DEVICES");
    expect(text_in_list("CUDA_VISIBLE_DEVICES=", environment));
    arena_free(&memory);
}

TEST(test_hosts_descriptors_are_closed) {
    int inheritable = open(".", O_RDONLY);
    expect(inheritable >= 0 && dup2(inheritable, 100) == 100);
    set_vendor_option(test, "descriptor", "100");
    expect_denied(test, "descriptor", "", "Bad file descriptor");
    close(100);
    close(inheritable);
}

TEST(test_models_own_files_can_be_read_and_their_neighbour_cannot) {
    skip_without_landlock();
    expect_ok(attempt(test, "read", "model.onnx", RABBET_SANDBOX_BEST));
    expect_ok(attempt(test, "read", "weights.bin", RABBET_SANDBOX_BEST));
    expect_denied(test, "read", "neighbour", "Permission denied");
}

TEST(test_nothing_outside_staging_can_be_written) {
    skip_without_landlock();
    expect_denied(test, "write", "new_file", "Permission denied");
    expect_denied(test, "write", "tmp/beside_staging", "Permission denied");
    expect_denied(test, "write", "weights.bin", "Permission denied");
}

TEST(test_files_cannot_be_removed) {
    expect_denied(test, "remove", "neighbour", "denied");
}

TEST(test_socket_cannot_be_made) {
    expect_denied(test, "socket", "", "not permitted");
}

TEST(test_process_cannot_be_started) {
    expect_denied(test, "fork", "", "not permitted");
}

TEST(test_process_cannot_be_signalled) {
    static const char *const devices[] = {"cpu", "npu"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        pid_t target = fork();
        if (target == 0) {
            sleep(PATIENCE_MS / 1000);
            _exit(0);
        }
        char number[16];
        snprintf(number, sizeof number, "%d", (int)target);
        set_vendor_option(test, "process", number);
        test->options.device = devices[i];
        expect_denied(test, "signal", "", "not permitted");
        int status;
        expect(waitpid(target, &status, 0) == target && WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
    }
}

TEST(test_link_cannot_be_made_in_staging) {
    static const char *const deeds[] = {"link", "hard_link"};
    for (size_t i = 0; i < COUNT_OF(deeds); i++) {
        expect_failure(attempt(test, deeds[i], "neighbour", RABBET_SANDBOX_BEST), RABBET_COMPILE_FAILED,
                       "not permitted");
        expect_failure(attempt(test, deeds[i], "neighbour", RABBET_SANDBOX_OFF), RABBET_COMPILE_FAILED,
                       "not a plain file");
    }
}

TEST(test_worker_for_a_device_reads_what_drivers_need_and_no_more) {
    skip_without_landlock();
    expect_denied(test, "read", "/proc/cpuinfo", "Permission denied");
    test->options.device = "npu";
    expect_ok(attempt(test, "read", "/proc/cpuinfo", RABBET_SANDBOX_BEST));
    assert_string_equal(model_info(test)->isolation, "device");
    expect_denied(test, "read", "neighbour", "Permission denied");
    expect_denied(test, "write", "new_file", "Permission denied");
    expect_denied(test, "socket", "", "not permitted");
    expect_denied(test, "fork", "", "not permitted");
}

TEST(test_full_sandbox_does_not_trust_what_was_compiled_outside_it) {
    skip_without_landlock();
    test->options.sandbox = RABBET_SANDBOX_OFF;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "miss");
    test->options.sandbox = RABBET_SANDBOX_FULL;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "miss");
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");
    assert_string_equal(model_info(test)->isolation, "full");
}

TEST(test_both_vendors_compile_in_the_full_sandbox) {
    static const char *const vendors[] = {"onnxruntime", "openvino"};
    skip_without_landlock();
    test->options.sandbox = RABBET_SANDBOX_FULL;
    for (size_t i = 0; i < COUNT_OF(vendors); i++) {
        test->options.backend = vendors[i];
        expect_ok(open_path(test, "models/external/model.onnx"));
        assert_string_equal(model_info(test)->isolation, "full");
    }
}
