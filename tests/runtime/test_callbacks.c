/* Logs and events, and prewarming, which shows only in them. */
#include "support/host.h"
#include "support/tensors.h"

TEST(test_cold_open_reports_each_stage_in_order) {
    static const rabbet_stage stages[] = {RABBET_STAGE_HASH,    RABBET_STAGE_LOOKUP, RABBET_STAGE_READ,
                                          RABBET_STAGE_COMPILE, RABBET_STAGE_CHECK,  RABBET_STAGE_STORE,
                                          RABBET_STAGE_LOAD,    RABBET_STAGE_RUN};
    uint64_t previous_end_ns = clock_ns();
    expect_ok(open_path(test, "models/increment.onnx"));
    expect_increments();
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        const rabbet_event *event = &test->last_events[stages[i]];
        expect_that(event->start_ns >= previous_end_ns, "%s is missing or out of order", rabbet_stage_name(stages[i]));
        assert_int_equal(event->model_id, model_info(test)->id);
        previous_end_ns = event->start_ns + event->duration_ns;
    }
    expect(previous_end_ns <= clock_ns());
    assert_string_equal(test->last_details[RABBET_STAGE_HASH], "models/increment.onnx");
    assert_string_equal(test->last_details[RABBET_STAGE_LOOKUP], "miss");
}

TEST(test_warm_open_reports_a_hit_and_no_work_on_the_model) {
    expect_ok(open_path(test, "models/increment.onnx"));
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(test->last_details[RABBET_STAGE_LOOKUP], "hit");
    assert_int_equal(test->event_counts[RABBET_STAGE_READ] + test->event_counts[RABBET_STAGE_COMPILE], 0);
    assert_int_equal(test->event_counts[RABBET_STAGE_PREWARM] + test->event_counts[RABBET_STAGE_RUN], 0);
}

TEST(test_each_run_reports_its_status) {
    expect_ok(open_path(test, "models/increment.onnx"));
    expect_increments();
    assert_string_equal(test->last_details[RABBET_STAGE_RUN], "ok");
    expect_failure(run_on(test, VECTOR(-1)), RABBET_RUN_FAILED, "double: the total is negative");
    assert_string_equal(test->last_details[RABBET_STAGE_RUN], "run_failed");
    assert_int_equal(test->event_counts[RABBET_STAGE_RUN], 2);
}

TEST(test_workers_log_reaches_the_callback_at_the_level_asked_for) {
    test->context_options.no_cache = true;
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(test->log, "");
    release_context(test);
    test->context_options.log_level = RABBET_LOG_INFO;
    expect_ok(open_path(test, "models/increment.onnx"));
    expect(logged(test, "info: the double compiles"));
}

TEST(test_vendors_log_reaches_the_callback) {
    test->context_options.log_level = RABBET_LOG_DEBUG;
    test->options.backend = "onnxruntime";
    expect_ok(open_path(test, "models/increment.onnx"));
    expect(logged(test, "debug: onnxruntime"));
}

TEST(test_precision_that_was_not_honoured_is_reported) {
    test->options.precision = "f16";
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->precision, "f32");
    expect(logged(test, "warning: double computes this model in f32"));
}

static void open_prewarmed(fixture *test, const char *path, const char *name, const rabbet_tensor *tensor) {
    const rabbet_named_tensor input = {name, tensor};
    test->context_options.log_level = RABBET_LOG_INFO;
    test->options.prewarm = true;
    test->options.prewarm_inputs = &input;
    test->options.prewarm_input_count = tensor != NULL;
    expect_ok(open_path(test, path));
    test->options.prewarm_inputs = NULL;
    assert_int_equal(test->event_counts[RABBET_STAGE_PREWARM], 1);
}

TEST(test_prewarm_runs_once_on_zeros_of_size_one_where_dynamic) {
    open_prewarmed(test, "models/dense.onnx", NULL, NULL);
    expect(logged(test, "ran on 256 values that total 0"));
    assert_int_equal(test->event_counts[RABBET_STAGE_RUN], 1);
}

TEST(test_check_runs_on_the_prewarm_inputs) {
    test->options.backend = "onnxruntime";
    float x[] = {1, 2, 3, 4, 5, 6};
    int64_t shape[] = {2, 3};
    const rabbet_named_tensor inputs[] = {{"x", VIEW(RABBET_FLOAT32, x, sizeof x, 6)},
                                          {"shape", VIEW(RABBET_INT64, shape, sizeof shape, 2)}};
    test->options.prewarm_inputs = inputs;
    test->options.prewarm_input_count = 2;
    expect_ok(open_path(test, "models/reshape.onnx"));
    assert_string_equal(model_info(test)->check, "agrees");
    expect(strstr(model_info(test)->check_detail, "the prewarm inputs"));
}

TEST(test_prewarm_runs_on_the_inputs_given) {
    open_prewarmed(test, "models/increment.onnx", "x", VECTOR(4, 5));
    expect(logged(test, "ran on 2 values that total 9"));
}

TEST(test_failure_to_prewarm_is_only_logged) {
    open_prewarmed(test, "models/increment.onnx", "x", VECTOR(-1));
    expect(logged(test, "warning: prewarming") && logged(test, "negative"));
    expect_increments();
    open_prewarmed(test, "models/increment.onnx", "absent", VECTOR(1));
    expect(logged(test, "warning: prewarming") && logged(test, "no input 'absent'"));
}
