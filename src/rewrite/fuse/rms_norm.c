/* An RMS norm in plain operators becomes ONNX Runtime's own, which reads its input twice and not seven times. */
#include "onnx/emit.h"
#include "onnx/infer.h"
#include "rewrite/passes.h"

static const onnx_step steps[] = {
    {"y", "Mul", .inputs = "~normed weight"},
    {"normed", "Div", .inputs = "~x root"},
    {"normed", "Mul", .inputs = "~x inverse"},
    {"inverse", "Div", .inputs = "~1 root"},
    {"inverse", "Reciprocal", .inputs = "root"},
    {"inverse", "Pow", .inputs = "shifted ~-5e-1"},
    {"root", "Sqrt", .inputs = "shifted"},
    {"shifted", "Add", .inputs = "mean ~#epsilon"},
    {"mean", "ReduceMean", "square axes?", .attributes = "axes=*"},
    {"square", "Pow", .inputs = "~x ~2"},
    {"square", "Mul", .inputs = "~x ~x"},
    {0},
};

/* A layer norm in plain operators ends in the same nodes, and the vendor fuses all of it. */
static bool is_centred(const onnx_value *x) {
    const onnx_node *node = x->producer;
    node = onnx_is(node, "", "Cast") ? onnx_producer(onnx_input(node, 0)) : node;
    return onnx_is(node, "", "Sub") && onnx_is(onnx_producer(onnx_input(node, 1)), "", "ReduceMean");
}

static const char *replace(onnx_model *model, const onnx_match *match) {
    onnx_value *x = onnx_bound(match, "x");
    onnx_value *weight = onnx_bound(match, "weight");
    const onnx_value *addend = onnx_bound(match, "epsilon");
    size_t last_axis = onnx_shape_axis(&x->shape, -1);
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    double epsilon;
    if (is_centred(x))
        return "";
    if (!(DTYPE_BIT(onnx_dtype(x)) & FLOAT_TYPES) || onnx_dtype(weight) != onnx_dtype(x))
        return "its input and its weight are not both float32 or both float16";
    if (!onnx_read_axes(onnx_bound_node(match, "mean"), axes, &count) || count != 1 ||
        (axes[0] != -1 && (last_axis == SIZE_MAX || axes[0] != (int64_t)last_axis)))
        return "the mean is not over the last axis alone";
    if (weight->shape.rank != 1 || size_of(weight, 0) < 1 ||
        size_of(weight, 0) != onnx_shape_at(&x->shape, last_axis).size)
        return "the weight is not known to be a vector as long as the last axis";
    if (!onnx_read_scalar(addend, &epsilon) || addend->shape.rank > x->shape.rank || !(epsilon >= 0))
        return "its epsilon is not one number of at least 0";
    onnx_node *norm = onnx_replace_with(model, match, "", "SimplifiedLayerNormalization", ONNX_VALUES(x, weight));
    onnx_set_float(model, norm, "epsilon", epsilon);
    return NULL;
}

const onnx_pattern rms_norm_pattern = {"an RMS norm", steps, "y", replace};
