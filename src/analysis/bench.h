/* Timing a session's runs. */
#ifndef RABBET_ANALYSIS_BENCH_H
#define RABBET_ANALYSIS_BENCH_H

#include "rabbet/session.h"

typedef struct bench_plan {
    /** Untimed runs after the first. */
    uint64_t warmup;
    /** Timing stops at whichever of these comes first; 0 is no bound. At least one run is timed. */
    uint64_t runs;
    double seconds;
} bench_plan;

typedef struct bench_result {
    double first_run_ms;
    size_t runs;
    double min_ms;
    double p50_ms;
    double p90_ms;
    double p99_ms;
} bench_result;

/** The most runs that are timed, which bounds the memory for their times. */
enum {
    BENCH_MOST_RUNS = 10000000
};

/** Whether the plan wants another run after that many, of which the first began at `start_ns`. */
bool bench_goes_on(const bench_plan *plan, size_t runs, uint64_t start_ns);

/** The session's inputs are bound. State that would grow is put back before each run, outside the timing. */
rabbet_status bench_session(rabbet_session *session, const bench_plan *plan, bench_result *out_result,
                            rabbet_error *error);

#endif
