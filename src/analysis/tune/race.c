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
    tuning_show_progress(state, "timing", entrant);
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
    size_t quarter = (entrant->time_count - 1) / 4;
    entrant->spread[0] = sorted[quarter];
    entrant->spread[1] = sorted[entrant->time_count - 1 - quarter];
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

/** How a candidate did against the default, round by round. */
typedef struct contest {
    size_t rounds;
    size_t wins;
    /** The median of the default's time over the candidate's. */
    double gain;
} contest;

static contest compare_rounds(const candidate *entrant, const candidate *usual) {
    double gains[MOST_ROUNDS];
    contest result = {.rounds = entrant->time_count};
    for (size_t i = 0; i < result.rounds; i++) {
        gains[i] = usual->times[i] / fmax(entrant->times[i], 1e-9);
        result.wins += gains[i] > 1;
    }
    result.gain = result.rounds ? median_of(gains, result.rounds) : 1;
    return result;
}

/* It must win more rounds than chance would at two deviations, or all of them by far. */
static bool is_beyond_noise(contest result) {
    double rounds = (double)result.rounds;
    return result.gain > LEAST_GAIN && ((double)result.wins >= rounds / 2 + sqrt(rounds) ||
                                        (result.wins == result.rounds && result.gain > HOPELESS_RATIO));
}

static void explain_loss(const tuning *state, const candidate *chosen, candidate *loser) {
    double ratio = loser->ms / fmax(chosen->ms, 1e-9);
    contest result = compare_rounds(loser, chosen);
    if (ratio >= 1 && ratio < LEAST_GAIN)
        text_append(loser->reason, sizeof loser->reason, "about as fast");
    else if (ratio >= 1)
        text_append(loser->reason, sizeof loser->reason, "%.2f times slower", ratio);
    else if (loser->is_barred)
        text_append(loser->reason, sizeof loser->reason, "faster, but %s",
                    state->is_generated ? "it fixes the shapes, and no real inputs were given to take them from"
                                        : "fixing the shapes was not allowed");
    else if (ratio * LEAST_GAIN >= 1)
        text_append(loser->reason, sizeof loser->reason,
                    "less than 2%% faster, which is not worth leaving the default for");
    else
        text_append(loser->reason, sizeof loser->reason,
                    "%.2f times faster, but that may be noise: it won %zu of %zu rounds; a larger budget would tell",
                    1 / fmax(ratio, 1e-9), result.wins, result.rounds);
}

candidate *tuning_choose(tuning *state) {
    candidate *chosen = fastest(state);
    if (chosen && state->usual->is_racing && !is_beyond_noise(compare_rounds(chosen, state->usual)))
        chosen = state->usual;
    for (candidate *other = state->candidates; chosen && other < state->candidates + state->count; other++)
        if (other != chosen && other->agrees)
            explain_loss(state, chosen, other);
    return chosen;
}
