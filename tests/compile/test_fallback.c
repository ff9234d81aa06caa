/* How "auto" chooses a backend, and what it remembers. */
#include "cache/notes.h"
#include "support/files.h"
#include "support/tensors.h"

#include <ftw.h>
#include <sys/resource.h>
#include <unistd.h>

static void crash_the_optimiser(fixture *test) {
    hide_vendors(test);
    set_vendor_option(test, "fault", "crash");
    set_vendor_option(test, "stage", "optimize");
}

TEST(test_auto_takes_the_first_backend_for_the_format) {
    test->options.backend = NULL;
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->backend, "onnxruntime");
    expect_ok(open_path(test, "models/increment.xml"));
    assert_string_equal(model_info(test)->backend, "openvino");
}

TEST(test_auto_passes_a_vendor_that_refuses_and_logs_why) {
    test->options.backend = "auto";
    test->options.precision = "bf16";
    expect_ok(open_path(test, "models/increment.onnx"));
    expect(logged(test, "falls back to openvino") && logged(test, "no bf16 mode"));
    expect_increments();
}

TEST(test_auto_passes_missing_runtimes_without_a_warning) {
    hide_vendors(test);
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->backend, "double");
    expect(model_info(test)->optimized && !logged(test, "warning"));
}

TEST(test_crashed_optimiser_is_turned_off_and_not_tried_again) {
    crash_the_optimiser(test);
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "miss");
    expect(!model_info(test)->optimized && logged(test, "unoptimised") && logged(test, "crashed"));
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 2);
    release_context(test);
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");
    expect(!model_info(test)->optimized && logged(test, "at an earlier open"));
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 0);
}

static void expect_crash(fixture *test, const char *phrase, unsigned compiles) {
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_CRASHED, phrase);
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], compiles);
}

TEST(test_named_backend_does_not_fall_back_and_recalls_a_crash_until_the_caller_asks) {
    crash_the_optimiser(test);
    expect_ok(open_path(test, "models/increment.onnx"));
    test->options.backend = "double";
    expect_crash(test, "at an earlier open", 0);
    test->options.retry_compile = true;
    expect_crash(test, "compile stage", 1);
    test->options.retry_compile = false;
    expect_crash(test, "at an earlier open", 0);
}

TEST(test_named_backend_does_not_recall_a_plain_refusal) {
    set_vendor_option(test, "fault", "refuse");
    for (int round = 0; round < 2; round++) {
        expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_FAILED, "refuse");
        assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 1);
    }
}

TEST(test_crash_is_forgotten_when_the_runtime_changes) {
    static const char *const upgraded[] = {"upgraded.so"};
    set_vendor_option(test, "fault", "crash");
    expect_crash(test, "compile stage", 1);
    expect_crash(test, "at an earlier open", 0);
    release_context(test);
    rabbet_source library = read_file(TEST_DOUBLE);
    const char *build = memmem(library.bytes, library.byte_size, "double 1.2.3", strlen("double 1.2.3"));
    expect(build);
    write_file(upgraded[0], library.bytes, library.byte_size);
    flip_byte(upgraded[0], build - (const char *)library.bytes);
    test->context_options.backend_paths = upgraded;
    expect_crash(test, "compile stage", 1);
}

TEST(test_retry_that_works_forgets_the_refusal_for_good) {
    hide_vendors(test);
    test->options.sandbox = RABBET_SANDBOX_OFF;
    set_vendor_option(test, "fault", "read");
    set_vendor_option(test, "path", "needed");
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_FAILED, "No such file");
    write_file("needed", "", 0);
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_FAILED, "at an earlier open");
    test->options.retry_compile = true;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "miss");
    release_model(test);
    remove_tree("cache/entries");
    test->options.retry_compile = false;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "miss");
    expect(model_info(test)->optimized);
}

TEST(test_refusal_is_forgotten_when_the_limit_is_raised) {
    hide_vendors(test);
    set_vendor_option(test, "fault", "large_file");
    test->options.compile_output_bytes = 1 << 20;
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_LIMIT_EXCEEDED, "limit");
    test->options.compile_output_bytes = 0;
    expect_ok(open_path(test, "models/increment.onnx"));
    expect(model_info(test)->optimized);
}

TEST(test_shortage_of_threads_is_not_held_against_the_model) {
    static const char *const faults[] = {"no_threads", "crash_without_threads"};
    crash_the_optimiser(test);
    for (size_t i = 0; i < 2 * COUNT_OF(faults); i++) {
        set_vendor_option(test, "fault", faults[i / 2]);
        expect_ok(open_path(test, "models/increment.onnx"));
        expect(logged(test, "temporarily unavailable") && !logged(test, "at an earlier open"));
    }
}

TEST(test_crash_is_forgotten_under_other_limits_of_the_host) {
    struct rlimit stack;
    set_vendor_option(test, "fault", "crash");
    expect(getrlimit(RLIMIT_STACK, &stack) == 0 &&
           setrlimit(RLIMIT_STACK, &(struct rlimit){3 << 20, stack.rlim_max}) == 0);
    expect_crash(test, "compile stage", 1);
    expect_crash(test, "at an earlier open", 0);
    expect(setrlimit(RLIMIT_STACK, &stack) == 0);
    expect_crash(test, "compile stage", 1);
}

TEST(test_crash_is_forgotten_after_a_day) {
    set_vendor_option(test, "fault", "crash");
    expect_crash(test, "compile stage", 1);
    test_path path = only_path("cache/notes/refusal-*");
    *strrchr(path.text, '.') = '\0';
    const char *name = strrchr(path.text, '-') + 1;
    json_auto_t *note = note_read("cache", "refusal", name);
    json_t *time = json_object_get(note, "time");
    json_integer_set(time, json_integer_value(time) - (json_int_t)25 * 60 * 60);
    note_write("cache", "refusal", name, note);
    expect_crash(test, "compile stage", 1);
}

static rabbet_stage stage_to_delete_after;

static bool deletes_only_files;

static int delete_if_file(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)place;
    return kind == FTW_F ? unlink(path) : 0;
}

static void delete_the_cache(void *user, const rabbet_event *event) {
    (void)user;
    if (event->stage != stage_to_delete_after)
        return;
    stage_to_delete_after = RABBET_STAGE_TENSOR;
    if (deletes_only_files)
        nftw("cache/staging", delete_if_file, 8, FTW_PHYS);
    else
        remove_tree("cache");
}

static void open_while_deleting(fixture *test) {
    static const rabbet_stage stages[] = {RABBET_STAGE_REWRITE, RABBET_STAGE_COMPILE, RABBET_STAGE_CHECK,
                                          RABBET_STAGE_STORE};
    test->context_options.event = delete_the_cache;
    test->options.backend = NULL;
    /* In the application, the deletion falls exactly between two stages. */
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        stage_to_delete_after = stages[i];
        for (int round = 0; round < 2; round++) {
            expect_ok(open_path(test, "models/increment.onnx"));
            assert_string_equal(model_info(test)->backend, "onnxruntime");
            expect(model_info(test)->optimized && !logged(test, "each open"));
            expect_increments();
        }
        assert_int_equal(stage_to_delete_after, RABBET_STAGE_TENSOR);
        release_model(test);
        remove_tree("cache");
    }
}

TEST(test_cache_that_is_deleted_during_an_open_costs_only_time) {
    deletes_only_files = false;
    open_while_deleting(test);
}

TEST(test_staged_files_that_are_deleted_during_an_open_cost_only_time) {
    deletes_only_files = true;
    open_while_deleting(test);
}

TEST(test_when_all_refuse_each_reason_is_given) {
    hide_vendors(test);
    set_vendor_option(test, "fault", "refuse");
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_COMPILE_FAILED, "double: refuse");
    expect(strstr(test->error.message, "onnxruntime is not") && strstr(test->error.message, "openvino is not"));
}
