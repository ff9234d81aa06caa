/* A model as the subject of a Gated DeltaNet measurement. */
#ifndef RABBET_TOOLS_GDN_MODEL_H
#define RABBET_TOOLS_GDN_MODEL_H

#include "gdn/measure.h"
#include "rabbet/session.h"

/** Does nothing on a backend that has no cores to choose from. */
rabbet_status gdn_choose_core(rabbet_session *session, uint64_t core, rabbet_error *error);

/** Only the session's runs are timed, not the copies and conversions around them. It leaves the session unbound. */
rabbet_status gdn_measure_model(const rabbet_model *model, rabbet_session *session, const gdn_data *data, gdn_pace pace,
                                gdn_measurement *out_measured, rabbet_error *error);

#endif
