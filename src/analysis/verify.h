/* Verifying and tuning a study that has begun. Each result is the report's JSON. */
#ifndef RABBET_ANALYSIS_VERIFY_H
#define RABBET_ANALYSIS_VERIFY_H

#include "analysis/study.h"

rabbet_status verify_study(study *work, const rabbet_verify_options *options, json_t **out_report, rabbet_error *error);
rabbet_status tune_study(study *work, const rabbet_tune_options *options, json_t **out_report, rabbet_error *error);

#endif
