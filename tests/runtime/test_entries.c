/* A model with several entries, and the state that they share. */
#include "support/arrays.h"
#include "support/decoders.h"
#include "support/files.h"

#include <stdio.h>

static void open_entry(fixture *test, const char *path, const char *entry) {
    test->options.backend = "litert";
    test->options.entry = entry;
    expect_ok(open_path(test, path));
}

static rabbet_status turn_to(fixture *test, const char *entry) {
    return rabbet_session_set_entry(test->session, entry, &test->error);
}

/* Writes `x` into the cache at `position`, and expects the sum of the cache. */
static void expect_cached_sum(fixture *test, int32_t position, const rabbet_tensor *x, float sum) {
    expect_ok(set_input(test, "input_pos", TENSOR(RABBET_INT32, ((int32_t[]){position}), 1)));
    expect_ok(run_on(test, x));
    expect_tensor(output(test, "y"), VECTOR(sum));
}

TEST(test_entries_are_listed_with_their_ports) {
    open_entry(test, "models/tflite/prefill_decode", "decode");
    assert_string_equal(model_info(test)->entry, "decode");
    assert_int_equal(rabbet_model_input(test->model, 0)->shape[0], 1);
    const rabbet_entry *prefill = rabbet_model_entry(test->model, 0);
    assert_string_equal(prefill->name, "prefill");
    expect(prefill->input_count == 3 && prefill->inputs[0]->shape[0] == 3 && prefill->output_count == 2);
    expect(rabbet_model_entry(test->model, 2) && !rabbet_model_entry(test->model, 3));
    expect_failure(turn_to(test, "encode"), RABBET_NOT_FOUND, "prefill, decode, other");
}

TEST(test_model_without_entries_has_one_without_a_name) {
    expect_ok(open_path(test, "models/increment.onnx"));
    assert_string_equal(rabbet_model_entry(test->model, 0)->name, "");
    expect_ok(turn_to(test, ""));
    test->options.entry = "forward";
    expect_failure(open_path(test, "models/increment.onnx"), RABBET_NOT_FOUND, "no entry 'forward'");
}

TEST(test_prefill_and_decode_share_one_cache_in_place) {
    open_entry(test, "models/tflite/prefill_decode", "prefill");
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    expect_cached_sum(test, 0, VECTOR(1, 2, 3), 6);
    const void *cache = output(test, "kv_cache_k_0")->data;
    expect_ok(turn_to(test, "decode"));
    expect_failure(run(test), RABBET_TENSOR_MISMATCH, "'x' is not set");
    expect_cached_sum(test, 3, VECTOR(10), 16);
    expect_cached_sum(test, 4, VECTOR(20), 36);
    expect_ok(turn_to(test, "prefill"));
    expect_cached_sum(test, 5, VECTOR(4, 5, 6), 51);
    expect_tensor(output(test, "kv_cache_k_0"), VECTOR(1, 2, 3, 10, 20, 4, 5, 6));
    assert_ptr_equal(output(test, "kv_cache_k_0")->data, cache);
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_cached_sum(test, 0, VECTOR(1, 1, 1), 3);
}

TEST(test_state_saved_in_one_entry_is_restored_in_another) {
    open_entry(test, "models/tflite/prefill_decode", "prefill");
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    expect_cached_sum(test, 0, VECTOR(1, 2, 3), 6);
    rabbet_tensor *saved;
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    open_entry(test, "models/tflite/prefill_decode", "decode");
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    expect_ok(rabbet_session_restore_state(test->session, saved->data, saved->byte_size, &test->error));
    rabbet_tensor_release(saved);
    expect_cached_sum(test, 3, VECTOR(10), 16);
}

TEST(test_entry_that_would_lose_the_state_is_refused) {
    open_entry(test, "models/tflite/prefill_decode", "decode");
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    expect_cached_sum(test, 0, VECTOR(5), 5);
    expect_failure(turn_to(test, "other"), RABBET_NOT_FOUND, "cannot take the session's state");
    expect_cached_sum(test, 1, VECTOR(6), 11);
    open_entry(test, "models/tflite/prefill_decode", "decode");
    expect_ok(turn_to(test, "other"));
    expect_increments();
}

static void expect_step(fixture *test, const char *entry, float x, float y) {
    expect_ok(turn_to(test, entry));
    expect_ok(run_on(test, VECTOR(x)));
    expect_tensor(output(test, "y"), VECTOR(y));
}

TEST(test_entries_share_variables_and_sessions_do_not) {
    open_entry(test, "models/tflite/variable", "add");
    expect_step(test, "add", 2, 3);
    expect_step(test, "multiply", 5, 15);
    rabbet_session *first = test->session;
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_step(test, "add", 1, 2);
    rabbet_session_release(test->session);
    test->session = first;
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_step(test, "add", 1, 16);
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_step(test, "add", 1, 2);
}

TEST(test_lstm_remembers_until_a_reset) {
    char path[4200];
    snprintf(path, sizeof path, "%s/dtln_noise_suppression.tflite", shared_folder("tflite"));
    open_entry(test, path, NULL);
    snprintf(path, sizeof path, "%s/inputs/dtln_input_int8.raw", shared_folder("tflite"));
    rabbet_source frame = read_file(path);
    expect_ok(set_input(test, "input_7", VIEW(RABBET_INT8, (void *)frame.bytes, frame.byte_size, 1, 1, 257)));
    int8_t results[3][257];
    for (size_t i = 0; i < 3; i++) {
        if (i == 2)
            expect_ok(rabbet_session_reset(test->session, &test->error));
        expect_ok(set_output(test, "activation_20", TENSOR(RABBET_INT8, results[i], 1, 1, 257)));
        expect_ok(run(test));
    }
    assert_memory_not_equal(results[0], results[1], sizeof results[0]);
    assert_memory_equal(results[0], results[2], sizeof results[0]);
}

TEST(test_converted_decoder_goes_from_prefill_to_decode) {
    char path[4200];
    const char *folder = shared_folder("lora/litert-torch");
    snprintf(path, sizeof path, "%s/base.tflite", folder);
    open_entry(test, path, "prefill_4");
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    for (const char *const *step = (const char *const[]){"prefill_4", "decode", NULL}; *step; step++) {
        expect_ok(turn_to(test, *step));
        expect_ok(set_input(test, "tokens", read_array("%s/%s.input.tokens.npy", folder, *step)));
        expect_ok(set_input(test, "input_pos", read_array("%s/%s.input.input_pos.npy", folder, *step)));
        expect_ok(run(test));
        expect_close(output(test, "logits"), read_array("%s/%s.expected_base.logits.npy", folder, *step), 1e-5);
    }
}
