/* The public calls that verify and tune. */
#include "analysis/verify.h"
#include "base/error.h"

/* Ends the study, and takes `json`. */
static rabbet_status conclude(study *work, rabbet_status status, json_t *json, rabbet_report **out_report,
                              rabbet_error *cause, rabbet_error *error) {
    study_end(work);
    if (status == RABBET_OK)
        status = report_create(json, out_report, cause);
    else
        json_decref(json);
    return error_forward(error, status, cause);
}

rabbet_status rabbet_verify(rabbet_context *context, const rabbet_source *source,
                            const rabbet_open_options *open_options, const rabbet_check_options *check_options,
                            const rabbet_verify_options *options, rabbet_report **out_report, rabbet_error *error) {
    if (!out_report)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_report is NULL");
    *out_report = NULL;
    study work;
    rabbet_error cause = {0};
    json_t *json = NULL;
    rabbet_status status = study_begin(&work, context, source, open_options, check_options, NULL, &cause);
    status = status == RABBET_OK ? verify_study(&work, options, &json, &cause) : status;
    return conclude(&work, status, json, out_report, &cause, error);
}

rabbet_status rabbet_tune(rabbet_context *context, const rabbet_source *source, const rabbet_open_options *open_options,
                          const rabbet_check_options *check_options, const rabbet_tune_options *options,
                          rabbet_report **out_report, rabbet_error *error) {
    if (!out_report)
        return fail(error, RABBET_INVALID_ARGUMENT, "out_report is NULL");
    *out_report = NULL;
    study work;
    rabbet_error cause = {0};
    json_t *json = NULL;
    rabbet_status status = study_begin(&work, context, source, open_options, check_options, NULL, &cause);
    status = status == RABBET_OK ? tune_study(&work, options, &json, &cause) : status;
    return conclude(&work, status, json, out_report, &cause, error);
}
