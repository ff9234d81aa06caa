/* com.microsoft's GatedDeltaNet on rabbet's kernel: sequences packed end to end, and a state that is stored transposed.
 */
#include "onnx/operators/operators.h"

#include "base/error.h"
#include "kernels/gdn/gdn.h"
#include "kernels/layout/layout.h"

#include <math.h>
#include <string.h>

/* What the vendor adds to a head's sum of squares. */
static const float norm_epsilon = 1e-12F;

enum {
    NET_QUERY,
    NET_KEY,
    NET_VALUE,
    NET_OFFSETS,
    NET_DECAY,
    NET_BETA,
    NET_PAST,
    NET_A_LOG,
    NET_BIAS
};

typedef struct node_state {
    /* At most one of these is set. With neither, the decay is used as it is given. */
    int64_t softplus_gate;
    int64_t sigmoid_gate;
    int64_t sigmoid_beta;
    int64_t normalize;
    float scale;
    float lower_bound;
} node_state;

static bool has_gate(const node_state *attributes) {
    return attributes->softplus_gate || attributes->sigmoid_gate;
}

typedef struct job {
    const own_call *call;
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
    const node_state *attributes = work->call->node;
    const own_tensor *inputs = work->call->inputs;
    size_t heads = work->all.value_heads;
    size_t width = work->all.decay_per_channel ? work->all.key_size : 1;
    for (size_t token = first; attributes->sigmoid_beta && token < end; token++)
        work->beta[token * heads + head] = sigmoid(((const float *)inputs[NET_BETA].data)[token * heads + head]);
    if (!has_gate(attributes))
        return;
    float rate = expf(((const float *)inputs[NET_A_LOG].data)[head]);
    const float *bias = inputs[NET_BIAS].data;
    for (size_t token = first; token < end; token++) {
        for (size_t channel = 0; channel < width; channel++) {
            size_t index = (token * heads + head) * width + channel;
            float x = ((const float *)inputs[NET_DECAY].data)[index] +
                      bias[inputs[NET_BIAS].count == heads ? head : head * width + channel];
            work->decay[index] = attributes->softplus_gate ? -rate * (fmaxf(x, 0) + log1pf(expf(-fabsf(x))))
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
    const own_tensor *past = &work->call->inputs[NET_PAST];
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
static bool follows_tokens(const own_tensor *value, const own_tensor *tokens, size_t leading, const size_t *rest,
                           size_t rest_rank) {
    return value->rank == leading + rest_rank && memcmp(value->shape, tokens->shape, leading * sizeof *rest) == 0 &&
           memcmp(value->shape + leading, rest, rest_rank * sizeof *rest) == 0;
}

static bool read_heads(const own_tensor *inputs, size_t leading, rabbet_gdn_call *all) {
    const own_tensor *query = &inputs[NET_QUERY];
    all->query = query->data;
    if (inputs[NET_KEY].present) {
        all->key_heads = query->shape[leading];
        all->key_size = query->shape[leading + 1];
        all->value_size = inputs[NET_VALUE].shape[leading + 1];
        all->key = inputs[NET_KEY].data;
        all->value = inputs[NET_VALUE].data;
        return query->rank == leading + 2 && own_has_shape(&inputs[NET_KEY], query->shape, query->rank) &&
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

static bool read_sequences(const own_tensor *inputs, size_t leading, job *work) {
    const own_tensor *offsets = &inputs[NET_OFFSETS];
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
static bool read_sizes(const own_tensor *inputs, job *work) {
    rabbet_gdn_call *all = &work->all;
    const own_tensor *beta = &inputs[NET_BETA];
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
           (!has_gate(work->call->node) ||
            (inputs[NET_A_LOG].count == heads &&
             (biases == heads || (all->decay_per_channel && biases == heads * all->key_size))));
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    const own_tensor *inputs = call->inputs;
    const node_state *attributes = call->node;
    job work = {.call = call,
                .all = {.struct_size = sizeof work.all,
                        .batch = 1,
                        .normalize = attributes->normalize,
                        .epsilon = norm_epsilon,
                        .scale = attributes->scale}};
    if (!read_sizes(inputs, &work))
        return own_refuse_shapes(error);
    rabbet_gdn_call given = work.all;
    own_tensor output = inputs[NET_BETA];
    output.shape[output.rank++] = given.value_size;
    TRY(call->output(call, 0, output.shape, output.rank, &given.output, error));
    TRY(call->output(call, 1, (size_t[]){work.batch, given.value_heads, given.value_size, given.key_size}, 4,
                     &work.final_state, error));

    size_t state_floats = work.batch * given.value_heads * given.key_size * given.value_size;
    TRY(own_scratch(call, state_floats + inputs[NET_BETA].count + inputs[NET_DECAY].count, &given.state, error));
    work.beta = given.state + state_floats;
    work.decay = work.beta + inputs[NET_BETA].count;
    given.beta = attributes->sigmoid_beta ? work.beta : inputs[NET_BETA].data;
    given.decay = has_gate(attributes) ? work.decay : inputs[NET_DECAY].data;
    TRY(gdn_prepare(&given, &work.all, error));
    return call->share(call, run_head, &work, work.batch * given.value_heads, error);
}

static const onnx_decoder_role role = {.state = {{NET_PAST, 1, SHARING_OVERWRITES}}};

const own_operator own_delta_net = {
    .definition = {"GatedDeltaNet", "float32", "? 4", .role = &role},
    .inputs = {{"query", OWN_FLOAT32, false},
               {"key", OWN_FLOAT32, true},
               {"value", OWN_FLOAT32, true},
               {"cu_seqlens", DTYPE_BIT(RABBET_INT32), true},
               {"decay", OWN_FLOAT32, false},
               {"beta", OWN_FLOAT32, false},
               {"initial_state", OWN_FLOAT32, true},
               {"a_log", OWN_FLOAT32, true},
               {"dt_bias", OWN_FLOAT32, true}},
    .attributes = {{OWN_INT(node_state, softplus_gate)},
                   {OWN_INT(node_state, sigmoid_gate)},
                   {OWN_INT(node_state, sigmoid_beta)},
                   {OWN_INT(node_state, normalize)},
                   {OWN_FLOAT(node_state, scale)},
                   {OWN_FLOAT(node_state, lower_bound)}},
    .output_count = 2,
    .node_size = sizeof(node_state),
    .run = run,
};
