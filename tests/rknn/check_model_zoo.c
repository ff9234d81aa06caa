/* What models from Rockchip's own scripts have: a mean and a deviation, batches, 5-D outputs and encryption. */
#include "base/checked.h"
#include "formats/format.h"
#include "rknn/rig.h"
#include "support/decoders.h"
#include "support/files.h"

#define NOTE(layout) \
    "{'x': {'layout_ori': '" layout "', 'mean': [100, 120.5, 8], 'std': [16, 32.0, 64], 'rgb2bgr': False}}"

enum {
    PIXELS = 20,
    VALUES = 3 * PIXELS
};

TEST(test_the_toolkits_mean_and_deviation_are_read) {
    static const rabbet_option files[] = {{"rknn-images/cnn_i8_ms.rknn", "rgb"},
                                          {"rknn-images/cnn_f16_ms.rknn", "rgb"},
                                          {"rknn-images/cnn_i8_bgr.rknn", "bgr"},
                                          {"rknn-images/cnn_batch.rknn", "rgb"}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        rabbet_source source = read_file(shared_folder(files[i].key));
        arena memory = {0};
        description model;
        expect_ok(
            format_describe(&rknn_format, (mapping){source.bytes, source.byte_size}, &memory, &model, &test->error));
        const rabbet_port *input = model.entries.items->inputs.ports[0];
        expect(input->mean_count == 3 && input->mean[0] == 123.675F && input->std[2] == 57.375F);
        assert_string_equal(input->channel_order, files[i].value);
        arena_free(&memory);
    }
}

NPU_TEST(test_pixels_are_normalised_as_the_file_says) {
    static const float mean[] = {100, 120.5F, 8}, std[] = {16, 32, 64};
    for (size_t i = 0; i < 4; i++) {
        bool is_last = i & 1;
        model_spec *spec = DOUBLING(.shape = "[1,3,4,5]");
        spec->body = is_last ? NOTE("nhwc") : NOTE("nchw");
        spec->tensors[0] = (tensor_spec){"x", "[1,3,4,5]", i & 2 ? "int8" : NULL, i & 2 ? 0.125 : 0, -14, is_last};
        uint8_t pixels[VALUES];
        float y[VALUES];
        for (size_t j = 0; j < VALUES; j++)
            pixels[j] = (uint8_t)(j * 37);
        expect_ok(open_spec(test, spec));
        expect_ok(set_output(test, "y", FLOATS(y, 1, 3, 4, 5)));
        expect_ok(run_on(test, TENSOR(RABBET_UINT8, pixels, 1, 4, 5, 3)));
        for (size_t j = 0; j < VALUES; j++) {
            float expected = ((float)pixels[j] - mean[j % 3]) / std[j % 3];
            assert_float_equal(y[is_last ? j : j % 3 * PIXELS + j / 3], 2 * expected, (i & 2 ? 0.13F : 0.01F));
        }
        expect_failure(run_on(test, TENSOR(RABBET_UINT8, pixels, 1, 5, 4, 3)), RABBET_TENSOR_MISMATCH,
                       "or uint8 pixels");
    }
}

NPU_TEST(test_pixels_that_cannot_be_normalised_point_to_the_way_that_works) {
    uint8_t pixels[VALUES] = {0};
    float raw[VALUES];
    for (size_t j = 0; j < VALUES; j++)
        raw[j] = (float)(4 * j);
    model_spec *spec = DOUBLING(.shape = "[1,3,4,5]", .type = "int8", .scale = 0.018658, .zero_point = -14);
    expect_ok(open_spec(test, spec));
    expect_failure(run_on(test, TENSOR(RABBET_UINT8, pixels, 1, 4, 5, 3)), RABBET_TENSOR_MISMATCH, "option 'frames'");
    spec->body = NOTE("nchw");
    expect_ok(open_spec(test, spec));
    expect_failure(run_on(test, FLOATS(raw, 1, 3, 4, 5)), RABBET_TENSOR_MISMATCH, "from -2.13 to 2.63");
    expect(strstr(test->error.message, "give the pixels as uint8"));
}

NPU_TEST(test_the_runtime_may_have_a_larger_batch_than_the_file) {
    model_spec *spec = DOUBLING(.shape = "[1,3,4,5]");
    spec->batches = 3;
    expect_ok(open_spec(test, spec));
    expect_doubles(3, 3, 4, 5);
}

NPU_TEST(test_other_ranks_go_by_their_logical_attributes) {
    expect_ok(open_spec(test, DOUBLING(.shape = "[1,3,5,4,6]", .type = "int8", .scale = 0.25)));
    expect_doubles(1, 3, 5, 4, 6);
}

NPU_TEST(test_an_encrypted_model_is_described_by_the_runtime) {
    model_spec *spec = DOUBLING(.shape = "[2,7]", .type = "int8", .scale = 0.25);
    spec->is_encrypted = true;
    for (int round = 0; round < 2; round++) {
        expect_ok(open_spec(test, spec));
        expect(rabbet_model_input_count(test->model) == 1 && rabbet_model_input(test->model, 0)->dtype == RABBET_INT8);
        expect_doubles(2, 7);
    }
    spec = DOUBLING(.shape = "[1,3,2,5]");
    spec->is_encrypted = true;
    expect_ok(open_spec(test, spec));
    expect(port_of_info(rabbet_model_input(test->model, 0))->hides_mean);
    set_vendor_option(test, "frames", "x");
    expect_ok(open_spec(test, spec));
    expect(!port_of_info(rabbet_model_input(test->model, 0))->hides_mean);
    expect_ok(run_on(test, TENSOR(RABBET_UINT8, (uint8_t[30]){0}, 1, 2, 5, 3)));
    expect_failure(open_path(test, shared_folder("rknn-images/crypt.rknn")), RABBET_CORRUPT_MODEL,
                   "an encrypted model");
}

NPU_TEST(test_an_old_runtime_is_given_all_its_cores_by_name) {
    npu->lacks_mask_for_all = true;
    set_vendor_option(test, "core", "all");
    for (npu->cores = 2; npu->cores <= 3; npu->cores++) {
        expect_ok(open_spec(test, DOUBLING(.shape = "[4]")));
        expect_doubles(4);
        assert_int_equal(npu->last_run_mask, (1 << npu->cores) - 1);
    }
}

NPU_TEST(test_custom_operators_are_named_when_a_run_fails) {
    static const char body[] = "\x0a\0\0\0cstSigmoid\0\0\x05\0\0\0cst_1";
    model_spec *spec = DOUBLING(.shape = "[4]");
    spec->program = NULL;
    spec->body = body;
    spec->body_size = sizeof body;
    expect_ok(open_spec(test, spec));
    expect_failure(try_doubling(test, 1, (int64_t[]){4}), RABBET_UNSUPPORTED, "custom operators (cstSigmoid)");
}
