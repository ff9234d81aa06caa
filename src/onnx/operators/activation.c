/* Sigmoid and GELU on rabbet's kernels. */
#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"
#include "onnx/operators/operators.h"

enum {
    TASK_FLOATS = 16384
};

typedef struct node_state {
    /** GELU if it is not 0, and otherwise sigmoid. */
    int64_t gelu;
} node_state;

typedef struct job {
    activation function;
    const own_tensor *input;
    float *output;
} job;

static void run_part(void *user, size_t task) {
    const job *work = user;
    size_t first = task * TASK_FLOATS;
    activate(work->function, (const float *)work->input->data + first, work->output + first,
             size_min(TASK_FLOATS, work->input->count - first));
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    const node_state *attributes = call->node;
    job work = {attributes->gelu ? ACTIVATION_GELU : ACTIVATION_SIGMOID, &call->inputs[0], NULL};
    TRY(call->output(call, 0, work.input->shape, work.input->rank, &work.output, error));
    return call->share(call, run_part, &work, (work.input->count + TASK_FLOATS - 1) / TASK_FLOATS, error);
}

const own_operator own_activation = {
    .definition = {"Activation", "float32", .shapes = "=0"},
    .inputs = {{"input", OWN_FLOAT32, false}},
    .attributes = {{OWN_INT(node_state, gelu)}},
    .output_count = 1,
    .node_size = sizeof(node_state),
    .run = run,
};
