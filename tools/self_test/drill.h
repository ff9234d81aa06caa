/* What the self-test's checks are made of: recordings of a model's behaviour, and sessions that must repeat them. */
#ifndef RABBET_TOOLS_SELF_TEST_DRILL_H
#define RABBET_TOOLS_SELF_TEST_DRILL_H

#include "self_test/self_test.h"

/** One tensor for each port, or NULL for it. Zero is an empty set. */
typedef struct tensor_row {
    rabbet_tensor **items;
    size_t count;
} tensor_row;

rabbet_status tensor_row_create(tensor_row *set, size_t count, rabbet_error *error);
rabbet_status tensor_row_clone(tensor_row *set, rabbet_tensor *const *tensors, size_t count, rabbet_error *error);
void tensor_row_release(tensor_row *set);

/** Inputs, and what a new session's first run made of them. */
typedef struct recording {
    tensor_row inputs;
    tensor_row outputs;
} recording;

/** A session, and its own copy of the inputs. Zero is a drill that has not started. */
typedef struct drill {
    rabbet_model *model;
    rabbet_session *session;
    tensor_row inputs;
    /** Memory that outputs are bound to, which has to outlive the session. */
    tensor_row outputs;
    /** The largest difference that drill_compare has seen. */
    double difference;
} drill;

/** `model` may be another than the plan's. After a failure the drill still needs drill_end. */
rabbet_status drill_start(drill *self, const self_test_plan *plan, rabbet_model *model, const tensor_row *inputs,
                          rabbet_error *error);
void drill_end(drill *self);

bool session_has_state(const rabbet_session *session);

/** Binds a new copy of `inputs`. */
rabbet_status drill_bind(drill *self, const tensor_row *inputs, rabbet_error *error);

/** Writes `inputs` over the copy that is bound, and tells nobody. */
void drill_overwrite(drill *self, const tensor_row *inputs);

/** Puts any state back to where it started. Other bindings are not touched. */
rabbet_status drill_restart(drill *self, rabbet_error *error);

/** Runs, and copies the results into `outputs`, which is empty. */
rabbet_status drill_record(drill *self, tensor_row *outputs, rabbet_error *error);

/** Fails unless the last run's results are within the tolerance of their type and of the model's precision. */
rabbet_status drill_compare(drill *self, const tensor_row *outputs, rabbet_error *error);

/** Runs, then compares. */
rabbet_status drill_expect(drill *self, const tensor_row *outputs, rabbet_error *error);

#endif
