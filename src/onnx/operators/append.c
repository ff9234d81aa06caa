/* The Concat that adds positions to a key or value cache, without copying the cache if a session keeps it in place. */
#include "onnx/operators/operators.h"

#include "base/error.h"
#include "onnx/rules.h"

#include <string.h>

enum {
    PAST,
    ADDED
};

typedef struct job {
    const own_tensor *inputs;
    /** The floats of a head in each input, and in the result with any spare room. */
    size_t floats[2];
    size_t stride;
    float *present;
} job;

static void copy_head(void *user, size_t head) {
    const job *work = user;
    for (size_t i = PAST, offset = 0; i <= ADDED; offset += work->floats[i++])
        if (work->floats[i] && work->inputs[i].data != work->present)
            memcpy(work->present + head * work->stride + offset,
                   (const float *)work->inputs[i].data + head * work->floats[i], work->floats[i] * sizeof(float));
}

/* As in the vendor's Concat, an empty past may have any sizes. */
static rabbet_status run(own_call *call, rabbet_error *error) {
    const own_tensor *past = &call->inputs[PAST];
    const size_t *added = call->inputs[ADDED].shape;
    bool fits = HAS_SHAPE(past, added[0], added[1], past->shape[2], added[3]);
    size_t before = fits ? past->shape[2] : 0;
    size_t shape[] = {added[0], added[1], before + added[2], added[3]};
    if (call->inputs[ADDED].rank != 4 || past->rank != 4 || (past->count && !fits))
        return own_refuse_shapes(error);
    job work = {.inputs = call->inputs, .floats = {before * added[3], added[2] * added[3]}};
    TRY(call->output(call, 0, shape, 4, &work.present, error));
    bool is_in_place = own_grows_in_place(past, work.present);
    work.stride = (is_in_place ? grown_room(shape[2]) : shape[2]) * added[3];
    /* One token for a cache that stays in place is less work than waking a thread. */
    if (!is_in_place || added[2] > 1)
        return call->share(call, copy_head, &work, added[0] * added[1], error);
    for (size_t head = 0; head < added[0] * added[1]; head++)
        copy_head(&work, head);
    return RABBET_OK;
}

static void infer(onnx_model *model, onnx_node *node) {
    (void)model;
    onnx_shape shape = onnx_input_shape(node, ADDED);
    onnx_shape_set(&shape, 2, ONNX_UNKNOWN_SIZE);
    onnx_give_shape(node, 0, shape);
}

static const onnx_decoder_role role = {.state = {{PAST, 0, SHARING_GROWS}}};

const own_operator own_append_to_cache = {
    .definition = {"AppendToCache", "float32", .rule = infer, .role = &role},
    .inputs = {{"past", OWN_FLOAT32, false}, {"added", OWN_FLOAT32, false}},
    .output_count = 1,
    .run = run,
};
