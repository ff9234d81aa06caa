/* Handing layer norms, and ONNX Runtime's RMS norms, to rabbet's kernel. */
#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/infer.h"
#include "onnx/operators/operators.h"
#include "rewrite/passes.h"

static const char *replace(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *x = onnx_bound(match, "x");
    onnx_value *weights = onnx_bound(match, "weights");
    onnx_value *residual = onnx_bound(match, "residual");
    if (!node || !is_float32(node) || onnx_dtype(onnx_bound(match, "y")) != RABBET_FLOAT32)
        return "it is not known to be in float32";
    /* Without a residual, the vendor also takes weights that are broadcast. */
    if (!residual && (weights->shape.rank != 1 || size_of(weights, 0) < 2))
        return "its weights are not known to be a vector";
    onnx_node *own = onnx_replace_with(model, match, OWN_DOMAIN, residual ? "ResidualRmsNorm" : "RmsNorm",
                                       ONNX_VALUES(x, weights, residual));
    onnx_set_float(model, own, "epsilon", onnx_float(node, "epsilon", residual ? 1e-12F : 1e-5F));
    return NULL;
}

static const onnx_step plain_steps[] = {
    {"y", "SimplifiedLayerNormalization", "x weights", "axis=-1 epsilon=* stash_type=*"},
    {0},
};

static const onnx_step skip_steps[] = {
    {"y mean inverse sum", ONNX_MICROSOFT ".SkipSimplifiedLayerNormalization", "x residual weights", "epsilon=*"},
    {0},
};

static const onnx_step layer_steps[] = {
    {"y", "LayerNormalization", "x weights bias?", "axis=* epsilon=*"},
    {"y", "Add", .inputs = "scaled bias"},
    {"scaled", "Mul", .inputs = "normed weights"},
    {"normed", "Div", .inputs = "centred root"},
    {"root", "Sqrt", .inputs = "shifted"},
    {"shifted", "Add", .inputs = "variance ~#epsilon"},
    {"variance", "ReduceMean", "square variance_axes?", "axes=*"},
    {"square", "Pow", .inputs = "centred ~2"},
    {"square", "Mul", .inputs = "centred centred"},
    {"centred", "Sub", .inputs = "x mean"},
    {"mean", "ReduceMean", "x mean_axes?", "axes=*"},
    {0},
};

static bool is_last_axis(const onnx_value *x, int64_t axis) {
    return axis == -1 || (onnx_shape_has_rank(&x->shape) && axis + 1 == (int64_t)x->shape.rank);
}

static bool reduces_last_axis(const onnx_node *node, const onnx_value *x) {
    int64_t axes[ONNX_MOST_AXES];
    size_t count;
    return onnx_read_axes(node, axes, &count) && count == 1 && is_last_axis(x, axes[0]);
}

static const char *replace_layer_norm(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *x = onnx_bound(match, "x");
    onnx_value *weights = onnx_bound(match, "weights");
    onnx_value *bias = onnx_bound(match, "bias");
    const onnx_value *addend = onnx_bound(match, "epsilon");
    double epsilon = onnx_float(node, "epsilon", 1e-5F);
    if (!node || onnx_dtype(x) != RABBET_FLOAT32 || onnx_dtype(weights) != RABBET_FLOAT32)
        return "it is not known to be in float32";
    if (addend ? !reduces_last_axis(onnx_bound_node(match, "mean"), x) ||
                     !reduces_last_axis(onnx_bound_node(match, "variance"), x) || !onnx_read_scalar(addend, &epsilon) ||
                     addend->shape.rank > 1
               : !is_last_axis(x, onnx_int(node, "axis", -1)))
        return "it is not over the last axis alone, with one number for its epsilon";
    if (weights->shape.rank != 1 || size_of(weights, 0) < 2 ||
        (addend && onnx_shape_at(&x->shape, x->shape.rank - 1).size != size_of(weights, 0)) ||
        (bias && !onnx_shape_equal(&bias->shape, &weights->shape)))
        return "its weights and bias are not known to be vectors as long as its rows";
    onnx_set_float(model, onnx_replace_with(model, match, OWN_DOMAIN, "LayerNorm", ONNX_VALUES(x, weights, bias)),
                   "epsilon", epsilon);
    return NULL;
}

static const onnx_step skip_layer_steps[] = {
    {"y mean inverse sum", ONNX_MICROSOFT ".SkipLayerNormalization", "x residual weights bias? first_bias?",
     "epsilon=*"},
    {0},
};

/* The sums become nodes of their own, which the product before them then takes. */
static const char *replace_skip_layer_norm(onnx_model *model, const onnx_match *match) {
    const onnx_node *node = onnx_bound_node(match, "y");
    onnx_value *sum = onnx_bound(match, "x");
    if (!node || !is_float32(node) || model->opset < 7)
        return "it is not known to be in float32";
    sum = onnx_bound(match, "first_bias") ? EMIT(model, "Add", sum, onnx_bound(match, "first_bias")) : sum;
    sum = EMIT(model, "Add", sum, onnx_bound(match, "residual"));
    if (onnx_bound(match, "sum")) {
        onnx_redefine(model, onnx_bound(match, "sum"), sum);
        sum = onnx_bound(match, "sum");
    }
    onnx_node *norm = onnx_add_node(model, OWN_DOMAIN, "LayerNorm",
                                    ONNX_VALUES(sum, onnx_bound(match, "weights"), onnx_bound(match, "bias")));
    onnx_set_float(model, norm, "epsilon", onnx_float(node, "epsilon", 1e-12F));
    onnx_redefine(model, onnx_bound(match, "y"), emit_inferred(model, norm));
    return NULL;
}

/* Where convolutions do all the work, faster norms gain next to nothing, and a vocoder magnifies their rounding. Such a
 * model is better left to give the vendor's very bits. */
static bool only_convolves(onnx_model *model) {
    bool convolves = false;
    ONNX_EACH_NODE (node, model) {
        if (onnx_is(node, ONNX_MICROSOFT, "MatMulNBits") ||
            (onnx_is(node, "", "MatMul Gemm MatMulInteger") && onnx_constant(onnx_input(node, 1))))
            return false;
        convolves |= onnx_is(node, "", "Conv ConvTranspose");
    }
    return convolves;
}

rabbet_status take_norms(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    static const onnx_pattern patterns[] = {{"a simplified layer norm", plain_steps, "y", replace},
                                            {"a skip simplified layer norm", skip_steps, "y sum", replace},
                                            {"a layer norm", layer_steps, "y", replace_layer_norm},
                                            {"a skip layer norm", skip_layer_steps, "y sum", replace_skip_layer_norm}};
    (void)error;
    if (only_convolves(model))
        return RABBET_OK;
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        onnx_replace_all(model, &patterns[i], settings->sink, NULL);
    return RABBET_OK;
}
