/* A model or its weights that change, before or during an open, never leave an entry whose key is of other bytes. */
#include "cache/users.h"

#include <fcntl.h>
#include <unistd.h>

typedef struct change {
    const char *path;
    /** Files of one size, and what the model adds with each. */
    const char *versions[2];
    float addends[2];
    /** Over the old bytes, or as a new file. */
    bool in_place;
    /** How many stages of an open end before it. */
    int countdown;
} change;

static void put_version(const change *plan, size_t version) {
    struct stat before;
    bool existed = stat(plan->path, &before) == 0;
    copy_file(plan->versions[version], plan->in_place ? plan->path : "next");
    expect(plan->in_place || rename("next", plan->path) == 0);
    expect(!existed || utimensat(AT_FDCWD, plan->path, (struct timespec[]){before.st_atim, before.st_mtim}, 0) == 0);
}

static void change_on_cue(void *user, const rabbet_event *event) {
    (void)event;
    change *plan = user;
    if (plan->countdown-- == 0)
        put_version(plan, 1);
}

static void expect_each_version_right(fixture *test, const change *plan) {
    for (size_t version = 0; version < 2; version++) {
        put_version(plan, version);
        expect_ok(open_path(test, "model.onnx"));
        expect_that(session_adds(test, plan->addends[version]), "version %zu is wrong", version);
    }
}

static void change_at_every_stage(fixture *test, change plan) {
    test->options.backend = "onnxruntime";
    test->options.sandbox = is_full_run() ? RABBET_SANDBOX_BEST : RABBET_SANDBOX_OFF;
    test->context_options.log = NULL;
    test->context_options.event = change_on_cue;
    test->context_options.user = &plan;
    size_t refusals = 0;
    bool changed = true;
    for (int stage = 0; changed; stage++) {
        release_model(test);
        expect_ok(rabbet_cache_purge(context_of(test), NULL, &test->error));
        put_version(&plan, 0);
        plan.countdown = stage;
        rabbet_status status = open_path(test, "model.onnx");
        changed = plan.countdown < 0;
        plan.countdown = -1;
        if (status != RABBET_OK)
            expect_failure(status, RABBET_CORRUPT_MODEL, "changed while it was being opened");
        else
            expect(session_adds(test, plan.addends[0]) || session_adds(test, plan.addends[1]));
        refusals += status != RABBET_OK;
        expect_each_version_right(test, &plan);
    }
    release_context(test);
    expect(refusals > 0);
}

TEST(test_weights_that_change_with_size_and_time_kept_never_give_the_others_results) {
    copy_file("models/external/model.onnx", "model.onnx");
    write_weights("twos", 2);
    write_weights("fives", 5);
    for (int in_place = 0; in_place < 2; in_place++)
        change_at_every_stage(test, (change){"weights.bin", {"twos", "fives"}, {2, 5}, in_place, -1});
}

TEST(test_model_that_changes_with_size_and_time_kept_never_gives_the_others_results) {
    const char *first = "models/increment.onnx";
    const char *second = "models/decrement.onnx";
    size_t size = read_file(first).byte_size;
    assert_int_equal(read_file(second).byte_size, size);
    for (int in_place = 0; in_place < 2; in_place++)
        change_at_every_stage(test, (change){"model.onnx", {first, second}, {1, -1}, in_place, -1});
}

static void empty_model_on_cue(void *user, const rabbet_event *event) {
    (void)event;
    int *countdown = user;
    if ((*countdown)-- == 0)
        expect(truncate("model.onnx", 0) == 0);
}

/* As when it is being copied over. Whatever the worker then makes of it, a crash included, is not the cause. */
TEST(test_model_that_is_emptied_is_said_to_have_changed_and_is_not_held_against_it) {
    int countdown = -1;
    test->options.backend = "onnxruntime";
    test->context_options.log = NULL;
    test->context_options.event = empty_model_on_cue;
    test->context_options.user = &countdown;
    rabbet_status status;
    int stage = 0;
    do {
        release_model(test);
        expect_ok(rabbet_cache_purge(context_of(test), NULL, &test->error));
        copy_file("models/increment.onnx", "model.onnx");
        countdown = stage++;
        status = open_path(test, "model.onnx");
        countdown = -1;
        if (status != RABBET_OK)
            expect_failure(status, RABBET_CORRUPT_MODEL, "changed while it was being opened");
        copy_file("models/increment.onnx", "model.onnx");
        expect_ok(open_path(test, "model.onnx"));
        expect(session_adds(test, 1));
    } while (status != RABBET_OK);
    release_context(test);
    expect(stage > 1);
}
