/* With every backend, a session feeds outputs back to inputs. */
#include "support/tensors.h"

static const char *const accumulators[] = {"suite/accumulate", "suite/accumulate_static"};

#define ROW(...) FLOATS(((float[]){__VA_ARGS__}), 1, 2)

static rabbet_status keep_pair(fixture *test, const char *from, const char *to) {
    rabbet_state_options options = {
        .struct_size = sizeof options, .no_find = true, .pairs = &(rabbet_state_pair){from, to}, .pair_count = 1};
    return rabbet_session_keep_state(test->session, &options, &test->error);
}

static void open_with_state(fixture *test, const char *path) {
    expect_ok(open_path(test, path));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
}

/* Adds (1, 2), and expects to have done so `times` times. */
static void expect_total(fixture *test, float times) {
    expect_ok(run_on(test, ROW(1, 2)));
    expect_tensor(output(test, "y"), ROW(times, 2 * times));
    expect_tensor(output(test, "new_state"), ROW(times, 2 * times));
}

static rabbet_status restore(fixture *test, const void *bytes, size_t size) {
    return rabbet_session_restore_state(test->session, bytes, size, &test->error);
}

TEST(test_no_state_is_kept_unasked) {
    expect_ok(open_path(test, accumulators[0]));
    expect_failure(run_on(test, ROW(1, 2)), RABBET_TENSOR_MISMATCH, "'state' is not set");
    expect(!rabbet_session_state_pair(test->session, 0) && !rabbet_session_fills_input(test->session, "state"));
}

TEST(test_state_starts_at_zero_carries_over_and_resets) {
    for (size_t i = 0; i < COUNT_OF(accumulators); i++) {
        open_with_state(test, accumulators[i]);
        assert_string_equal(rabbet_session_state_pair(test->session, 0)->output, "new_state");
        expect(!rabbet_session_state_pair(test->session, 1) && rabbet_session_fills_input(test->session, "state"));
        for (int times = 1; times <= 5; times++)
            expect_total(test, (float)times);
        expect_ok(rabbet_session_reset(test->session, &test->error));
        expect_total(test, 1);
        expect_total(test, 2);
    }
}

TEST(test_state_is_not_copied) {
    rabbet_error *error = &test->error;
    test->context_options.log_level = RABBET_LOG_INFO;
    for (size_t i = 0; i < COUNT_OF(accumulators); i++) {
        expect_ok(open_path(test, accumulators[i]));
        expect_ok(rabbet_session_keep_state(test->session, NULL, error));
        /* Only ONNX Runtime has a safe way to lend a result of dynamic shape. */
        expect(logged(test, "is fed back") &&
               logged(test, "by copying") == (i == 0 && !backend_is(test, "onnxruntime")));
        /* The very memory that shows the state is what the next run reads. */
        expect_total(test, 1);
        memcpy(output(test, "new_state")->data, (float[]){10, 20}, 2 * sizeof(float));
        expect_total(test, 11);
    }
}

TEST(test_callers_values_are_copied_in_as_the_state) {
    for (size_t i = 0; i < COUNT_OF(accumulators); i++) {
        open_with_state(test, accumulators[i]);
        float start[] = {10, 20};
        expect_ok(set_input(test, "state", FLOATS(start, 1, 2)));
        start[0] = -1;
        expect_total(test, 11);
        expect_total(test, 12);
        expect(start[1] == 20);
        expect_ok(set_input(test, "state", output(test, "new_state")));
        expect_total(test, 13);
        expect_ok(set_input(test, "state", NULL));
        expect_total(test, 1);
    }
}

TEST(test_state_takes_its_batch_from_the_inputs) {
    open_with_state(test, accumulators[0]);
    float rows[] = {1, 2, 3, 4, 5, 6};
    for (int step = 0; step < 2; step++)
        expect_ok(run_on(test, FLOATS(rows, 3, 2)));
    expect_tensor(output(test, "y"), FLOATS(((float[]){2, 4, 6, 8, 10, 12}), 3, 2));
}

TEST(test_sessions_have_their_own_state) {
    open_with_state(test, accumulators[0]);
    rabbet_session *first = test->session;
    expect_total(test, 1);
    expect_total(test, 2);
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    for (int times = 1; times <= 3; times++)
        expect_total(test, (float)times);
    rabbet_session_release(test->session);
    test->session = first;
    expect_total(test, 3);
}

TEST(test_state_survives_trimming_and_taking) {
    for (size_t i = 0; i < COUNT_OF(accumulators); i++) {
        open_with_state(test, accumulators[i]);
        expect_total(test, 1);
        expect_ok(rabbet_session_trim(test->session, &test->error));
        expect_total(test, 2);
        rabbet_tensor *taken;
        expect_ok(rabbet_session_take_output(test->session, "new_state", &taken, &test->error));
        expect_total(test, 3);
        expect_total(test, 4);
        expect_tensor(taken, ROW(2, 4));
        rabbet_tensor_release(taken);
    }
}

TEST(test_named_state_may_grow) {
    skip_unless_onnx(test, "the state starts empty, and LiteRT takes no empty input");
    expect_ok(open_path(test, "models/history.onnx"));
    expect_ok(keep_pair(test, "later", "earlier"));
    for (int step = 1; step <= 40; step++) {
        expect_ok(run_on(test, VECTOR((float)step)));
        expect_tensor(output(test, "y"), VECTOR((float)(step * (step + 1)) / 2));
        assert_int_equal(output(test, "later")->shape[0], step);
    }
}

TEST(test_wrong_guess_at_the_starting_shape_is_an_error) {
    skip_unless_onnx(test, "the state starts empty, and LiteRT takes no empty input");
    expect_ok(open_path(test, "models/history_unnamed.onnx"));
    expect_ok(keep_pair(test, "later", "earlier"));
    expect_failure(run_on(test, VECTOR(5)), RABBET_TENSOR_MISMATCH, "give it a first value");
    expect_ok(set_input(test, "earlier", VIEW(RABBET_FLOAT32, NULL, 0, 0)));
    for (int step = 0; step < 2; step++)
        expect_ok(run_on(test, VECTOR(5)));
    expect_tensor(output(test, "later"), VECTOR(5, 5));
}

TEST(test_pairs_that_cannot_work_are_refused) {
    expect_ok(open_path(test, "suite/accumulate_failing"));
    expect_failure(keep_pair(test, "nothing", "state"), RABBET_NOT_FOUND, "new_state");
    expect_failure(keep_pair(test, "new_state", "shape"), RABBET_TENSOR_MISMATCH, "cannot feed");
    expect_ok(set_input(test, "state", ROW(0, 0)));
    expect_failure(keep_pair(test, "new_state", "state"), RABBET_INVALID_ARGUMENT, "bound already");
    expect_ok(set_input(test, "state", NULL));
    expect_ok(keep_pair(test, "new_state", "state"));
    expect_failure(keep_pair(test, "y", "x"), RABBET_INVALID_ARGUMENT, "keeps state already");
    expect_failure(set_output(test, "new_state", ROW(0, 0)), RABBET_INVALID_ARGUMENT, "is state");
    expect_failure(rabbet_session_rewind(test->session, 0, &test->error), RABBET_UNSUPPORTED, "decoder");
}

TEST(test_failed_run_leaves_the_state_intact) {
    static const char *const paths[] = {"suite/accumulate_failing", "suite/accumulate_static_failing"};
    int64_t shape[] = {1, 2};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        open_with_state(test, paths[i]);
        expect_ok(set_input(test, "shape", TENSOR(RABBET_INT64, shape, 2)));
        expect_total(test, 1);
        shape[0] = 7;
        expect_failure(run_on(test, ROW(1, 2)), RABBET_RUN_FAILED, "");
        shape[0] = 1;
        expect_total(test, 2);
    }
}

TEST(test_saved_state_is_restored_on_any_backend) {
    skip_on_rknn(test, "no other backend takes the same file");
    open_with_state(test, accumulators[0]);
    expect_total(test, 1);
    rabbet_tensor *saved;
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    expect_total(test, 2);
    expect_ok(restore(test, saved->data, saved->byte_size));
    expect_total(test, 2);

    test->options.backend = backend_is(test, "openvino") ? "onnxruntime" : "openvino";
    open_with_state(test, accumulators[0]);
    expect_ok(restore(test, saved->data, saved->byte_size));
    expect_total(test, 2);
    open_with_state(test, accumulators[1]);
    expect_failure(restore(test, saved->data, saved->byte_size), RABBET_TENSOR_MISMATCH, "another model");
    rabbet_tensor_release(saved);
}

TEST(test_damaged_saved_state_is_refused_and_changes_nothing) {
    open_with_state(test, accumulators[0]);
    expect_total(test, 1);
    rabbet_tensor *saved;
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    expect_total(test, 2);
    uint8_t *bytes = saved->data;
    for (size_t i = 0; i < saved->byte_size; i++) {
        expect_failure(restore(test, bytes, i), RABBET_CORRUPT_DATA, "cut short");
        bytes[i] ^= 4;
        bool in_version = i >= 8 && i < 12;
        expect_failure(restore(test, bytes, saved->byte_size), in_version ? RABBET_UNSUPPORTED : RABBET_CORRUPT_DATA,
                       "");
        bytes[i] ^= 4;
    }
    expect_total(test, 3);
    rabbet_tensor_release(saved);
}

TEST(test_state_that_is_a_view_of_an_input_is_kept_apart) {
    open_with_state(test, "suite/delay");
    for (int step = 0; step < 5; step++) {
        expect_ok(run_on(test, ROW((float)step + 1, 0)));
        expect_tensor(output(test, "y"), ROW((float)step, 0));
    }
}
