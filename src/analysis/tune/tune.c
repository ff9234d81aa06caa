/* Tuning from start to end, and its report. */
#include "analysis/tune/tuning.h"
#include "analysis/verify.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/sized.h"
#include "base/text.h"
#include "runtime/tuned.h"

#include <stdlib.h>

enum {
    DEFAULT_BUDGET_MS = 30000,
    SCOUTING_ROUNDS = 3
};

double tuning_share_spent(const tuning *state) {
    return ns_to_ms(clock_ns() - state->start_ns) / (double)state->options.budget_ms;
}

void tuning_show_progress(const tuning *state, const char *activity, const candidate *entrant) {
    char line[128] = "";
    if (!state->work->show_progress)
        return;
    text_append(line, sizeof line, "%s setting %td, on %.20s: %.0f s of %.0f", activity,
                entrant - state->candidates + 1, entrant->options.backend,
                ns_to_ms(clock_ns() - state->start_ns) / 1000, (double)state->options.budget_ms / 1000);
    state->work->show_progress(line);
}

static json_t *describe(const tuning *state, const candidate *entrant) {
    json_t *row = json_copy(entrant->choice);
    bool is_startup = state->options.goal == RABBET_GOAL_STARTUP;
    json_t *time = entrant->time_count ? json_real(entrant->ms) : json_null();
    json_t *fields =
        json_pack("{s:o, s:b, s:b, s:o, s:o, s:I, s:o}", "spread_ms",
                  entrant->time_count ? json_pack("[f, f]", entrant->spread[0], entrant->spread[1]) : json_null(),
                  "agrees", entrant->agrees, "default", entrant == state->usual, is_startup ? "startup_ms" : "run_ms",
                  time, is_startup ? "run_ms" : "startup_ms", json_null(), "rounds", (json_int_t)entrant->time_count,
                  "reason", entrant->reason[0] ? json_readable(entrant->reason) : json_null());
    if (json_object_update_new(row, fields) == 0)
        return row;
    json_decref(row);
    return NULL;
}

/* Says in `summary` what became of the choice, and whether it is one to store. */
static bool sum_up(const tuning *state, const candidate *chosen, char *summary, size_t capacity) {
    if (!chosen) {
        text_append(summary, capacity, "%s, so nothing is stored",
                    state->is_random ? "the model is random and cannot be checked" : "no candidate agrees");
        return false;
    }
    const char *objection = state->work->context->no_cache ? "the cache is off"
                            : state->is_generated && !state->options.store_generated
                                ? "it was checked only on generated inputs"
                                : NULL;
    text_append(summary, capacity, "%s%s is chosen%s%s", chosen == state->usual ? "the default on " : "",
                chosen->options.backend, objection ? ", but not stored: " : " and stored", objection ? objection : "");
    return !objection;
}

static rabbet_status tune(tuning *state, json_t **out_report, rabbet_error *error) {
    TRY(tuning_admit_all(state, error));
    tuning_race(state, SCOUTING_ROUNDS);
    TRY(tuning_admit_combined(state, error));
    tuning_race(state, MOST_ROUNDS);
    /* One that happens to agree with a random reference has shown nothing. */
    const candidate *chosen = state->is_random ? NULL : tuning_choose(state);
    char summary[256] = "";
    bool stored = sum_up(state, chosen, summary, sizeof summary);
    rabbet_status status = stored ? tuned_store(state->work->open, chosen->choice, state->tried, error) : RABBET_OK;
    if (status != RABBET_OK)
        return fail_within(error, status, "%s is chosen, but that cannot be stored", chosen->options.backend);
    json_t *rows = json_array();
    for (size_t i = 0; i < state->count; i++)
        rows = json_push(rows, describe(state, &state->candidates[i]));
    *out_report = chosen ? json_copy(chosen->run.info) : json_object();
    json_t *fields = json_pack(
        "{s:b, s:o, s:o, s:o, s:b, s:s, s:b, s:s, s:o}", "passed", chosen != NULL, "summary", json_readable(summary),
        "chosen", chosen ? describe(state, chosen) : json_null(), "candidates", rows, "stored", stored, "goal",
        state->options.goal == RABBET_GOAL_STARTUP ? "startup" : "latency", "generated", state->is_generated,
        "checked_against", state->used_reference ? "reference" : "expected outputs", "random_nodes",
        state->is_random ? list_random_nodes(state->work) : json_array());
    return json_object_update_new(*out_report, fields) == 0 ? RABBET_OK : fail_memory(error);
}

rabbet_status tune_study(study *work, const rabbet_tune_options *given, json_t **out_report, rabbet_error *error) {
    rabbet_tune_options options;
    TRY(sized_copy(&options, sizeof options, given, "rabbet_tune_options", error));
    if ((unsigned)options.goal > RABBET_GOAL_STARTUP)
        return fail(error, RABBET_INVALID_ARGUMENT, "%d is not a goal", (int)options.goal);
    options.budget_ms = options.budget_ms ? options.budget_ms : DEFAULT_BUDGET_MS;
    tuning *state = calloc(1, sizeof *state);
    if (!state)
        return fail_memory(error);
    state->work = work;
    state->options = options;
    state->start_ns = clock_ns();
    rabbet_status status = tune(state, out_report, error);
    for (size_t i = 0; i < state->count; i++) {
        trial_end(&state->candidates[i].run);
        json_decref(state->candidates[i].choice);
    }
    for (size_t i = 0; i < state->sample_count; i++) {
        sample_clear(&state->samples[i]);
        self_noise_clear(&state->noises[i]);
    }
    free(state);
    return status;
}
