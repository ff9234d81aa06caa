/* What every test starts with: a scratch folder, and options for the backend that RABBET_TEST_BACKEND names.
 *
 * The scratch folder is the working directory. It holds `home` and `tmp`, which the environment points to, and a link
 * `models` to what models.py wrote. `suite` has the conformance suite's models, in the backend's format. The cache is
 * `cache`.
 */
#ifndef RABBET_TESTS_SUPPORT_FIXTURE_H
#define RABBET_TESTS_SUPPORT_FIXTURE_H

#include "rabbet/rabbet.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct fixture {
    /** Read when the context is first needed. */
    rabbet_context_options context_options;
    rabbet_open_options options;
    rabbet_error error;

    /* Released when the test ends. */
    rabbet_context *context;
    rabbet_model *model;
    rabbet_session *session;
    rabbet_job *job;

    /* What the callbacks have heard since the latest open began. */
    pthread_mutex_t lock;
    char log[16384];
    atomic_uint event_counts[RABBET_STAGE_TENSOR + 1];
    rabbet_event last_events[RABBET_STAGE_TENSOR + 1];
    char last_details[RABBET_STAGE_TENSOR + 1][64];

    rabbet_option vendor_options[4];
    uint64_t random_state;
    char scratch[4096];
    char outer_tmp[4096];
} fixture;

void fixture_begin(fixture *test);
void fixture_end(fixture *test);

rabbet_context *context_of(fixture *test);

/** Releases the session, the model and the job. */
void release_model(fixture *test);
/** Releases everything, so that changed context options take effect. */
void release_context(fixture *test);

bool backend_is(const fixture *test, const char *name);
/** Skips the test on a backend whose `suite` is not in ONNX. */
void skip_unless_onnx(const fixture *test, const char *reason);
/** There, open_path also skips for a model that `suite` lacks. */
void skip_on_rknn(const fixture *test, const char *reason);
/** Adds a vendor option, or changes it. */
void set_vendor_option(fixture *test, const char *key, const char *value);
/** Makes "auto" find no runtime but the double. */
void hide_vendors(fixture *test);

/** These replace the fixture's model, and give it a session. */
rabbet_status open_source(fixture *test, const rabbet_source *source);
rabbet_status open_path(fixture *test, const char *path);
rabbet_status start_job(fixture *test, const char *path);

const rabbet_model_info *model_info(const fixture *test);
/** Opens the model, and gives the cache's outcome, or the error's message. */
const char *cache_outcome(fixture *test, const char *path);

rabbet_status set_input(fixture *test, const char *name, const rabbet_tensor *tensor);
rabbet_status set_output(fixture *test, const char *name, const rabbet_tensor *tensor);
rabbet_status run(fixture *test);
/** Binds the input "x" and runs. */
rabbet_status run_on(fixture *test, const rabbet_tensor *x);
const rabbet_tensor *output(const fixture *test, const char *name);

/** Whether a line such as "warning: some words" has been logged. */
bool logged(fixture *test, const char *phrase);

#endif
