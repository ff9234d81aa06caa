/* Nothing grows with the number of opens or runs: 10,000 and a million of them with RABBET_TEST_FULL. */
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <malloc.h>

typedef struct usage {
    long long heap, resident, descriptors, threads;
} usage;

static usage measure(void) {
    struct mallinfo2 heap = mallinfo2();
    return (usage){(long long)(heap.uordblks + heap.hblkhd), (long long)memory_bytes("VmRSS"),
                   (long long)count_paths("/proc/self/fd/*"), (long long)count_paths("/proc/self/task/*")};
}

/* The smallest block that can leak has 32 bytes. The constant allows for what the allocator keeps at hand. */
static void expect_flat(fixture *test, void (*step)(fixture *test, size_t index), size_t count) {
    for (size_t i = 0; i < count / 4; i++)
        step(test, i);
    usage before = measure();
    for (size_t i = 0; i < count; i++)
        step(test, i);
    usage after = measure();
    print_message("%s, %zu times: heap %+lld bytes, resident %+lld, descriptors %+lld, threads %+lld\n",
                  test->options.backend, count, after.heap - before.heap, after.resident - before.resident,
                  after.descriptors - before.descriptors, after.threads - before.threads);
    expect(after.descriptors == before.descriptors && after.threads <= before.threads + 1);
    /* The sanitizer holds freed memory back, and finds leaks by itself. */
#ifndef __SANITIZE_ADDRESS__
    expect(after.heap - before.heap <= 16384 + (long long)size_min(count, 10000) * 8);
    expect(after.resident - before.resident <= 2 << 20);
#endif
}

/* One in ten is a job, and one in fifty a compile. OpenVINO itself keeps about 300 bytes of a model that is loaded on
 * one thread and run on another, which would hide a leak of ours, so it gets no jobs. */
static void open_and_run(fixture *test, size_t index) {
    const char *path = backend_is(test, "litert") ? "models/tflite/increment" : "models/increment.onnx";
    if (index % 50 == 49)
        remove_tree("cache");
    if (index % 10 == 5 && !backend_is(test, "openvino")) {
        expect_ok(start_job(test, path));
        expect_ok(rabbet_job_wait(test->job, &test->model, &test->error));
        expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
    } else {
        expect_ok(open_path(test, path));
    }
    expect_increments();
    release_model(test);
}

static void run_once(fixture *test, size_t index) {
    float x[4] = {(float)(index % 1000)};
    rabbet_tensor *y;
    expect_ok(run_on(test, FLOATS(x, 1 + (int64_t)(index / 100 % 4))));
    expect(*(float *)output(test, "y")->data == x[0] + 1);
    if (index % 10 == 0) {
        expect_ok(rabbet_session_take_output(test->session, "y", &y, &test->error));
        rabbet_tensor_release(y);
    }
}

static const char *const backends[] = {"double", "onnxruntime", "litert", "openvino"};

TEST(test_opens) {
    bool full = is_full_run();
    for (size_t i = 0; i < (full ? COUNT_OF(backends) : 1); i++) {
        test->options.backend = backends[i];
        expect_flat(test, open_and_run, full ? 10000 : 400);
    }
}

TEST(test_runs) {
    for (size_t i = 0; i < COUNT_OF(backends); i++) {
        test->options.backend = backends[i];
        expect_ok(open_path(test, backend_is(test, "litert") ? "models/tflite/increment" : "models/increment.onnx"));
        expect_flat(test, run_once, is_full_run() ? 1000000 : 2000);
    }
}
