/* Timing candidates in turns, and choosing among them. */
#include "analysis/tally.h"
#include "analysis/tune/tuning.h"
#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum {
    FEWEST_ROUNDS = 3,
    TURN_MS = 10
};

/** One that is this much slower than the best is not timed further. */
#define HOPELESS_RATIO 1.3
/** A smaller gain is not worth leaving the default for. */
#define LEAST_GAIN 1.02

static rabbet_status time_startup(const tuning *state, candidate *entrant, double *out_ms, rabbet_error *error) {
    tensor_set_auto outputs = {0};
    TRY(candidate_start(state, entrant, error));
    TRY(trial_run(&entrant->run, &state->samples[0].inputs, &outputs, out_ms, error));
    const json_t *info = entrant->run.info;
    *out_ms += json_number_value(json_object_get(info, "runtime_load_ms")) +
               json_number_value(json_object_get(info, "open_ms"));
    return RABBET_OK;
}

static void take_turn(const tuning *state, candidate *entrant) {
    rabbet_error error;
    double *ms = &entrant->times[entrant->time_count];
    rabbet_status status = state->options.goal == RABBET_GOAL_STARTUP ? time_startup(state, entrant, ms, &error)
                                                                      : trial_time(&entrant->run, TURN_MS, ms, &error);
    if (status != RABBET_OK) {
        entrant->agrees = entrant->is_racing = false;
        text_append(entrant->reason, sizeof entrant->reason, "%s", error.message);
        return;
    }
    double sorted[MOST_ROUNDS];
    memcpy(sorted, entrant->times, ++entrant->time_count * sizeof *sorted);
    entrant->ms = median_of(sorted, entrant->time_count);
}

static candidate *fastest(tuning *state) {
    candidate *best = NULL;
    for (candidate *other = state->candidates; other < state->candidates + state->count; other++)
        best = other->is_racing && !other->is_barred && (!best || other->ms < best->ms) ? other : best;
    return best;
}

/* Returns how many are left. */
static size_t drop_hopeless(tuning *state) {
    const candidate *best = fastest(state);
    size_t left = 0;
    for (candidate *other = state->candidates; best && other < state->candidates + state->count; other++) {
        /* The default stays, as what a gain is measured against. */
        if (other->is_racing && other != state->usual && other->ms > HOPELESS_RATIO * best->ms) {
            other->is_racing = false;
            trial_end(&other->run);
        }
        left += other->is_racing && !other->is_barred;
    }
    return left;
}

void tuning_race(tuning *state, size_t rounds) {
    for (candidate *entrant = state->candidates; entrant < state->candidates + state->count; entrant++) {
        entrant->is_racing = entrant->agrees && trial_is_ready(&entrant->run);
        entrant->time_count = entrant->is_racing ? 0 : entrant->time_count;
    }
    for (size_t round = 0; round < rounds && (round < FEWEST_ROUNDS || tuning_share_spent(state) < 1); round++) {
        /* The order flips, so that a drift favours nobody. */
        for (size_t i = 0; i < state->count; i++) {
            candidate *entrant = &state->candidates[round % 2 ? state->count - 1 - i : i];
            if (entrant->is_racing)
                take_turn(state, entrant);
        }
        if (round + 1 >= FEWEST_ROUNDS && drop_hopeless(state) < 2)
            return;
    }
}

/* By the median of the ratios within rounds, and by winning more of them than chance would at two deviations. */
static bool beats_beyond_noise(const candidate *best, const candidate *usual) {
    double gains[MOST_ROUNDS];
    size_t count = best->time_count;
    size_t wins = 0;
    for (size_t i = 0; i < count; i++) {
        gains[i] = usual->times[i] / fmax(best->times[i], 1e-9);
        wins += gains[i] > 1;
    }
    double gain = median_of(gains, count);
    return gain > LEAST_GAIN &&
           ((double)wins >= (double)count / 2 + sqrt((double)count) || (wins == count && gain > HOPELESS_RATIO));
}

candidate *tuning_choose(tuning *state) {
    candidate *chosen = fastest(state);
    if (chosen && state->usual->is_racing && !beats_beyond_noise(chosen, state->usual))
        chosen = state->usual;
    for (candidate *other = state->candidates; chosen && other < state->candidates + state->count; other++) {
        double ratio = other->ms / fmax(chosen->ms, 1e-9);
        if (other == chosen || !other->agrees)
            continue;
        if (ratio >= 1)
            text_append(other->reason, sizeof other->reason, "%.2f times slower", ratio);
        else
            text_append(other->reason, sizeof other->reason, "%s",
                        !other->is_barred     ? "no faster than the default, beyond the noise"
                        : state->is_generated ? "faster, but shapes that were made up are not fixed"
                                              : "faster, but fixing the shapes was not allowed");
    }
    return chosen;
}
