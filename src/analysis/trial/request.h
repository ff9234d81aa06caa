/* The first message to a trial: the arguments of the public calls that it is to make. */
#ifndef RABBET_ANALYSIS_TRIAL_REQUEST_H
#define RABBET_ANALYSIS_TRIAL_REQUEST_H

#include "base/json.h"
#include "rabbet/adapter.h"
#include "rabbet/model.h"
#include "rabbet/state.h"

/** Only the members that request.c lists are sent. An adapter's bytes go with the message, as a tensor. */
typedef struct trial_request {
    rabbet_context_options context;
    rabbet_source source;
    rabbet_open_options open;
    bool ignores_tuning;
    rabbet_adapter_options adapter;
    float adapter_scale;
    bool keeps_state;
    rabbet_state_options state;
} trial_request;

/** NULL when memory has run out. */
json_t *trial_request_to_json(const trial_request *request);
/** The request's strings and lists live in `memory`. */
rabbet_status trial_request_from_json(const json_t *json, arena *memory, trial_request *out_request,
                                      rabbet_error *error);

#endif
