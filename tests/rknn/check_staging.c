/* Tensors reach the NPU and come back intact, whatever their type, layout and shape. */
#include "backends/rknn/abi.h"
#include "rknn/rig.h"
#include "support/decoders.h"

NPU_TEST(test_each_type_and_layout_gives_exact_results) {
    static const char *const types[] = {NULL, "int8", "float32"};
    static const struct {
        const char *text;
        size_t rank;
        int64_t sizes[4];
    } shapes[] = {{"[2,3,5,19]", 4, {2, 3, 5, 19}},
                  {"[2,19,5,3]", 4, {2, 19, 5, 3}},
                  {"[1,4,4,4]", 4, {1, 4, 4, 4}},
                  {"[3,5,7]", 3, {3, 5, 7}}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        for (size_t j = 0; j < COUNT_OF(shapes); j++) {
            expect_ok(
                open_spec(test, DOUBLING(.shape = shapes[j].text, .type = types[i], .scale = 0.25, .zero_point = -9)));
            expect_doubles_shape(test, shapes[j].rank, shapes[j].sizes);
        }
    }
}

#define ORDER_NOTE(order) "{'attrs': {'x': {'idx': 0, 'layout': 'nchw', 'layout_ori': '" order "', 'is_output': False}}"

/* The shapes are listed as toolkit 2.5.0 lists them. Where all sizes are equal, a wrong order shows only in the values.
 */
NPU_TEST(test_images_from_tensorflow_keep_the_order_of_their_source) {
    static const struct {
        const char *note;
        bool channels_last;
        const char *x, *y;
        int64_t sizes[4];
    } cases[] = {
        {ORDER_NOTE("nhwc"), true, "[2,3,5,19]", "[2,5,19,3]", {2, 5, 19, 3}},
        {ORDER_NOTE("nhwc"), true, "[2,19,5,3]", "[2,5,3,19]", {2, 5, 3, 19}},
        {ORDER_NOTE("nhwc"), true, "[1,4,4,4]", "[1,4,4,4]", {1, 4, 4, 4}},
        {ORDER_NOTE("nchw"), false, "[1,4,4,4]", "[1,4,4,4]", {1, 4, 4, 4}},
        {"", true, "[1,4,4,4]", "[1,4,4,4]", {1, 4, 4, 4}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        model_spec *spec = DOUBLING(.shape = cases[i].x);
        spec->framework = "TFLite";
        spec->body = cases[i].note;
        spec->tensors[0].channels_last = cases[i].channels_last;
        spec->tensors[1].shape = cases[i].y;
        expect_ok(open_spec(test, spec));
        expect_doubles_shape(test, 4, cases[i].sizes);
    }
}

NPU_TEST(test_auto_finds_the_npu_through_the_worker_and_the_cache) {
    test->options.backend = NULL;
    test->options.sandbox = RABBET_SANDBOX_BEST;
    for (int warm = 0; warm < 2; warm++) {
        expect_ok(open_spec(test, DOUBLING(.shape = "[4]", .type = "int8", .scale = 0.25, .zero_point = 3)));
        assert_string_equal(model_info(test)->cache, warm ? "hit" : "miss");
        assert_string_equal(model_info(test)->device, "npu");
        expect(!strstr(model_info(test)->isolation, "device"));
        assert_string_equal(model_info(test)->precision, "int8");
        const rabbet_port *x = rabbet_model_input(test->model, 0);
        expect(x->channel_count == 1 && x->scales[0] == 0.25F && x->zero_points[0] == 3);
        expect_doubles(4);
    }
    test->options.device = "cpu";
    expect_failure(open_path(test, "model.rknn"), RABBET_INVALID_ARGUMENT, "compiled for npu");
}

NPU_TEST(test_memory_is_allocated_and_bound_once) {
    expect_ok(open_spec(test, DOUBLING(.shape = "[1,3,4,5]")));
    for (int i = 0; i < 3; i++)
        expect_doubles(1, 3, 4, 5);
    expect(npu->allocations == 2 && npu->binds == 2);
}

NPU_TEST(test_camera_frame_is_normalised_by_the_runtime) {
    uint8_t frame[2][5][3];
    float expected[3][2][5];
    for (size_t i = 0; i < sizeof frame; i++) {
        frame[i / 15][i / 3 % 5][i % 3] = (uint8_t)(i * 8);
        expected[i % 3][i / 15][i / 3 % 5] = ((float)i * 8 - 128) / 32;
    }
    model_spec *spec = DOUBLING(.shape = "[1,3,2,5]", .type = "int8", .scale = 0.25);
    set_vendor_option(test, "frames", "x");
    expect_ok(open_spec(test, spec));
    float y[30];
    expect_ok(set_output(test, "y", FLOATS(y, 1, 3, 2, 5)));
    expect_ok(run_on(test, TENSOR(RABBET_UINT8, frame, 1, 2, 5, 3)));
    expect_tensor(FLOATS(y, 30), FLOATS(expected, 30));

    expect_failure(open_spec(test, DOUBLING(.shape = "[1,9,2,5]")), RABBET_UNSUPPORTED, "cannot take camera frames");
    set_vendor_option(test, "frames", "x,z");
    expect_failure(open_spec(test, spec), RABBET_NOT_FOUND, "'z'");
    set_vendor_option(test, "frames", "x");
    set_vendor_option(test, "frame", "x");
    expect_failure(open_spec(test, spec), RABBET_INVALID_ARGUMENT, "no option 'frame'");
}

NPU_TEST(test_listed_shapes_are_switched_only_when_they_change) {
    expect_ok(open_spec(test, DOUBLING(.shape = "[[1,3,4,5],[1,3,9,17],[1,3,2,2]]")));
    const int64_t *shape = rabbet_model_output(test->model, 0)->shape;
    expect(shape[1] == 3 && shape[2] == RABBET_DYNAMIC && shape[3] == RABBET_DYNAMIC);
    npu->shape_changes = 0;
    expect_doubles(1, 3, 2, 2);
    expect_doubles(1, 3, 9, 17);
    expect_doubles(1, 3, 9, 17);
    expect_failure(try_doubling(test, 4, (int64_t[]){1, 3, 4, 2}), RABBET_TENSOR_MISMATCH,
                   "[1, 3, 4, 5]; float16 [1, 3, 9, 17]");
    expect_doubles(1, 3, 4, 5);
    expect(npu->shape_changes == 3 && npu->allocations == 2);
}

NPU_TEST(test_shape_can_be_fixed_to_a_listed_one) {
    int64_t shape[] = {2, 8};
    test->options.shapes = &(rabbet_fixed_shape){"x", 2, shape};
    test->options.shape_count = 1;
    expect_ok(open_spec(test, DOUBLING(.shape = "[[1,8],[2,8]]")));
    expect(rabbet_model_output(test->model, 0)->shape[0] == 2);
    expect_doubles(2, 8);
    shape[0] = 3;
    expect_failure(open_path(test, "model.rknn"), RABBET_TENSOR_MISMATCH,
                   "converted for float16 [1, 8]; float16 [2, 8]");
}

static void shorten_memory(void *attributes) {
    ((rk_attributes *)attributes)->padded_size = 0;
}

static void drop_blocks(void *attributes) {
    ((rk_attributes *)attributes)->shape[1] = 0;
}

static void drop_format(void *attributes) {
    ((rk_attributes *)attributes)->format = RK_NO_FORMAT;
}

static void drop_scale(void *attributes) {
    ((rk_attributes *)attributes)->scale = 0;
}

NPU_TEST(test_attributes_that_do_not_add_up_are_refused) {
    static void (*const tampers[])(void *) = {shorten_memory, drop_blocks, drop_format, drop_scale};
    for (size_t i = 0; i < COUNT_OF(tampers); i++) {
        npu->tamper = tampers[i];
        expect_failure(open_spec(test, DOUBLING(.shape = "[1,3,4,5]", .type = "int8")), RABBET_UNSUPPORTED,
                       "input 'x'");
    }
}

NPU_TEST(test_output_with_an_inputs_name_is_refused) {
    model_spec *spec = DOUBLING(.shape = "[2]");
    spec->tensors[1].name = "x";
    expect_failure(open_spec(test, spec), RABBET_UNSUPPORTED, "both an input and an output");
}

NPU_TEST(test_runtime_has_the_last_word_on_a_type) {
    model_spec *spec = DOUBLING(.shape = "[2]");
    spec->body = "\"x\": {\"dtype\": \"int64\"}";
    expect_ok(open_spec(test, spec));
    expect(rabbet_model_input(test->model, 0)->dtype == RABBET_FLOAT16 && logged(test, "lists 'x' as int64"));
}

static void use_fixed_point(void *attributes) {
    rk_attributes *native = attributes;
    native->quantization = RK_FIXED_POINT;
    native->fraction_bits = 2;
    native->scale = 0;
}

NPU_TEST(test_fixed_point_is_a_scale) {
    npu->tamper = use_fixed_point;
    expect_ok(open_spec(test, DOUBLING(.shape = "[9]", .type = "int8", .scale = 0.25)));
    expect_doubles(9);
}

static void open_accumulator(fixture *test, tensor_spec state, tensor_spec new_state) {
    tensor_spec x = {.name = "x", .shape = "[1,3,2,2]", .type = "float32"};
    tensor_spec y = {.name = "y", .shape = x.shape, .type = "float32"};
    state.name = "state";
    new_state.name = "new_state";
    state.shape = new_state.shape = x.shape;
    expect_ok(open_spec(
        test, &(model_spec){.input_count = 2, .program = "[1,1,0, 1,1,0]", .tensors = {x, state, y, new_state}}));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
}

static void expect_accumulated(fixture *test, float times) {
    float x[12];
    float total[12];
    for (size_t i = 0; i < COUNT_OF(x); i++) {
        x[i] = (float)i - 5;
        total[i] = times * x[i];
    }
    expect_ok(run_on(test, FLOATS(x, 1, 3, 2, 2)));
    expect_tensor(output(test, "y"), FLOATS(total, 1, 3, 2, 2));
}

NPU_TEST(test_state_goes_from_blocks_back_to_nhwc_in_its_own_type) {
    open_accumulator(test, (tensor_spec){0}, (tensor_spec){0});
    for (int times = 1; times <= 4; times++)
        expect_accumulated(test, (float)times);
    assert_int_equal(test->event_counts[RABBET_STAGE_CONVERT], 0);
}

NPU_TEST(test_quantised_state_is_rescaled_and_shown_in_the_outputs_scale) {
    open_accumulator(test, (tensor_spec){.type = "int8", .scale = 0.25, .zero_point = 7},
                     (tensor_spec){.type = "int8", .scale = 0.5, .zero_point = -3});
    expect_accumulated(test, 1);
    expect_accumulated(test, 2);
    expect(((const int8_t *)output(test, "new_state")->data)[0] == -10 * 2 - 3);
    rabbet_tensor *saved;
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    expect_accumulated(test, 3);
    expect_ok(rabbet_session_restore_state(test->session, saved->data, saved->byte_size, &test->error));
    rabbet_tensor_release(saved);
    expect_accumulated(test, 3);
    npu->calls_until_failure = 3;
    npu->failure = -2;
    expect_failure(run_on(test, FLOATS(((float[12]){0}), 1, 3, 2, 2)), RABBET_TIMED_OUT, "rknn_run");
    expect_accumulated(test, 4);
}

NPU_TEST(test_toolkits_gated_delta_step_gives_the_expected_values) {
    static const rabbet_tensor floats = {sizeof floats, RABBET_FLOAT32, .rank = RABBET_UNKNOWN_RANK};
    expect_ok(open_path(test, shared_folder("rknn/gdn_step_fp16.RK3588.rknn")));
    const char *folder = shared_folder("rknn");
    const rabbet_port *info;
    for (size_t i = 0; (info = rabbet_model_input(test->model, i)); i++)
        expect_ok(set_input(test, info->name, read_array("%s/gdn_step.input.%s.npy", folder, info->name)));
    expect_ok(set_output(test, "output", &floats));
    expect_ok(set_output(test, "new_state", &floats));
    expect_ok(run(test));
    expect_close(output(test, "output"), read_array("%s/gdn_step.expected.output.npy", folder), 0.002);
    expect_close(output(test, "new_state"), read_array("%s/gdn_step.expected.new_state.npy", folder), 0.002);
}
