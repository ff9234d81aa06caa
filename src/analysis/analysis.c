/* The public calls that verify and tune. */
#include "analysis/verify.h"
#include "base/error.h"
#include "base/json.h"

#include <stdlib.h>
#include <string.h>

/* Takes `json`, which has "passed" and "summary". */
static rabbet_status report_create(json_t *json, rabbet_report **out_report, rabbet_error *error) {
    json_auto_t *taken = json;
    char *text = json_write(taken, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(REPORT_DIGITS));
    const char *summary = json_text_at(taken, "summary");
    rabbet_report *report = text ? malloc(sizeof *report + strlen(summary) + 1) : NULL;
    if (!report) {
        free(text);
        return fail_memory(error);
    }
    *report = (rabbet_report){sizeof *report, json_is_true(json_object_get(taken, "passed")),
                              memcpy(report + 1, summary, strlen(summary) + 1), text};
    *out_report = report;
    return RABBET_OK;
}

void rabbet_report_release(rabbet_report *report) {
    if (report)
        free((char *)report->json);
    free(report);
}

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
