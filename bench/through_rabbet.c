/* The subject that goes through rabbet, with its defaults unless BENCH_OPTION or BENCH_NO_OPTIMIZE is set. */
#include "subject.h"

#include "with_adapter.h"

#include <stdlib.h>
#include <string.h>

static rabbet_error error;
static rabbet_context *context;
static rabbet_model *model;
static rabbet_session *session;

static void check(rabbet_status status) {
    if (status != RABBET_OK)
        subject_fail(error.message);
}

void subject_load_runtime(const workload *job) {
    rabbet_context_options options = {.struct_size = sizeof options, .threads = (uint32_t)job->threads};
    check(rabbet_context_create(&options, &context, &error));
    if (strcmp(job->runtime, "auto") != 0)
        check(rabbet_context_probe_backend(context, job->runtime, NULL, &error));
}

void subject_open(const workload *job) {
    rabbet_open_options options = {.struct_size = sizeof options, .backend = job->runtime, .require_cache = true};
    char *setting = getenv("BENCH_OPTION");
    rabbet_option option = {.key = strsep(&setting, "=")};
    option.value = setting;
    options.vendor_options = &option;
    options.vendor_option_count = option.value != NULL;
    options.no_optimize = getenv("BENCH_NO_OPTIMIZE") != NULL;
    check(open_with_adapter(context, job->model, options, &model, &session, &error));
}

void subject_bind(const workload *job) {
    if (job->state_output)
        check(rabbet_session_keep_state(session, NULL, &error));
    for (size_t i = 0; i < job->input_count; i++)
        check(rabbet_session_set_input(session, job->input_names[i], &job->inputs[i], &error));
    check(rabbet_session_select_outputs(session, &job->output_name, 1, &error));
    if (job->output.data)
        check(rabbet_session_set_output(session, job->output_name, &job->output, &error));
}

const float *subject_run(const workload *job) {
    check(rabbet_session_run(session, &error));
    return job->output.data ? job->output.data : rabbet_session_output(session, job->output_name)->data;
}
