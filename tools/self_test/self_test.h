/* The conformance checks that need no known answer, and so suit any model on a real device. */
#ifndef RABBET_SELF_TEST_H
#define RABBET_SELF_TEST_H

#include "rabbet/rabbet.h"

typedef enum self_test_verdict {
    SELF_TEST_PASSED,
    SELF_TEST_FAILED,
    /** The check could not have failed with this model, or could not start. */
    SELF_TEST_SKIPPED,
} self_test_verdict;

/** The callbacks are called on the thread that called self_test_run. */
typedef struct self_test_plan {
    rabbet_model *model;
    /** One for each of the model's inputs; NULL for one that the session fills. They are only read. */
    rabbet_tensor *const *inputs;
    /** Opens the model again, as `model` was opened. */
    rabbet_status (*open_model)(void *user, rabbet_model **out_model, rabbet_error *error);
    /** Gives a new session of either model its adapter and its state. */
    rabbet_status (*prepare_session)(void *user, rabbet_model *model, rabbet_session *session, rabbet_error *error);
    /** A check is about to start. If a driver crashes, this is the last word. */
    void (*announce)(void *user, const char *check);
    void (*report)(void *user, const char *check, self_test_verdict verdict, const char *detail);
    void *user;
} self_test_plan;

/** Reports each check once. An error on the way fails the check that met it. */
void self_test_run(const self_test_plan *plan);

#endif
