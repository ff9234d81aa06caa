/* rabbet bench --prefill N --decode N. The tokens are made up, and are read as a generator would read them. */
#include "cli/bench_decoder.h"

#include "analysis/tally.h"
#include "base/checked.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/random.h"
#include "generate/generator.h"

enum {
    /** Any vocabulary that does not declare its size has this many. */
    SURE_TOKENS = 1000
};

typedef struct timing {
    size_t prompt_length;
    size_t steps;
    size_t rounds;
    /** Tokens a second in each round, as doubles. */
    buffer prefill;
    buffer decode;
} timing;

static rabbet_status read_more(reader *decoder, size_t count, uint64_t *random, rabbet_error *error) {
    size_t known = decoder->logit_count == INT32_MAX ? SURE_TOKENS : decoder->logit_count;
    for (size_t i = 0; i < count; i++)
        buffer_add(&decoder->tokens, &(int64_t){(int64_t)(next_fraction(random) * (double)known)}, sizeof(int64_t));
    TRY(decoder->tokens.failed ? fail_memory(error) : RABBET_OK);
    while (decoder->position < id_count(&decoder->tokens))
        TRY(reader_advance(decoder, id_count(&decoder->tokens), error));
    return RABBET_OK;
}

static void add_speed(buffer *speeds, size_t tokens, uint64_t start_ns) {
    buffer_add(speeds, &(double){(double)tokens * 1e9 / (double)(clock_ns() - start_ns + 1)}, sizeof(double));
}

static rabbet_status time_round(reader *decoder, uint64_t seed, timing *times, rabbet_error *error) {
    TRY(reader_forget(decoder, error));
    decoder->tokens.size = 0;
    uint64_t start_ns = clock_ns();
    TRY(read_more(decoder, times->prompt_length, &seed, error));
    add_speed(&times->prefill, times->prompt_length, start_ns);
    start_ns = clock_ns();
    for (size_t i = 0; i < times->steps; i++)
        TRY(read_more(decoder, 1, &seed, error));
    add_speed(&times->decode, times->steps, start_ns);
    return times->prefill.failed || times->decode.failed ? fail_memory(error) : RABBET_OK;
}

static rabbet_status report_phase(invocation *call, const char *name, size_t tokens, buffer *speeds,
                                  rabbet_error *error) {
    double *sorted = (double *)speeds->bytes;
    size_t count = speeds->size / sizeof *sorted;
    double median = median_of(sorted, count);
    table *rows = &call->rows;
    if (tokens)
        table_row(rows, "%s\t%s", table_text(rows, "%s %zu", name, tokens),
                  table_text(rows, "%.1f tokens a second (%.1f to %.1f over %zu round%s)", median, sorted[0],
                             sorted[count - 1], count, count == 1 ? "" : "s"));
    const char *key = table_text(rows, "%s_tokens_per_second", name);
    return report_add(call, json_pack("{s:o}", key, tokens ? json_real(median) : json_null()), error);
}

static rabbet_status time_rounds(invocation *call, const bench_plan *plan, timing *times, rabbet_error *error) {
    const flags *options = &call->options;
    reader *decoder = &call->generator->decoder;
    if (times->prompt_length + times->steps > call->generator->max_length)
        return fail(error, RABBET_LIMIT_EXCEEDED, "--prefill and --decode come to %zu tokens, and the model takes %zu",
                    times->prompt_length + times->steps, call->generator->max_length);
    for (uint64_t i = 0; i < (flags_has(options, "warmup") ? plan->warmup : 1); i++)
        TRY(time_round(decoder, options->seed, times, error));
    times->prefill.size = times->decode.size = 0;
    recorder_forget_totals(&call->events);
    uint64_t start_ns = clock_ns();
    do
        TRY(time_round(decoder, options->seed, times, error));
    while (bench_goes_on(plan, ++times->rounds, start_ns));
    table_row(&call->rows, "%s", "");
    TRY(report_phase(call, "prefill", options->prefill, &times->prefill, error));
    TRY(report_phase(call, "decode", times->steps, &times->decode, error));
    return report_add(call, json_pack("{s:I}", "runs", (json_int_t)times->rounds), error);
}

rabbet_status bench_decoder(invocation *call, const bench_plan *plan, size_t *out_rounds, rabbet_error *error) {
    flags *options = &call->options;
    timing times = {.prompt_length = size_max(size_min(options->prefill, INT32_MAX), 1),
                    .steps = size_min(options->decode, INT32_MAX)};
    rabbet_generator_options settings = {.struct_size = sizeof settings,
                                         .max_length = options->max_length ? options->max_length
                                                                           : times.prompt_length + times.steps};
    options->last_token |= generator_wants_last_token(options->operands.items[0]);
    TRY(invocation_open_model(call, false, error));
    show_open(call);
    rabbet_open_options opened = invocation_open_options(call);
    TRY(rabbet_generator_create(call->model, &settings, &call->generator, error));
    TRY(generator_set_first_adapter(call->generator, &opened, error));
    rabbet_status status = time_rounds(call, plan, &times, error);
    *out_rounds = times.rounds;
    buffer_free(&times.prefill);
    buffer_free(&times.decode);
    return status;
}
