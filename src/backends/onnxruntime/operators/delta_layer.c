/* A whole Gated DeltaNet layer. A task takes one key head and its value heads through every step, while they are in its
 * core's cache, so the threads meet only once in each stretch of tokens. */
#include "backends/onnxruntime/operators/operator.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"
#include "kernels/gdn/gdn.h"

typedef struct job {
    const operator_call *call;
    /** Of the first sequence of the batch. */
    causal_convolution convolution;
    rabbet_gdn_call recurrence;
    /** The stretch in hand. */
    size_t first_token;
    size_t tokens;
} job;

static void convolve_group(const job *work, size_t sequence, size_t key_head) {
    const rabbet_gdn_call *sizes = &work->recurrence;
    causal_convolution one = work->convolution;
    size_t history = sequence * one.channels * (one.width - 1);
    size_t first = (sequence * one.tokens + work->first_token) * one.channels;
    one.tokens = work->tokens;
    one.input += first;
    one.output += first;
    one.present += history;
    if (work->first_token)
        one.past = one.present;
    else if (one.past)
        one.past += history;
    size_t keys = sizes->key_heads * sizes->key_size;
    size_t values = sizes->value_heads / sizes->key_heads * sizes->value_size;
    convolve_with_silu(&one, key_head * sizes->key_size, sizes->key_size);
    convolve_with_silu(&one, keys + key_head * sizes->key_size, sizes->key_size);
    convolve_with_silu(&one, 2 * keys + key_head * values, values);
}

static void run_group(void *user, size_t task) {
    const job *work = user;
    const rabbet_gdn_call *recurrence = &work->recurrence;
    const operand *inputs = work->call->inputs;
    size_t sequence = task / recurrence->key_heads;
    size_t group = recurrence->value_heads / recurrence->key_heads;
    size_t floats = recurrence->key_size * recurrence->value_size;
    size_t width = recurrence->value_heads * recurrence->value_size;
    convolve_group(work, sequence, task % recurrence->key_heads);
    for (size_t head = task * group; head < (task + 1) * group; head++) {
        if (!work->first_token)
            operator_start_state(recurrence->state + head * floats, &inputs[LAYER_PAST_STATE], head * floats, floats);
        gdn_run_stretch(recurrence, head, work->first_token);
        size_t first = (sequence * recurrence->tokens + work->first_token) * width +
                       head % recurrence->value_heads * recurrence->value_size;
        gated_rms_norm(recurrence->output + first, (const float *)inputs[LAYER_GATE].data + first,
                       inputs[LAYER_NORM_WEIGHTS].data, work->tokens, recurrence->value_size, width,
                       work->call->attributes->epsilon);
    }
}

static bool shapes_fit(const operand *inputs, const rabbet_gdn_call *sizes, const causal_convolution *convolution) {
    size_t batch = sizes->batch;
    size_t tokens = sizes->tokens;
    size_t heads = sizes->value_heads;
    size_t channels = 2 * sizes->key_heads * sizes->key_size + heads * sizes->value_size;
    return sizes->key_heads && convolution->width >= 1 && convolution->width <= CONVOLUTION_MOST_WIDTH &&
           HAS_SHAPE(&inputs[LAYER_MIXED], batch, tokens, channels) &&
           HAS_SHAPE(&inputs[LAYER_CONV_WEIGHTS], convolution->width, 1, channels) &&
           (!inputs[LAYER_CONV_BIAS].present || HAS_SHAPE(&inputs[LAYER_CONV_BIAS], channels)) &&
           (!inputs[LAYER_PAST_CONV].present ||
            HAS_SHAPE(&inputs[LAYER_PAST_CONV], batch, channels, convolution->width - 1)) &&
           HAS_SHAPE(&inputs[LAYER_A], batch, tokens, heads) && HAS_SHAPE(&inputs[LAYER_B], batch, tokens, heads) &&
           inputs[LAYER_DT_BIAS].count == heads && inputs[LAYER_DECAY_SCALE].count == heads &&
           (!inputs[LAYER_PAST_STATE].present ||
            HAS_SHAPE(&inputs[LAYER_PAST_STATE], batch, heads, sizes->key_size, sizes->value_size)) &&
           HAS_SHAPE(&inputs[LAYER_GATE], batch, tokens, heads * sizes->value_size);
}

/* The convolution's result and the gates are in scratch memory, and the recurrence reads q, k and v there. */
static rabbet_status connect_steps(operator_call *call, causal_convolution *convolution, rabbet_gdn_call *recurrence,
                                   rabbet_error *error) {
    const operand *inputs = call->inputs;
    TRY(operator_scratch(call, inputs[LAYER_MIXED].count + 2 * inputs[LAYER_A].count, &convolution->output, error));
    float *decay = convolution->output + inputs[LAYER_MIXED].count;
    float *beta = decay + inputs[LAYER_A].count;
    compute_gates(inputs[LAYER_A].data, inputs[LAYER_B].data, inputs[LAYER_DT_BIAS].data,
                  inputs[LAYER_DECAY_SCALE].data, recurrence->batch * recurrence->tokens, recurrence->value_heads,
                  decay, beta);
    recurrence->decay = decay;
    recurrence->beta = beta;
    recurrence->query = convolution->output;
    recurrence->key = recurrence->query + recurrence->key_heads * recurrence->key_size;
    recurrence->value = recurrence->key + recurrence->key_heads * recurrence->key_size;
    recurrence->query_stride = recurrence->key_stride = recurrence->value_stride = convolution->channels;
    return RABBET_OK;
}

static rabbet_status compute(operator_call *call, rabbet_error *error) {
    const operand *inputs = call->inputs;
    const operator_attributes *attributes = call->attributes;
    rabbet_gdn_call given = {
        .struct_size = sizeof given,
        .normalize = true,
        .scale = attributes->scale,
        .batch = inputs[LAYER_MIXED].shape[0],
        .tokens = inputs[LAYER_MIXED].shape[1],
        .value_heads = (size_t)attributes->value_heads,
        .key_heads = (size_t)attributes->key_heads,
        .query_heads = (size_t)attributes->key_heads,
        .key_size = (size_t)attributes->key_size,
        .value_size = inputs[LAYER_NORM_WEIGHTS].count,
    };
    job work = {.call = call};
    causal_convolution *convolution = &work.convolution;
    *convolution = (causal_convolution){
        .tokens = given.tokens,
        .channels = inputs[LAYER_MIXED].shape[2],
        .width = inputs[LAYER_CONV_WEIGHTS].shape[0],
        .input = inputs[LAYER_MIXED].data,
        .weights = inputs[LAYER_CONV_WEIGHTS].data,
        .bias = inputs[LAYER_CONV_BIAS].data,
        .past = inputs[LAYER_PAST_CONV].data,
    };
    if (!shapes_fit(inputs, &given, convolution))
        return operator_refuse_shapes(error);
    TRY(operator_output(call, LAYER_OUTPUT, inputs[LAYER_GATE].shape, 3, &given.output, error));
    TRY(operator_output(call, LAYER_PRESENT_CONV,
                        (size_t[]){given.batch, convolution->channels, convolution->width - 1}, 3,
                        &convolution->present, error));
    TRY(operator_output(call, LAYER_PRESENT_STATE,
                        (size_t[]){given.batch, given.value_heads, given.key_size, given.value_size}, 4, &given.state,
                        error));
    if (!given.tokens) {
        operator_start_state(convolution->present, &inputs[LAYER_PAST_CONV], 0,
                             given.batch * convolution->channels * (convolution->width - 1));
        operator_start_state(given.state, &inputs[LAYER_PAST_STATE], 0,
                             given.batch * given.value_heads * given.key_size * given.value_size);
        return RABBET_OK;
    }
    TRY(connect_steps(call, convolution, &given, error));
    TRY(gdn_prepare(&given, &work.recurrence, error));
    for (; work.first_token < given.tokens; work.first_token += work.tokens) {
        work.tokens = size_min(GDN_STRETCH_TOKENS, given.tokens - work.first_token);
        TRY(operator_share(call, run_group, &work, given.batch * given.key_heads, error));
    }
    return RABBET_OK;
}

const operator_type delta_layer_operator = {
    .name = OWN_DELTA_LAYER,
    .input_names = {"mixed", "conv_weights", "conv_bias", "past_conv", "a", "b", "dt_bias", "decay_scale", "past_state",
                    "gate", "norm_weights"},
    .optional_inputs = 1U << LAYER_CONV_BIAS | 1U << LAYER_PAST_CONV | 1U << LAYER_PAST_STATE,
    .output_count = LAYER_OUTPUTS,
    .compute = compute,
};
