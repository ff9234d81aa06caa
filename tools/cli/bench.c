/* rabbet bench */
#include "cli/command.h"

#include "analysis/bench.h"
#include "base/error.h"
#include "cli/bench_decoder.h"
#include "cli/inputs.h"
#include "platform/machine.h"

#include <math.h>

enum {
    DEFAULT_SECONDS = 2
};

static rabbet_status bench_runs(invocation *call, const bench_plan *plan, rabbet_error *error) {
    bench_result result;
    TRY(invocation_open(call, false, error));
    TRY(inputs_bind(call, true, error));
    if (call->options.output)
        TRY(rabbet_session_select_outputs(call->session, &call->options.output, 1, error));
    TRY(bench_session(call->session, plan, &result, error));
    table *rows = &call->rows;
    table_row(rows, "%s", "");
    table_row(rows, "first run\t%s", table_text(rows, "%.3f ms", result.first_run_ms));
    table_row(rows, "%s\t%s", table_text(rows, "%zu run%s", result.runs, result.runs == 1 ? "" : "s"),
              table_text(rows, "p50 %.3f ms, p90 %.3f ms, p99 %.3f ms", result.p50_ms, result.p90_ms, result.p99_ms));
    return report_add(call,
                      json_pack("{s:f, s:I, s:{s:f, s:f, s:f, s:f}}", "first_run_ms", result.first_run_ms, "runs",
                                (json_int_t)result.runs, "run_ms", "min", result.min_ms, "p50", result.p50_ms, "p90",
                                result.p90_ms, "p99", result.p99_ms),
                      error);
}

rabbet_status command_bench(invocation *call, rabbet_error *error) {
    const flags *options = &call->options;
    bench_plan plan = {options->warmup, options->runs,
                       !isnan(options->seconds) ? options->seconds
                       : options->runs          ? 0
                                                : DEFAULT_SECONDS};
    size_t rounds = 0;
    TRY(options->prefill || options->decode ? bench_decoder(call, &plan, &rounds, error)
                                            : bench_runs(call, &plan, error));
    double peak_mb = (double)process_peak_resident_bytes() / (1 << 20);
    table_row(&call->rows, "peak memory\t%s", table_text(&call->rows, "%.0f MiB", peak_mb));
    if (options->profile)
        TRY(report_add(call, recorder_show_profile(&call->events, rounds, &call->rows), error));
    return report_add(call, json_pack("{s:f}", "peak_rss_mb", peak_mb), error);
}
