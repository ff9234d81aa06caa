/* The self-test's checks. Each has new sessions, and holds them to what a first run gave. */
#include "self_test/self_test.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "platform/thread.h"
#include "runtime/session.h"
#include "self_test/drill.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <math.h>
#include <string.h>

enum {
    REPEATS = 4,
    /** As many as the largest NPUs on boards have cores. */
    THREADS = 3,
    GUARD_BYTES = 64,
    GUARD_VALUE = 0xa5
};

typedef struct examination {
    const self_test_plan *plan;
    recording given;
    recording varied;
    /** `varied` if its outputs can be told from those of `given`, and otherwise `given`. */
    const recording *other;

    /* These last for one check. */
    drill drills[THREADS];
    rabbet_model *reopened;
    bool skipped;
    char detail[sizeof((rabbet_error *)0)->message];
} examination;

static rabbet_status skip(examination *test, const char *reason) {
    test->skipped = true;
    text_append(test->detail, sizeof test->detail, "%s", reason);
    return RABBET_OK;
}

static rabbet_status start(examination *test, size_t index, const recording *from, rabbet_error *error) {
    return drill_start(&test->drills[index], test->plan, test->plan->model, &from->inputs, error);
}

static size_t count_not_finite(const rabbet_tensor *tensor, size_t *total) {
    rabbet_dtype dtype;
    size_t count = element_view(tensor, &dtype);
    size_t found = 0;
    *total += count;
    for (size_t i = 0; i < count; i++)
        found += !isfinite(element_load(dtype, tensor->data, i).real);
    return found;
}

static rabbet_status check_run(examination *test, rabbet_error *error) {
    const self_test_plan *plan = test->plan;
    TRY(tensor_row_clone(&test->given.inputs, plan->inputs, rabbet_model_input_count(plan->model), error));
    TRY(start(test, 0, &test->given, error));
    TRY(drill_record(&test->drills[0], &test->given.outputs, error));
    size_t not_finite = 0;
    size_t total = 0;
    for (size_t i = 0; i < test->given.outputs.count; i++)
        not_finite += count_not_finite(test->given.outputs.items[i], &total);
    /* It may be the model's own doing, but such values agree with themselves whatever the device does. */
    if (not_finite && not_finite == total)
        return fail(error, RABBET_RUN_FAILED, "every value is NaN or infinite; if that is right, give other inputs");
    if (not_finite)
        text_append(test->detail, sizeof test->detail, "%zu values are NaN or infinite", not_finite);
    return RABBET_OK;
}

static rabbet_status check_reopen(examination *test, rabbet_error *error) {
    TRY(test->plan->open_model(test->plan->user, &test->reopened, error));
    const char *cache = rabbet_model_get_info(test->reopened)->cache;
    if (strcmp(rabbet_model_get_info(test->plan->model)->cache, "off") == 0)
        text_append(test->detail, sizeof test->detail, "compiled again, as the cache is off");
    else if (strcmp(cache, "hit") != 0)
        return fail(error, RABBET_RUN_FAILED, "the cache's outcome was '%s', not a hit", cache);
    TRY(drill_start(&test->drills[0], test->plan, test->reopened, &test->given.inputs, error));
    return drill_expect(&test->drills[0], &test->given.outputs, error);
}

static rabbet_status expect_repeats(examination *test, rabbet_error *error) {
    for (int run = 1; run <= REPEATS; run++) {
        rabbet_status status = drill_expect(&test->drills[0], &test->given.outputs, error);
        if (status != RABBET_OK)
            return fail_within(error, status, "run %d", run);
        TRY(drill_restart(&test->drills[0], error));
    }
    return RABBET_OK;
}

static rabbet_status check_repeat(examination *test, rabbet_error *error) {
    TRY(start(test, 0, &test->given, error));
    return session_has_state(test->drills[0].session) ? skip(test, "the model has state") : expect_repeats(test, error);
}

static rabbet_status check_reset(examination *test, rabbet_error *error) {
    TRY(start(test, 0, &test->given, error));
    return session_has_state(test->drills[0].session) ? expect_repeats(test, error)
                                                      : skip(test, "the model has no state");
}

static rabbet_status check_inputs_kept(examination *test, rabbet_error *error) {
    drill *only = &test->drills[0];
    TRY(start(test, 0, &test->given, error));
    TRY(rabbet_session_run(only->session, error));
    size_t compared = 0;
    for (size_t i = 0; i < only->inputs.count; i++) {
        const rabbet_tensor *before = test->given.inputs.items[i];
        if (before && memcmp(before->data, only->inputs.items[i]->data, before->byte_size) != 0)
            return fail(error, RABBET_RUN_FAILED, "the run wrote to input '%s'",
                        rabbet_model_input(only->model, i)->name);
        compared += before != NULL;
    }
    return compared ? RABBET_OK : skip(test, "no input is bound");
}

/* Each value moves along by one, so that indices stay in range. Floats are also halved, which keeps their sign. */
static void vary(rabbet_tensor *target, const rabbet_tensor *source) {
    rabbet_dtype dtype;
    size_t count = element_view(source, &dtype);
    for (size_t i = 0; i < count; i++) {
        number value = element_load(dtype, source->data, (i + 1) % count);
        element_store(dtype, target->data, i, dtype_is_exact(dtype) ? value : number_from_real(value.real / 2));
    }
}

static rabbet_status check_new_inputs(examination *test, rabbet_error *error) {
    const tensor_row *inputs = &test->given.inputs;
    TRY(tensor_row_clone(&test->varied.inputs, inputs->items, inputs->count, error));
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i])
            vary(test->varied.inputs.items[i], inputs->items[i]);
    TRY(start(test, 1, &test->varied, error));
    /* An input may be a shape or a length, for which other values make no sense. */
    if (drill_record(&test->drills[1], &test->varied.outputs, error) != RABBET_OK) {
        text_append(test->detail, sizeof test->detail, "other values do not run: ");
        return skip(test, error->message);
    }
    if (drill_compare(&test->drills[1], &test->given.outputs, NULL) == RABBET_OK)
        return skip(test, "other values give the same outputs, even in a new session");
    test->other = &test->varied;
    drill_end(&test->drills[1]);

    drill *reused = &test->drills[0];
    TRY(start(test, 0, &test->given, error));
    TRY(rabbet_session_run(reused->session, error));
    drill_overwrite(reused, &test->varied.inputs);
    TRY(drill_restart(reused, error));
    if (drill_expect(reused, &test->varied.outputs, error) != RABBET_OK)
        return fail_within(error, RABBET_RUN_FAILED, "with new values in the same memory");
    TRY(drill_restart(reused, error));
    TRY(drill_bind(reused, inputs, error));
    if (drill_expect(reused, &test->given.outputs, error) != RABBET_OK)
        return fail_within(error, RABBET_RUN_FAILED, "with other memory bound");
    return RABBET_OK;
}

/* Every bit starts out wrong, so that whatever the run leaves unwritten shows. Guard bytes follow. */
static rabbet_status bind_poisoned(drill *self, size_t index, const rabbet_tensor *expected, rabbet_error *error) {
    int64_t size = (int64_t)expected->byte_size + GUARD_BYTES;
    TRY(tensor_create(RABBET_UINT8, 1, &size, &self->outputs.items[index], error));
    uint8_t *bytes = self->outputs.items[index]->data;
    for (size_t i = 0; i < expected->byte_size; i++)
        bytes[i] = (uint8_t) ~((const uint8_t *)expected->data)[i];
    memset(bytes + expected->byte_size, GUARD_VALUE, GUARD_BYTES);
    rabbet_tensor view = *expected;
    view.data = bytes;
    return rabbet_session_set_output(self->session, rabbet_model_output(self->model, index)->name, &view, error);
}

static bool guard_is_whole(const rabbet_tensor *memory) {
    for (size_t i = memory->byte_size - GUARD_BYTES; i < memory->byte_size; i++)
        if (((const uint8_t *)memory->data)[i] != GUARD_VALUE)
            return false;
    return true;
}

static rabbet_status check_bound_outputs(examination *test, rabbet_error *error) {
    const tensor_row *expected = &test->given.outputs;
    drill *only = &test->drills[0];
    TRY(start(test, 0, &test->given, error));
    TRY(tensor_row_create(&only->outputs, expected->count, error));
    size_t bound = 0;
    for (size_t i = 0; i < expected->count; i++) {
        if (!only->session->outputs[i].slot) {
            TRY(bind_poisoned(only, i, expected->items[i], error));
            bound++;
        }
    }
    if (!bound)
        return skip(test, "every output is state");
    TRY(drill_expect(only, expected, error));
    for (size_t i = 0; i < expected->count; i++)
        if (only->outputs.items[i] && !guard_is_whole(only->outputs.items[i]))
            return fail(error, RABBET_RUN_FAILED, "the run wrote past the end of output '%s'",
                        rabbet_model_output(only->model, i)->name);
    return RABBET_OK;
}

static rabbet_status check_two_sessions(examination *test, rabbet_error *error) {
    TRY(start(test, 0, &test->given, error));
    TRY(start(test, 1, test->other, error));
    TRY(drill_expect(&test->drills[0], &test->given.outputs, error));
    TRY(drill_expect(&test->drills[1], &test->other->outputs, error));
    if (drill_compare(&test->drills[0], &test->given.outputs, error) != RABBET_OK)
        return fail_within(error, RABBET_RUN_FAILED, "after another session ran");
    return RABBET_OK;
}

typedef struct runner {
    pthread_t thread;
    drill *work;
    const recording *expected;
    rabbet_status status;
    rabbet_error error;
} runner;

static void *run_repeatedly(void *argument) {
    runner *self = argument;
    for (int run = 0; run < REPEATS && self->status == RABBET_OK; run++) {
        self->status = drill_expect(self->work, &self->expected->outputs, &self->error);
        if (self->status == RABBET_OK)
            self->status = drill_restart(self->work, &self->error);
    }
    return NULL;
}

static rabbet_status check_threads(examination *test, rabbet_error *error) {
    runner runners[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        runners[i] = (runner){.work = &test->drills[i], .expected = i % 2 ? test->other : &test->given};
        TRY(start(test, i, runners[i].expected, error));
    }
    size_t started = 0;
    rabbet_status status = RABBET_OK;
    while (started < THREADS && status == RABBET_OK) {
        status = thread_start(&runners[started].thread, run_repeatedly, &runners[started], error);
        started += status == RABBET_OK;
    }
    for (size_t i = 0; i < started; i++) {
        pthread_join(runners[i].thread, NULL);
        if (status == RABBET_OK)
            status = error_forward(error, runners[i].status, &runners[i].error);
    }
    return status;
}

static rabbet_status check_trim(examination *test, rabbet_error *error) {
    drill *only = &test->drills[0];
    TRY(start(test, 0, &test->given, error));
    TRY(rabbet_session_run(only->session, error));
    TRY(drill_restart(only, error));
    TRY(rabbet_session_trim(only->session, error));
    return drill_expect(only, &test->given.outputs, error);
}

/* State that stays on the device must do what state that has been to the host and back does. */
static rabbet_status check_saved_state(examination *test, rabbet_error *error) {
    drill *continued = &test->drills[0];
    drill *restored = &test->drills[1];
    TRY(start(test, 0, &test->given, error));
    if (continued->session->ports->has_variables || !session_has_state(continued->session))
        return skip(test, "the model has no state that can be saved");
    TRY(start(test, 1, &test->given, error));
    TRY(rabbet_session_run(continued->session, error));
    rabbet_tensor *saved;
    TRY(rabbet_session_save_state(continued->session, &saved, error));
    rabbet_status status = rabbet_session_restore_state(restored->session, saved->data, saved->byte_size, error);
    rabbet_tensor_release(saved);
    TRY(status);
    status = drill_record(continued, &continued->outputs, error);
    if (status == RABBET_TENSOR_MISMATCH || status == RABBET_LIMIT_EXCEEDED)
        return skip(test, "the inputs suit only a first step");
    TRY(status);
    return drill_expect(restored, &continued->outputs, error);
}

/* The first makes the recording that the others need. The last ones use the recording of "new inputs", if it made one.
 */
static const struct check {
    const char *name;
    rabbet_status (*body)(examination *test, rabbet_error *error);
} checks[] = {
    {"run", check_run},
    {"reopen", check_reopen},
    {"repeat", check_repeat},
    {"inputs kept", check_inputs_kept},
    {"new inputs", check_new_inputs},
    {"bound outputs", check_bound_outputs},
    {"two sessions", check_two_sessions},
    {"threads", check_threads},
    {"trim", check_trim},
    {"reset", check_reset},
    {"saved state", check_saved_state},
};

static bool perform(examination *test, const struct check *check) {
    const self_test_plan *plan = test->plan;
    rabbet_error error = {0};
    test->skipped = false;
    test->detail[0] = '\0';
    plan->announce(plan->user, check->name);
    rabbet_status status = check->body(test, &error);
    double difference = 0;
    for (size_t i = 0; i < THREADS; i++) {
        difference = fmax(difference, test->drills[i].difference);
        drill_end(&test->drills[i]);
    }
    rabbet_model_release(test->reopened);
    test->reopened = NULL;
    if (difference > 0 && !test->detail[0])
        text_append(test->detail, sizeof test->detail, "outputs differ by up to %.3g", difference);
    if (status != RABBET_OK)
        plan->report(plan->user, check->name, SELF_TEST_FAILED, error.message);
    else
        plan->report(plan->user, check->name, test->skipped ? SELF_TEST_SKIPPED : SELF_TEST_PASSED, test->detail);
    return status == RABBET_OK;
}

void self_test_run(const self_test_plan *plan) {
    examination test = {.plan = plan, .other = &test.given};
    bool runs = perform(&test, &checks[0]);
    for (size_t i = 1; i < COUNT_OF(checks); i++) {
        if (runs)
            perform(&test, &checks[i]);
        else
            plan->report(plan->user, checks[i].name, SELF_TEST_SKIPPED, "there is no first result to compare with");
    }
    tensor_row_release(&test.given.inputs);
    tensor_row_release(&test.given.outputs);
    tensor_row_release(&test.varied.inputs);
    tensor_row_release(&test.varied.outputs);
}
