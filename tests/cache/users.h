/* Processes that use one cache, on models whose results show which bytes were compiled. */
#ifndef RABBET_TESTS_CACHE_USERS_H
#define RABBET_TESTS_CACHE_USERS_H

#include "support/files.h"
#include "support/host.h"
#include "support/tensors.h"

#include <sys/stat.h>
#include <sys/wait.h>

enum {
    WEIGHT_COUNT = 512
};

static inline void write_weights(const char *path, float addend) {
    float weights[WEIGHT_COUNT];
    for (size_t i = 0; i < WEIGHT_COUNT; i++)
        weights[i] = addend;
    write_file(path, weights, sizeof weights);
}

static inline test_path adder_path(unsigned addend) {
    test_path path;
    snprintf(path.text, sizeof path.text, "adds%02u/model.onnx", addend);
    return path;
}

/** Writes a model that adds `addend`, which is in its external weights. */
static inline void write_adder(unsigned addend) {
    test_path path;
    snprintf(path.text, sizeof path.text, "adds%02u", addend);
    expect(mkdir(path.text, 0700) == 0);
    copy_file("models/external/model.onnx", adder_path(addend).text);
    snprintf(path.text, sizeof path.text, "adds%02u/weights.bin", addend);
    write_weights(path.text, (float)addend);
}

/** Whether the fixture's session adds exactly that. */
static inline bool session_adds(fixture *test, float addend) {
    static float zeros[WEIGHT_COUNT];
    if (run_on(test, FLOATS(zeros, WEIGHT_COUNT)) != RABBET_OK)
        return false;
    const rabbet_tensor *result = rabbet_session_output(test->session, "y");
    bool right = result && result->byte_size == sizeof zeros;
    for (size_t i = 0; right && i < WEIGHT_COUNT; i++)
        right = ((const float *)result->data)[i] == addend;
    return right;
}

/** A child cannot fail the test itself, so it checks with this. */
#define child_needs(condition)                                                                                    \
    do {                                                                                                          \
        if (!(condition)) {                                                                                       \
            fprintf(stderr, "%s:%d: %s\n%s\n%s", __FILE__, __LINE__, #condition, test->error.message, test->log); \
            _exit(EXIT_FAILURE);                                                                                  \
        }                                                                                                         \
    } while (0)

/** Opens, runs and checks an adder in a child, with no warning. */
static inline void child_use(fixture *test, unsigned addend) {
    child_needs(open_path(test, adder_path(addend).text) == RABBET_OK);
    child_needs(session_adds(test, (float)addend) && !logged(test, "warning"));
}

/** Its result is the child's exit code. */
typedef int child_body(fixture *test, unsigned number);

/** The test's own process must have loaded no vendor, whose threads a fork would lose. */
static inline pid_t start_child(fixture *test, child_body *body, unsigned number) {
    pid_t child = fork();
    expect(child >= 0);
    if (child == 0)
        _exit(body(test, number));
    return child;
}

/** -1 after a signal. */
static inline int exit_code_of(pid_t child) {
    int status;
    expect(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static inline size_t count_leftovers(void) {
    return count_paths("cache/staging/*") + count_paths("cache/locks/*") + count_paths("cache/*/*draft*") +
           count_paths("cache/entries/*/*draft*") + count_paths("tmp/rabbet*");
}

#endif
