/* The profile of a run, which is that of each call in turn. */
#include "executorch/session.h"

#include "base/error.h"

#include <string.h>

/* Looks for one tensor, and passes nothing on. */
typedef struct search {
    profile_sink sink;
    const char *name;
    bool found;
} search;

static void skip_operator(profile_sink *sink, const operator_report *report) {
    (void)sink;
    (void)report;
}

static void compare_name(profile_sink *sink, const char *name, const rabbet_tensor *tensor) {
    (void)tensor;
    search *self = (search *)sink;
    self->found |= strcmp(self->name, name) == 0;
}

static rabbet_status report_calls(program_session *session, profile_sink *sink, rabbet_error *error) {
    const profile_extension *profiler = backend_extension(session->model->vendor, PROFILE_EXTENSION);
    const call_state *calls = session->methods[session->entry].calls;
    for (size_t i = 0; i < session->model->plan.methods[session->entry].step_count; i++)
        if (calls[i].session)
            TRY(profiler->report(calls[i].session, sink, error));
    return RABBET_OK;
}

rabbet_status program_session_report(program_session *session, profile_sink *sink, rabbet_error *error) {
    const program_model *model = session->model;
    /* No one blob can tell that a name is wrong. Other methods than the opened one need not have it. */
    for (size_t i = 0; session->entry == model->entry && i < model->watched_count; i++) {
        search wanted = {{skip_operator, compare_name}, model->watched[i], false};
        TRY(report_calls(session, &wanted.sink, error));
        if (!wanted.found)
            return fail(error, RABBET_NOT_FOUND, "no delegate of the method has an inner tensor '%.200s' to watch",
                        wanted.name);
    }
    return report_calls(session, sink, error);
}
