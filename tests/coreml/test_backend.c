/* The Core ML backend, against the stand-in of doubles/coreml.h. writer.py has the models. */
#include "backends/coreml/coreml.h"
#include "base/checked.h"
#include "doubles/coreml.h"
#include "support/files.h"
#include "support/suite.h"
#include "support/tensors.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MODEL(name) "models/coreml/" name ".mlpackage"
#define PROGRAM "models/coreml/increment.pte"

static coreml_controls *vendor;
static void (*settle)(void);

static void expect_all_released(fixture *test) {
    release_context(test);
    settle();
    expect_that(!vendor->live_objects && !vendor->open_pools, "%zu objects and %zu pools are left",
                vendor->live_objects, vendor->open_pools);
}

/* Compiles in this process, where the controls are. Each test ends with a count of what is still retained. */
#define COREML_TEST(name)                   \
    static void name##_body(fixture *test); \
    TEST(name) {                            \
        use_double(test);                   \
        name##_body(test);                  \
        expect_all_released(test);          \
    }                                       \
    static void name##_body(fixture *test)

static void use_double(fixture *test) {
    static const rabbet_option runtime = {"coreml", COREML_DOUBLE};
    void *library = dlopen(COREML_DOUBLE, RTLD_NOW);
    expect(library);
    vendor = dlsym(library, COREML_CONTROLS);
    settle = (void (*)(void))dlsym(library, COREML_SETTLE);
    *vendor = (coreml_controls){0};
    test->context_options.runtimes = &runtime;
    test->context_options.runtime_count = 1;
    test->options.backend = "coreml";
    test->options.sandbox = RABBET_SANDBOX_OFF;
}

COREML_TEST(test_model_is_compiled_once_and_loaded_only_from_its_entry) {
    expect(strcmp(cache_outcome(test, MODEL("increment")), "miss") == 0);
    expect_increments();
    expect(strcmp(cache_outcome(test, MODEL("increment")), "hit") == 0);
    expect_increments();
    expect(vendor->compiles == 1 && vendor->loads == 2 && count_paths("tmp/*") == 0);
    expect(strstr(vendor->loaded_path, only_path("cache/entries/*/model.mlmodelc").text));
}

COREML_TEST(test_compiles_do_not_share_a_name_in_the_systems_temporary_folder) {
    expect_ok(open_path(test, MODEL("increment")));
    coreml_controls first = *vendor;
    expect_ok(open_path(test, MODEL("grid")));
    assert_string_not_equal(first.package_name, vendor->package_name);
}

COREML_TEST(test_damage_deep_in_an_entry_is_compiled_again) {
    expect_ok(open_path(test, MODEL("increment")));
    release_model(test);
    flip_byte(only_path("cache/entries/*/model.mlmodelc/weights/weight.bin").text, 70);
    expect(strcmp(cache_outcome(test, MODEL("increment")), "miss") == 0 && logged(test, "weights/weight.bin"));
}

static void expect_files_to_last_as_long_as_the_model(fixture *test, const char *path, const char *input) {
    const rabbet_tensor *x = VECTOR(1, 2, 3);
    expect(strcmp(cache_outcome(test, path), "off") == 0);
    expect_ok(set_input(test, input, x));
    expect_ok(run(test));
    release_model(test);
    expect(count_paths("tmp/*") == 0 && count_paths("cache/staging/*") == 0);
}

COREML_TEST(test_model_runs_without_a_cache) {
    test->context_options.no_cache = true;
    expect_files_to_last_as_long_as_the_model(test, MODEL("increment"), "x");
    expect_files_to_last_as_long_as_the_model(test, PROGRAM, "input_0");
}

COREML_TEST(test_model_that_cannot_be_published_is_not_loaded_from_staging) {
    expect(mkdir("cache", 0700) == 0 && symlink("nowhere", "cache/entries") == 0);
    expect_files_to_last_as_long_as_the_model(test, MODEL("increment"), "x");
    expect(logged(test, "will not be cached") && vendor->compiles == 2);
}

COREML_TEST(test_each_run_reads_and_writes_the_callers_memory) {
    const char *const paths[] = {MODEL("increment"), PROGRAM};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        float x[] = {1, 2, 3};
        float y[3];
        expect_ok(open_path(test, paths[i]));
        expect_ok(set_input(test, i ? "input_0" : "x", FLOATS(x, 3)));
        expect_ok(set_output(test, i ? "output_0" : "y", FLOATS(y, 3)));
        expect_ok(run(test));
        x[0] = 7;
        expect_ok(run(test));
        expect_tensor(FLOATS(y, 3), VECTOR(8, 3, 4));
        expect(vendor->input_memory == x && vendor->output_memory == y);
    }
}

COREML_TEST(test_results_are_right_whatever_becomes_of_the_backings) {
    for (int manner = 0; manner < 8; manner++) {
        float x[] = {1, 2, 3, 4, 5, 2047};
        float expected[] = {2, 3, 4, 5, 6, 2048};
        float y[6] = {0};
        vendor->backings = manner / 2;
        vendor->transposes = manner % 2;
        expect_ok(open_path(test, MODEL("grid")));
        expect_ok(run_on(test, FLOATS(x, 2, 3)));
        expect(output(test, "y")->dtype == RABBET_FLOAT16);
        expect_ok(set_output(test, "y", FLOATS(y, 2, 3)));
        expect_ok(run(test));
        expect_tensor(FLOATS(y, 2, 3), FLOATS(expected, 2, 3));
        expect(logged(test, "copies its results") == (vendor->backings == BACKINGS_REFUSED));
    }
}

COREML_TEST(test_strides_that_reach_past_the_memory_are_an_error) {
    vendor->backings = BACKINGS_IGNORED;
    vendor->understates_size = true;
    expect_ok(open_path(test, MODEL("increment")));
    expect_failure(run_on(test, VECTOR(1, 2, 3)), RABBET_RUN_FAILED, "do not fit its memory");
    vendor->understates_size = false;
    expect_increments();
}

COREML_TEST(test_owned_output_can_be_fed_back_and_bindings_outlast_a_trim) {
    expect_ok(open_path(test, MODEL("increment")));
    expect_increments();
    expect_ok(run_on(test, output(test, "y")));
    expect_tensor(output(test, "y"), VECTOR(3, 4, 5));
    const rabbet_tensor *x = VECTOR(5, 6, 7);
    expect_ok(run_on(test, x));
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_ok(run(test));
    expect_tensor(output(test, "y"), VECTOR(6, 7, 8));
}

COREML_TEST(test_shapes_grow_and_shrink_within_the_models_range) {
    expect_ok(open_path(test, MODEL("flexible")));
    expect_increments();
    expect_ok(run_on(test, VECTOR(1, 2, 3, 4)));
    expect_tensor(output(test, "y"), VECTOR(2, 3, 4, 5));
    expect_failure(run_on(test, VECTOR(1)), RABBET_TENSOR_MISMATCH, "the model takes [2 to 4]");
    float y[] = {0, 0, 9};
    expect_ok(set_output(test, "y", VIEW(RABBET_FLOAT32, y, 8, 2)));
    expect_failure(run_on(test, VECTOR(1, 2, 3)), RABBET_TENSOR_MISMATCH, "is bound as");
    expect_ok(run_on(test, VECTOR(1, 2)));
    expect_tensor(FLOATS(y, 3), VECTOR(2, 3, 9));
}

COREML_TEST(test_state_carries_over_in_its_own_session_until_a_reset) {
    expect_ok(open_path(test, MODEL("stateful")));
    expect_increments();
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_ok(run_on(test, VECTOR(1, 2, 3)));
    expect_tensor(output(test, "y"), VECTOR(3, 5, 7));
    rabbet_session *first = test->session;
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_increments();
    rabbet_session_release(first);
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_increments();
}

COREML_TEST(test_model_with_state_is_offered_no_backings) {
    vendor->backings = BACKINGS_REFUSED;
    expect_ok(open_path(test, MODEL("stateful")));
    expect_increments();
}

COREML_TEST(test_entry_chooses_the_function) {
    expect_ok(open_path(test, MODEL("functions")));
    expect_ok(run_on(test, VECTOR(1, 2, 3)));
    expect_tensor(output(test, "y"), VECTOR(102, 103, 104));
    test->options.entry = "first";
    expect_ok(open_path(test, MODEL("functions")));
    expect_increments();
}

COREML_TEST(test_device_chooses_the_compute_units) {
    static const char *const devices[] = {"cpu", "gpu", "all", "npu"};
    for (long units = 0; units < 4; units++) {
        test->options.device = devices[units];
        expect_ok(open_path(test, units % 2 ? PROGRAM : MODEL("increment")));
        expect(vendor->compute_units == units && vendor->plans == 0);
    }
    test->options.require_device = true;
    expect_failure(open_path(test, MODEL("increment")), RABBET_UNSUPPORTED, "1 of 2 operations");
    release_context(test);
    vendor->lacks_neural_engine = true;
    expect_failure(open_path(test, MODEL("increment")), RABBET_UNSUPPORTED, "no device 'npu'");
}

COREML_TEST(test_plan_that_does_not_come_is_given_up) {
    unsigned usual = ml_plan_seconds;
    ml_plan_seconds = 0;
    vendor->plan_delay_ms = 300;
    test->options.device = "gpu";
    test->options.require_device = true;
    rabbet_status status = open_path(test, MODEL("increment"));
    ml_plan_seconds = usual;
    expect_failure(status, RABBET_TIMED_OUT, "no compute plan");
}

COREML_TEST(test_older_system_is_never_sent_what_it_lacks) {
    vendor->is_old = true;
    expect_failure(open_path(test, MODEL("stateful")), RABBET_UNSUPPORTED, "state needs macOS 15");
    expect_failure(open_path(test, MODEL("functions")), RABBET_UNSUPPORTED, "functions needs macOS 15");
    test->options.device = "gpu";
    test->options.require_device = true;
    expect_failure(open_path(test, MODEL("increment")), RABBET_UNSUPPORTED, "does not disclose");
    test->options.require_device = false;
    expect_ok(open_path(test, MODEL("increment")));
    expect_increments();
    test->options.profile = true;
    expect_failure(open_path(test, MODEL("increment")), RABBET_UNSUPPORTED, "macOS 14.4");
}

COREML_TEST(test_missing_class_or_symbol_is_named) {
    static const rabbet_option other = {"coreml", TEST_DOUBLE};
    vendor->broken = "MLMultiArray";
    expect_failure(open_path(test, MODEL("increment")), RABBET_BACKEND_UNAVAILABLE, "MLMultiArray is missing");
    release_context(test);
    test->context_options.runtimes = &other;
    expect_failure(open_path(test, MODEL("increment")), RABBET_BACKEND_UNAVAILABLE, "objc_msgSend is missing");
}

COREML_TEST(test_failed_compile_and_failed_load_quote_the_vendor) {
    vendor->broken = "compileModelAtURL:error:";
    expect_failure(open_path(test, MODEL("increment")), RABBET_COMPILE_FAILED, "injected failure");
    vendor->broken = "modelWithContentsOfURL:configuration:error:";
    expect_failure(open_path(test, MODEL("increment")), RABBET_CORRUPT_MODEL, "injected failure");
}

COREML_TEST(test_failed_save_has_its_own_status) {
    struct rlimit usual;
    expect(getrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    expect(setrlimit(RLIMIT_FSIZE, &(struct rlimit){16, usual.rlim_max}) == 0);
    rabbet_status status = open_path(test, MODEL("increment"));
    expect(setrlimit(RLIMIT_FSIZE, &usual) == 0);
    expect_failure(status, RABBET_CACHE_WRITE_FAILED, "cannot save");
}

COREML_TEST(test_damaged_sources_have_their_own_statuses) {
    static const struct {
        const char *path;
        rabbet_status status;
    } cases[] = {
        {"models/coreml/bad_blob.pte", RABBET_CORRUPT_DATA},
        {"models/coreml/bad_metadata.pte", RABBET_CORRUPT_METADATA},
        {"models/coreml/bad_model.pte", RABBET_CORRUPT_MODEL},
        {"models/coreml/bad_count.pte", RABBET_TENSOR_MISMATCH},
        {"models/coreml/bad_shape.pte", RABBET_TENSOR_MISMATCH},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_failure(open_path(test, cases[i].path), cases[i].status, "method 'forward'");
}

static float seen[3];

static void keep_event(void *user, const rabbet_event *event) {
    fixture *test = user;
    if (event->stage == RABBET_STAGE_OPERATOR) {
        size_t used = strlen(test->log);
        snprintf(test->log + used, sizeof test->log - used, "%s %s %s %g;", event->detail, event->operator_type,
                 event->device, event->estimated_share);
    }
    if (event->stage == RABBET_STAGE_TENSOR && strcmp(event->detail, "inner") == 0 &&
        event->tensor->byte_size == sizeof seen)
        memcpy(seen, event->tensor->data, sizeof seen);
}

COREML_TEST(test_estimates_and_inner_tensors_reach_the_callback) {
    const char *const paths[] = {MODEL("increment"), PROGRAM, MODEL("functions")};
    test->context_options.event = keep_event;
    test->options.device = "npu";
    test->options.profile = true;
    test->options.watch = (const char *[]){"inner"};
    test->options.watch_count = 1;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        float base = i == 2 ? 105 : 5;
        memset(seen, 0, sizeof seen);
        expect_ok(open_path(test, paths[i]));
        expect(rabbet_model_output_count(test->model) == 1);
        const rabbet_tensor *x = VECTOR(1, 2, 3);
        expect_ok(set_input(test, i == 1 ? "input_0" : "x", x));
        expect_ok(run(test));
        expect(logged(test, "\nflag cast cpu 0.25;inner ab npu 0.5;"));
        expect_tensor(FLOATS(seen, 3), VECTOR(base + 1, base + 2, base + 3));
    }
}

COREML_TEST(test_tensor_that_cannot_be_watched_is_named) {
    const char *name = "absent";
    test->options.watch = &name;
    test->options.watch_count = 1;
    expect_failure(open_path(test, MODEL("increment")), RABBET_NOT_FOUND, "no tensor 'absent'");
    expect_ok(open_path(test, PROGRAM));
    const rabbet_tensor *x = VECTOR(1, 2, 3);
    expect_ok(set_input(test, "input_0", x));
    expect_failure(run(test), RABBET_NOT_FOUND, "'absent'");
    name = "flag";
    expect_failure(open_path(test, MODEL("increment")), RABBET_UNSUPPORTED, "only tensors of float16");
    name = "inner";
    expect_failure(open_path(test, only_path("cache/entries/*/*.mlmodelc").text), RABBET_UNSUPPORTED,
                   "compiled already");
}

static void *count_up(void *model) {
    float x[3] = {0};
    rabbet_session *session = NULL;
    bool good = rabbet_session_create(model, &session, NULL) == RABBET_OK &&
                rabbet_session_set_input(session, "x", FLOATS(x, 3), NULL) == RABBET_OK;
    for (int i = 0; good && i < 200; i++) {
        x[1] = (float)i;
        good = rabbet_session_run(session, NULL) == RABBET_OK &&
               ((float *)rabbet_session_output(session, "y")->data)[1] == x[1] + 1;
    }
    rabbet_session_release(session);
    return good ? model : NULL;
}

COREML_TEST(test_sessions_on_many_threads_take_turns_at_the_model) {
    pthread_t threads[3];
    test->options.threads = 1;
    expect_ok(open_path(test, MODEL("increment")));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        expect(pthread_create(&threads[i], NULL, count_up, test->model) == 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result;
        expect(pthread_join(threads[i], &result) == 0 && result);
    }
}

COREML_TEST(test_failure_at_any_call_gives_an_error_or_the_right_result_and_leaks_nothing) {
    const char *const paths[] = {MODEL("flexible"), MODEL("stateful"), MODEL("functions")};
    test->context_options.no_cache = true;
    test->options.profile = true;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        size_t failures = 0;
        test->options.entry = i == 2 ? "first" : NULL;
        for (size_t call = 1; call == 1 || vendor->calls >= call - 1; call++) {
            *vendor = (coreml_controls){.failing_call = call, .backings = BACKINGS_IGNORED};
            rabbet_status status = open_path(test, paths[i]);
            status = status == RABBET_OK ? run_on(test, VECTOR(1, 2, 3)) : status;
            if (status == RABBET_OK)
                expect_tensor(output(test, "y"), VECTOR(2, 3, 4));
            expect(status == RABBET_OK || test->error.message[0]);
            failures += status != RABBET_OK;
            expect_all_released(test);
            expect(count_paths("tmp/*") == 0);
        }
        expect(failures > 20);
    }
}
