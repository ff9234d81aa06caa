/* Resampling an image along two axes. */
#include "webnn/operator.h"

#include <math.h>

static rabbet_status take_sizes(const call *op, int64_t *out_axes, onnx_shape *out_shape) {
    const rabbet_operator_options *options = op->options;
    rabbet_sizes given = options->axes.items ? options->axes : RABBET_SIZES(2, 3);
    bool has_scales = options->scales[0] != 0 || options->scales[1] != 0;
    int64_t sizes[2];
    TRY(take_list(op, given, "axes", 2, 0, out_axes));
    TRY(take_axes(op, given, "axes", 0, &(onnx_shape){0}));
    TRY(take_list(op, options->sizes, "sizes", 2, 1, sizes));
    *out_shape = op->operands[0]->shape;
    for (size_t i = 0; i < 2; i++) {
        double scale = has_scales ? options->scales[i] : 1;
        int64_t *size = &out_shape->sizes[out_axes[i]];
        REQUIRE(op, scale > 0, "scales holds %g; each must be above 0", scale);
        *size = options->sizes.items ? sizes[i] : (int64_t)fmin((double)*size * scale, 0x1p62);
    }
    return require_valid_result(op, *out_shape);
}

/* Vendors resample only the last two axes. */
static onnx_value *resize(onnx_model *model, onnx_value *x, const int64_t *axes, const onnx_shape *shape,
                          const char *mode) {
    int64_t order[4] = {0};
    onnx_shape moved = {.rank = 4};
    for (int64_t axis = 0, others = 0, own = 2; axis < 4; axis++) {
        int64_t place = axis == axes[0] || axis == axes[1] ? own++ : others++;
        order[place] = axis;
        moved.sizes[place] = shape->sizes[axis];
    }
    x = emit_transpose(model, x, order);
    onnx_value *y = EMIT_AS(model, "Resize", onnx_dtype(x), moved, x, NULL, NULL, emit_integers(model, moved.sizes, 4));
    return emit_transpose_back(model, with_text(model, y, "mode", mode), order);
}

/* In integers, since a vendor's floats can fall on either side of a tie. */
static onnx_value *pick_nearest(onnx_model *model, onnx_value *x, size_t axis, int64_t size) {
    onnx_shape shape = x->shape;
    if (size == shape.sizes[axis])
        return x;
    int32_t *places = onnx_array(model, (size_t)size, sizeof *places);
    for (int64_t i = 0; places && i < size; i++)
        places[i] = (int32_t)(((2 * i + 1) * shape.sizes[axis] - 1) / (2 * size));
    shape.sizes[axis] = size;
    onnx_value *indices = onnx_new_constant(model, RABBET_INT32, ONNX_SHAPE(size), places);
    return with_int(model, EMIT_AS(model, "Gather", onnx_dtype(x), shape, x, indices), "axis", (int64_t)axis);
}

static rabbet_status resample(call *op) {
    onnx_model *model = op->model;
    onnx_value *x = op->operands[0];
    size_t is_linear;
    int64_t axes[2];
    onnx_shape shape;
    TRY(take_word(op, op->options->mode, "mode", (const char *const[]){"nearest-neighbor", "linear", NULL},
                  &is_linear));
    TRY(take_sizes(op, axes, &shape));
    if (onnx_shape_equal(&shape, &x->shape))
        return give(op, x);
    if (is_linear) {
        onnx_value *y = resize(model, emit_cast(model, x, RABBET_FLOAT32), axes, &shape, "linear");
        return give(op, emit_cast(model, dtype_is_exact(op->dtype) ? EMIT(model, "Round", y) : y, op->dtype));
    }
    bool repeats_pixels =
        axes[0] + axes[1] == 5 && shape.sizes[2] % size_of(x, 2) == 0 && shape.sizes[3] % size_of(x, 3) == 0;
    if (repeats_pixels)
        return give(op, resize(model, x, axes, &shape, "nearest"));
    for (size_t axis = 4; axis-- > 0;)
        x = pick_nearest(model, x, axis, shape.sizes[axis]);
    return give(op, x);
}

static const operand_rule rules[] = {{"input", FLOAT_TYPES | BYTE_TYPES, RANK(4)}, {"output", SAME_TYPE, RANK(4)}};

const operator_kind resampling_operators[] = {
    {"resample2d", resample, "Resize", rules, 1, .options = "mode scales sizes axes"},
    {0},
};
