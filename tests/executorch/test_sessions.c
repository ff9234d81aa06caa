/* Sessions of an ExecuTorch program: its buffers, its methods and the caller's memory. blobs.py has the models. */
#include "support/tensors.h"

static void open_counter(fixture *test) {
    test->options.backend = "openvino";
    expect_ok(open_path(test, "models/counter.pte"));
}

static void expect_step(fixture *test, const rabbet_tensor *before, const rabbet_tensor *after) {
    expect_ok(set_input(test, "input_0", VECTOR(1, 2)));
    expect_ok(run(test));
    if (before)
        expect_tensor(output(test, "output_0"), before);
    expect_tensor(output(test, before ? "output_1" : "output_0"), after);
}

static void turn_to(fixture *test, const char *entry) {
    expect_ok(rabbet_session_set_entry(test->session, entry, &test->error));
}

TEST(test_a_buffer_lasts_until_a_reset) {
    open_counter(test);
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_step(test, VECTOR(9, 18), VECTOR(8, 16));
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
}

TEST(test_each_session_has_its_own_buffers) {
    open_counter(test);
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
    rabbet_session *first = test->session;
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
    rabbet_session_release(first);
}

TEST(test_methods_share_only_the_buffers_that_were_exported_as_shared) {
    open_counter(test);
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
    turn_to(test, "in_place");
    expect_step(test, NULL, VECTOR(-1, -2));
    expect_step(test, NULL, VECTOR(-2, -4));
    turn_to(test, "peek");
    expect_ok(run(test));
    expect_tensor(output(test, "output_0"), VECTOR(9, 18));
    expect_ok(rabbet_session_reset(test->session, &test->error));
    turn_to(test, "forward");
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
}

TEST(test_a_method_that_cannot_run_leaves_the_session_as_it_was) {
    open_counter(test);
    expect_failure(rabbet_session_set_entry(test->session, "broken", &test->error), RABBET_UNSUPPORTED,
                   "cannot import the blob");
    expect_step(test, VECTOR(10, 20), VECTOR(9, 18));
}

TEST(test_a_run_uses_the_callers_memory_until_it_is_unbound) {
    open_counter(test);
    float x[] = {1, 2};
    float after[2];
    expect_ok(set_input(test, "input_0", FLOATS(x, 2)));
    expect_ok(set_output(test, "output_1", FLOATS(after, 2)));
    expect_ok(run(test));
    x[0] = 5;
    expect_ok(run(test));
    expect_tensor(FLOATS(after, 2), VECTOR(4, 16));
    expect_ok(set_output(test, "output_1", NULL));
    expect_ok(run(test));
    expect_tensor(output(test, "output_1"), VECTOR(-1, 14));
    expect_tensor(FLOATS(after, 2), VECTOR(4, 16));
}

TEST(test_a_reset_reaches_the_variables_of_a_bare_blob) {
    test->options.backend = "openvino";
    test->options.format = "openvino-blob";
    expect_ok(open_path(test, "models/accumulator.blob"));
    expect_step(test, NULL, VECTOR(1, 2));
    expect_step(test, NULL, VECTOR(2, 4));
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_step(test, NULL, VECTOR(1, 2));
}
