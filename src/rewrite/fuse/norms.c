/* Handing ONNX Runtime's RMS norms to rabbet's kernel. */
#include "onnx/emit.h"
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

rabbet_status take_norms(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    (void)error;
    onnx_replace_all(model, &(onnx_pattern){"a simplified layer norm", plain_steps, "y", replace}, settings->sink,
                     NULL);
    onnx_replace_all(model, &(onnx_pattern){"a skip layer norm", skip_steps, "y sum", replace}, settings->sink, NULL);
    return RABBET_OK;
}
