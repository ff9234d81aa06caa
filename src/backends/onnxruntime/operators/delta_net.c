/* com.microsoft's GatedDeltaNet on rabbet's kernel: sequences packed end to end, and a state that is stored transposed.
 */
#include "backends/onnxruntime/operators/operator.h"

#include "base/error.h"
#include "kernels/gdn/gdn.h"
#include "kernels/layout/layout.h"

#include <math.h>
#include <string.h>

/* What the vendor adds to a head's sum of squares. */
static const float norm_epsilon = 1e-12F;

typedef struct job {
    const operator_call *call;
    /** Of all the tokens as one sequence, with the gates' results and the state in scratch memory. */
    rabbet_gdn_call all;
    size_t batch;
    /** NULL when the sequences have one length. */
    const int32_t *offsets;
    float *decay;
    float *beta;
    float *final_state;
} job;

static void transpose(const float *source, size_t rows, size_t columns, float *target) {
    layout_shape shape = {.images = 1, .channels = rows, .height = 1, .width = columns, .element_size = sizeof(float)};
    layout_copy(&shape, layout_nchw(rows, 0), source, layout_nhwc(rows, 0), target, 0);
}

static float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

static void apply_gates(const job *work, size_t head, size_t first, size_t end) {
    const operator_attributes *attributes = work->call->attributes;
    const operand *inputs = work->call->inputs;
    size_t heads = work->all.value_heads;
    size_t width = work->all.decay_per_channel ? work->all.key_size : 1;
    for (size_t token = first; attributes->sigmoid_beta && token < end; token++)
        work->beta[token * heads + head] = sigmoid(((const float *)inputs[NET_BETA].data)[token * heads + head]);
    if (attributes->gate == GATE_NONE)
        return;
    float rate = expf(((const float *)inputs[NET_A_LOG].data)[head]);
    const float *bias = inputs[NET_BIAS].data;
    for (size_t token = first; token < end; token++) {
        for (size_t channel = 0; channel < width; channel++) {
            size_t index = (token * heads + head) * width + channel;
            float x = ((const float *)inputs[NET_DECAY].data)[index] +
                      bias[inputs[NET_BIAS].count == heads ? head : head * width + channel];
            work->decay[index] = attributes->gate == GATE_SOFTPLUS ? -rate * (fmaxf(x, 0) + log1pf(expf(-fabsf(x))))
                                                                   : attributes->lower_bound * sigmoid(rate * x);
        }
    }
}

static void run_head(void *user, size_t task) {
    const job *work = user;
    rabbet_gdn_call one = work->all;
    size_t sequence = task / one.value_heads;
    size_t head = task % one.value_heads;
    size_t first = work->offsets ? (size_t)work->offsets[sequence] : sequence * (one.tokens / work->batch);
    one.tokens = work->offsets ? (size_t)work->offsets[sequence + 1] - first : one.tokens / work->batch;
    apply_gates(work, head, first, first + one.tokens);

    size_t floats = one.key_size * one.value_size;
    float *state = one.state + task * floats;
    const operand *past = &work->call->inputs[NET_PAST];
    if (past->present)
        transpose((const float *)past->data + task * floats, one.value_size, one.key_size, state);
    else
        memset(state, 0, floats * sizeof *state);
    if (one.tokens) {
        one.query += first * one.query_stride;
        one.key += first * one.key_stride;
        one.value += first * one.value_stride;
        one.decay += first * one.value_heads * (one.decay_per_channel ? one.key_size : 1);
        one.beta += first * one.value_heads;
        one.output += first * one.value_heads * one.value_size;
        one.state += sequence * one.value_heads * floats;
        gdn_run_task(&one, head);
    }
    transpose(state, one.key_size, one.value_size, work->final_state + task * floats);
}

/* Whether `value` has the leading axes of `tokens`, then these. */
static bool follows_tokens(const operand *value, const operand *tokens, size_t leading, const size_t *rest,
                           size_t rest_rank) {
    return value->rank == leading + rest_rank && memcmp(value->shape, tokens->shape, leading * sizeof *rest) == 0 &&
           memcmp(value->shape + leading, rest, rest_rank * sizeof *rest) == 0;
}

static bool read_heads(const operand *inputs, size_t leading, rabbet_gdn_call *all) {
    const operand *query = &inputs[NET_QUERY];
    all->query = query->data;
    if (inputs[NET_KEY].present) {
        all->key_heads = query->shape[leading];
        all->key_size = query->shape[leading + 1];
        all->value_size = inputs[NET_VALUE].shape[leading + 1];
        all->key = inputs[NET_KEY].data;
        all->value = inputs[NET_VALUE].data;
        return query->rank == leading + 2 && operand_has_shape(&inputs[NET_KEY], query->shape, query->rank) &&
               follows_tokens(&inputs[NET_VALUE], query, leading, (size_t[]){all->value_heads, all->value_size}, 2);
    }
    size_t width = all->query_stride = all->key_stride = all->value_stride = query->shape[leading];
    all->value_size = inputs[NET_PAST].shape[2];
    all->key_size = inputs[NET_PAST].shape[3];
    size_t values = all->value_heads * all->value_size;
    if (query->rank != leading + 1 || !all->key_size || width <= values || (width - values) % (2 * all->key_size))
        return false;
    all->key_heads = (width - values) / (2 * all->key_size);
    all->key = all->query + all->key_heads * all->key_size;
    all->value = all->key + all->key_heads * all->key_size;
    return true;
}

static bool read_sequences(const operand *inputs, size_t leading, job *work) {
    const operand *offsets = &inputs[NET_OFFSETS];
    if (!offsets->present) {
        work->batch = leading == 2 ? inputs[NET_QUERY].shape[0] : inputs[NET_PAST].shape[0];
        return work->batch && work->all.tokens % work->batch == 0;
    }
    if (leading != 1 || offsets->rank != 1 || offsets->count < 2)
        return false;
    work->batch = offsets->count - 1;
    work->offsets = offsets->data;
    for (size_t i = 0; i < work->batch; i++)
        if (work->offsets[i] > work->offsets[i + 1])
            return false;
    return work->offsets[0] == 0 && (size_t)work->offsets[work->batch] == work->all.tokens;
}

/* Beta has the tokens' axes, one or two, and then the heads. */
static bool read_sizes(const operand *inputs, job *work) {
    rabbet_gdn_call *all = &work->all;
    const operand *beta = &inputs[NET_BETA];
    if (beta->rank != 2 && beta->rank != 3)
        return false;
    size_t leading = beta->rank - 1;
    size_t heads = all->value_heads = beta->shape[leading];
    all->tokens = beta->shape[0] * (leading == 2 ? beta->shape[1] : 1);
    all->decay_per_channel = inputs[NET_DECAY].rank > beta->rank;
    if (!heads || !read_heads(inputs, leading, all) || !all->key_heads ||
        !follows_tokens(beta, &inputs[NET_QUERY], leading, &heads, 1) || !read_sequences(inputs, leading, work))
        return false;
    all->query_heads = all->key_heads;
    size_t biases = inputs[NET_BIAS].count;
    return follows_tokens(&inputs[NET_DECAY], beta, leading, (size_t[]){heads, all->key_size},
                          all->decay_per_channel ? 2 : 1) &&
           (!inputs[NET_PAST].present ||
            HAS_SHAPE(&inputs[NET_PAST], work->batch, heads, all->value_size, all->key_size)) &&
           (work->call->attributes->gate == GATE_NONE ||
            (inputs[NET_A_LOG].count == heads &&
             (biases == heads || (all->decay_per_channel && biases == heads * all->key_size))));
}

static rabbet_status compute(operator_call *call, rabbet_error *error) {
    const operand *inputs = call->inputs;
    const operator_attributes *attributes = call->attributes;
    job work = {.call = call,
                .all = {.struct_size = sizeof work.all,
                        .batch = 1,
                        .normalize = attributes->normalize,
                        .epsilon = norm_epsilon,
                        .scale = attributes->scale}};
    if (!read_sizes(inputs, &work))
        return operator_refuse_shapes(error);
    rabbet_gdn_call given = work.all;
    operand output = inputs[NET_BETA];
    output.shape[output.rank++] = given.value_size;
    TRY(operator_output(call, 0, output.shape, output.rank, &given.output, error));
    TRY(operator_output(call, 1, (size_t[]){work.batch, given.value_heads, given.value_size, given.key_size}, 4,
                        &work.final_state, error));

    size_t state_floats = work.batch * given.value_heads * given.key_size * given.value_size;
    TRY(operator_scratch(call, state_floats + inputs[NET_BETA].count + inputs[NET_DECAY].count, &given.state, error));
    work.beta = given.state + state_floats;
    work.decay = work.beta + inputs[NET_BETA].count;
    given.beta = attributes->sigmoid_beta ? work.beta : inputs[NET_BETA].data;
    given.decay = attributes->gate != GATE_NONE ? work.decay : inputs[NET_DECAY].data;
    TRY(gdn_prepare(&given, &work.all, error));
    return operator_share(call, run_head, &work, work.batch * given.value_heads, error);
}

const operator_type delta_net_operator = {
    .name = OWN_DELTA_NET,
    .input_names = {"query", "key", "value", "cu_seqlens", "decay", "beta", "initial_state", "a_log", "dt_bias"},
    .optional_inputs = ~(1U << NET_QUERY | 1U << NET_DECAY | 1U << NET_BETA),
    .integer_inputs = 1U << NET_OFFSETS,
    .output_count = 2,
    .compute = compute,
};
