/* rabbet devices --self-test */
#include "cli/self_test.h"

#include "base/error.h"
#include "cli/inputs.h"
#include "cli/lora.h"
#include "cli/state.h"
#include "platform/folder.h"
#include "runtime/model.h"
#include "self_test/self_test.h"

#include <sys/utsname.h>
#include <unistd.h>

typedef struct findings {
    invocation *call;
    json_t *checks;
} findings;

/* In a new context, so that nothing but the cache can help. */
static rabbet_status open_model(void *user, rabbet_model **out_model, rabbet_error *error) {
    invocation again = invocation_like(((findings *)user)->call);
    rabbet_status status = invocation_open(&again, false, error);
    *out_model = again.model;
    again.model = NULL;
    invocation_release(&again);
    return status;
}

static rabbet_status prepare_session(void *user, rabbet_model *model, rabbet_session *session, rabbet_error *error) {
    const invocation *call = ((findings *)user)->call;
    invocation borrower = invocation_like(call);
    borrower.adapter = call->adapter;
    borrower.model = model;
    borrower.session = session;
    rabbet_status status = invocation_apply_adapter(&borrower, error);
    if (status == RABBET_OK)
        status = invocation_keep_state(&borrower, error);
    borrower.adapter = NULL;
    borrower.model = NULL;
    borrower.session = NULL;
    invocation_release(&borrower);
    return status;
}

static void announce(void *user, const char *check) {
    invocation *call = ((findings *)user)->call;
    if (call->options.verbose)
        say("checking: %s", check);
    else if (isatty(STDERR_FILENO))
        show_progress(table_text(&call->rows, "checking: %s", check));
}

static void report(void *user, const char *check, self_test_verdict verdict, const char *detail) {
    static const char *const names[] = {
        [SELF_TEST_PASSED] = "passed", [SELF_TEST_FAILED] = "failed", [SELF_TEST_SKIPPED] = "skipped"};
    findings *found = user;
    bool failed = verdict == SELF_TEST_FAILED;
    found->call->disagreement |= failed;
    table_row(&found->call->rows, "%s\t%s%s%s", check, failed ? "FAILED" : names[verdict], detail[0] ? ": " : "",
              detail);
    found->checks = json_push(found->checks, json_pack("{s:s, s:s, s:o}", "name", check, "result", names[verdict],
                                                       "detail", json_readable(detail)));
}

/* Without the machine's name, since the report is for the public. */
static rabbet_status report_setting(invocation *call, rabbet_error *error) {
    struct utsname names = {0};
    uname(&names);
    const char *system = table_text(&call->rows, "%s %s %s", names.sysname, names.release, names.machine);
    const char *model = path_last_part(call->options.self_test);
    table_row(&call->rows, "rabbet %s on %s, with %s", rabbet_version(), system, model);
    return report_add(call,
                      json_pack("{s:s, s:o, s:o}", "version", rabbet_version(), "system", json_readable(system),
                                "model", json_readable(model)),
                      error);
}

static rabbet_status report_inputs(invocation *call, rabbet_error *error) {
    json_t *inputs = json_array();
    for (size_t i = 0; i < rabbet_model_input_count(call->model); i++) {
        const rabbet_tensor *tensor = call->inputs[i];
        const char *name = rabbet_model_input(call->model, i)->name;
        if (tensor) {
            table_row(&call->rows, "input %s: %s", name, tensor_format(tensor).text);
            inputs = json_push(inputs, json_described(name, tensor->dtype, tensor->rank, tensor->shape, NULL));
        }
    }
    return report_add(call, json_pack("{s:o}", "inputs", inputs), error);
}

static rabbet_status run_checks(invocation *call, const rabbet_error *open_failure, rabbet_error *error) {
    findings found = {call, json_array()};
    table_row(&call->rows, "%s", "");
    table_row(&call->rows, "CHECK\tRESULT");
    report(&found, "open", open_failure ? SELF_TEST_FAILED : SELF_TEST_PASSED,
           open_failure ? open_failure->message : "");
    if (!open_failure)
        self_test_run(&(self_test_plan){.model = call->model,
                                        .inputs = call->inputs,
                                        .open_model = open_model,
                                        .prepare_session = prepare_session,
                                        .announce = announce,
                                        .report = report,
                                        .user = &found});
    show_progress(NULL);
    table_row(&call->rows, "%s", "");
    return report_add(call, json_pack("{s:b, s:o}", "passed", !call->disagreement, "checks", found.checks), error);
}

rabbet_status invocation_self_test(invocation *call, rabbet_error *error) {
    call->options.operands = (text_list){.items = &call->options.self_test, .count = 1};
    TRY(report_setting(call, error));
    rabbet_error failure = {0};
    rabbet_status status = invocation_open(call, false, &failure);
    /* A slip on the command line is no finding. */
    if (!call->context || status == RABBET_NOT_FOUND || status == RABBET_INVALID_ARGUMENT)
        return error_forward(error, status, &failure);
    if (status != RABBET_OK)
        return run_checks(call, &failure, error);
    TRY(inputs_bind(call, true, error));
    TRY(report_inputs(call, error));
    /* The checks make their own, and a device may have memory for few. */
    rabbet_session_release(call->session);
    call->session = NULL;
    return run_checks(call, NULL, error);
}
