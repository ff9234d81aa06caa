/* The layer norm, and the RMS norm alone or after a residual sum, on rabbet's kernel. */
#include "onnx/operators/operators.h"

#include "base/checked.h"
#include "base/error.h"
#include "kernels/gating/gating.h"

enum {
    INPUT,
    WEIGHTS,
    /** Of a ResidualRmsNorm, and of a LayerNorm. */
    RESIDUAL,
    BIAS = RESIDUAL
};

enum {
    TASK_FLOATS = 8192
};

typedef struct node_state {
    float epsilon;
} node_state;

typedef struct job {
    const own_call *call;
    bool is_centred;
    size_t size;
    /** The floats of a task, in whole rows. */
    size_t step;
    float *normed;
    float *sums;
} job;

static void run_rows(void *user, size_t task) {
    const job *work = user;
    const own_tensor *inputs = work->call->inputs;
    size_t end = size_min((task + 1) * work->step, inputs[INPUT].count);
    for (size_t first = task * work->step; first < end; first += work->size) {
        norm_row row = {.size = work->size,
                        .input = (const float *)inputs[INPUT].data + first,
                        .weights = inputs[WEIGHTS].data,
                        .bias = work->is_centred ? inputs[BIAS].data : NULL,
                        .is_centred = work->is_centred,
                        .epsilon = ((const node_state *)work->call->node)->epsilon,
                        .output = work->normed + first};
        if (work->sums) {
            row.residual = (const float *)inputs[RESIDUAL].data + first % inputs[RESIDUAL].count;
            row.sums = work->sums + first;
        }
        rms_norm(&row);
    }
}

/* All the rows of a batch may share one residual. */
static bool residual_fits(const own_tensor *residual, const own_tensor *input) {
    size_t skipped = residual->rank > 1 && residual->shape[0] == 1;
    size_t rank = residual->rank - skipped;
    own_tensor rest = {.rank = rank};
    for (size_t axis = 0; axis < rank && rank <= input->rank; axis++)
        rest.shape[axis] = input->shape[input->rank - rank + axis];
    return rank && rank <= input->rank && own_has_shape(&rest, residual->shape + skipped, rank);
}

static rabbet_status normalize(own_call *call, bool is_centred, rabbet_error *error) {
    const own_tensor *input = &call->inputs[INPUT];
    const own_tensor *third = &call->inputs[RESIDUAL];
    job work = {.call = call, .is_centred = is_centred, .size = input->rank ? input->shape[input->rank - 1] : 0};
    if (!work.size || !HAS_SHAPE(&call->inputs[WEIGHTS], work.size) ||
        (third->present && !(is_centred ? HAS_SHAPE(third, work.size) : residual_fits(third, input))))
        return own_refuse_shapes(error);
    TRY(call->output(call, 0, input->shape, input->rank, &work.normed, error));
    if (third->present && !is_centred)
        TRY(call->output(call, 1, input->shape, input->rank, &work.sums, error));
    work.step = round_up(TASK_FLOATS, work.size);
    return call->share(call, run_rows, &work, divide_up(input->count, work.step), error);
}

static rabbet_status run(own_call *call, rabbet_error *error) {
    return normalize(call, false, error);
}

static rabbet_status run_centred(own_call *call, rabbet_error *error) {
    return normalize(call, true, error);
}

const own_operator own_layer_norm = {
    .definition = {"LayerNorm", "float32", .shapes = "=0"},
    .inputs = {{"input", OWN_FLOAT32, false}, {"weights", OWN_FLOAT32, false}, {"bias", OWN_FLOAT32, true}},
    .attributes = {{OWN_FLOAT(node_state, epsilon)}},
    .output_count = 1,
    .node_size = sizeof(node_state),
    .run = run_centred,
};

const own_operator own_rms_norm = {
    .definition = {"RmsNorm", "float32", .shapes = "=0"},
    .inputs = {{"input", OWN_FLOAT32, false}, {"weights", OWN_FLOAT32, false}},
    .attributes = {{OWN_FLOAT(node_state, epsilon)}},
    .output_count = 1,
    .node_size = sizeof(node_state),
    .run = run,
};

/* It gives the norm of the sum, and then the sum. */
const own_operator own_residual_rms_norm = {
    .definition = {"ResidualRmsNorm", "float32", .shapes = "=0"},
    .inputs = {{"input", OWN_FLOAT32, false}, {"weights", OWN_FLOAT32, false}, {"residual", OWN_FLOAT32, false}},
    .attributes = {{OWN_FLOAT(node_state, epsilon)}},
    .output_count = 2,
    .node_size = sizeof(node_state),
    .run = run,
};
