/* Cores, priority, old and wrong libraries, and a failure at each of the vendor's calls. */
#include "base/text.h"
#include "rknn/rig.h"

#include <sys/resource.h>

#define SMALL DOUBLING(.shape = "[4]")

static int mask_of_new_session(fixture *test, const stand_in *npu, rabbet_session **out_session) {
    rabbet_session *kept = test->session;
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_doubles(4);
    *out_session = test->session;
    test->session = kept;
    return npu->last_run_mask;
}

NPU_TEST(test_sessions_share_weights_and_take_a_core_each) {
    rabbet_session *others[2];
    set_vendor_option(test, "core", "each");
    expect_ok(open_spec(test, SMALL));
    expect_doubles(4);
    assert_int_equal(npu->last_run_mask, 1);
    assert_int_equal(mask_of_new_session(test, npu, &others[0]), 2);
    assert_int_equal(mask_of_new_session(test, npu, &others[1]), 4);
    rabbet_session_release(others[0]);
    assert_int_equal(mask_of_new_session(test, npu, &others[0]), 2);
    rabbet_session_release(others[0]);
    rabbet_session_release(others[1]);
    assert_int_equal(npu->weight_loads, 1);
}

NPU_TEST(test_only_a_named_core_is_demanded) {
    static const struct {
        const char *core;
        int cores;
        /* -1 if it is refused. */
        int mask;
    } cases[] = {{"auto", 3, 0}, {"2", 3, 4},    {"0,1", 3, 3}, {"all", 3, 0xffff}, {"2", 2, -1},
                 {"auto", 1, 0}, {"each", 1, 0}, {"all", 1, 0}, {"0", 1, -1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        npu->cores = cases[i].cores;
        set_vendor_option(test, "core", cases[i].core);
        expect_failure(open_spec(test, SMALL), cases[i].mask < 0 ? RABBET_UNSUPPORTED : RABBET_OK, "core mask");
        if (cases[i].mask < 0)
            continue;
        expect_doubles(4);
        assert_int_equal(npu->last_run_mask, cases[i].mask);
        expect(logged(test, "takes no core mask") == (npu->cores == 1 && strcmp(cases[i].core, "auto") != 0));
    }
    set_vendor_option(test, "core", "3");
    expect_failure(open_spec(test, SMALL), RABBET_INVALID_ARGUMENT, "the core is '3'");
}

NPU_TEST(test_priority_is_put_back_after_a_release_that_raises_it) {
    int before = getpriority(PRIO_PROCESS, 0);
    if (setpriority(PRIO_PROCESS, 0, -19) != 0)
        skip_because("this process may not raise its priority");
    expect(setpriority(PRIO_PROCESS, 0, before) == 0);
    npu->ignores_priority_flag = true;
    expect_ok(open_spec(test, SMALL));
    assert_int_equal(getpriority(PRIO_PROCESS, 0), before);
}

TEST(test_bare_runtime_works_and_is_said_to_be_older) {
    stand_in *npu = use_stand_in(test, RKNN_BARE_STAND_IN);
    set_vendor_option(test, "core", "each");
    expect_ok(open_spec(test, DOUBLING(.shape = "[1,3,4,5]")));
    expect(logged(test, "toolkit 2.3.2") && logged(test, "older version 1.4.0"));
    expect_doubles(1, 3, 4, 5);
    assert_int_equal(npu->live_contexts, 1);
    expect_failure(rabbet_session_use_dma_buf(test->session, RABBET_INPUT, "x", 0, 0, &test->error), RABBET_UNSUPPORTED,
                   "rknn_create_mem_from_fd");
    set_vendor_option(test, "core", "1");
    expect_failure(open_spec(test, SMALL), RABBET_UNSUPPORTED, "no rknn_set_core_mask");
    expect_clean_end(test, npu);
}

TEST(test_another_library_is_refused) {
    test->context_options.runtimes = &(rabbet_option){"rknn", TEST_DOUBLE};
    test->context_options.runtime_count = 1;
    expect_failure(open_spec(test, SMALL), RABBET_BACKEND_UNAVAILABLE, "rknn_init is missing");
}

NPU_TEST(test_each_code_is_a_sentence_that_names_both_versions) {
    static const struct {
        rabbet_status status;
        const char *phrase;
    } codes[] = {
        {RABBET_BACKEND_UNAVAILABLE, "rknpu driver"},  {RABBET_TIMED_OUT, "in time"},
        {RABBET_BACKEND_UNAVAILABLE, "not available"}, {RABBET_OUT_OF_MEMORY, "allocate"},
        {RABBET_BACKEND_UNAVAILABLE, "an argument"},   {RABBET_CORRUPT_MODEL, "too new"},
        {RABBET_BACKEND_UNAVAILABLE, "the context"},   {RABBET_BACKEND_UNAVAILABLE, "an input"},
        {RABBET_BACKEND_UNAVAILABLE, "an output"},     {RABBET_BACKEND_UNAVAILABLE, "update both"},
        {RABBET_UNSUPPORTED, "precompiled"},           {RABBET_UNSUPPORTED, "optimisation level"},
        {RABBET_UNSUPPORTED, "another chip"},          {RABBET_BACKEND_UNAVAILABLE, "does not know"},
    };
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        npu->calls_until_failure = 1;
        npu->failure = -1 - (int)i;
        expect_failure(open_spec(test, SMALL), codes[i].status, codes[i].phrase);
        expect(strstr(test->error.message, "toolkit 2.3.2 for rk3588") &&
               strstr(test->error.message, "librknn_stand_in.so', version 2.5.0"));
    }
}

/* A run that fails leaves no result, and the next one is right. */
static void run_through_failure(fixture *test, const stand_in *npu, int64_t width) {
    if (try_doubling(test, 4, (int64_t[]){1, 3, 2, width}) == RABBET_OK)
        return;
    expect_that(npu->failed_call && strstr(test->error.message, npu->failed_call), "%s", test->error.message);
    expect(!rabbet_session_output(test->session, "y"));
    expect_doubles(1, 3, 2, width);
}

NPU_TEST(test_failure_at_each_call_is_reported_and_leaks_nothing) {
    static const char *const calls[] = {"rknn_init",          "rknn_query",       "rknn_set_input_shapes",
                                        "rknn_set_core_mask", "rknn_dup_context", "rknn_create_mem",
                                        "rknn_set_io_mem",    "rknn_mem_sync",    "rknn_run",
                                        "rknn_destroy_mem",   "rknn_destroy"};
    char failed[4096] = "";
    set_vendor_option(test, "core", "1");
    model_spec *spec = DOUBLING(.shape = "[[1,3,2,2],[1,3,2,9]]");
    spec->body = "'dynamic_shapes': {'x': []}";
    for (int position = 1; npu->calls_until_failure == 0; position++) {
        *npu = (stand_in){.cores = 3, .calls_until_failure = position, .failure = -5};
        if (open_spec(test, spec) == RABBET_OK) {
            run_through_failure(test, npu, 2);
            run_through_failure(test, npu, 9);
        } else {
            expect_that(npu->failed_call && strstr(test->error.message, npu->failed_call), "%s", test->error.message);
        }
        expect_clean_end(test, npu);
        snprintf(failed + strlen(failed), sizeof failed - strlen(failed), "%s ",
                 npu->failed_call ? npu->failed_call : "");
    }
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        expect_that(text_find_word(failed, calls[i]), "%s never failed", calls[i]);
}
