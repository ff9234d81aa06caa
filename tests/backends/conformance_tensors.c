/* Every backend carries the same types and shapes, and refuses the same mistakes. */
#include "support/files.h"
#include "support/tensors.h"

static bool vendor_lacks(const fixture *test, rabbet_dtype dtype) {
    if (backend_is(test, "litert"))
        return dtype == RABBET_COMPLEX128;
    switch (dtype) {
    case RABBET_COMPLEX64:
    case RABBET_COMPLEX128:
    case RABBET_FLOAT6_E2M3:
    case RABBET_FLOAT6_E3M2:
        return true;
    case RABBET_FLOAT8_E4M3FNUZ:
    case RABBET_FLOAT8_E5M2FNUZ:
    case RABBET_INT2:
    case RABBET_UINT2:
        return backend_is(test, "openvino");
    case RABBET_FLOAT4_E2M1:
        return backend_is(test, "onnxruntime");
    default:
        return false;
    }
}

static rabbet_status pass_through(fixture *test, rabbet_dtype dtype, bool *out_intact) {
    char path[64];
    snprintf(path, sizeof path, "models/types/%d.bin", dtype);
    rabbet_source elements = read_file(path);
    snprintf(path, sizeof path, "suite/types/%d", dtype);
    rabbet_status status = open_path(test, path);
    if (status == RABBET_OK)
        status = run_on(test, VIEW(dtype, (void *)elements.bytes, elements.byte_size, 8));
    const rabbet_tensor *y = status == RABBET_OK ? output(test, "y") : NULL;
    *out_intact = y && y->dtype == dtype && y->byte_size == elements.byte_size &&
                  memcmp(y->data, elements.bytes, y->byte_size) == 0;
    return status;
}

TEST(test_each_type_passes_through_intact_or_is_refused) {
    skip_on_rknn(test, "an NPU has few types, and tests/rknn tries those");
    size_t surprises = 0;
    for (rabbet_dtype dtype = RABBET_FLOAT32; dtype <= RABBET_FLOAT6_E3M2; dtype++) {
        char path[64];
        snprintf(path, sizeof path, "suite/types/%d", dtype);
        /* TFLite has no name for some. */
        if (!rabbet_dtype_bits(dtype) || (backend_is(test, "litert") && !count_paths(path)))
            continue;
        bool intact;
        rabbet_status status = pass_through(test, dtype, &intact);
        if (vendor_lacks(test, dtype) ? status == RABBET_UNSUPPORTED || status == RABBET_COMPILE_FAILED : intact)
            continue;
        print_error("%s: %s: %s\n", rabbet_dtype_name(dtype), rabbet_status_name(status),
                    status != RABBET_OK ? test->error.message
                    : intact            ? "intact"
                                        : "altered");
        surprises++;
    }
    assert_int_equal(surprises, 0);
}

/* ONNX Runtime has no kernel for it. OpenVINO copies a byte for each element, past the end of both tensors. */
TEST(test_packed_input_that_goes_straight_to_an_output_is_refused) {
    skip_unless_onnx(test, "the fault is in the ONNX runtimes");
    rabbet_status status = open_path(test, "models/packed_identity.onnx");
    expect(status == RABBET_UNSUPPORTED || status == RABBET_COMPILE_FAILED);
}

TEST(test_strings_are_refused) {
    expect_failure(open_path(test, "suite/types/8"), RABBET_UNSUPPORTED, "'x'");
}

TEST(test_scalars_have_rank_zero) {
    expect_ok(open_path(test, "suite/scalar"));
    assert_int_equal(rabbet_model_input(test->model, 0)->rank, 0);
    expect_ok(run_on(test, SCALAR(RABBET_FLOAT32, float, 4)));
    expect_tensor(output(test, "y"), SCALAR(RABBET_FLOAT32, float, 5));
    rabbet_tensor *bound = SCALAR(RABBET_FLOAT32, float, 0);
    expect_ok(set_output(test, "y", bound));
    expect_ok(run(test));
    expect_tensor(bound, SCALAR(RABBET_FLOAT32, float, 5));
}

TEST(test_scalar_input_takes_one_element_of_any_rank) {
    expect_ok(open_path(test, "suite/scalar"));
    /* ONNX Runtime's own results follow the rank that it is given. */
    bool keeps_rank = backend_is(test, "onnxruntime");
    expect_ok(run_on(test, VECTOR(4)));
    expect_tensor(output(test, "y"), keeps_rank ? VECTOR(5) : SCALAR(RABBET_FLOAT32, float, 5));
    expect_ok(run_on(test, FLOATS((float[]){6}, 1, 1)));
    expect_tensor(output(test, "y"), keeps_rank ? FLOATS((float[]){7}, 1, 1) : SCALAR(RABBET_FLOAT32, float, 7));
    expect_failure(run_on(test, VECTOR(4, 5)), RABBET_TENSOR_MISMATCH, "expects float32 []");
}

TEST(test_empty_tensors_need_no_memory) {
    skip_on_rknn(test, "no listed shape is empty");
    const rabbet_tensor *empty = VIEW(RABBET_FLOAT32, NULL, 0, 0);
    expect_ok(open_path(test, "suite/increment"));
    if (backend_is(test, "litert")) {
        expect_failure(run_on(test, empty), RABBET_UNSUPPORTED, "no empty input");
        expect_increments();
        return;
    }
    expect_ok(run_on(test, empty));
    expect_tensor(output(test, "y"), empty);
    expect_increments();
    expect_ok(set_output(test, "y", empty));
    expect_ok(run_on(test, empty));
    expect_tensor(output(test, "y"), empty);
}

TEST(test_dynamic_shapes_grow_and_shrink) {
    static const int64_t sizes[] = {1, 300, 2, 300, 17};
    float x[300];
    float y[300];
    expect_ok(open_path(test, "suite/increment"));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t j = 0; j < COUNT_OF(x); j++) {
            x[j] = (float)(i + j);
            y[j] = x[j] + 1;
        }
        expect_ok(run_on(test, FLOATS(x, sizes[i])));
        expect_tensor(output(test, "y"), VIEW(RABBET_FLOAT32, y, (size_t)sizes[i] * sizeof *y, sizes[i]));
    }
}

TEST(test_output_may_be_sized_by_the_data) {
    int64_t places[] = {1, 3};
    expect_ok(open_path(test, "suite/nonzero"));
    expect_ok(run_on(test, VECTOR(0, 5, 0, 7)));
    expect_tensor(output(test, "y"), TENSOR(RABBET_INT64, places, 1, 2));
    expect_ok(run_on(test, VECTOR(0, 0, 0, 0)));
    expect_tensor(output(test, "y"), VIEW(RABBET_INT64, NULL, 0, 1, 0));
}

TEST(test_input_of_unknown_rank_runs_once_its_shape_is_fixed) {
    test->options.shapes = &(rabbet_fixed_shape){"x", 1, (int64_t[]){3}};
    test->options.shape_count = 1;
    expect_ok(open_path(test, "suite/unranked"));
    expect_increments();
}

TEST(test_input_that_the_graph_ignores_can_be_bound) {
    expect_ok(open_path(test, "suite/unused"));
    expect_ok(set_input(test, "unused", VECTOR(9)));
    expect_increments();
}

TEST(test_wrong_tensor_is_told_what_the_model_expects_and_changes_nothing) {
    float x[] = {1, 2, 3, 4};
    expect_ok(open_path(test, "suite/static"));
    expect_failure(run(test), RABBET_TENSOR_MISMATCH, "input 'x' is not set");
    expect_ok(set_input(test, "x", FLOATS(x, 4)));
    expect_failure(set_input(test, "z", FLOATS(x, 4)), RABBET_NOT_FOUND, "'x' float32 [4]");
    expect_failure(set_output(test, "z", FLOATS(x, 4)), RABBET_NOT_FOUND, "'y' float32 [4]");
    expect_failure(set_input(test, "x", TENSOR(RABBET_INT32, x, 4)), RABBET_TENSOR_MISMATCH, "expects float32 [4]");
    expect_failure(set_input(test, "x", FLOATS(x, 3)), RABBET_TENSOR_MISMATCH, "expects float32 [4]");
    expect_failure(set_output(test, "y", FLOATS(x, 1, 4)), RABBET_TENSOR_MISMATCH, "expects float32 [4]");
    expect_failure(set_input(test, "x", VIEW(RABBET_FLOAT32, x, 15, 4)), RABBET_INVALID_ARGUMENT, "16 bytes");
    expect_ok(run(test));
    expect_tensor(output(test, "y"), VECTOR(2, 3, 4, 5));
    expect(!rabbet_session_output(test->session, "z"));
    expect_failure(run_on(test, NULL), RABBET_TENSOR_MISMATCH, "input 'x' is not set");
}

TEST(test_overlapping_output_is_refused_until_it_is_moved) {
    float memory[9] = {1, 2, 3};
    const size_t row = 3 * sizeof *memory;
    expect_ok(open_path(test, "suite/pair"));
    expect_ok(set_input(test, "y", VIEW(RABBET_FLOAT32, memory, row, 1, 3)));
    expect_ok(set_output(test, "sum", VIEW(RABBET_FLOAT32, memory + 2, row, 1, 3)));
    expect_failure(run_on(test, VIEW(RABBET_FLOAT32, memory, row, 1, 3)), RABBET_INVALID_ARGUMENT, "overlaps input");
    expect_failure(run(test), RABBET_INVALID_ARGUMENT, "overlaps input");
    expect_ok(set_output(test, "sum", VIEW(RABBET_FLOAT32, memory + 3, row, 1, 3)));
    expect_ok(set_output(test, "difference", VIEW(RABBET_FLOAT32, memory + 5, row, 1, 3)));
    expect_failure(run(test), RABBET_INVALID_ARGUMENT, "overlaps output");
    expect_ok(set_output(test, "difference", VIEW(RABBET_FLOAT32, memory + 6, row, 1, 3)));
    expect_ok(run(test));
    expect_tensor(FLOATS(memory, 9), VECTOR(1, 2, 3, 2, 4, 6, 0, 0, 0));
}

TEST(test_session_runs_again_after_a_failed_run) {
    float x[] = {1, 2, 3, 4, 5, 6};
    int64_t shape[2] = {2, 3};
    expect_ok(open_path(test, "suite/reshape"));
    expect_ok(set_input(test, "shape", TENSOR(RABBET_INT64, shape, 2)));
    expect_ok(run_on(test, FLOATS(x, 6)));
    shape[0] = 5;
    expect_failure(run(test), RABBET_RUN_FAILED, test->options.backend);
    expect(!rabbet_session_output(test->session, "y"));
    shape[0] = 3;
    shape[1] = 2;
    expect_ok(run(test));
    expect_tensor(output(test, "y"), FLOATS(x, 3, 2));
}

TEST(test_run_that_does_not_fit_a_bound_output_fails_without_overrunning_it) {
    float y[5] = {0};
    expect_ok(open_path(test, "suite/increment"));
    expect_ok(set_output(test, "y", FLOATS(y, 3)));
    expect(run_on(test, VECTOR(1, 2, 3, 4, 5)) != RABBET_OK);
    expect(run(test) != RABBET_OK);
    expect(y[3] == 0 && y[4] == 0);
    expect_increments();
    expect(run_on(test, VECTOR(1, 2)) != RABBET_OK);
    expect(!rabbet_session_output(test->session, "y"));
    expect_ok(run_on(test, VECTOR(6, 7, 8)));
    expect_tensor(FLOATS(y, 5), VECTOR(7, 8, 9, 0, 0));
}
