/* Sigmoid and GELU on rabbet's kernels. */
#include "backends/onnxruntime/operators/operator.h"
#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"

enum {
    TASK_FLOATS = 16384
};

typedef struct job {
    activation function;
    const operand *input;
    float *output;
} job;

static void run_part(void *user, size_t task) {
    const job *work = user;
    size_t first = task * TASK_FLOATS;
    activate(work->function, (const float *)work->input->data + first, work->output + first,
             size_min(TASK_FLOATS, work->input->count - first));
}

static rabbet_status compute(operator_call *call, rabbet_error *error) {
    job work = {call->attributes->gelu ? ACTIVATION_GELU : ACTIVATION_SIGMOID, &call->inputs[0], NULL};
    TRY(operator_output(call, 0, work.input->shape, work.input->rank, &work.output, error));
    return operator_share(call, run_part, &work, (work.input->count + TASK_FLOATS - 1) / TASK_FLOATS, error);
}

const operator_type activation_operator = {
    .name = OWN_ACTIVATION, .input_names = {"input"}, .output_count = 1, .compute = compute};
