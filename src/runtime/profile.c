/* Handing a run's operators and watched tensors to the event callback. */
#include "base/error.h"
#include "runtime/session.h"

static void send_event(const rabbet_session *session, rabbet_event event) {
    const observer *sink = &session->model->context->sink;
    event.struct_size = sizeof event;
    event.model_id = session->model->info.id;
    sink->event(sink->user, &event);
}

typedef struct listener {
    profile_sink sink;
    const rabbet_session *session;
    uint64_t run_start_ns;
    /** Where the last operator ended, within the run. */
    uint64_t end_ns;
} listener;

static void operator_ran(profile_sink *sink, const operator_report *report) {
    listener *self = (listener *)sink;
    uint64_t offset_ns = report->has_offset ? report->offset_ns : self->end_ns;
    self->end_ns = offset_ns + report->duration_ns;
    if (self->session->model->profiles)
        send_event(self->session, (rabbet_event){.stage = RABBET_STAGE_OPERATOR,
                                                 .start_ns = self->run_start_ns + offset_ns,
                                                 .duration_ns = report->duration_ns,
                                                 .detail = report->name,
                                                 .operator_type = report->type,
                                                 .device = report->device,
                                                 .estimated_share = report->estimated_share});
}

static void tensor_seen(profile_sink *sink, const char *name, const rabbet_tensor *tensor) {
    listener *self = (listener *)sink;
    send_event(self->session, (rabbet_event){.stage = RABBET_STAGE_TENSOR,
                                             .start_ns = self->run_start_ns + self->end_ns,
                                             .detail = name,
                                             .tensor = tensor});
}

rabbet_status session_report_profile(rabbet_session *session, uint64_t run_start_ns, rabbet_error *error) {
    const rabbet_model *model = session->model;
    const profile_extension *profiler = backend_extension(model->table, PROFILE_EXTENSION);
    listener self = {{operator_ran, tensor_seen}, session, run_start_ns, 0};
    if (profiler)
        TRY(profiler->report(session->vendor, &self.sink, error));
    for (size_t i = 0; i < model->watched_count; i++) {
        size_t index = port_list_find(&session->ports->outputs, model->watched[i]);
        if (index != PORT_NOT_FOUND)
            tensor_seen(&self.sink, model->watched[i], &session->outputs[index].result);
    }
    return RABBET_OK;
}
