/* What becomes of a compiler that crashes, hangs or is greedy. */
#include "support/files.h"
#include "support/tensors.h"

static rabbet_status open_with_fault(fixture *test, const char *fault, const char *stage) {
    set_vendor_option(test, "fault", fault);
    set_vendor_option(test, "stage", stage);
    return open_path(test, "models/increment.onnx");
}

TEST(test_crash_names_the_stage_and_quotes_the_last_words) {
    expect_failure(open_with_fault(test, "crash", "compile"), RABBET_COMPILE_CRASHED, "compile stage");
    expect(strstr(test->error.message, "signal 6") && strstr(test->error.message, "last words"));
    expect_failure(open_with_fault(test, "crash", "check"), RABBET_COMPILE_CRASHED, "check stage");
    assert_int_equal(count_paths("cache/entries/*") + count_paths("cache/staging/*"), 0);
}

TEST(test_crash_before_the_model_is_read_is_not_the_models_fault) {
    expect_failure(open_with_fault(test, "crash", "prepare"), RABBET_WORKER_UNAVAILABLE, "before it was ready");
}

TEST(test_hang_names_the_stage) {
    /* This lists the model's files, so that only the compile is under the short limit. */
    expect_ok(open_path(test, "models/increment.onnx"));
    test->options.compile_timeout_ms = 2000;
    expect_failure(open_with_fault(test, "hang", "check"), RABBET_TIMED_OUT, "check stage");
    assert_int_equal(count_paths("cache/notes/refusal-*"), 0);
}

TEST(test_clean_exit_without_a_reply_is_a_crash) {
    expect_failure(open_with_fault(test, "exit", "compile"), RABBET_COMPILE_CRASHED, "exit code 0");
}

TEST(test_artefact_that_does_not_load_back_is_not_stored) {
    expect_failure(open_with_fault(test, "refuse", "check"), RABBET_COMPILE_FAILED, "does not load back");
    assert_int_equal(count_paths("cache/entries/*"), 0);
}

TEST(test_failure_to_load_in_the_application_is_reported) {
    expect_failure(open_with_fault(test, "refuse", "load"), RABBET_COMPILE_FAILED, "double: refuse");
}

TEST(test_memory_is_capped) {
    test->options.compile_memory_bytes = 128 << 20;
    expect_failure(open_with_fault(test, "memory", "compile"), RABBET_LIMIT_EXCEEDED, "compile stage");
    test->options.compile_memory_bytes = 1 << 30;
    expect_ok(open_with_fault(test, "memory", "compile"));
}

TEST(test_output_is_capped_in_one_file_and_in_all) {
    static const char *const faults[] = {"large_file", "many_files"};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        test->options.compile_output_bytes = 1 << 20;
        expect_failure(open_with_fault(test, faults[i], "compile"), RABBET_LIMIT_EXCEEDED, "limit is 1 MiB");
        assert_int_equal(count_paths("cache/staging/*"), 0);
        test->options.compile_output_bytes = 16 << 20;
        expect_ok(open_with_fault(test, faults[i], "compile"));
    }
}

TEST(test_worker_that_fills_staging_is_stopped_while_it_runs) {
    test->options.compile_output_bytes = 256 << 10;
    expect_failure(open_with_fault(test, "fill", "compile"), RABBET_LIMIT_EXCEEDED, "too much in the compile stage");
    expect_failure(open_with_fault(test, "empty_files", "compile"), RABBET_LIMIT_EXCEEDED, "more than 4096 files");
    assert_int_equal(count_paths("cache/staging/*"), 0);
    expect_ok(open_with_fault(test, "fill", "never"));
}

TEST(test_compiler_may_leave_neither_a_manifest_nor_a_link) {
    expect_failure(open_with_fault(test, "manifest", "compile"), RABBET_COMPILE_FAILED, "not a plain file");
    test->options.sandbox = RABBET_SANDBOX_OFF;
    set_vendor_option(test, "path", "artefact.bin");
    expect_failure(open_with_fault(test, "link", "compile"), RABBET_COMPILE_FAILED, "not a plain file");
}

TEST(test_missing_worker_is_named_and_is_not_needed_for_a_hit) {
    expect_ok(open_path(test, "models/increment.onnx"));
    release_context(test);
    test->context_options.worker_path = "absent-worker";
    expect_failure(open_path(test, "models/static.onnx"), RABBET_WORKER_UNAVAILABLE, "absent-worker");
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");
}

TEST(test_environment_can_name_the_worker) {
    setenv("RABBET_WORKER", "named-worker", 1);
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_WORKER_UNAVAILABLE, "named-worker");
}

TEST(test_sandbox_off_needs_no_worker_and_says_so) {
    test->context_options.worker_path = "absent-worker";
    test->options.sandbox = RABBET_SANDBOX_OFF;
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->isolation, "none");
    expect_increments();
}
