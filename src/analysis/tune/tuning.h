/* The inside of a tuning: candidates are admitted if they agree, and then raced. */
#ifndef RABBET_ANALYSIS_TUNE_TUNING_H
#define RABBET_ANALYSIS_TUNE_TUNING_H

#include "analysis/judge.h"

enum {
    MOST_CANDIDATES = 64,
    MOST_ROUNDS = 60
};

typedef struct candidate {
    /** The caller's options, with the backend, the device, the threads and the precision all named. */
    rabbet_open_options options;
    /** The same in the form that is reported and stored, which runtime/tuned.h describes. */
    json_t *choice;
    trial run;
    bool agrees;
    /** Why it cannot be chosen; empty while it can. */
    char reason[800];
    /** It is timed, for the table, though it may not be chosen. */
    bool is_barred;
    /** Those that are still in the race have one for each round so far. */
    double times[MOST_ROUNDS];
    size_t time_count;
    bool is_racing;
    /** The median; 0 if it was not timed. */
    double ms;
    /** The lower and the upper quartile. */
    double spread[2];
} candidate;

typedef struct tuning {
    study *work;
    rabbet_tune_options options;
    uint64_t start_ns;

    /** Each with its expected outputs. The first is the one that is timed. */
    sample *samples;
    self_noise *noises;
    size_t sample_count;
    bool is_generated;
    bool used_reference;
    bool is_random;

    candidate candidates[MOST_CANDIDATES];
    size_t count;
    /** What an open would use without a choice; NULL until something has opened. */
    candidate *usual;
    /** The backends that were tried, and then NULL. */
    const backend **tried;
} tuning;

double tuning_share_spent(const tuning *state);
/** `activity` is a verb in -ing. */
void tuning_show_progress(const tuning *state, const char *activity, const candidate *entrant);
rabbet_status candidate_start(const tuning *state, candidate *entrant, rabbet_error *error);

/** Tries the backends and devices, and each change of one setting. */
rabbet_status tuning_admit_all(tuning *state, rabbet_error *error);
/** Tries the changes that each made the fastest candidate's backend faster, together. */
rabbet_status tuning_admit_combined(tuning *state, rabbet_error *error);

/** Times those that agree, in turns, from the start: for `rounds`, or until the budget is spent. */
void tuning_race(tuning *state, size_t rounds);
/** Gives every other candidate a reason. NULL if none can be chosen. */
candidate *tuning_choose(tuning *state);

#endif
