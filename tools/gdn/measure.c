/* Running a folder's tokens through one implementation of Gated DeltaNet, and timing it. */
#include "gdn/measure.h"

#include "base/clock.h"
#include "base/error.h"
#include "tensor/tensor.h"

#include <pthreadpool.h>
#include <stdlib.h>
#include <string.h>

static int compare_times(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

/* Starts the sequence afresh whenever it ends. */
static rabbet_status run_calls(const gdn_subject *subject, const gdn_data *data, gdn_pace pace,
                               gdn_measurement *measured, uint64_t *times, rabbet_error *error) {
    for (size_t index = 0; index < pace.calls; index++) {
        size_t first = index * pace.tokens_per_call % data->sizes.tokens;
        if (first == 0)
            memcpy(measured->state->data, data->parts[GDN_STATE]->data, measured->state->byte_size);
        rabbet_gdn_call call =
            gdn_data_call(data, first, pace.tokens_per_call, measured->state->data, measured->output->data);
        TRY(subject->run(subject->self, &call, &times[index], error));
    }
    return RABBET_OK;
}

static rabbet_status time_calls(const gdn_subject *subject, const gdn_data *data, gdn_pace pace,
                                gdn_measurement *measured, uint64_t *times, rabbet_error *error) {
    gdn_pace warmup = {.tokens_per_call = pace.tokens_per_call, .calls = 1};
    TRY(run_calls(subject, data, warmup, measured, times, error));
    TRY(run_calls(subject, data, pace, measured, times, error));
    qsort(times, pace.calls, sizeof *times, compare_times);
    measured->call_ms = ns_to_ms(times[(pace.calls - 1) / 2]);
    return RABBET_OK;
}

rabbet_status gdn_measure(const gdn_subject *subject, const gdn_data *data, gdn_pace pace,
                          gdn_measurement *out_measured, rabbet_error *error) {
    *out_measured = (gdn_measurement){.input_dtype = RABBET_FLOAT32, .output_dtype = RABBET_FLOAT32};
    TRY(tensor_create(RABBET_FLOAT32, 3, data->parts[GDN_OUTPUT]->shape, &out_measured->output, error));
    TRY(tensor_create(RABBET_FLOAT32, 3, data->parts[GDN_STATE]->shape, &out_measured->state, error));
    size_t calls_per_sequence = data->sizes.tokens / pace.tokens_per_call;
    pace.calls = (pace.calls + calls_per_sequence - 1) / calls_per_sequence * calls_per_sequence;
    uint64_t *times = calloc(pace.calls, sizeof *times);
    if (!times)
        return fail_memory(error);
    rabbet_status status = time_calls(subject, data, pace, out_measured, times, error);
    free(times);
    return status;
}

static rabbet_status run_kernel(void *pool, const rabbet_gdn_call *call, uint64_t *out_ns, rabbet_error *error) {
    uint64_t start_ns = clock_ns();
    rabbet_status status = rabbet_gdn_run(call, pool, error);
    *out_ns = clock_ns() - start_ns;
    return status;
}

rabbet_status gdn_measure_kernel(size_t threads, const gdn_data *data, gdn_pace pace, gdn_measurement *out_measured,
                                 rabbet_error *error) {
    *out_measured = (gdn_measurement){0};
    pthreadpool_t pool = pthreadpool_create(threads);
    if (!pool)
        return fail(error, RABBET_SYSTEM_ERROR, "cannot start %zu threads", threads);
    rabbet_status status = gdn_measure(&(gdn_subject){run_kernel, pool}, data, pace, out_measured, error);
    pthreadpool_destroy(pool);
    return status;
}

void gdn_measurement_release(gdn_measurement *measured) {
    rabbet_tensor_release(measured->output);
    rabbet_tensor_release(measured->state);
    *measured = (gdn_measurement){0};
}
