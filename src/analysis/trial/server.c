/* The process of a trial. It frees nothing that lasts, as it ends when its parent hangs up. */
#include "analysis/bench.h"
#include "analysis/model_info.h"
#include "analysis/trial/request.h"
#include "analysis/trial/trial.h"
#include "base/clock.h"
#include "base/error.h"
#include "runtime/opening.h"
#include "runtime/session.h"

typedef struct server {
    child_channel link;
    json_t *first_message;
    /** The tensors of the first message. The adapter borrows its bytes from here. */
    tensor_set attached;
    arena memory;
    rabbet_context *context;
    rabbet_adapter *adapter;
    rabbet_model *model;
    rabbet_session *session;
    tensor_set inputs;
} server;

static json_t *describe(const server *self, uint64_t elapsed_ns) {
    signature ports = *self->model->ports;
    ports.inputs.count -= ports.inputs.hidden;
    json_t *optional = json_array();
    json_t *state = json_array();
    for (size_t i = 0; i < ports.inputs.count; i++)
        if (rabbet_session_fills_input(self->session, ports.inputs.ports[i]->name))
            optional = json_push(optional, json_path(ports.inputs.ports[i]->name));
    for (size_t i = 0; i < ports.outputs.count; i++)
        if (self->session->outputs[i].slot)
            state = json_push(state, json_path(ports.outputs.ports[i]->name));
    return json_pack("{s:o, s:o, s:o, s:o}", "info", model_info_to_json(&self->model->info, elapsed_ns), "ports",
                     signature_to_json(&ports), "optional_inputs", optional, "state_outputs", state);
}

static rabbet_status start(server *self, json_t **out_reply, rabbet_error *error) {
    trial_request request;
    TRY(trial_request_from_json(self->first_message, &self->memory, &request, error));
    uint64_t start_ns = clock_ns();
    request.context.log = channel_log;
    TRY(rabbet_context_create(&request.context, &self->context, error));
    const rabbet_tensor *file = tensor_set_find(&self->attached, "adapter");
    if (file) {
        rabbet_source source = {sizeof source, RABBET_SOURCE_BYTES, .bytes = file->data, .byte_size = file->byte_size};
        TRY(rabbet_adapter_open_source(&source, &request.adapter, &self->adapter, error));
        request.open.adapters = &self->adapter;
        request.open.adapter_count = 1;
        request.open.adapter_scale = &request.adapter_scale;
    }
    TRY(request.ignores_tuning
            ? model_open_untuned(self->context, &request.source, &request.open, &self->model, error)
            : rabbet_model_open_source(self->context, &request.source, &request.open, &self->model, error));
    TRY(rabbet_session_create(self->model, &self->session, error));
    if (self->adapter && !self->model->info.adapter_merged) {
        rabbet_fitted_adapter *fitted;
        TRY(rabbet_model_fit_adapter(self->model, self->adapter, &fitted, error));
        TRY(rabbet_session_set_adapter(self->session, fitted, request.adapter_scale, error));
    }
    if (request.keeps_state)
        TRY(rabbet_session_keep_state(self->session, &request.state, error));
    *out_reply = describe(self, clock_ns() - start_ns);
    return *out_reply ? RABBET_OK : fail_memory(error);
}

/* Each run starts from the state that its own inputs give. */
static rabbet_status bind(server *self, rabbet_error *error) {
    const port_list *ports = &self->model->ports->inputs;
    if (self->session->state || self->model->ports->has_variables)
        TRY(rabbet_session_reset(self->session, error));
    for (size_t i = 0; i < self->inputs.count; i++)
        TRY(rabbet_session_set_input(self->session, self->inputs.items[i].name, self->inputs.items[i].tensor, error));
    for (size_t i = 0; i < ports->count - ports->hidden; i++)
        if (!tensor_set_find(&self->inputs, ports->ports[i]->name) && !self->session->inputs[i].is_for_adapters)
            TRY(rabbet_session_set_input(self->session, ports->ports[i]->name, NULL, error));
    return RABBET_OK;
}

static void serve_run(server *self, rabbet_named_tensor *outputs) {
    rabbet_error error;
    rabbet_status status = bind(self, &error);
    uint64_t start_ns = clock_ns();
    status = status == RABBET_OK ? rabbet_session_run(self->session, &error) : status;
    double ms = ns_to_ms(clock_ns() - start_ns);
    size_t count = rabbet_model_output_count(self->model);
    for (size_t i = 0; status == RABBET_OK && i < count; i++) {
        outputs[i].name = rabbet_model_output(self->model, i)->name;
        outputs[i].tensor = rabbet_session_output(self->session, outputs[i].name);
        status = outputs[i].tensor ? RABBET_OK : fail_memory(&error);
    }
    channel_reply(status, &error, json_pack("{s:f}", "ms", ms), outputs, count);
}

static void serve_timing(server *self, double least_ms) {
    rabbet_error error;
    bench_result result = {0};
    rabbet_status status = bind(self, &error);
    status = status == RABBET_OK
                 ? bench_session(self->session, &(bench_plan){.seconds = least_ms / 1000}, &result, &error)
                 : status;
    channel_reply(status, &error, json_pack("{s:f}", "ms", result.p50_ms), NULL, 0);
}

int trial_serve(void) {
    static server self;
    rabbet_error error;
    json_t *opened = NULL;
    channel_become_child(&self.link);
    if (channel_receive(&self.link, &self.first_message, &self.attached, &error) != RABBET_OK)
        return 2;
    rabbet_status status = start(&self, &opened, &error);
    channel_reply(status, &error, opened, NULL, 0);
    rabbet_named_tensor *outputs = arena_array(&self.memory, rabbet_model_output_count(self.model), sizeof *outputs);
    while (status == RABBET_OK && outputs) {
        json_auto_t *request = NULL;
        tensor_set_auto given = {0};
        status = channel_receive(&self.link, &request, &given, &error);
        if (status == RABBET_OK && json_object_get(request, "time_ms")) {
            serve_timing(&self, json_number_value(json_object_get(request, "time_ms")));
        } else if (status == RABBET_OK) {
            /* The old inputs stay until the new ones are bound. */
            tensor_set former = self.inputs;
            self.inputs = given;
            given = former;
            serve_run(&self, outputs);
        }
    }
    return 0;
}
