/* LiteRT's profiler. */
#include "backends/extensions.h"
#include "backends/litert/session.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rabbet_status get_profiler(const rabbet_backend_session *session, lrt_profiler **out_profiler,
                                  rabbet_error *error) {
    return litert_check(session->api->CompiledModelGetProfiler(session->compiled, out_profiler), RABBET_RUN_FAILED,
                        error);
}

rabbet_status litert_start_profile(const rabbet_backend_session *session, rabbet_error *error) {
    lrt_profiler *profiler;
    TRY(get_profiler(session, &profiler, error));
    TRY(litert_check(session->api->ResetProfiler(profiler), RABBET_RUN_FAILED, error));
    return litert_check(session->api->StartProfiler(profiler), RABBET_RUN_FAILED, error);
}

/* A delegate's own node spans those inside it, which are listed instead where the delegate tells of them. */
static void report_events(const rabbet_backend_session *session, const lrt_event *events, int count,
                          profile_sink *sink) {
    int inner = 0;
    for (int i = 0; i < count; i++)
        inner |= events[i].type & LRT_DELEGATE_EVENTS;
    for (const lrt_event *event = events; event < events + count; event++) {
        bool is_own = event->type == LRT_OPERATOR_EVENT;
        bool is_delegate = is_own && event->tag && strstr(event->tag, "Delegate");
        if (!event->tag || !(is_own || event->type & LRT_DELEGATE_EVENTS) || (is_delegate && inner))
            continue;
        char name[64];
        snprintf(name, sizeof name, "%s %" PRIu64, is_own ? "node" : "delegated node", event->index);
        bool on_gpu = session->model->gpu_options && (is_delegate || !is_own);
        sink->operator_ran(sink, &(operator_report){.name = name,
                                                    .type = event->tag,
                                                    .device = on_gpu ? "gpu" : "cpu",
                                                    .duration_ns = event->elapsed_us * 1000});
    }
}

rabbet_status litert_report_profile(rabbet_backend_session *session, profile_sink *sink, rabbet_error *error) {
    const lrt_api *api = session->api;
    lrt_profiler *profiler;
    int count;
    if (!session->model->profiles)
        return RABBET_OK;
    TRY(get_profiler(session, &profiler, error));
    TRY(litert_check(api->GetNumProfilerEvents(profiler, &count), RABBET_RUN_FAILED, error));
    lrt_event *events = calloc((size_t)count + 1, sizeof *events);
    if (!events)
        return fail_memory(error);
    rabbet_status status =
        count ? litert_check(api->GetProfilerEvents(profiler, count, events), RABBET_RUN_FAILED, error) : RABBET_OK;
    if (status == RABBET_OK)
        report_events(session, events, count, sink);
    free(events);
    return status;
}
