/* Decoders as their exporters write them, given only their tokens. */
#include "support/decoders.h"

#include "support/files.h"

#define DECODERS TEST_SOURCES "/decoders/"

/* Those whose state is only a key/value cache. OpenVINO refuses the merged decoder. */
static const struct {
    const char *folder;
    const char *file;
    const char *backend;
} exports[] = {
    {DECODERS "genai-llama", "model.onnx", "onnxruntime"},
    {DECODERS "genai-llama", "model.onnx", "openvino"},
    {DECODERS "optimum-llama", "model.onnx", "onnxruntime"},
    {DECODERS "optimum-llama", "model.onnx", "openvino"},
    {DECODERS "optimum-t5", "decoder_model_merged.onnx", "onnxruntime"},
};
enum {
    GENAI_LLAMA = 0,
    OPTIMUM_LLAMA = 2,
    OPTIMUM_T5 = 4
};

static void open_export(fixture *test, size_t index, uint64_t max_length) {
    test->options.backend = exports[index].backend;
    print_message("%s on %s\n", strrchr(exports[index].folder, '/') + 1, exports[index].backend);
    open_decoder(test, exports[index].folder, exports[index].file, max_length);
}

static void open_qwen(fixture *test) {
    test->options.backend = "onnxruntime";
    open_decoder(test, shared_folder("qwen3.5-tiny"), "model.onnx", 0);
}

static void reset(fixture *test) {
    expect_ok(rabbet_session_reset(test->session, &test->error));
}

static rabbet_status rewind_to(fixture *test, uint64_t position) {
    return rabbet_session_rewind(test->session, position, &test->error);
}

static void expect_any_split(fixture *test) {
    const int64_t steps[] = {token_count(), 1, 5};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        expect_decodes(test, 0, steps[i]);
        reset(test);
    }
}

static void expect_restores(fixture *test) {
    rabbet_tensor *saved;
    expect_ok(feed(test, 0, 4));
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    expect_decodes(test, 4, 1);
    for (int round = 0; round < 2; round++) {
        expect_ok(rabbet_session_restore_state(test->session, saved->data, saved->byte_size, &test->error));
        expect_decodes(test, 4, 1);
        reset(test);
    }
    rabbet_tensor_release(saved);
}

TEST(test_exports_match_their_logits_however_the_tokens_are_split) {
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        open_export(test, i, 0);
        expect_any_split(test);
        expect_restores(test);
    }
}

TEST(test_qwen_matches_its_logits_with_all_state_in_place) {
    test->context_options.log_level = RABBET_LOG_INFO;
    open_qwen(test);
    expect(logged(test, "'past.0.conv' in place") && logged(test, "'past.2.recurrent' in place"));
    expect(logged(test, "'past_key_values.3.key' in place"));
    expect_any_split(test);
    expect_restores(test);
}

TEST(test_caches_are_rewound) {
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        open_export(test, i, 0);
        expect_ok(feed(test, 0, 3));
        /* Tokens that do not belong here, which must leave no trace. */
        expect_ok(feed(test, 7, 1));
        expect_ok(feed(test, 9, 1));
        expect_failure(rewind_to(test, 6), RABBET_INVALID_ARGUMENT, "is at 5");
        expect_ok(rewind_to(test, 3));
        expect_ok(rabbet_session_trim(test->session, &test->error));
        expect_decodes(test, 3, 1);
        expect_ok(rewind_to(test, 0));
        expect_decodes(test, 0, 1);
    }
}

TEST(test_recurrent_state_cannot_be_rewound) {
    open_qwen(test);
    expect_ok(feed(test, 0, 3));
    expect_failure(rewind_to(test, 1), RABBET_UNSUPPORTED, "not a key/value cache");
    expect_decodes(test, 3, 20);
}

TEST(test_run_past_the_maximum_is_refused_with_the_state_intact) {
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        open_export(test, i, 8);
        expect_ok(feed(test, 0, 6));
        expect_failure(feed(test, 6, 3), RABBET_LIMIT_EXCEEDED, "maximum length of 8");
        expect_ok(feed(test, 6, 2));
        expect_logits(test, 0, 6, 2);
    }
}

TEST(test_callers_mask_and_positions_must_fit) {
    int64_t ones[] = {1, 1, 1, 1, 1};
    open_export(test, OPTIMUM_LLAMA, 0);
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ones, 1, 4)));
    expect_ok(feed(test, 0, 4));
    expect_failure(feed(test, 4, 1), RABBET_TENSOR_MISMATCH, "must be [1, 5]");
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ones, 1, 5)));
    expect_ok(set_input(test, "position_ids", TENSOR(RABBET_INT64, ones, 1, 4)));
    expect_failure(feed(test, 4, 1), RABBET_TENSOR_MISMATCH, "1 new tokens");
    expect_ok(set_input(test, "position_ids", NULL));
    expect_ok(feed(test, 4, 1));
    expect_logits(test, 0, 4, 1);
    expect_ok(set_input(test, "attention_mask", NULL));
    expect_decodes(test, 5, 1);

    open_export(test, OPTIMUM_T5, 0);
    expect_ok(set_input(test, "use_cache_branch", TENSOR(RABBET_BOOL, ((bool[]){true}), 1)));
    expect_failure(feed(test, 0, 1), RABBET_TENSOR_MISMATCH, "must be false");
}

TEST(test_padding_is_remembered_once_the_mask_is_left_to_the_session) {
    open_export(test, OPTIMUM_LLAMA, 0);
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){0, 0}), 1, 2)));
    expect_ok(feed(test, 8, 2));
    expect_ok(set_input(test, "attention_mask", NULL));
    rabbet_tensor *saved;
    expect_ok(rabbet_session_save_state(test->session, &saved, &test->error));
    reset(test);
    expect_ok(rabbet_session_restore_state(test->session, saved->data, saved->byte_size, &test->error));
    rabbet_tensor_release(saved);
    expect_ok(feed(test, 0, 5));
    expect_ok(rewind_to(test, 4));
    for (int64_t start = 2; start < token_count(); start++) {
        expect_ok(feed(test, start, 1));
        expect_logits(test, 0, start, 1);
    }
}

TEST(test_cache_in_place_looks_like_any_other) {
    static const char *const pairs[][2] = {{"present.0.key", "past_key_values.0.key"},
                                           {"present.0.value", "past_key_values.0.value"},
                                           {"present.1.key", "past_key_values.1.key"},
                                           {"present.1.value", "past_key_values.1.value"}};
    test->context_options.log_level = RABBET_LOG_INFO;
    open_export(test, GENAI_LLAMA, 0);
    expect(logged(test, "in place"));
    expect_ok(feed(test, 0, 5));
    rabbet_tensor *caches[COUNT_OF(pairs)];
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        expect_ok(rabbet_session_take_output(test->session, pairs[i][0], &caches[i], &test->error));
    assert_int_equal(caches[0]->shape[2], 5);

    open_export(test, GENAI_LLAMA, 0);
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (i == 1)
            expect_failure(feed(test, 5, 1), RABBET_TENSOR_MISMATCH, "set all");
        expect_ok(set_input(test, pairs[i][1], caches[i]));
        rabbet_tensor_release(caches[i]);
    }
    expect_decodes(test, 5, 1);
}

TEST(test_failed_run_keeps_a_cache_but_not_overwritten_state) {
    int64_t outside_the_vocabulary = 1000000;
    const rabbet_tensor *bad_token = VIEW(RABBET_INT64, &outside_the_vocabulary, sizeof(int64_t), 1, 1);
    open_export(test, GENAI_LLAMA, 0);
    expect_ok(feed(test, 0, 3));
    expect_ok(set_input(test, "input_ids", bad_token));
    expect_failure(run(test), RABBET_RUN_FAILED, "");
    expect_decodes(test, 3, 1);

    open_qwen(test);
    expect_ok(feed(test, 0, 3));
    expect_ok(set_input(test, "input_ids", bad_token));
    expect_failure(run(test), RABBET_RUN_FAILED, "");
    expect_failure(feed(test, 3, 1), RABBET_STATE_LOST, "reset");
    rabbet_tensor *saved;
    expect_failure(rabbet_session_save_state(test->session, &saved, &test->error), RABBET_STATE_LOST, "reset");
    reset(test);
    expect_decodes(test, 0, 40);
}

TEST(test_batch_cannot_change_without_a_reset) {
    int64_t ids[] = {3, 4};
    open_export(test, OPTIMUM_LLAMA, 0);
    expect_ok(feed(test, 0, 1));
    expect_ok(set_input(test, "input_ids", TENSOR(RABBET_INT64, ids, 2, 1)));
    expect_failure(run(test), RABBET_TENSOR_MISMATCH, "reset the session first");
    reset(test);
    expect_ok(run(test));
    assert_int_equal(output(test, "present.0.key")->shape[0], 2);
}

TEST(test_damaged_config_is_named) {
    test->options.backend = "onnxruntime";
    copy_file(DECODERS "optimum-llama/model.onnx", "model.onnx");
    write_file("genai_config.json", "{\"model\":\n{,", 12);
    expect_ok(open_path(test, "model.onnx"));
    expect_failure(rabbet_session_keep_state(test->session, NULL, &test->error), RABBET_CORRUPT_METADATA,
                   "genai_config.json: line 2");
}

TEST(test_attention_that_sums_its_mask_takes_only_right_padding) {
    open_export(test, GENAI_LLAMA, 0);
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){0, 1, 1}), 1, 3)));
    expect_failure(feed(test, 0, 3), RABBET_UNSUPPORTED, "on the right");
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){1, 1, 0}), 1, 3)));
    expect_ok(feed(test, 0, 3));
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){0, 1, 0, 1}), 1, 4)));
    expect_failure(feed(test, 2, 1), RABBET_UNSUPPORTED, "hide nothing else");
    expect_ok(set_input(test, "attention_mask", NULL));
    expect_ok(feed(test, 2, 1));
    expect_logits(test, 0, 2, 1);
}

TEST(test_what_the_session_has_lost_track_of_is_not_filled) {
    open_export(test, OPTIMUM_LLAMA, 0);
    expect_ok(set_input(test, "position_ids", TENSOR(RABBET_INT64, ((int64_t[]){10, 11}), 1, 2)));
    expect_ok(feed(test, 0, 2));
    expect_ok(set_input(test, "position_ids", NULL));
    expect_failure(feed(test, 2, 1), RABBET_TENSOR_MISMATCH, "'position_ids' must be given");
    reset(test);
    expect_ok(set_input(test, "position_ids", TENSOR(RABBET_INT64, ((int64_t[]){1, 0}), 1, 2)));
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){0, 1}), 1, 2)));
    expect_ok(feed(test, 0, 2));
    expect_ok(set_input(test, "position_ids", NULL));
    expect_ok(set_input(test, "attention_mask", NULL));
    expect_ok(feed(test, 2, 1));
    expect_ok(set_input(test, "past_key_values.0.key", output(test, "present.0.key")));
    expect_failure(feed(test, 3, 1), RABBET_TENSOR_MISMATCH, "'attention_mask' must be given");
}

TEST(test_recurrent_state_does_not_go_on_after_padding) {
    open_qwen(test);
    expect_ok(set_input(test, "attention_mask", TENSOR(RABBET_INT64, ((int64_t[]){1, 1, 0}), 1, 3)));
    expect_ok(feed(test, 0, 3));
    expect_logits(test, 0, 0, 2);
    expect_ok(set_input(test, "attention_mask", NULL));
    expect_failure(feed(test, 2, 1), RABBET_UNSUPPORTED, "padding");
}

TEST(test_half_a_hybrid_state_is_refused) {
    open_qwen(test);
    expect_ok(feed(test, 0, 3));
    expect_ok(set_input(test, "past_key_values.3.key", NULL));
    expect_ok(set_input(test, "past_key_values.3.value", NULL));
    expect_failure(feed(test, 0, 1), RABBET_TENSOR_MISMATCH, "'past.0.conv' is not");
}
