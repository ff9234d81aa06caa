/* Verifying, tuning and profiling from C. */
#include "support/tensors.h"

static const rabbet_source increment = {sizeof increment, .path = "models/increment.onnx"};

/* The double adds one, whatever the model. */
static rabbet_status verify_against(fixture *test, const rabbet_tensor *expected, bool *out_passed) {
    rabbet_sample sample = {sizeof sample,
                            "three",
                            &(rabbet_named_tensor){"x", VECTOR(1, 2, 3)},
                            1,
                            &(rabbet_named_tensor){"y", expected},
                            expected != NULL};
    rabbet_check_options check = {sizeof check, .samples = (const rabbet_sample *[]){&sample}, .sample_count = 1};
    rabbet_report *report;
    rabbet_status status =
        rabbet_verify(context_of(test), &increment, &test->options, &check, NULL, &report, &test->error);
    *out_passed = report && report->passed;
    expect(!report || strstr(report->json, report->summary));
    rabbet_report_release(report);
    return status;
}

TEST(test_a_disagreement_is_a_report_and_no_error) {
    bool passed;
    expect_ok(verify_against(test, VECTOR(2, 3, 4), &passed));
    expect(passed);
    expect_ok(verify_against(test, VECTOR(2, 3, 5), &passed));
    expect(!passed);
    expect_ok(verify_against(test, NULL, &passed));
    expect(passed);
}

TEST(test_a_refusal_is_an_error) {
    bool passed;
    set_vendor_option(test, "fault", "refuse");
    expect_failure(verify_against(test, NULL, &passed), RABBET_COMPILE_FAILED, "refuse");
}

TEST(test_a_sample_that_names_no_input_is_refused) {
    rabbet_sample sample = {sizeof sample, .inputs = &(rabbet_named_tensor){"z", VECTOR(1)}, .input_count = 1};
    rabbet_check_options check = {sizeof check, .samples = (const rabbet_sample *[]){&sample}, .sample_count = 1};
    rabbet_report *report;
    expect(rabbet_verify(context_of(test), &increment, NULL, &check, NULL, &report, NULL) == RABBET_NOT_FOUND);
    expect(!report);
}

TEST(test_a_tuned_choice_reaches_the_next_open) {
    rabbet_tune_options options = {sizeof options, .budget_ms = 100, .store_generated = true};
    rabbet_report *report;
    test->options.backend = NULL;
    expect_ok(open_path(test, increment.path));
    expect(!model_info(test)->tuned);
    expect_ok(rabbet_tune(context_of(test), &increment, &test->options, NULL, &options, &report, &test->error));
    expect(report->passed);
    rabbet_report_release(report);
    expect_ok(open_path(test, increment.path));
    expect(model_info(test)->tuned);
    expect_increments();
}

TEST(test_operators_and_watched_tensors_reach_the_callback_only_on_request) {
    test->options.backend = "onnxruntime";
    expect_ok(open_path(test, increment.path));
    expect_increments();
    assert_int_equal(test->event_counts[RABBET_STAGE_OPERATOR] + test->event_counts[RABBET_STAGE_TENSOR], 0);
    test->options.profile = true;
    test->options.watch = (const char *const[]){"y"};
    test->options.watch_count = 1;
    expect_ok(open_path(test, increment.path));
    expect_increments();
    assert_int_equal(test->event_counts[RABBET_STAGE_OPERATOR], 1);
    assert_string_equal(test->last_details[RABBET_STAGE_TENSOR], "y");
}
