/* An OpenVINO model that keeps state in variables of its own. */
#include "support/tensors.h"

static void expect_sum(fixture *test, float sum) {
    expect_ok(run_on(test, VECTOR(1)));
    expect_tensor(output(test, "y"), VECTOR(sum));
}

TEST(test_variables_last_until_a_reset) {
    test->options.backend = "openvino";
    expect_ok(open_path(test, "models/variable.xml"));
    expect_sum(test, 1);
    expect_sum(test, 2);
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_sum(test, 3);
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_sum(test, 1);
    rabbet_tensor *saved;
    expect_failure(rabbet_session_save_state(test->session, &saved, &test->error), RABBET_UNSUPPORTED, "variables");
}
