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

static size_t count_at_stage(rabbet_job *const *jobs, size_t count, rabbet_stage stage) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += rabbet_job_stage(jobs[i]) == stage;
    return found;
}

TEST(test_compiles_beyond_the_bound_are_queued_and_hits_are_not) {
    static const char *const keys[] = {"a", "b", "c", "d", "e"};
    rabbet_job *jobs[COUNT_OF(keys)];
    test->context_options.max_compiles = 2;
    expect_ok(open_path(test, "models/increment.onnx"));
    set_vendor_option(test, "fault", "hang");
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        set_vendor_option(test, "key", keys[i]);
        expect_ok(start_job(test, "models/increment.onnx"));
        jobs[i] = test->job;
        test->job = NULL;
        if (i < 2)
            wait_until(rabbet_job_stage(jobs[i]) == RABBET_STAGE_COMPILE);
    }
    wait_until(count_paths("cache/staging/*") == 5 && count_at_stage(jobs, 5, RABBET_STAGE_QUEUED) == 3);
    test->options.vendor_option_count = 0;
    assert_string_equal(cache_outcome(test, "models/increment.onnx"), "hit");

    rabbet_job_release(jobs[4]);
    assert_int_equal(count_at_stage(jobs, 4, RABBET_STAGE_QUEUED), 2);
    rabbet_job_cancel(jobs[0]);
    wait_until(count_at_stage(jobs, 4, RABBET_STAGE_COMPILE) == 2);
    assert_int_equal(count_at_stage(jobs, 4, RABBET_STAGE_QUEUED), 1);
    for (size_t i = 0; i < 4; i++)
        rabbet_job_release(jobs[i]);
    assert_string_equal(cache_outcome(test, "models/static.onnx"), "miss");
}

static void *cancel(void *job) {
    rabbet_job_cancel(job);
    return NULL;
}

static rabbet_status cancel_from_two_threads(fixture *test) {
    pthread_t other;
    expect(pthread_create(&other, NULL, cancel, test->job) == 0);
    rabbet_job_cancel(test->job);
    pthread_join(other, NULL);
    return finish(test);
}

TEST(test_end_is_reported_once_whenever_a_job_is_cancelled_or_released) {
    test->context_options.no_cache = true;
    uint64_t start_ns = clock_ns();
    expect_ok(open_path(test, "models/increment.onnx"));
    uint64_t open_us = (clock_ns() - start_ns) / 1000;
    for (int round = 0; round < (is_full_run() ? 1000 : 20); round++) {
        expect_ok(start_job(test, "models/increment.onnx"));
        int descriptor = dup(rabbet_job_descriptor(test->job));
        usleep((useconds_t)(random_next(test) % (open_us * 3 / 2)));
        const char *told = round % 2 ? rabbet_status_name(cancel_from_two_threads(test)) : NULL;
        release_model(test);
        char bytes[2];
        assert_int_equal(read(descriptor, bytes, sizeof bytes), 1);
        close(descriptor);
        assert_int_equal(test->event_counts[RABBET_STAGE_DONE], 1);
        const char *detail = test->last_details[RABBET_STAGE_DONE];
        expect(strcmp(detail, "ok") == 0 || strcmp(detail, "cancelled") == 0);
        expect(!told || strcmp(told, detail) == 0);
        assert_int_equal(count_paths("tmp/*"), 0);
    }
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
