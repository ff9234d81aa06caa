/* Qwen3.5's layer between its projections: a convolution with SiLU, L2 norms, gates, the recurrence and a gated RMS
 * norm. A task takes one key head and its value heads through every step, while they are in its
 * core's cache, so the threads meet only once in each stretch of tokens. */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"
#include "kernels/gdn/gdn.h"

enum {
    LAYER_MIXED,
    /** Of [width, 1, channels]. */
    LAYER_CONV_WEIGHTS,
    LAYER_CONV_BIAS,
    LAYER_PAST_CONV,
    LAYER_A,
    LAYER_B,
    LAYER_DT_BIAS,
    LAYER_DECAY_SCALE,
    LAYER_PAST_STATE,
    LAYER_GATE,
    LAYER_NORM_WEIGHTS
};

enum {
    LAYER_OUTPUT,
    LAYER_PRESENT_CONV,
    LAYER_PRESENT_STATE,
    LAYER_OUTPUTS
};

typedef struct node_state {
    int64_t key_heads;
    int64_t value_heads;
    int64_t key_size;
    float scale;
    float epsilon;
} node_state;

typedef struct job {
    const own_call *call;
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
    const node_state *attributes = work->call->node;
    const rabbet_gdn_call *recurrence = &work->recurrence;
    const own_tensor *inputs = work->call->inputs;
    size_t sequence = task / recurrence->key_heads;
    size_t group = recurrence->value_heads / recurrence->key_heads;
    size_t floats = recurrence->key_size * recurrence->value_size;
    size_t width = recurrence->value_heads * recurrence->value_size;
    convolve_group(work, sequence, task % recurrence->key_heads);
    for (size_t head = task * group; head < (task + 1) * group; head++) {
        if (!work->first_token)
            own_start_state(recurrence->state + head * floats, &inputs[LAYER_PAST_STATE], head * floats, floats);
        gdn_run_stretch(recurrence, head, work->first_token);
        size_t first = (sequence * recurrence->tokens + work->first_token) * width +
                       head % recurrence->value_heads * recurrence->value_size;
        gated_rms_norm(recurrence->output + first, (const float *)inputs[LAYER_GATE].data + first,
                       inputs[LAYER_NORM_WEIGHTS].data, work->tokens, recurrence->value_size, width,
                       attributes->epsilon);
    }
}

static bool shapes_fit(const own_tensor *inputs, const rabbet_gdn_call *sizes, const causal_convolution *convolution) {
    size_t batch = sizes->batch;
    size_t tokens = sizes->tokens;
    size_t heads = sizes->value_heads;
    size_t channels = 2 * sizes->key_heads * sizes->key_size + heads * sizes->value_size;
    return convolution->width >= 1 && convolution->width <= CONVOLUTION_MOST_WIDTH &&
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
static rabbet_status connect_steps(own_call *call, causal_convolution *convolution, rabbet_gdn_call *recurrence,
                                   rabbet_error *error) {
    const own_tensor *inputs = call->inputs;
    TRY(own_scratch(call, inputs[LAYER_MIXED].count + 2 * inputs[LAYER_A].count, &convolution->output, error));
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

static rabbet_status run(own_call *call, rabbet_error *error) {
    const own_tensor *inputs = call->inputs;
    const node_state *attributes = call->node;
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
        return own_refuse_shapes(error);
    TRY(call->output(call, LAYER_OUTPUT, inputs[LAYER_GATE].shape, 3, &given.output, error));
    TRY(call->output(call, LAYER_PRESENT_CONV, (size_t[]){given.batch, convolution->channels, convolution->width - 1},
                     3, &convolution->present, error));
    TRY(call->output(call, LAYER_PRESENT_STATE,
                     (size_t[]){given.batch, given.value_heads, given.key_size, given.value_size}, 4, &given.state,
                     error));
    if (!given.tokens) {
        own_start_state(convolution->present, &inputs[LAYER_PAST_CONV], 0,
                        given.batch * convolution->channels * (convolution->width - 1));
        own_start_state(given.state, &inputs[LAYER_PAST_STATE], 0,
                        given.batch * given.value_heads * given.key_size * given.value_size);
        return RABBET_OK;
    }
    TRY(connect_steps(call, convolution, &given, error));
    TRY(gdn_prepare(&given, &work.recurrence, error));
    for (; work.first_token < given.tokens; work.first_token += work.tokens) {
        work.tokens = size_min(GDN_STRETCH_TOKENS, given.tokens - work.first_token);
        TRY(call->share(call, run_group, &work, given.batch * given.key_heads, error));
    }
    return RABBET_OK;
}

static rabbet_status prepare(void *node, rabbet_error *error) {
    const node_state *attributes = node;
    TRY(own_check_count("key_heads", attributes->key_heads, error));
    TRY(own_check_count("value_heads", attributes->value_heads, error));
    return own_check_count("key_size", attributes->key_size, error);
}

static const onnx_decoder_role role = {.state = {{LAYER_PAST_CONV, LAYER_PRESENT_CONV, SHARING_OVERWRITES},
                                                 {LAYER_PAST_STATE, LAYER_PRESENT_STATE, SHARING_OVERWRITES}}};

const own_operator own_delta_layer = {
    .definition = {"GatedDeltaLayer", "float32", "=9 3 4", .role = &role},
    .inputs = {{"mixed", OWN_FLOAT32, false},
               {"conv_weights", OWN_FLOAT32, false},
               {"conv_bias", OWN_FLOAT32, true},
               {"past_conv", OWN_FLOAT32, true},
               {"a", OWN_FLOAT32, false},
               {"b", OWN_FLOAT32, false},
               {"dt_bias", OWN_FLOAT32, false},
               {"decay_scale", OWN_FLOAT32, false},
               {"past_state", OWN_FLOAT32, true},
               {"gate", OWN_FLOAT32, false},
               {"norm_weights", OWN_FLOAT32, false}},
    .attributes = {{OWN_INT(node_state, key_heads)},
                   {OWN_INT(node_state, value_heads)},
                   {OWN_INT(node_state, key_size)},
                   {OWN_FLOAT(node_state, scale)},
                   {OWN_FLOAT(node_state, epsilon)}},
    .output_count = LAYER_OUTPUTS,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run,
};
