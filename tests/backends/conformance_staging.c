/* With every backend, float32 stands in for the narrower types that a model holds. */
#include "support/tensors.h"

static const rabbet_tensor owned_floats = {sizeof owned_floats, RABBET_FLOAT32, .rank = RABBET_UNKNOWN_RANK};

TEST(test_floats_stand_in_for_both_16_bit_types) {
    /* Both round to even at the first integer that they lack. */
    static const struct {
        const char *path;
        float inexact;
        const char *detail;
    } cases[] = {{"suite/half", 2049, "float16 to float32: y"}, {"suite/bfloat", 257, "bfloat16 to float32: y"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect_ok(open_path(test, cases[i].path));
        float x[] = {1.5F, cases[i].inexact};
        float y[2];
        expect_ok(set_output(test, "y", FLOATS(y, 2)));
        expect_ok(run_on(test, FLOATS(x, 2)));
        expect_tensor(FLOATS(y, 2), VECTOR(3, 2 * (cases[i].inexact - 1)));
        assert_int_equal(test->event_counts[RABBET_STAGE_CONVERT], 2);
        assert_string_equal(test->last_details[RABBET_STAGE_CONVERT], cases[i].detail);
        x[0] = -4;
        expect_ok(run(test));
        expect(y[0] == -8);
    }
}

TEST(test_outputs_keep_their_type_unless_floats_are_asked_for) {
    expect_ok(open_path(test, "suite/half"));
    expect_ok(run_on(test, VECTOR(0.5F)));
    expect_tensor(output(test, "y"), TENSOR(RABBET_FLOAT16, ((uint16_t[]){0x3c00}), 1));
    expect_ok(set_output(test, "y", &owned_floats));
    expect_ok(run_on(test, VECTOR(1, 2, 3)));
    expect_ok(run_on(test, output(test, "y")));
    rabbet_tensor *taken;
    expect_ok(rabbet_session_take_output(test->session, "y", &taken, &test->error));
    expect_ok(run_on(test, VECTOR(0, 0, 0)));
    expect_tensor(taken, VECTOR(4, 8, 12));
    rabbet_tensor_release(taken);
    expect_ok(set_output(test, "y", VECTOR(0, 0)));
    expect_failure(run_on(test, VECTOR(1, 2, 3)), RABBET_TENSOR_MISMATCH, "bound as float32 [2]");
}

TEST(test_floats_are_quantised_with_the_models_scales) {
    expect_ok(open_path(test, "suite/quantised"));
    const rabbet_port *x = rabbet_model_input(test->model, 0);
    expect(x->channel_count == 2 && x->channel_axis == 1 && x->scales[1] == 0.25F && x->zero_points[1] == 10);
    expect_ok(set_output(test, "y", &owned_floats));
    /* The second row saturates the input: at 127 * 0.5, and at (-128 - 10) * 0.25. */
    expect_ok(run_on(test, FLOATS(((float[]){3.1F, -2, 1000, -1000}), 2, 2)));
    const float *y = output(test, "y")->data;
    expect(y[0] == 6 && y[1] == -4 && (y[2] == 126 || y[2] == 128) && (y[3] == -68 || y[3] == -70));
}

TEST(test_floats_do_not_stand_in_for_integers_without_scales) {
    expect_ok(open_path(test, "suite/types/3"));
    float values[8] = {0};
    expect_failure(set_input(test, "x", FLOATS(values, 8)), RABBET_TENSOR_MISMATCH, "expects int8");
    expect_failure(set_output(test, "y", &owned_floats), RABBET_TENSOR_MISMATCH, "cannot be given as float32");
}
