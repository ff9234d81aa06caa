/* Each of rabbet's allocations fails in turn, alone and with all that follow. The work then reports a lack of memory or
 * gives the right result, and leaves nothing behind. Without RABBET_TEST_FULL, a sample of them does. */
#include "endurance/allocator.h"

#include "base/error.h"
#include "support/arrays.h"
#include "support/decoders.h"
#include "support/files.h"
#include "tensor/compare.h"

#include <unistd.h>

enum {
    /** Enough for every allocation, except where a whole network is rewritten, layer after layer. */
    FULL_SAMPLES = 2000
};

typedef struct scenario {
    /** Releases what it made, unless that is the fixture's. A wrong result is RABBET_RUN_FAILED. */
    rabbet_status (*work)(fixture *test);
    /** Optional; runs after each attempt, with memory to spare. Returns what is wrong, or NULL. */
    const char *(*tidy)(fixture *test);
    size_t samples;
} scenario;

static const char *attempt(fixture *test, const scenario *plan, size_t failing, bool lasting, size_t *out_count) {
    size_t descriptors = count_paths("/proc/self/fd/*");
    test->log[0] = '\0';
    allocator_start(failing, lasting);
    rabbet_status status = plan->work(test);
    *out_count = allocator_stop();
    const char *flaw =
        status == RABBET_OK || (failing && status == RABBET_OUT_OF_MEMORY && test->error.status == status)
            ? NULL
            : rabbet_status_name(status);
    rabbet_error error = test->error;
    const char *later_flaw = plan->tidy ? plan->tidy(test) : NULL;
    if (flaw)
        test->error = error;
    if (flaw || later_flaw)
        return flaw ? flaw : later_flaw;
    if (allocator_unfreed())
        return "memory was leaked";
    if (count_paths("/proc/self/fd/*") != descriptors)
        return "a descriptor was leaked";
    return count_paths("tmp/*") ? "a temporary file was left" : NULL;
}

static void fail_each_in_turn(fixture *test, scenario plan) {
    size_t count;
    size_t flaws = 0;
    /* The first time loads the runtime, and whatever else lasts. */
    attempt(test, &plan, 0, false, &count);
    const char *flaw = attempt(test, &plan, 0, false, &count);
    expect_that(!flaw && count > 0, "with memory to spare: %s: %s", flaw ? flaw : "no allocations",
                test->error.message);
    size_t samples = getenv("RABBET_TEST_FULL") ? FULL_SAMPLES : plan.samples;
    bool all = 2 * count <= samples;
    for (size_t i = 0; i < (all ? 2 * count : samples) && flaws < 40; i++) {
        size_t failing = 1 + (all ? i / 2 : random_next(test) % count);
        flaw = attempt(test, &plan, failing, i % 2, &(size_t){0});
        if (!flaw)
            continue;
        print_error("allocation %zu%s: %s: %s\n", failing, i % 2 ? " onwards" : "", flaw, test->error.message);
        allocator_print_failure();
        flaws++;
    }
    print_message("%zu allocations\n", count);
    assert_int_equal(flaws, 0);
}

static rabbet_status compare(fixture *test, const char *name, const rabbet_tensor *expected) {
    const rabbet_tensor *actual = rabbet_session_output(test->session, name);
    bool right = actual && actual->byte_size == expected->byte_size &&
                 tensor_compare(actual, expected, (tolerance){0}).rel_l2 <= 2e-4;
    if (right)
        return RABBET_OK;
    error_set(&test->error, RABBET_RUN_FAILED, "'%s' is wrong", name);
    return RABBET_RUN_FAILED;
}

static rabbet_status new_session(fixture *test) {
    return rabbet_session_create(test->model, &test->session, &test->error);
}

static const char *end_session(fixture *test) {
    rabbet_session_release(test->session);
    test->session = NULL;
    return NULL;
}

static rabbet_status increment(fixture *test) {
    TRY(run_on(test, VECTOR(1, 2, 3)));
    return compare(test, "y", VECTOR(2, 3, 4));
}

static const char *model_path;

static rabbet_status open_and_increment(fixture *test) {
    TRY(open_path(test, model_path));
    return increment(test);
}

static const char *end_model(fixture *test) {
    release_model(test);
    return count_paths("cache/notes/refusal-*") ? "the failure was held against the model" : NULL;
}

/* The next open must work, and under the same key as any entry that the attempt made. */
static const char *reopen_and_empty_cache(fixture *test) {
    const char *flaw = end_model(test);
    if (!flaw && (count_paths("cache/staging/*") || open_and_increment(test) != RABBET_OK ||
                  count_paths("cache/entries/*") != 1))
        flaw = "the cache was left in a bad state";
    release_model(test);
    if (access("cache", F_OK) == 0)
        remove_tree("cache");
    return flaw;
}

static rabbet_status open_through_new_context_and_job(fixture *test) {
    TRY(rabbet_context_create(&test->context_options, &test->context, &test->error));
    TRY(start_job(test, model_path));
    TRY(rabbet_job_wait(test->job, &test->model, &test->error));
    TRY(new_session(test));
    return increment(test);
}

static const char *end_context(fixture *test) {
    const char *flaw = reopen_and_empty_cache(test);
    release_context(test);
    return flaw;
}

TEST(test_cold_open_through_the_worker) {
    model_path = "models/increment.onnx";
    test->options.backend = "double";
    test->options.prewarm = true;
    set_vendor_option(test, "a key longer than a small buffer", "value");
    fail_each_in_turn(test, (scenario){open_through_new_context_and_job, end_context, 16});
}

static const struct {
    const char *backend;
    const char *path;
} formats[] = {
    {"auto", "models/increment.onnx"},
    {"onnxruntime", "models/increment.ort"},
    {"openvino", "models/increment.xml"},
    {"litert", "models/tflite/increment"},
};

static void for_each_format(fixture *test, scenario plan) {
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        test->options.backend = formats[i].backend;
        model_path = formats[i].path;
        fail_each_in_turn(test, plan);
    }
}

TEST(test_cold_open_with_the_workers_part_in_this_process) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    test->context_options.no_cache = true;
    for_each_format(test, (scenario){open_and_increment, end_model, 6});
}

TEST(test_warm_open) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for_each_format(test, (scenario){open_and_increment, end_model, 16});
}

static rabbet_status run_in_each_way(fixture *test) {
    float result[3];
    rabbet_tensor *taken;
    TRY(new_session(test));
    TRY(increment(test));
    TRY(run_on(test, output(test, "y")));
    TRY(compare(test, "y", VECTOR(3, 4, 5)));
    TRY(rabbet_session_take_output(test->session, "y", &taken, &test->error));
    rabbet_tensor_release(taken);
    TRY(rabbet_session_trim(test->session, &test->error));
    TRY(set_output(test, "y", FLOATS(result, 3)));
    return increment(test);
}

TEST(test_session_and_runs) {
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        test->options.backend = formats[i].backend;
        expect_ok(open_path(test, formats[i].path));
        end_session(test);
        fail_each_in_turn(test, (scenario){run_in_each_way, end_session, 16});
    }
}

static const rabbet_tensor *inputs[2];
static const rabbet_tensor *logits;

static rabbet_status decode_save_and_restore(fixture *test) {
    rabbet_tensor *saved;
    TRY(new_session(test));
    TRY(rabbet_session_keep_state(test->session, NULL, &test->error));
    int64_t *ids = inputs[0]->data;
    TRY(set_input(test, "input_ids", VIEW(RABBET_INT64, ids, 2 * sizeof *ids, 1, 2)));
    TRY(run(test));
    TRY(rabbet_session_save_state(test->session, &saved, &test->error));
    rabbet_status status = rabbet_session_restore_state(test->session, saved->data, saved->byte_size, &test->error);
    rabbet_tensor_release(saved);
    TRY(status);
    TRY(rabbet_session_rewind(test->session, 1, &test->error));
    TRY(set_input(test, "input_ids", VIEW(RABBET_INT64, ids + 1, sizeof *ids, 1, 1)));
    TRY(run(test));
    size_t words = (size_t)logits->shape[2];
    float *row = (float *)logits->data + words;
    return compare(test, "logits", VIEW(RABBET_FLOAT32, row, words * sizeof *row, 1, 1, (int64_t)words));
}

TEST(test_state) {
    static const char *const decoders[] = {TEST_SOURCES "/decoders/genai-llama",
                                           TEST_SOURCES "/decoders/optimum-llama"};
    test->options.sandbox = RABBET_SANDBOX_OFF;
    for (size_t i = 0; i < COUNT_OF(decoders); i++) {
        test_path path;
        snprintf(path.text, sizeof path.text, "%s/model.onnx", decoders[i]);
        expect_ok(open_path(test, path.text));
        end_session(test);
        inputs[0] = read_array("%s/input_ids.npy", decoders[i]);
        logits = read_array("%s/logits.npy", decoders[i]);
        fail_each_in_turn(test, (scenario){decode_save_and_restore, end_session, 30});
    }
}

static rabbet_adapter *adapter;

static rabbet_status expect_adapted(fixture *test) {
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        TRY(set_input(test, rabbet_model_input(test->model, i)->name, inputs[i]));
    TRY(run(test));
    return compare(test, rabbet_model_output(test->model, 0)->name, logits);
}

static rabbet_status fit_and_set(fixture *test) {
    rabbet_fitted_adapter *fitted;
    TRY(rabbet_model_fit_adapter(test->model, adapter, &fitted, &test->error));
    rabbet_status status = rabbet_session_set_adapter(test->session, fitted, 0.5F, &test->error);
    if (status == RABBET_OK)
        status = rabbet_session_set_adapter(test->session, fitted, 1, &test->error);
    rabbet_fitted_adapter_release(fitted);
    return status;
}

static rabbet_status swap_adapter_in(fixture *test) {
    TRY(new_session(test));
    TRY(rabbet_adapter_open("peft/adapters/bert_patterns", NULL, &adapter, &test->error));
    TRY(fit_and_set(test));
    return expect_adapted(test);
}

static const char *end_adapter(fixture *test) {
    rabbet_adapter_release(adapter);
    adapter = NULL;
    return end_session(test);
}

static void open_bert(fixture *test) {
    test_path folder;
    snprintf(folder.text, sizeof folder.text, "%s/peft", shared_folder("lora"));
    expect(symlink(folder.text, "peft") == 0);
    test->options.sandbox = RABBET_SANDBOX_OFF;
    expect_ok(open_path(test, "peft/base/bert_ts.onnx"));
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        inputs[i] = read_array("peft/inputs/bert.%s.npy", rabbet_model_input(test->model, i)->name);
    logits = read_array("peft/expected/bert_patterns.npy");
    end_session(test);
}

TEST(test_adapter_is_opened_fitted_and_set) {
    test->options.adapter_slots = "all-linear";
    open_bert(test);
    fail_each_in_turn(test, (scenario){swap_adapter_in, end_adapter, 60});
}

static rabbet_status open_with_adapter(fixture *test) {
    TRY(open_path(test, "peft/base/bert_ts.onnx"));
    if (!test->options.merge_adapter)
        TRY(fit_and_set(test));
    return expect_adapted(test);
}

TEST(test_model_gets_slots_or_a_merged_adapter) {
    test->context_options.no_cache = true;
    open_bert(test);
    release_model(test);
    expect_ok(rabbet_adapter_open("peft/adapters/bert_patterns", NULL, &adapter, &test->error));
    test->options.adapters = &adapter;
    test->options.adapter_count = 1;
    for (int merge = 0; merge < 2; merge++) {
        test->options.merge_adapter = merge;
        fail_each_in_turn(test, (scenario){open_with_adapter, end_model, 8});
    }
    end_adapter(test);
}

static rabbet_status build_and_open_graph(fixture *test) {
    rabbet_graph *graph;
    TRY(rabbet_graph_create(&graph, &test->error));
    const rabbet_operand *x = rabbet_graph_input(graph, "x", RABBET_FLOAT32, RABBET_SIZES(3));
    const rabbet_operand *one =
        rabbet_graph_softmax(graph, rabbet_graph_constant(graph, VECTOR(5)), RABBET_OPTIONS(.axis = rabbet_integer(0)));
    const rabbet_operand *sum =
        rabbet_graph_add(graph, rabbet_graph_relu(graph, x, NULL), one, RABBET_OPTIONS(.label = "sum"));
    rabbet_graph_output(graph, "y", rabbet_graph_reshape(graph, sum, RABBET_OPTIONS(.new_shape = RABBET_SIZES(3))));
    rabbet_status status =
        open_source(test, &(rabbet_source){sizeof(rabbet_source), RABBET_SOURCE_GRAPH, .graph = graph});
    rabbet_graph_release(graph);
    return status == RABBET_OK ? increment(test) : status;
}

TEST(test_graph) {
    test->context_options.no_cache = true;
    test->options.sandbox = RABBET_SANDBOX_OFF;
    fail_each_in_turn(test, (scenario){build_and_open_graph, end_model, 40});
}
