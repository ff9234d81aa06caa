/* Contexts: their options, their backends and the ids of their models. */
#include "support/files.h"
#include "support/tensors.h"

static rabbet_status create(fixture *test, const void *options) {
    release_context(test);
    return rabbet_context_create(options, &test->context, &test->error);
}

static rabbet_status probe(fixture *test, const char *name, const rabbet_backend_info **out_info) {
    return rabbet_context_probe_backend(context_of(test), name, out_info, &test->error);
}

TEST(test_id_is_live_while_anything_holds_the_model_and_is_never_reused) {
    expect_ok(open_path(test, "models/increment.onnx"));
    uint64_t id = model_info(test)->id;
    expect(id != 0 && !rabbet_context_model_is_live(test->context, 0));
    rabbet_model_release(test->model);
    test->model = NULL;
    expect(rabbet_context_model_is_live(test->context, id));
    release_model(test);
    expect(!rabbet_context_model_is_live(test->context, id));
    release_context(test);
    expect_ok(open_path(test, "models/increment.onnx"));
    expect(model_info(test)->id != id && !rabbet_context_model_is_live(test->context, id));
}

TEST(test_releasing_one_model_leaves_the_others_live) {
    static const size_t order[] = {1, 2, 0};
    rabbet_model *models[COUNT_OF(order)];
    for (size_t i = 0; i < COUNT_OF(order); i++)
        expect_ok(
            rabbet_model_open(context_of(test), "models/increment.onnx", &test->options, &models[i], &test->error));
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        uint64_t id = rabbet_model_get_info(models[order[i]])->id;
        expect(rabbet_context_model_is_live(test->context, id));
        rabbet_model_release(models[order[i]]);
        expect(!rabbet_context_model_is_live(test->context, id));
    }
}

TEST(test_fields_past_an_older_struct_are_not_read) {
    test->options.struct_size = offsetof(rabbet_open_options, device);
    test->options.device = "absent";
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(model_info(test)->device, "cpu");
    const uint32_t wrong[] = {0, sizeof(void *), offsetof(rabbet_open_options, device) + sizeof(void *) / 2};
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        test->options.struct_size = wrong[i];
        expect_failure(open_path(test, "models/increment.onnx"), RABBET_INVALID_ARGUMENT,
                       "sizeof(rabbet_open_options)");
    }
}

TEST(test_bytes_without_their_kind_do_not_open_the_path) {
    rabbet_source source = {
        .struct_size = sizeof source, .path = "models/increment.onnx", .bytes = "x", .byte_size = 1};
    rabbet_model *model;
    expect_failure(rabbet_model_open_source(context_of(test), &source, NULL, &model, &test->error),
                   RABBET_INVALID_ARGUMENT, "sets `bytes`");
}

TEST(test_newer_struct_is_taken_while_its_new_fields_are_zero) {
    struct {
        rabbet_context_options known;
        uint64_t added;
    } newer = {test->context_options, 0};
    newer.known.struct_size = sizeof newer;
    expect_ok(create(test, &newer));
    newer.added = 1;
    expect_failure(create(test, &newer), RABBET_UNSUPPORTED, "rabbet_context_options");
}

TEST(test_bad_open_options_are_named) {
    const rabbet_open_options good = test->options;
    const struct {
        rabbet_open_options options;
        rabbet_status status;
        const char *phrase;
    } cases[] = {
        {{.threads = 3}, RABBET_INVALID_ARGUMENT, "budget is 2"},
        {{.backend = "absent"}, RABBET_NOT_FOUND, "onnxruntime, litert, openvino, coreml, rknn, double"},
        {{.backend = good.backend, .device = "gpu"}, RABBET_UNSUPPORTED, "cpu, npu"},
        {{.precision = "f8"}, RABBET_INVALID_ARGUMENT, "f8"},
        {{.sandbox = (rabbet_sandbox)7}, RABBET_INVALID_ARGUMENT, "sandbox"},
        {{.vendor_option_count = 1}, RABBET_INVALID_ARGUMENT, "NULL"},
        {{.shape_count = 1}, RABBET_INVALID_ARGUMENT, "NULL"},
        {{.prewarm_input_count = 1}, RABBET_INVALID_ARGUMENT, "NULL"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test->options = cases[i].options;
        test->options.struct_size = good.struct_size;
        expect_failure(open_path(test, "models/increment.onnx"), cases[i].status, cases[i].phrase);
    }
}

TEST(test_null_is_refused_without_an_error_struct) {
    rabbet_tensor *taken;
    const rabbet_status statuses[] = {
        rabbet_context_create(NULL, NULL, NULL),
        rabbet_context_probe_backend(NULL, "double", NULL, NULL),
        rabbet_model_open(NULL, "models/increment.onnx", NULL, &test->model, NULL),
        rabbet_model_open(context_of(test), NULL, NULL, &test->model, NULL),
        rabbet_job_start(context_of(test), NULL, NULL, &test->job, NULL),
        rabbet_job_wait(NULL, &test->model, NULL),
        rabbet_session_create(NULL, &test->session, NULL),
        rabbet_session_set_input(NULL, "x", NULL, NULL),
        rabbet_session_set_output(NULL, "y", NULL, NULL),
        rabbet_session_run(NULL, NULL),
        rabbet_session_take_output(NULL, "y", &taken, NULL),
        rabbet_session_trim(NULL, NULL),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        expect_that(statuses[i] == RABBET_INVALID_ARGUMENT, "call %zu gave %s", i, rabbet_status_name(statuses[i]));
}

TEST(test_each_backend_is_listed_and_describes_itself) {
    static const char *const names[] = {"onnxruntime", "litert", "openvino", "coreml", "rknn", "double"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const rabbet_backend_info *info;
        assert_string_equal(rabbet_context_backend_name(context_of(test), i), names[i]);
        /* These two are probed through their stand-ins, in tests of their own. */
        if (strcmp(names[i], "coreml") == 0 || strcmp(names[i], "rknn") == 0)
            continue;
        expect_ok(probe(test, names[i], &info));
        expect(info->version[0] && info->device_count > 0);
        assert_string_equal(info->devices[0], "cpu");
        expect(strcmp(names[i], "double") == 0 ? !info->path[0] : strstr(info->path, names[i]) != NULL);
    }
    expect(!rabbet_context_backend_name(test->context, COUNT_OF(names)));
    expect_failure(probe(test, "absent", NULL), RABBET_NOT_FOUND, "absent");
    assert_int_equal(count_paths("cache"), 0);
}

TEST(test_missing_runtime_is_named_and_a_named_backend_does_not_fall_back) {
    hide_vendors(test);
    expect_failure(probe(test, "openvino", NULL), RABBET_BACKEND_UNAVAILABLE, "absent.so");
    test->options.backend = "onnxruntime";
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_BACKEND_UNAVAILABLE, "absent.so");
}

TEST(test_library_that_is_not_the_vendors_is_unavailable) {
    static const rabbet_option wrong[] = {{"onnxruntime", TEST_DOUBLE}, {"openvino", TEST_DOUBLE}};
    test->context_options.runtimes = wrong;
    test->context_options.runtime_count = COUNT_OF(wrong);
    expect_failure(probe(test, "onnxruntime", NULL), RABBET_BACKEND_UNAVAILABLE, "not ONNX Runtime");
    expect_failure(probe(test, "openvino", NULL), RABBET_BACKEND_UNAVAILABLE, "not the C library of OpenVINO");
}

TEST(test_outside_backend_must_exist_and_have_a_name_of_its_own) {
    test->context_options.backend_paths = (const char *[]){"absent.so"};
    expect_failure(create(test, &test->context_options), RABBET_BACKEND_UNAVAILABLE, "absent.so");
    test->context_options.backend_paths = (const char *[]){TEST_DOUBLE, TEST_DOUBLE};
    test->context_options.backend_path_count = 2;
    expect_failure(create(test, &test->context_options), RABBET_INVALID_ARGUMENT, "already a backend");
}

TEST(test_backend_without_optional_slots_still_binds_gives_and_trims) {
    float y[3];
    rabbet_tensor *taken;
    expect_ok(open_path(test, "models/increment.onnx"));
    expect_increments();
    expect_ok(rabbet_session_take_output(test->session, "y", &taken, &test->error));
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_ok(set_output(test, "y", FLOATS(y, 3)));
    expect_ok(run_on(test, VECTOR(4, 5, 6)));
    expect_tensor(FLOATS(y, 3), VECTOR(5, 6, 7));
    expect_tensor(taken, VECTOR(2, 3, 4));
    rabbet_tensor_release(taken);
}
