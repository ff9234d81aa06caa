/* Gated DeltaNet as it is defined. It shares only the check of the call with the kernels that it judges. */
#include "kernels/gdn/reference.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gdn/gdn.h"

#include <math.h>
#include <stdlib.h>

static double norm_factor(const rabbet_gdn_call *call, const float *channels) {
    if (!call->normalize)
        return 1;
    double sum = call->epsilon;
    for (size_t row = 0; row < call->key_size; row++)
        sum += (double)channels[row] * channels[row];
    return sum == 0 ? 0 : 1 / sqrt(sum);
}

/* `sums` becomes the transposed state times `channels`, after their norm. */
static void read_state(const rabbet_gdn_call *call, const double *state, const float *channels, double *sums) {
    double factor = norm_factor(call, channels);
    for (size_t column = 0; column < call->value_size; column++)
        sums[column] = 0;
    for (size_t row = 0; row < call->key_size; row++)
        for (size_t column = 0; column < call->value_size; column++)
            sums[column] += factor * channels[row] * state[row * call->value_size + column];
}

/* Here and below, `token` counts through the whole batch. */
static void decay_state(const rabbet_gdn_call *call, size_t token, size_t head, double *state) {
    size_t place = token * call->value_heads + head;
    for (size_t row = 0; row < call->key_size; row++) {
        double decay = exp((double)call->decay[call->decay_per_channel ? place * call->key_size + row : place]);
        for (size_t column = 0; column < call->value_size; column++)
            state[row * call->value_size + column] *= decay;
    }
}

static void update_state(const rabbet_gdn_call *call, size_t token, size_t head, double *state, double *sums) {
    size_t key_head = head / (call->value_heads / call->key_heads);
    const float *key = call->key + token * call->key_stride + key_head * call->key_size;
    const float *value = call->value + token * call->value_stride + head * call->value_size;
    double factor = norm_factor(call, key) * call->beta[token * call->value_heads + head];
    read_state(call, state, key, sums);
    for (size_t row = 0; row < call->key_size; row++)
        for (size_t column = 0; column < call->value_size; column++)
            state[row * call->value_size + column] += factor * key[row] * (value[column] - sums[column]);
}

static void write_outputs(const rabbet_gdn_call *call, size_t token, size_t head, const double *state, double *sums) {
    size_t outputs = size_max(call->query_heads, call->value_heads), per_state = outputs / call->value_heads;
    for (size_t output = head * per_state; output < (head + 1) * per_state; output++) {
        size_t query_head = output / (outputs / call->query_heads);
        read_state(call, state, call->query + token * call->query_stride + query_head * call->key_size, sums);
        for (size_t column = 0; column < call->value_size; column++)
            call->output[(token * outputs + output) * call->value_size + column] = (float)(call->scale * sums[column]);
    }
}

static void run_head(const rabbet_gdn_call *call, size_t sequence, size_t head, double *state, double *sums) {
    size_t size = call->key_size * call->value_size;
    float *stored = call->state + (sequence * call->value_heads + head) * size;
    for (size_t index = 0; index < size; index++)
        state[index] = stored[index];
    for (size_t token = sequence * call->tokens; token < (sequence + 1) * call->tokens; token++) {
        decay_state(call, token, head, state);
        update_state(call, token, head, state, sums);
        write_outputs(call, token, head, state, sums);
    }
    for (size_t index = 0; index < size; index++)
        stored[index] = (float)state[index];
}

rabbet_status gdn_reference(const rabbet_gdn_call *call, rabbet_error *error) {
    rabbet_gdn_call prepared;
    TRY(gdn_prepare(call, &prepared, error));
    if (prepared.batch == 0)
        return RABBET_OK;
    /* A state, and one more row for sums. */
    double *state = calloc((prepared.key_size + 1) * prepared.value_size, sizeof *state);
    if (!state)
        return fail_memory(error);
    for (size_t sequence = 0; sequence < prepared.batch; sequence++)
        for (size_t head = 0; head < prepared.value_heads; head++)
            run_head(&prepared, sequence, head, state, state + prepared.key_size * prepared.value_size);
    free(state);
    return RABBET_OK;
}
