/* Every backend runs, opens and releases models in a forked child, whatever the parent's other threads were doing. */
#include "support/forks.h"
#include "support/tensors.h"

#include <math.h>
#include <sched.h>

enum {
    ROWS = 512,
    WIDTH = 256,
    FORKS = 12
};

static const char *model_path;
static float x[ROWS * WIDTH];
static float expected[ROWS * WIDTH];

/* The model is large enough for the vendor to use its helpers. */
static void open_and_record(fixture *test, const char *path) {
    model_path = path;
    for (size_t i = 0; i < COUNT_OF(x); i++)
        x[i] = cosf((float)i);
    expect_ok(open_path(test, path));
    assert_int_equal(model_info(test)->threads, 2);
    expect_ok(run_on(test, FLOATS(x, ROWS, WIDTH)));
    memcpy(expected, output(test, "y")->data, sizeof expected);
}

static void expect_same_result(fixture *test) {
    expect_ok(run_on(test, FLOATS(x, ROWS, WIDTH)));
    expect_tensor(output(test, "y"), FLOATS(expected, ROWS, WIDTH));
}

static void use_in_every_way(fixture *test) {
    expect_same_result(test);
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect_same_result(test);
    rabbet_session_release(test->session);
    expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    expect_same_result(test);
    expect_ok(open_path(test, model_path));
    expect_same_result(test);
    release_context(test);
}

static void use_in_a_grandchild_too(fixture *test) {
    expect_same_result(test);
    expect_in_child(test, use_in_every_way);
    use_in_every_way(test);
}

TEST(test_child_runs_and_releases_its_parents_model) {
    open_and_record(test, "suite/dense");
    expect_in_child(test, use_in_a_grandchild_too);
    expect_same_result(test);
}

static atomic_bool stopping;
static atomic_uint busy_runs;

static void *keep_running(void *model) {
    rabbet_session *session;
    if (rabbet_session_create(model, &session, NULL) != RABBET_OK)
        return NULL;
    rabbet_session_set_input(session, "x", FLOATS(x, ROWS, WIDTH), NULL);
    while (!stopping && rabbet_session_run(session, NULL) == RABBET_OK)
        busy_runs++;
    rabbet_session_release(session);
    return NULL;
}

/* At nearly every moment one of the two busy models holds the only helper, and the other waits for it. */
TEST(test_child_has_the_helpers_that_other_threads_held) {
#ifdef __SANITIZE_ADDRESS__
    skip_because("the sanitizer's own malloc can be left locked by a fork");
#endif
    rabbet_model *models[2];
    pthread_t threads[2];
    open_and_record(test, "suite/dense");
    for (size_t i = 0; i < COUNT_OF(models); i++)
        expect_ok(rabbet_model_open(context_of(test), "suite/dense", &test->options, &models[i], &test->error));
    for (size_t i = 0; i < COUNT_OF(models); i++)
        expect(pthread_create(&threads[i], NULL, keep_running, models[i]) == 0);
    for (size_t i = 0; i < FORKS; i++) {
        unsigned before = busy_runs;
        wait_until(busy_runs > before + 4);
        expect_in_child(test, expect_same_result);
    }
    stopping = true;
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        pthread_join(threads[i], NULL);
        rabbet_model_release(models[i]);
    }
}

static void expect_lost_streams(fixture *test) {
    expect_failure(run_on(test, FLOATS(x, ROWS, WIDTH)), RABBET_UNSUPPORTED, "2 streams, whose threads were lost");
    expect_ok(open_path(test, model_path));
    expect_same_result(test);
}

TEST(test_streams_are_refused_in_a_child_until_it_opens_the_model_itself) {
    cpu_set_t allowed;
    if (!backend_is(test, "openvino") || sched_getaffinity(0, sizeof allowed, &allowed) != 0 || CPU_COUNT(&allowed) < 2)
        skip_because("only OpenVINO has streams, and it needs a core for each");
    set_vendor_option(test, "NUM_STREAMS", "2");
    open_and_record(test, "suite/dense");
    expect_in_child(test, expect_lost_streams);
}

static void skip_unless_litert(const fixture *test) {
    if (!backend_is(test, "litert"))
        skip_because("only LiteRT has an interpreter, with threads and variables, for each session");
}

static void expect_total(fixture *test, float total) {
    expect_ok(run_on(test, VECTOR(2)));
    expect_tensor(output(test, "y"), VECTOR(total));
}

static void count_on_and_reset(fixture *test) {
    expect_total(test, 5);
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_total(test, 3);
    release_context(test);
}

TEST(test_variables_go_on_in_a_child_and_can_be_reset_there) {
    skip_unless_litert(test);
    expect_ok(open_path(test, "suite/variable"));
    expect_total(test, 3);
    expect_in_child(test, count_on_and_reset);
    expect_total(test, 5);
}

static void expect_refusal_until_a_reset(fixture *test) {
    expect_failure(run_on(test, FLOATS(x, ROWS, WIDTH)), RABBET_UNSUPPORTED, "reset the session");
    expect_ok(rabbet_session_reset(test->session, &test->error));
    expect_same_result(test);
}

TEST(test_built_in_kernels_never_wait_for_the_parents_threads) {
    test->options.no_optimize = true;
    skip_unless_litert(test);
    open_and_record(test, "suite/convolution");
    expect_in_child(test, use_in_every_way);
    expect_ok(open_path(test, "suite/convolution_with_variable"));
    expect_in_child(test, expect_same_result);
    expect_same_result(test);
    expect_in_child(test, expect_refusal_until_a_reset);
}
