/* rabbet gdn */
#include "cli/command.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/gdn_plan.h"
#include "gdn/check.h"
#include "gdn/convention.h"
#include "gdn/make.h"
#include "gdn/model.h"
#include "platform/machine.h"

typedef struct measurements {
    gdn_data data;
    gdn_measurement steps;
    gdn_measurement batch;
} measurements;

static rabbet_status make_data(invocation *call, const gdn_folder *folder, rabbet_error *error) {
    TRY(gdn_make_folder(folder, call->options.seed, error));
    const gdn_sizes *sizes = &folder->sizes;
    table_row(&call->rows, "%s",
              table_text(&call->rows, "wrote %zu tokens with %zu heads of %zu to %s", sizes->tokens, sizes->heads,
                         sizes->head_size, folder->path));
    return report_add(call,
                      json_pack("{s:o, s:I, s:I, s:I}", "dir", json_readable(folder->path), "tokens",
                                (json_int_t)sizes->tokens, "heads", (json_int_t)sizes->heads, "head_size",
                                (json_int_t)sizes->head_size),
                      error);
}

static rabbet_status try_kernel(invocation *call, const gdn_plan *plan, measurements *done, rabbet_error *error) {
    size_t threads = call->options.threads ? call->options.threads : machine_core_count();
    TRY(gdn_measure_kernel(threads, &done->data, (gdn_pace){1, plan->iterations}, &done->steps, error));
    TRY(gdn_measure_kernel(threads, &done->data, (gdn_pace){done->data.sizes.tokens, plan->iterations}, &done->batch,
                           error));
    table_row(&call->rows, "%s",
              table_text(&call->rows, "rabbet's own kernel, %zu thread%s", threads, threads == 1 ? "" : "s"));
    return report_add(call, json_pack("{s:I}", "threads", (json_int_t)threads), error);
}

/* Each model is an invocation of its own, so that the threads of one are gone before the other is timed. */
static rabbet_status try_model(invocation *call, const gdn_plan *plan, const char *path, const gdn_data *data,
                               gdn_pace pace, gdn_measurement *out_measured, rabbet_error *error) {
    invocation opened = invocation_like(call);
    opened.options.operands = (text_list){&path, 1};
    rabbet_status status = invocation_open(&opened, false, error);
    if (status == RABBET_OK) {
        const rabbet_model_info *info = rabbet_model_get_info(opened.model);
        table_row(&call->rows, "%s: %s on %s, %s", path, info->backend, info->device, info->precision);
        status = plan->has_core ? gdn_choose_core(opened.session, plan->core, error) : RABBET_OK;
        if (status == RABBET_OK)
            status = gdn_measure_model(opened.model, opened.session, data, pace, out_measured, error);
        if (status != RABBET_OK)
            error_prefix(error, status, "'%s'", path);
    }
    if (status == RABBET_OK)
        status = report_add(call, json_incref(opened.report), error);
    invocation_release(&opened);
    return status;
}

/* The report keeps the common keys of the last model. */
static rabbet_status try_models(invocation *call, const gdn_plan *plan, measurements *done, rabbet_error *error) {
    TRY(try_model(call, plan, plan->step_model, &done->data, (gdn_pace){1, plan->iterations}, &done->steps, error));
    gdn_pace pace = {done->data.sizes.tokens, plan->iterations};
    return try_model(call, plan, plan->batch_model, &done->data, pace, &done->batch, error);
}

typedef struct check {
    const char *key;
    /** Of its line, for the two that scripts read. */
    const char *label;
    const char *subject;
    const char *row;
    const rabbet_tensor *actual;
    const rabbet_tensor *expected;
} check;

static rabbet_status report_check(invocation *call, const check *item, double max_error, rabbet_error *error) {
    gdn_agreement found = gdn_compare(item->actual, item->expected, max_error);
    const comparison *whole = &found.whole;
    if (item->label)
        table_row(&call->rows, "%s",
                  table_text(&call->rows, "%s cosine=%.9f mean_abs=%.6g max_abs=%.6g", item->label, whole->cosine,
                             whole->mean_abs, whole->max_abs));
    if (!found.passed)
        say("%s: the cosine is %.6f (at least %g passes), and %s %zu has an error of %.3g (at most %g passes)",
            item->subject, whole->cosine, GDN_LEAST_COSINE, item->row, found.worst_row, found.worst_error, max_error);
    call->disagreement |= !found.passed;
    return report_add(call,
                      json_pack("{s:{s:b, s:o, s:o, s:o, s:I, s:o}}", item->key, "passed", found.passed, "cosine",
                                json_measure(whole->cosine), "mean_abs", json_measure(whole->mean_abs), "max_abs",
                                json_measure(whole->max_abs), "worst_index", (json_int_t)found.worst_row, "worst_error",
                                json_measure(found.worst_error)),
                      error);
}

static rabbet_status report_checks(invocation *call, const measurements *done, double max_error, rabbet_error *error) {
    const rabbet_tensor *output = done->data.parts[GDN_OUTPUT], *state = done->data.parts[GDN_NEW_STATE];
    const gdn_measurement *steps = &done->steps, *batch = &done->batch;
    const check checks[] = {
        {"output", "OUTPUT", "the batch differs from output.f32", "token", batch->output, output},
        {"state", "STATE", "the batch differs from new_state.f32", "head", batch->state, state},
        {"step_output", NULL, "the steps differ from output.f32", "token", steps->output, output},
        {"step_state", NULL, "the steps differ from new_state.f32", "head", steps->state, state},
        {"mutual_output", NULL, "the batch's output differs from the steps'", "token", batch->output, steps->output},
        {"mutual_state", NULL, "the batch's state differs from the steps'", "head", batch->state, steps->state},
    };
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        TRY(report_check(call, &checks[i], max_error, error));
    return RABBET_OK;
}

static rabbet_status report_outcome(invocation *call, const measurements *done, size_t iterations,
                                    rabbet_error *error) {
    const gdn_measurement *batch = &done->batch;
    size_t tokens = done->data.sizes.tokens;
    double rate = (double)tokens * 1000 / batch->call_ms;
    const char *input_dtype = rabbet_dtype_name(batch->input_dtype);
    const char *output_dtype = rabbet_dtype_name(batch->output_dtype);
    table *rows = &call->rows;
    const char *time_key = batch->timed_backend ? table_text(rows, "%s_run_ms", batch->timed_backend) : "run_ms";
    table_row(rows, "%s",
              table_text(rows,
                         "BATCH tokens=%zu iterations=%zu %s=%.6f tokens_per_second=%.1f input_dtype=%s "
                         "output_dtype=%s",
                         tokens, iterations, time_key, batch->call_ms, rate, input_dtype, output_dtype));
    table_row(rows, "%s", table_text(rows, "STEP step_ms=%.6f", done->steps.call_ms));
    table_row(rows, "%s", call->disagreement ? "FAILED" : "PASSED");
    if (batch->timed_backend)
        TRY(report_add(call, json_pack("{s:f}", time_key, batch->call_ms), error));
    return report_add(call,
                      json_pack("{s:b, s:f, s:f, s:o, s:I, s:I, s:s, s:s, s:s}", "passed", !call->disagreement,
                                "batch_ms", batch->call_ms, "step_ms", done->steps.call_ms, "tokens_per_second",
                                json_measure(rate), "tokens", (json_int_t)tokens, "iterations", (json_int_t)iterations,
                                "input_dtype", input_dtype, "output_dtype", output_dtype, "decay",
                                done->data.sizes.decay_per_head ? "per_head" : "per_channel"),
                      error);
}

static const char *advise(table *rows, const gdn_plan *plan, const gdn_fit *fit) {
    if (!fit->found)
        return "the expected files do not follow from the inputs in any convention that rabbet knows";
    const gdn_convention *stated = &plan->folder.convention, *found = &fit->convention;
    char changes[128] = "";
    if (found->decay_is_multiplier != stated->decay_is_multiplier)
        text_append(changes, sizeof changes, " --decay %s", found->decay_is_multiplier ? "multiplier" : "log");
    if (found->state_is_transposed != stated->state_is_transposed)
        text_append(changes, sizeof changes, " --state-order %s",
                    found->state_is_transposed ? "value-key" : "key-value");
    if (found->scale != stated->scale)
        text_append(changes, sizeof changes, " --scale %.6g", found->scale);
    if (changes[0])
        return table_text(rows, "the data fits another convention: try%s", changes);
    if (plan->step_model && (stated->decay_is_multiplier || stated->state_is_transposed || stated->scale != 0))
        return "the data agrees with the float64 reference, but the models were given it in ONNX's convention; if they "
               "take the files as they are, leave out the convention's flags";
    return "the data agrees with the float64 reference, so the fault is in what was run";
}

static rabbet_status check_and_time(invocation *call, const gdn_plan *plan, measurements *done, rabbet_error *error) {
    TRY(gdn_data_read(&plan->folder, &done->data, error));
    TRY(plan->step_model ? try_models(call, plan, done, error) : try_kernel(call, plan, done, error));
    TRY(report_checks(call, done, plan->max_error, error));
    TRY(report_outcome(call, done, plan->iterations, error));
    if (!call->disagreement)
        return RABBET_OK;
    gdn_fit fit;
    TRY(gdn_find_convention(&plan->folder, plan->max_error, &fit, error));
    const char *advice = advise(&call->rows, plan, &fit);
    say("%s", advice);
    return report_add(call, json_pack("{s:s}", "advice", advice), error);
}

rabbet_status command_gdn(invocation *call, rabbet_error *error) {
    gdn_plan plan;
    TRY(gdn_plan_parse(&call->options, &plan, error));
    if (call->options.make_data)
        return make_data(call, &plan.folder, error);
    measurements done = {0};
    rabbet_status status = check_and_time(call, &plan, &done, error);
    gdn_measurement_release(&done.batch);
    gdn_measurement_release(&done.steps);
    gdn_data_release(&done.data);
    return status;
}
