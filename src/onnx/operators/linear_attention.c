/* LinearAttention with the rule "gated_delta", on rabbet's kernel. */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gdn/gdn.h"
#include "onnx/rules.h"

enum {
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_PAST,
    LINEAR_DECAY,
    LINEAR_BETA
};

typedef struct node_state {
    int64_t query_heads;
    int64_t value_heads;
    /** 0 for the default. */
    float scale;
} node_state;

typedef struct job {
    rabbet_gdn_call recurrence;
    const own_tensor *past;
    size_t first_token;
} job;

static void run_head(void *user, size_t task) {
    const job *work = user;
    size_t floats = work->recurrence.key_size * work->recurrence.value_size;
    if (!work->first_token)
        own_start_state(work->recurrence.state + task * floats, work->past, task * floats, floats);
    gdn_run_stretch(&work->recurrence, task, work->first_token);
}

static bool read_sizes(const own_call *call, rabbet_gdn_call *sizes) {
    const node_state *attributes = call->node;
    const own_tensor *inputs = call->inputs;
    size_t batch = sizes->batch = inputs[LINEAR_QUERY].shape[0];
    size_t tokens = sizes->tokens = inputs[LINEAR_QUERY].shape[1];
    size_t heads = sizes->value_heads = (size_t)attributes->value_heads;
    sizes->query_heads = (size_t)attributes->query_heads;
    size_t key_size = sizes->key_size = inputs[LINEAR_QUERY].shape[2] / sizes->query_heads;
    sizes->value_size = inputs[LINEAR_VALUE].shape[2] / heads;
    sizes->key_heads = key_size ? inputs[LINEAR_KEY].shape[2] / key_size : 0;
    sizes->decay_per_channel = inputs[LINEAR_DECAY].shape[2] != heads;
    return sizes->key_heads && HAS_SHAPE(&inputs[LINEAR_QUERY], batch, tokens, sizes->query_heads * key_size) &&
           HAS_SHAPE(&inputs[LINEAR_KEY], batch, tokens, sizes->key_heads * key_size) &&
           HAS_SHAPE(&inputs[LINEAR_VALUE], batch, tokens, heads * sizes->value_size) &&
           HAS_SHAPE(&inputs[LINEAR_DECAY], batch, tokens, heads * (sizes->decay_per_channel ? key_size : 1)) &&
           (HAS_SHAPE(&inputs[LINEAR_BETA], batch, tokens, heads) ||
            HAS_SHAPE(&inputs[LINEAR_BETA], batch, tokens, 1)) &&
           (!inputs[LINEAR_PAST].present || HAS_SHAPE(&inputs[LINEAR_PAST], batch, heads, key_size, sizes->value_size));
}

/* One beta may serve all the heads. */
static rabbet_status spread_beta(own_call *call, rabbet_gdn_call *recurrence, rabbet_error *error) {
    const own_tensor *given = &call->inputs[LINEAR_BETA];
    recurrence->beta = given->data;
    if (given->shape[2] == recurrence->value_heads)
        return RABBET_OK;
    float *spread;
    TRY(own_scratch(call, given->count * recurrence->value_heads, &spread, error));
    for (size_t i = 0; i < given->count * recurrence->value_heads; i++)
        spread[i] = recurrence->beta[i / recurrence->value_heads];
    recurrence->beta = spread;
    return RABBET_OK;
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    const node_state *attributes = call->node;
    rabbet_gdn_call given = {
        .struct_size = sizeof given,
        .scale = attributes->scale,
        .query = call->inputs[LINEAR_QUERY].data,
        .key = call->inputs[LINEAR_KEY].data,
        .value = call->inputs[LINEAR_VALUE].data,
        .decay = call->inputs[LINEAR_DECAY].data,
    };
    if (!read_sizes(call, &given))
        return own_refuse_shapes(error);
    size_t width = size_max(given.query_heads, given.value_heads) * given.value_size;
    TRY(spread_beta(call, &given, error));
    TRY(call->output(call, 0, (size_t[]){given.batch, given.tokens, width}, 3, &given.output, error));
    TRY(call->output(call, 1, (size_t[]){given.batch, given.value_heads, given.key_size, given.value_size}, 4,
                     &given.state, error));
    job work = {.past = &call->inputs[LINEAR_PAST]};
    TRY(gdn_prepare(&given, &work.recurrence, error));
    do {
        TRY(call->share(call, run_head, &work, gdn_task_count(&work.recurrence), error));
        work.first_token += GDN_STRETCH_TOKENS;
    } while (work.first_token < given.tokens);
    return RABBET_OK;
}

static rabbet_status prepare(void *node, rabbet_error *error) {
    const node_state *attributes = node;
    TRY(own_check_count("query_heads", attributes->query_heads, error));
    return own_check_count("value_heads", attributes->value_heads, error);
}

static const onnx_decoder_role role = {.state = {{LINEAR_PAST, 1, SHARING_OVERWRITES}}};

const own_operator own_linear_attention = {
    .definition = {"LinearAttention", "float32", "3 4", rule_keeps_batch, .role = &role},
    .inputs = {{"query", OWN_FLOAT32, false},
               {"key", OWN_FLOAT32, false},
               {"value", OWN_FLOAT32, false},
               {"past_state", OWN_FLOAT32, true},
               {"decay", OWN_FLOAT32, false},
               {"beta", OWN_FLOAT32, false}},
    .attributes = {{OWN_INT(node_state, query_heads)},
                   {OWN_INT(node_state, value_heads)},
                   {OWN_FLOAT(node_state, scale)}},
    .output_count = 2,
    .node_size = sizeof(node_state),
    .prepare = prepare,
    .run = run,
};
