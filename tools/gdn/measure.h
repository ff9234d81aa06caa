/* Running a folder's tokens through one implementation of Gated DeltaNet, and timing it. */
#ifndef RABBET_TOOLS_GDN_MEASURE_H
#define RABBET_TOOLS_GDN_MEASURE_H

#include "gdn/data.h"

typedef struct gdn_subject {
    /** Does the call, and gives the time of the part that counts. */
    rabbet_status (*run)(void *self, const rabbet_gdn_call *call, uint64_t *out_ns, rabbet_error *error);
    void *self;
} gdn_subject;

typedef struct gdn_pace {
    /** 1, or all of the data's. */
    size_t tokens_per_call;
    /** The sequence is repeated from its first state until at least this many calls have been timed. */
    size_t calls;
} gdn_pace;

/** Zero is empty, and it needs releasing even after a failure. */
typedef struct gdn_measurement {
    /** Of the last time through. */
    rabbet_tensor *output;
    rabbet_tensor *state;
    /** The median, after one call that is not timed. */
    double call_ms;
    /** The backend's name, if the time is of its vendor's own call and leaves out staging; otherwise NULL. */
    const char *timed_backend;
    /** The types of the subject's own query and output. */
    rabbet_dtype input_dtype;
    rabbet_dtype output_dtype;
} gdn_measurement;

rabbet_status gdn_measure(const gdn_subject *subject, const gdn_data *data, gdn_pace pace,
                          gdn_measurement *out_measured, rabbet_error *error);

/** The subject is rabbet's own kernel. */
rabbet_status gdn_measure_kernel(size_t threads, const gdn_data *data, gdn_pace pace, gdn_measurement *out_measured,
                                 rabbet_error *error);

void gdn_measurement_release(gdn_measurement *measured);

#endif
