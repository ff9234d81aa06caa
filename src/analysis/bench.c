/* Timing a session's runs. */
#include "analysis/bench.h"

#include "analysis/tally.h"
#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"
#include "runtime/state/state.h"

#include <math.h>
#include <stdlib.h>

static bool state_grows(const rabbet_session *session) {
    const session_state *state = session->state;
    bool grows = state && is_decoder(&state->decoding);
    for (size_t i = 0; state && i < state->count; i++)
        grows |= state->slots[i].axis != NO_AXIS;
    return grows;
}

static rabbet_status time_run(rabbet_session *session, const rabbet_tensor *start, double *out_ms,
                              rabbet_error *error) {
    if (start)
        TRY(rabbet_session_restore_state(session, start->data, start->byte_size, error));
    uint64_t start_ns = clock_ns();
    rabbet_status status = rabbet_session_run(session, error);
    *out_ms = ns_to_ms(clock_ns() - start_ns);
    return status;
}

/* By nearest rank, so that the figure is a time that was measured. */
static double percentile(const double *sorted, size_t count, double fraction) {
    return sorted[(size_t)ceil(fraction * (double)count) - 1];
}

bool bench_goes_on(const bench_plan *plan, size_t runs, uint64_t start_ns) {
    return runs != plan->runs && runs < BENCH_MOST_RUNS &&
           (plan->seconds == 0 || ns_to_ms(clock_ns() - start_ns) < plan->seconds * 1000);
}

static rabbet_status measure(rabbet_session *session, const rabbet_tensor *start, const bench_plan *plan, arena *memory,
                             bench_result *result, rabbet_error *error) {
    TRY(time_run(session, NULL, &result->first_run_ms, error));
    double unused;
    for (uint64_t i = 0; i < plan->warmup; i++)
        TRY(time_run(session, start, &unused, error));
    double *times = NULL;
    size_t count = 0;
    uint64_t start_ns = clock_ns();
    do {
        times = arena_grow(memory, times, count, sizeof *times);
        if (!times)
            return fail_memory(error);
        TRY(time_run(session, start, &times[count++], error));
    } while (bench_goes_on(plan, count, start_ns));
    median_of(times, count);
    result->runs = count;
    result->min_ms = times[0];
    result->p50_ms = percentile(times, count, 0.5);
    result->p90_ms = percentile(times, count, 0.9);
    result->p99_ms = percentile(times, count, 0.99);
    return RABBET_OK;
}

rabbet_status bench_session(rabbet_session *session, const bench_plan *plan, bench_result *out_result,
                            rabbet_error *error) {
    rabbet_tensor *start = NULL;
    if (state_grows(session) && !session->ports->has_variables)
        TRY(rabbet_session_save_state(session, &start, error));
    arena memory = {0};
    rabbet_status status = measure(session, start, plan, &memory, out_result, error);
    rabbet_tensor_release(start);
    arena_free(&memory);
    return status;
}
