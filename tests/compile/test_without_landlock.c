/* A kernel without Landlock. The filter that feigns one cannot be lifted, so this has a process of its own. */
#include "support/host.h"

#include <errno.h>

TEST(test_worker_runs_with_seccomp_alone_and_reports_it) {
    deny_system_call("landlock_create_ruleset", ENOSYS);
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->isolation, "seccomp");
    set_vendor_option(test, "fault", "socket");
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_FAILED, "not permitted");
}

TEST(test_worker_for_a_device_reports_it_too) {
    deny_system_call("landlock_create_ruleset", ENOSYS);
    test->options.device = "npu";
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->isolation, "device-seccomp");
}

TEST(test_full_sandbox_is_refused_cold_and_warm) {
    deny_system_call("landlock_create_ruleset", ENOSYS);
    test->options.sandbox = RABBET_SANDBOX_FULL;
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_WORKER_UNAVAILABLE, "Landlock");
    test->options.sandbox = RABBET_SANDBOX_BEST;
    expect_ok(open_path(test, "models/increment.onnx"));
    test->options.sandbox = RABBET_SANDBOX_FULL;
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_WORKER_UNAVAILABLE, "Landlock");
}
