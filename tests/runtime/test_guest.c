/* The library leaves its host as it found it. Vendors start once in a process, so this has a process of its own. */
#include "base/digest.h"
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <errno.h>
#include <signal.h>

static digest environment_and_handlers(void) {
    digest_state state;
    digest_begin(&state);
    for (char **entry = environ; *entry; entry++)
        digest_add_text(&state, *entry);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        digest_add(&state, &action.sa_handler, sizeof action.sa_handler);
    }
    return digest_end(&state);
}

TEST(test_vendors_leave_no_telemetry_and_the_host_unchanged) {
    static const char *const vendors[] = {"onnxruntime", "openvino"};
    /* Should telemetry start after all, it must reach nobody. */
    deny_system_call("socket", EACCES);
    unsetenv("ORT_DISABLE_TELEMETRY");
    /* A vendor that sees a build server may keep quiet by itself. */
    unsetenv("CI");
    digest before = environment_and_handlers();
    for (size_t i = 0; i < COUNT_OF(vendors); i++) {
        test->options.backend = vendors[i];
        expect_ok(open_path(test, "models/increment.onnx"));
        expect_increments();
        assert_string_equal(test->log, "");
    }
    release_context(test);
    assert_string_equal(environment_and_handlers().hex, before.hex);
    expect_that(rmdir("home") == 0, "something was written under HOME");
    expect_that(rmdir("tmp") == 0, "something was left under TMPDIR");
}

TEST(test_opens_leave_no_descriptor_behind) {
    size_t before = count_paths("/proc/self/fd/*");
    rabbet_source source = read_file("models/increment.onnx");
    expect_ok(open_source(test, &source));
    expect_ok(open_path(test, "models/external/model.onnx"));
    set_vendor_option(test, "fault", "crash");
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_CRASHED, "crashed");
    expect_ok(start_job(test, "models/increment.onnx"));
    release_context(test);
    assert_int_equal(count_paths("/proc/self/fd/*"), before);
}
