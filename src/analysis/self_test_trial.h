/* What the self-test's checks are made of: samples of a model's behaviour, and sessions that must repeat them. */
#ifndef RABBET_ANALYSIS_SELF_TEST_TRIAL_H
#define RABBET_ANALYSIS_SELF_TEST_TRIAL_H

#include "analysis/self_test.h"

/** One tensor for each port, or NULL for it. Zero is an empty set. */
typedef struct tensor_set {
    rabbet_tensor **items;
    size_t count;
} tensor_set;

rabbet_status tensor_set_create(tensor_set *set, size_t count, rabbet_error *error);
rabbet_status tensor_set_clone(tensor_set *set, rabbet_tensor *const *tensors, size_t count, rabbet_error *error);
void tensor_set_release(tensor_set *set);

/** Inputs, and what a new session's first run made of them. */
typedef struct sample {
    tensor_set inputs;
    tensor_set outputs;
} sample;

/** A session, and its own copy of the inputs. Zero is a trial that has not started. */
typedef struct trial {
    rabbet_model *model;
    rabbet_session *session;
    tensor_set inputs;
    /** Memory that outputs are bound to, which has to outlive the session. */
    tensor_set outputs;
    /** The largest difference that trial_compare has seen. */
    double difference;
} trial;

/** `model` may be another than the plan's. After a failure the trial still needs trial_end. */
rabbet_status trial_start(trial *self, const self_test_plan *plan, rabbet_model *model, const tensor_set *inputs,
                          rabbet_error *error);
void trial_end(trial *self);

bool session_has_state(const rabbet_session *session);

/** Binds a new copy of `inputs`. */
rabbet_status trial_bind(trial *self, const tensor_set *inputs, rabbet_error *error);

/** Writes `inputs` over the copy that is bound, and tells nobody. */
void trial_overwrite(trial *self, const tensor_set *inputs);

/** Puts any state back to where it started. Other bindings are not touched. */
rabbet_status trial_restart(trial *self, rabbet_error *error);

/** Runs, and copies the results into `outputs`, which is empty. */
rabbet_status trial_record(trial *self, tensor_set *outputs, rabbet_error *error);

/** Fails unless the last run's results are within the tolerance of their type and of the model's precision. */
rabbet_status trial_compare(trial *self, const tensor_set *outputs, rabbet_error *error);

/** Runs, then compares. */
rabbet_status trial_expect(trial *self, const tensor_set *outputs, rabbet_error *error);

#endif
