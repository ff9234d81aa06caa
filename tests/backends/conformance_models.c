/* Every backend opens the same kinds of model, from every kind of source. */
#include "support/files.h"
#include "support/tensors.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

TEST(test_ports_keep_the_models_order_shapes_and_symbols) {
    expect_ok(open_path(test, "suite/pair"));
    assert_int_equal(rabbet_model_input_count(test->model), 2);
    assert_int_equal(rabbet_model_output_count(test->model), 2);
    const rabbet_port *first = rabbet_model_input(test->model, 0);
    assert_string_equal(first->name, "y");
    expect(first->dtype == RABBET_FLOAT32 && first->rank == 2);
    expect(first->shape[0] == RABBET_DYNAMIC && first->shape[1] == 3 && !first->symbols[1]);

    assert_string_equal(rabbet_model_input(test->model, 1)->name, "x");
    assert_string_equal(rabbet_model_output(test->model, 0)->name, "sum");
    if (!backend_is(test, "litert")) {
        assert_string_equal(first->symbols[0], "batch");
        assert_string_equal(rabbet_model_output(test->model, 1)->symbols[0], "batch");
    }
    expect(!rabbet_model_input(test->model, 2) && !rabbet_model_output(test->model, 2));
}

TEST(test_f32_is_reported_and_used) {
    expect_ok(open_path(test, "suite/power"));
    const rabbet_model_info *info = model_info(test);
    assert_string_equal(info->backend, test->options.backend);
    assert_string_equal(info->format, backend_is(test, "litert") ? "tflite" : "onnx");
    assert_string_equal(info->device, "cpu");
    assert_string_equal(info->precision, "f32");
    /* A 16-bit float would round this to 1. */
    const float nearly_one = 1 + 0x1p-12F;
    float x[4] = {nearly_one, 0, 0, nearly_one};
    expect_ok(run_on(test, FLOATS(x, 2, 2)));
    expect(fabsf(*(float *)output(test, "y")->data - powf(nearly_one, 101)) < 1e-4F);
}

TEST(test_cold_and_warm_opens_give_the_same_bits) {
    float x[3 * 256];
    float cold[COUNT_OF(x)];
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = (float)(random_next(test) % 2000) / 1000 - 1;
    assert_string_equal(cache_outcome(test, "suite/dense"), "miss");
    expect_ok(set_output(test, "y", FLOATS(cold, 3, 256)));
    expect_ok(run_on(test, FLOATS(x, 3, 256)));
    expect_that(!logged(test, "warning") && !logged(test, "error"), "%s", test->log);
    release_context(test);
    assert_string_equal(cache_outcome(test, "suite/dense"), "hit");
    expect_ok(run_on(test, FLOATS(x, 3, 256)));
    expect_tensor(output(test, "y"), FLOATS(cold, 3, 256));
}

TEST(test_descriptor_is_opened_without_moving_its_offset) {
    copy_file("suite/increment", "nameless");
    rabbet_source source = {
        .struct_size = sizeof source, .kind = RABBET_SOURCE_DESCRIPTOR, .descriptor = open("nameless", O_RDWR)};
    expect(unlink("nameless") == 0 && lseek(source.descriptor, 5, SEEK_SET) == 5);
    expect_ok(open_source(test, &source));
    assert_int_equal(lseek(source.descriptor, 0, SEEK_CUR), 5);
    expect(close(source.descriptor) == 0);
    expect_increments();
}

TEST(test_bytes_are_not_needed_after_the_open_and_share_the_files_entry) {
    rabbet_source source = read_file("suite/increment");
    expect_ok(open_source(test, &source));
    memset((void *)source.bytes, 0xff, source.byte_size);
    expect_increments();
    assert_string_equal(cache_outcome(test, "suite/increment"), "hit");
}

TEST(test_model_runs_when_compiled_in_process_without_a_cache) {
    test->context_options.no_cache = true;
    test->options.sandbox = RABBET_SANDBOX_OFF;
    assert_string_equal(cache_outcome(test, "suite/increment"), "off");
    expect_increments();
}

TEST(test_vendors_own_format_runs_and_the_others_is_refused) {
    skip_unless_onnx(test, "the suite is in the vendor's own format");
    bool is_ort = backend_is(test, "onnxruntime");
    const char *own = is_ort ? "models/increment.ort" : "models/increment.xml";
    expect_ok(open_path(test, own));
    assert_string_equal(model_info(test)->format, is_ort ? "ort" : "openvino-ir");
    expect_increments();
    remove_tree("cache");
    rabbet_source source = read_file(own);
    source.path = own;
    expect_ok(open_source(test, &source));
    expect_increments();
    expect_failure(open_path(test, is_ort ? "models/increment.xml" : "models/increment.ort"), RABBET_UNSUPPORTED,
                   "format");
}

TEST(test_refusal_quotes_the_vendor) {
    expect_failure(open_path(test, "suite/unknown_operator"), RABBET_COMPILE_FAILED, "NoSuchOperator");
}

TEST(test_subgraphs_see_the_outer_scope) {
    expect_ok(open_path(test, "suite/branch"));
    expect_ok(set_input(test, "flag", SCALAR(RABBET_BOOL, uint8_t, 1)));
    expect_increments();
    expect_ok(set_input(test, "flag", SCALAR(RABBET_BOOL, uint8_t, 0)));
    expect_ok(run_on(test, VECTOR(5, 6)));
    expect_tensor(output(test, "y"), VECTOR(4, 5));
}

TEST(test_fixed_shape_spreads_by_symbol_and_is_enforced) {
    skip_unless_onnx(test, "TFLite has no symbols");
    test->options.shapes = &(rabbet_fixed_shape){"x", 2, (int64_t[]){2, 3}};
    test->options.shape_count = 1;
    expect_ok(open_path(test, "suite/pair"));
    assert_int_equal(rabbet_model_input(test->model, 0)->shape[0], 2);
    float values[] = {1, 2, 3, 4, 5, 6};
    float doubled[] = {2, 4, 6, 8, 10, 12};
    expect_failure(set_input(test, "y", FLOATS(values, 1, 3)), RABBET_TENSOR_MISMATCH, "float32 [2, 3]");
    expect_ok(set_input(test, "y", FLOATS(values, 2, 3)));
    expect_ok(run_on(test, FLOATS(values, 2, 3)));
    expect_tensor(output(test, "sum"), FLOATS(doubled, 2, 3));
}

static void expect_external_weights(fixture *test) {
    float zeros[512] = {0};
    float weights[512];
    for (size_t i = 0; i < COUNT_OF(weights); i++)
        weights[i] = (float)i;
    expect_ok(run_on(test, FLOATS(zeros, 512)));
    expect_tensor(output(test, "y"), FLOATS(weights, 512));
}

TEST(test_entry_holds_its_own_copy_of_external_data) {
    skip_unless_onnx(test, "the model has external data");
    static const char *const paths[][2] = {{"first/model.onnx", "first/weights.bin"},
                                           {"second/model.onnx", "second/weights.bin"}};
    expect(mkdir("first", 0700) == 0 && mkdir("second", 0700) == 0);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        copy_file("models/external/model.onnx", paths[i][0]);
        copy_file("models/external/weights.bin", paths[i][1]);
        assert_string_equal(cache_outcome(test, paths[i][0]), i ? "hit" : "miss");
        write_file(paths[i][1], "", 0);
        expect_external_weights(test);
    }
}

TEST(test_external_data_is_found_through_a_hubs_links) {
    skip_unless_onnx(test, "the model has external data");
    expect(mkdir("blobs", 0700) == 0 && mkdir("snapshots", 0700) == 0 && mkdir("snapshots/main", 0700) == 0);
    copy_file("models/external/model.onnx", "blobs/0a1b");
    copy_file("models/external/weights.bin", "blobs/2c3d");
    expect(symlink("../../blobs/0a1b", "snapshots/main/model.onnx") == 0);
    expect(symlink("../../blobs/2c3d", "snapshots/main/weights.bin") == 0);
    expect_ok(open_path(test, "snapshots/main/model.onnx"));
    expect_external_weights(test);
}

TEST(test_bytes_find_external_data_beside_their_path_where_the_vendor_can) {
    skip_unless_onnx(test, "the model has external data");
    rabbet_source source = read_file("models/external/model.onnx");
    expect_failure(open_source(test, &source), RABBET_NOT_FOUND, "weights.bin");
    source.path = "models/external/never_opened.onnx";
    expect_ok(open_source(test, &source));
    expect_external_weights(test);
}

TEST(test_model_over_two_gigabytes_runs) {
    skip_unless_onnx(test, "the model has external data");
    if (!is_full_run())
        skip_because("it writes over 2 GB, so it needs RABBET_TEST_FULL=1");
    const int64_t table_elements = 300000000;
    copy_file("models/large.onnx", "large.onnx");
    int weights = open("large.bin", O_WRONLY | O_CREAT, 0600);
    for (int table = 1; table <= 2; table++)
        expect(pwrite(weights, &(float){(float)table}, 4, 4 * (table * table_elements - 1)) == 4);
    close(weights);
    int64_t last[] = {table_elements - 1};
    for (int warm = 0; warm <= 1; warm++) {
        assert_string_equal(cache_outcome(test, "large.onnx"), warm ? "hit" : "miss");
        expect_ok(run_on(test, TENSOR(RABBET_INT64, last, 1)));
        expect_tensor(output(test, "y"), VECTOR(3));
    }
}
