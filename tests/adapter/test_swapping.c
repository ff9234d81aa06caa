/* Fitting adapters to one model, and setting them on its sessions. */

#include "support/arrays.h"
#include "support/decoders.h"
#include "support/files.h"

#include <math.h>
#include <stdio.h>

static const char *in_shared(const char *format, const char *name) {
    static char path[4200];
    int length = snprintf(path, sizeof path, "%s/", shared_folder("lora"));
    snprintf(path + length, sizeof path - (size_t)length, format, name);
    return path;
}

static rabbet_status fit_path(fixture *test, const char *path, rabbet_fitted_adapter **out_fitted) {
    rabbet_adapter *adapter;
    expect_ok(rabbet_adapter_open(path, NULL, &adapter, &test->error));
    rabbet_status status = rabbet_model_fit_adapter(test->model, adapter, out_fitted, &test->error);
    rabbet_adapter_release(adapter);
    return status;
}

static rabbet_status fit(fixture *test, const char *name, rabbet_fitted_adapter **out_fitted) {
    return fit_path(test, in_shared("peft/adapters/%s", name), out_fitted);
}

static rabbet_status set(fixture *test, rabbet_fitted_adapter *fitted, float scale) {
    return rabbet_session_set_adapter(test->session, fitted, scale, &test->error);
}

static void expect_result(fixture *test, const char *family, const char *expected) {
    for (size_t i = 0; i < rabbet_model_input_count(test->model); i++) {
        const char *name = rabbet_model_input(test->model, i)->name;
        expect_ok(set_input(test, name, read_array("%s.%s.npy", in_shared("peft/inputs/%s", family), name)));
    }
    expect_ok(run(test));
    expect_close(output(test, rabbet_model_output(test->model, 0)->name),
                 read_array("%s", in_shared("peft/expected/%s.npy", expected)), 1e-4);
}

static void open_base(fixture *test, const char *backend, const char *name, const char *slots) {
    test->options.backend = backend;
    test->options.adapter_slots = slots;
    expect_ok(open_path(test, in_shared("peft/base/%s.onnx", name)));
}

static void swap_on(fixture *test, const char *backend) {
    static const char *const names[] = {"bert_plain", "bert_all_linear", "bert_plain_r8", "bert_patterns"};
    rabbet_fitted_adapter *fitted[4];
    open_base(test, backend, "bert_ts", "all-linear");
    assert_int_equal(rabbet_model_input_count(test->model), 2);
    for (size_t i = 0; i < 4; i++)
        expect_ok(fit(test, names[i], &fitted[i]));
    expect_result(test, "bert", "bert.base");
    for (size_t i = 0; i < 8; i++) {
        expect_ok(set(test, fitted[i % 4], 0));
        expect_result(test, "bert", "bert.base");
        expect_ok(set(test, fitted[i % 4], 1));
        expect_result(test, "bert", names[i % 4]);
    }
    for (size_t i = 0; i < 4; i++)
        rabbet_fitted_adapter_release(fitted[i]);
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_result(test, "bert", names[3]);
    expect_ok(set(test, NULL, 1));
    expect_result(test, "bert", "bert.base");
    assert_int_equal(test->event_counts[RABBET_STAGE_COMPILE], 1);
}

TEST(test_adapters_of_any_rank_swap_and_come_off_with_no_compile) {
    swap_on(test, "onnxruntime");
    swap_on(test, "openvino");
}

TEST(test_sessions_hold_different_adapters_at_once) {
    open_base(test, "onnxruntime", "bert_dynamo", "query|value");
    rabbet_session *sessions[2] = {test->session};
    static const char *const names[] = {"bert_plain", "bert_plain_r8"};
    expect_ok(rabbet_session_create(test->model, &sessions[1], &test->error));
    for (size_t i = 0; i < 2; i++) {
        rabbet_fitted_adapter *fitted;
        expect_ok(fit(test, names[i], &fitted));
        expect_ok(rabbet_session_set_adapter(sessions[i], fitted, 1, &test->error));
        rabbet_fitted_adapter_release(fitted);
    }
    for (size_t i = 0; i < 4; i++) {
        test->session = sessions[i % 2];
        expect_result(test, "bert", names[i % 2]);
    }
    rabbet_session_release(sessions[0]);
}

TEST(test_heads_and_convolutions_go_on_and_off) {
    static const char *const cases[][5] = {{"bertcls_ts", "all-linear", "bertcls_head", "bertcls", "bertcls.base"},
                                           {"cnn_dynamo", "conv.|fc", "cnn_conv2d", "cnn", "cnn.base"}};
    for (size_t i = 0; i < 4; i++) {
        const char *const *names = cases[i / 2];
        rabbet_fitted_adapter *fitted;
        open_base(test, i % 2 ? "openvino" : "onnxruntime", names[0], names[1]);
        expect_ok(fit(test, names[2], &fitted));
        expect_ok(set(test, fitted, 1));
        rabbet_fitted_adapter_release(fitted);
        expect_result(test, names[3], names[2]);
        expect_ok(set(test, NULL, 1));
        expect_result(test, names[3], names[4]);
    }
}

TEST(test_what_does_not_fit_is_refused_and_changes_nothing) {
    rabbet_fitted_adapter *fitted;
    rabbet_fitted_adapter *refused;
    open_base(test, "onnxruntime", "bert_ts", NULL);
    expect_failure(fit(test, "bert_plain", &refused), RABBET_ADAPTER_MISMATCH, "no slots");
    open_base(test, "onnxruntime", "bert_ts", "query|value");
    expect_failure(fit(test, "bert_all_linear", &refused), RABBET_ADAPTER_MISMATCH, "no slot for it");
    expect_failure(fit(test, "bert_dora", &refused), RABBET_ADAPTER_MISMATCH, "DoRA");
    expect_failure(set_input(test, "rabbet.lora.3.a", VECTOR(1)), RABBET_NOT_FOUND, "no input");
    expect_ok(fit(test, "bert_plain", &fitted));
    expect_ok(set(test, fitted, 1));
    expect_failure(set(test, fitted, INFINITY), RABBET_INVALID_ARGUMENT, "finite");
    expect_result(test, "bert", "bert_plain");
    open_base(test, "onnxruntime", "bert_ts", "query|value");
    expect_failure(set(test, fitted, 1), RABBET_ADAPTER_MISMATCH, "another model");
    rabbet_fitted_adapter_release(fitted);
}

TEST(test_merged_adapter_is_not_applied_twice) {
    rabbet_adapter *adapter;
    rabbet_fitted_adapter *refused;
    expect_ok(rabbet_adapter_open(in_shared("peft/adapters/%s", "bert_plain"), NULL, &adapter, &test->error));
    test->options.adapters = &adapter;
    test->options.adapter_count = 1;
    test->options.merge_adapter = true;
    open_base(test, "openvino", "bert_ts", "all-linear");
    rabbet_adapter_release(adapter);
    expect(model_info(test)->adapter_merged);
    expect_failure(fit(test, "bert_plain", &refused), RABBET_ADAPTER_MISMATCH, "merged into this model already");
    expect_result(test, "bert", "bert_plain");
}

TEST(test_adapter_follows_the_session_from_prefill_to_decode) {
    rabbet_fitted_adapter *fitted;
    test->options.backend = "litert";
    test->options.entry = "prefill_4_lora_r4";
    expect_ok(open_path(test, in_shared("litert-torch/%s", "base.tflite")));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    expect_ok(fit_path(test, in_shared("litert-torch/%s", "adapter_r4.tflite"), &fitted));
    expect_ok(set(test, fitted, 1));
    rabbet_fitted_adapter_release(fitted);
    for (const char *const *step = (const char *const[]){"prefill_4", "decode", NULL}; *step; step++) {
        expect_ok(set_input(test, "tokens", read_array("%s", in_shared("litert-torch/%s.input.tokens.npy", *step))));
        expect_ok(
            set_input(test, "input_pos", read_array("%s", in_shared("litert-torch/%s.input.input_pos.npy", *step))));
        expect_ok(run(test));
        expect_close(output(test, "logits"),
                     read_array("%s", in_shared("litert-torch/%s.expected_adapter.logits.npy", *step)), 1e-5);
        expect_failure(rabbet_session_set_entry(test->session, "decode", &test->error), RABBET_ADAPTER_MISMATCH,
                       "no LoRA inputs");
        expect_ok(rabbet_session_set_entry(test->session, "decode_lora_r4", &test->error));
    }
}
