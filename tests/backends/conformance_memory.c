/* Every backend follows the same rules on whose memory a tensor is in. */
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LARGE_ELEMENTS = 16 << 20,
    LARGE_BYTES = LARGE_ELEMENTS * 4,
    LINE_BYTES = 64
};

/* LiteRT copies a tensor that ends with its page, so this one starts a line into its mapping. */
static float *map_large(void) {
    float *memory = mmap(NULL, LARGE_BYTES + LINE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(memory != MAP_FAILED);
    /* Its pages must be resident before the peak is measured, and qemu ignores MAP_POPULATE. */
    memset(memory, 0, LARGE_BYTES + LINE_BYTES);
    return memory + LINE_BYTES / sizeof *memory;
}

static void *start_of(float *large) {
    return large - LINE_BYTES / sizeof *large;
}

static rabbet_tensor *take(fixture *test, const char *name) {
    rabbet_tensor *taken;
    expect_ok(rabbet_session_take_output(test->session, name, &taken, &test->error));
    return taken;
}

TEST(test_each_run_reads_and_writes_the_callers_memory) {
    static const char *const paths[] = {"suite/static", "suite/increment"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        float x[] = {1, 2, 3, 4};
        float y[4];
        expect_ok(open_path(test, paths[i]));
        expect_ok(set_output(test, "y", FLOATS(y, 4)));
        expect_ok(run_on(test, FLOATS(x, 4)));
        x[0] = 10;
        expect_ok(run(test));
        expect_tensor(FLOATS(y, 4), VECTOR(11, 3, 4, 5));
        assert_ptr_equal(output(test, "y")->data, y);

        expect_ok(set_output(test, "y", NULL));
        x[0] = 20;
        expect_ok(run(test));
        expect_tensor(output(test, "y"), VECTOR(21, 3, 4, 5));
        expect(y[0] == 11);
    }
}

static void fix_to_large(fixture *test) {
    static const int64_t shape[] = {LARGE_ELEMENTS};
    static const rabbet_fixed_shape fixed = {"x", 1, shape};
    test->options.shapes = &fixed;
    test->options.shape_count = 1;
}

/* A copy would show in the peak of resident memory. The input is read-only, so a write to it would crash. */
static void expect_copies_at_most(fixture *test, size_t copies) {
    skip_on_rknn(test, "tensors are staged into device memory");
    expect_ok(open_path(test, "suite/increment"));
    float *x = map_large();
    float *y = map_large();
    expect(mprotect(start_of(x), LARGE_BYTES + LINE_BYTES, PROT_READ) == 0);
    /* This resets the peak. */
    write_file("/proc/self/clear_refs", "5", 1);
    size_t before = memory_bytes("VmHWM");
    expect_ok(set_output(test, "y", VIEW(RABBET_FLOAT32, y, LARGE_BYTES, LARGE_ELEMENTS)));
    expect_ok(run_on(test, VIEW(RABBET_FLOAT32, x, LARGE_BYTES, LARGE_ELEMENTS)));
    assert_in_range(memory_bytes("VmHWM"), 0, before + copies * LARGE_BYTES + LARGE_BYTES / 2);
    expect(y[0] == 1 && y[LARGE_ELEMENTS - 1] == 1);
    munmap(start_of(x), LARGE_BYTES + LINE_BYTES);
    munmap(start_of(y), LARGE_BYTES + LINE_BYTES);
}

TEST(test_bound_tensors_of_a_static_shape_are_not_copied) {
    fix_to_large(test);
    expect_copies_at_most(test, 0);
}

TEST(test_bound_tensors_of_a_dynamic_shape_are_not_copied_where_the_vendor_can) {
    /* OpenVINO computes a dynamic output in memory of its own. */
    expect_copies_at_most(test, backend_is(test, "openvino") ? 1 : 0);
}

TEST(test_memory_may_be_misaligned_or_end_before_a_guard_page) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    expect_ok(open_path(test, "suite/increment"));
    for (size_t count = 1; count <= 33; count++) {
        float *x = (float *)(pages + page) - count;
        float *y = (float *)pages + count;
        x[0] = (float)count;
        expect_ok(set_output(test, "y", VIEW(RABBET_FLOAT32, y, count * sizeof *y, (int64_t)count)));
        expect_ok(run_on(test, VIEW(RABBET_FLOAT32, x, count * sizeof *x, (int64_t)count)));
        expect(y[0] == (float)count + 1 && y[count - 1] == 2);
    }
    munmap(pages, 2 * page);
}

TEST(test_taken_output_outlives_runs_the_session_the_model_and_the_context) {
    expect_ok(open_path(test, "suite/static"));
    expect_ok(run_on(test, VECTOR(1, 2, 3, 4)));
    rabbet_tensor *taken = take(test, "y");
    rabbet_tensor *again;
    expect(!rabbet_session_output(test->session, "y"));
    expect_failure(rabbet_session_take_output(test->session, "y", &again, &test->error), RABBET_INVALID_ARGUMENT,
                   "was taken");
    expect_ok(run_on(test, VECTOR(5, 6, 7, 8)));
    expect_tensor(output(test, "y"), VECTOR(6, 7, 8, 9));
    release_context(test);
    expect_tensor(taken, VECTOR(2, 3, 4, 5));
    rabbet_tensor_release(taken);
}

TEST(test_owned_memory_is_not_bound_and_bound_memory_is_not_taken) {
    rabbet_tensor *taken;
    expect_ok(open_path(test, "suite/increment"));
    expect_increments();
    expect_failure(set_output(test, "y", output(test, "y")), RABBET_INVALID_ARGUMENT, "session owns");
    expect_ok(set_output(test, "y", VECTOR(0, 0, 0)));
    expect_increments();
    expect_failure(rabbet_session_take_output(test->session, "y", &taken, &test->error), RABBET_INVALID_ARGUMENT,
                   "caller's memory");
}

TEST(test_owned_output_can_be_fed_back) {
    expect_ok(open_path(test, "suite/increment"));
    expect_increments();
    for (int step = 0; step < 5; step++)
        expect_ok(run_on(test, output(test, "y")));
    expect_tensor(output(test, "y"), VECTOR(7, 8, 9));
    expect_ok(run(test));
    expect_tensor(output(test, "y"), VECTOR(7, 8, 9));
    expect_ok(run_on(test, VIEW(RABBET_FLOAT32, output(test, "y")->data, 2 * sizeof(float), 2)));
    expect_tensor(output(test, "y"), VECTOR(8, 9));
}

/* The model's output `name` must be `expected` when "x" is 1, 2: whether it is owned, taken or bound. */
static void expect_independent_output(fixture *test, const char *path, const char *name,
                                      const rabbet_tensor *expected) {
    float x[] = {1, 2};
    float bound[] = {0, 0};
    expect_ok(open_path(test, path));
    expect_ok(run_on(test, FLOATS(x, 2)));
    x[0] = -1;
    expect_tensor(output(test, name), expected);
    x[0] = 1;

    rabbet_tensor *taken = take(test, name);
    expect_tensor(taken, expected);
    memset(taken->data, 0, taken->byte_size);
    rabbet_tensor_release(taken);
    expect(x[0] == 1);
    if (strcmp(name, "y") != 0)
        expect_tensor(output(test, "y"), VECTOR(2, 3));

    expect_ok(set_output(test, name, FLOATS(bound, 2)));
    for (int repeat = 0; repeat < 2; repeat++) {
        bound[0] = 0;
        expect_ok(run(test));
        expect_tensor(FLOATS(bound, 2), expected);
    }
}

TEST(test_output_that_is_also_an_input_has_memory_of_its_own) {
    expect_independent_output(test, "suite/echo", "x", VECTOR(1, 2));
}

TEST(test_output_that_passes_an_input_on_has_memory_of_its_own) {
    expect_independent_output(test, "suite/identity", "y", VECTOR(1, 2));
}

TEST(test_output_that_repeats_another_has_memory_of_its_own) {
    expect_independent_output(test, "suite/twins", "twin", VECTOR(2, 3));
}

TEST(test_output_that_is_a_constant_has_memory_of_its_own) {
    expect_independent_output(test, "suite/constant", "table", VECTOR(7, 8));
}

TEST(test_trim_drops_results_and_keeps_bindings) {
    float x[] = {1, 2, 3};
    float sum[3];
    expect_ok(open_path(test, "suite/pair"));
    expect_ok(set_input(test, "y", FLOATS(x, 1, 3)));
    expect_ok(set_output(test, "sum", FLOATS(sum, 1, 3)));
    expect_ok(run_on(test, FLOATS(x, 1, 3)));
    expect_ok(rabbet_session_trim(test->session, &test->error));
    expect(!rabbet_session_output(test->session, "difference"));
    x[0] = 5;
    expect_ok(run(test));
    expect_tensor(FLOATS(sum, 3), VECTOR(10, 4, 6));
    expect_tensor(output(test, "difference"), FLOATS(((float[]){0, 0, 0}), 1, 3));
}

TEST(test_trim_gives_memory_back_to_the_system) {
    skip_on_rknn(test, "device memory stays until the session ends");
#ifdef __SANITIZE_ADDRESS__
    skip_because("AddressSanitizer holds on to freed memory");
#endif
    if (backend_is(test, "openvino"))
        skip_because("OpenVINO keeps the last run's memory after its request has been freed");
    float *x = map_large();
    expect_ok(open_path(test, "suite/increment"));
    expect_ok(run_on(test, VIEW(RABBET_FLOAT32, x, LARGE_BYTES, LARGE_ELEMENTS)));
    size_t before = memory_bytes("VmRSS");
    expect_ok(rabbet_session_trim(test->session, &test->error));
    assert_in_range(memory_bytes("VmRSS"), 0, before - LARGE_BYTES / 2);
    munmap(start_of(x), LARGE_BYTES + LINE_BYTES);
}
