/* Opening in the background. */
#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <poll.h>
#include <sys/wait.h>

static bool is_readable(const rabbet_job *job, int timeout_ms) {
    return poll(&(struct pollfd){.fd = rabbet_job_descriptor(job), .events = POLLIN}, 1, timeout_ms) == 1;
}

static rabbet_status finish(fixture *test) {
    return rabbet_job_wait(test->job, &test->model, &test->error);
}

static void start_hanging_job(fixture *test) {
    set_vendor_option(test, "fault", "hang");
    expect_ok(start_job(test, "models/increment.onnx"));
    wait_until(rabbet_job_stage(test->job) == RABBET_STAGE_COMPILE);
}

TEST(test_descriptor_becomes_readable_at_the_end_and_stays_so) {
    expect_ok(start_job(test, "models/increment.onnx"));
    expect(is_readable(test->job, PATIENCE_MS));
    assert_int_equal(rabbet_job_stage(test->job), RABBET_STAGE_DONE);
    expect_ok(finish(test));
    expect(is_readable(test->job, 0));
}

TEST(test_each_wait_gives_a_reference_and_a_late_cancel_changes_nothing) {
    expect_ok(start_job(test, "models/increment.onnx"));
    expect_ok(finish(test));
    rabbet_model *first = test->model;
    rabbet_job_cancel(test->job);
    expect_ok(finish(test));
    assert_ptr_equal(first, test->model);
    rabbet_model_release(first);
}

TEST(test_failure_is_told_by_start_or_by_wait) {
    expect_failure(start_job(test, "absent.onnx"), RABBET_NOT_FOUND, "absent.onnx");
    expect(!test->job);
    set_vendor_option(test, "fault", "refuse");
    expect_ok(start_job(test, "models/increment.onnx"));
    expect_failure(finish(test), RABBET_COMPILE_FAILED, "refuse");
    expect(!test->model && is_readable(test->job, 0));
}

TEST(test_cancel_ends_the_job_at_once_while_the_worker_hangs) {
    start_hanging_job(test);
    expect(!is_readable(test->job, 0));
    rabbet_job_cancel(test->job);
    expect(is_readable(test->job, 0));
    assert_int_equal(rabbet_job_stage(test->job), RABBET_STAGE_DONE);
    expect_failure(finish(test), RABBET_CANCELLED, "cancelled");
}

TEST(test_release_leaves_no_worker_and_nothing_in_the_cache) {
    start_hanging_job(test);
    uint64_t start_ns = clock_ns();
    release_model(test);
    assert_in_range((clock_ns() - start_ns) / NS_PER_MS, 0, PATIENCE_MS);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
    assert_int_equal(count_paths("cache/staging/*") + count_paths("cache/entries/*"), 0);
    assert_int_equal(count_paths("cache/notes/refusal-*"), 0);
}

TEST(test_job_that_waits_for_another_says_so_and_can_be_cancelled) {
    start_hanging_job(test);
    rabbet_job *first = test->job;
    rabbet_source source = {.struct_size = sizeof source, .path = "models/increment.onnx"};
    expect_ok(rabbet_job_start(test->context, &source, &test->options, &test->job, &test->error));
    wait_until(rabbet_job_stage(test->job) == RABBET_STAGE_WAIT);
    release_model(test);
    assert_int_equal(rabbet_job_stage(first), RABBET_STAGE_COMPILE);
    rabbet_job_release(first);
}

enum {
    CONTEXT,
    JOB,
    MODEL,
    SESSION,
    OBJECTS
};

static void release_object(fixture *test, size_t object) {
    if (object == CONTEXT) {
        rabbet_context_release(test->context);
        test->context = NULL;
    } else if (object == JOB) {
        rabbet_job_release(test->job);
        test->job = NULL;
    } else if (object == MODEL) {
        rabbet_model_release(test->model);
        test->model = NULL;
    } else {
        rabbet_session_release(test->session);
        test->session = NULL;
    }
}

TEST(test_objects_are_released_in_any_order) {
    for (size_t permutation = 0; permutation < 24; permutation++) {
        size_t remaining[] = {CONTEXT, JOB, MODEL, SESSION};
        expect_ok(start_job(test, "models/increment.onnx"));
        expect_ok(finish(test));
        expect_ok(rabbet_session_create(test->model, &test->session, &test->error));
        for (size_t count = OBJECTS, choices = permutation; count > 0; choices /= count--) {
            release_object(test, remaining[choices % count]);
            remaining[choices % count] = remaining[count - 1];
            if (test->session)
                expect_increments();
        }
    }
}

TEST(test_job_needs_neither_the_callers_context_nor_its_options) {
    char fault[] = "dawdle";
    set_vendor_option(test, "fault", fault);
    expect_ok(start_job(test, "models/increment.onnx"));
    fault[0] = '\0';
    release_object(test, CONTEXT);
    expect_ok(finish(test));
}
