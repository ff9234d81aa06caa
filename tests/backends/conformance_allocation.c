/* With every backend, rabbet allocates nothing while shapes repeat. The linker routes its calls through here. */
#include "support/tensors.h"

static atomic_size_t allocations;

#define COUNTED(name, parameters, ...)                      \
    void *real_##name parameters __asm__("__real_" #name);  \
    void *count_##name parameters __asm__("__wrap_" #name); \
    void *count_##name parameters {                         \
        allocations++;                                      \
        return real_##name(__VA_ARGS__);                    \
    }

COUNTED(malloc, (size_t size), size)
COUNTED(calloc, (size_t count, size_t size), count, size)
COUNTED(realloc, (void *memory, size_t size), memory, size)
COUNTED(strdup, (const char *text), text)

static void expect_steady(fixture *test, const char *path, void (*step)(fixture *test, size_t index)) {
    allocations = 0;
    expect_ok(open_path(test, path));
    expect_that(allocations > 0, "allocations are not being counted");
    expect_increments();
    step(test, 0);
    allocations = 0;
    for (size_t index = 1; index <= 10; index++)
        step(test, index);
    assert_int_equal(allocations, 0);
}

static float buffers[2][3];

static void run_with_owned_outputs(fixture *test, size_t index) {
    expect_ok(run_on(test, FLOATS(buffers[index % 2], 3)));
}

static void run_with_swapped_buffers(fixture *test, size_t index) {
    expect_ok(set_output(test, "y", FLOATS(buffers[1 - index % 2], 3)));
    expect_ok(run_on(test, FLOATS(buffers[index % 2], 3)));
}

static void run_on_last_output(fixture *test, size_t index) {
    (void)index;
    expect_ok(run_on(test, output(test, "y")));
}

TEST(test_owned_outputs_cost_no_allocation) {
    expect_steady(test, "suite/echo", run_with_owned_outputs);
}

TEST(test_rebinding_costs_no_allocation) {
    expect_steady(test, "suite/increment", run_with_swapped_buffers);
}

TEST(test_feeding_back_costs_no_allocation) {
    expect_steady(test, "suite/increment", run_on_last_output);
}

static void expect_steady_state(fixture *test, const char *path) {
    expect_ok(open_path(test, path));
    expect_ok(rabbet_session_keep_state(test->session, NULL, &test->error));
    for (int index = 0; index < 12; index++) {
        if (index == 2)
            allocations = 0;
        expect_ok(run_on(test, FLOATS(buffers[0], 1, 2)));
    }
    assert_int_equal(allocations, 0);
}

TEST(test_state_costs_no_allocation) {
    expect_steady_state(test, "suite/accumulate");
    expect_steady_state(test, "suite/accumulate_static");
}
