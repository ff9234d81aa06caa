/* Telling the forms of `rabbet gdn` apart, and filling in their defaults. */
#include "cli/gdn_plan.h"

#include "analysis/bench.h"
#include "base/error.h"
#include "gdn/check.h"

#include "cli/flag_values.h"

#include <string.h>

enum {
    DEFAULT_HEAD_SIZE = 128,
    DEFAULT_ITERATIONS = 20,
    MADE_HEADS = 16,
    MADE_TOKENS = 64,
};

/* The operands of the form with models. */
enum {
    STEP,
    BATCH,
    DATA_DIR,
    HEADS,
    CORE,
    TOKENS,
    ITERATIONS
};

const char gdn_forms[] =
    "Forms:\n"
    "  rabbet gdn DATA_DIR --heads H                                   rabbet's own kernel\n"
    "  rabbet gdn STEP BATCH DATA_DIR HEADS CORE TOKENS [ITERATIONS]   a one-token and a TOKENS-token model\n"
    "  rabbet gdn --make-data DATA_DIR                                 write a folder to check with\n\n"
    "DATA_DIR has query, key, value, decay, beta, state, output and new_state, each as NAME.f32 of raw float32.\n"
    "CORE is an NPU's core, from 0, or auto; a CPU ignores it. ITERATIONS, like --runs, is 20 by default.\n\n";

/* `value` holds what the flag for the same thing gave, or 0. */
static rabbet_status parse_operand(const char *name, const char *text, size_t *value, rabbet_error *error) {
    uint64_t count;
    if (parse_positive_count(text, &count, NULL, error) != RABBET_OK)
        return fail_within(error, RABBET_INVALID_ARGUMENT, "%s is '%s'", name, text);
    if (*value && *value != count)
        return fail(error, RABBET_INVALID_ARGUMENT, "%s is %s, but a flag says %zu", name, text, *value);
    *value = count;
    return RABBET_OK;
}

static rabbet_status parse_models_form(const text_list *operands, gdn_plan *plan, rabbet_error *error) {
    const char *const *words = operands->items;
    plan->step_model = words[STEP];
    plan->batch_model = words[BATCH];
    plan->folder.path = words[DATA_DIR];
    TRY(parse_operand("HEADS", words[HEADS], &plan->folder.sizes.heads, error));
    plan->has_core = strcmp(words[CORE], "auto") != 0;
    if (plan->has_core && parse_count(words[CORE], &plan->core, NULL, NULL) != RABBET_OK)
        return fail(error, RABBET_INVALID_ARGUMENT, "CORE is '%s': expected a whole number or auto", words[CORE]);
    TRY(parse_operand("TOKENS", words[TOKENS], &plan->folder.sizes.tokens, error));
    if (operands->count > ITERATIONS)
        TRY(parse_operand("ITERATIONS", words[ITERATIONS], &plan->iterations, error));
    return RABBET_OK;
}

static rabbet_status parse_kernel_form(const flags *options, gdn_plan *plan, rabbet_error *error) {
    plan->folder.path = options->operands.items[0];
    if (!options->heads)
        return fail(error, RABBET_INVALID_ARGUMENT, "gdn DATA_DIR needs --heads H");
    return RABBET_OK;
}

static rabbet_status parse_making_form(const flags *options, gdn_plan *plan, rabbet_error *error) {
    if (options->operands.count)
        return fail(error, RABBET_INVALID_ARGUMENT, "'%s' is one argument too many", options->operands.items[0]);
    plan->folder.path = options->make_data;
    plan->folder.sizes.heads = options->heads ? options->heads : MADE_HEADS;
    plan->folder.sizes.tokens = options->tokens ? options->tokens : MADE_TOKENS;
    return RABBET_OK;
}

static rabbet_status parse_form(const flags *options, gdn_plan *plan, rabbet_error *error) {
    size_t count = options->operands.count;
    const char *unused = flags_find_other(options, FLAGS_OUTPUT | FLAGS_CACHE | FLAGS_GDN);
    if (unused && (options->make_data || count == 1))
        return fail(error, RABBET_INVALID_ARGUMENT, "--%s is for models; this form of gdn runs rabbet's own code",
                    unused);
    if (options->make_data)
        return parse_making_form(options, plan, error);
    if (count == 1)
        return parse_kernel_form(options, plan, error);
    if (count == ITERATIONS || count == ITERATIONS + 1)
        return parse_models_form(&options->operands, plan, error);
    return fail(error, RABBET_INVALID_ARGUMENT,
                "gdn takes DATA_DIR, or STEP BATCH DATA_DIR HEADS CORE TOKENS [ITERATIONS], not %zu arguments", count);
}

rabbet_status gdn_plan_parse(const flags *options, gdn_plan *out_plan, rabbet_error *error) {
    *out_plan = (gdn_plan){
        .folder.sizes = {options->tokens, options->heads, options->head_size ? options->head_size : DEFAULT_HEAD_SIZE,
                         options->per_head_decay},
        .folder.convention = {options->decay_is_multiplier, options->state_is_transposed, options->scale},
        .iterations = options->runs,
        .max_error = options->max_error != 0 ? options->max_error : GDN_USUAL_MAX_ERROR,
    };
    TRY(parse_form(options, out_plan, error));
    if (!out_plan->iterations)
        out_plan->iterations = DEFAULT_ITERATIONS;
    if (out_plan->iterations > BENCH_MOST_RUNS)
        return fail(error, RABBET_INVALID_ARGUMENT, "%zu runs are over the limit of %d", out_plan->iterations,
                    BENCH_MOST_RUNS);
    return RABBET_OK;
}
