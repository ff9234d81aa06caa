/* Moving an activation, however it is spelt, to the end of the packed product before it. */
#include "base/checked.h"
#include "kernels/matmul/matmul.h"
#include "onnx/emit.h"
#include "rewrite/fuse/around_products.h"

#include <math.h>

static const onnx_step steps[] = {
    {"y", "Relu", .inputs = "x"},
    {"y", "Gelu", "x", "approximate=none|tanh"},
    {"y", ONNX_MICROSOFT ".Gelu", .inputs = "x"},
    {"y", ONNX_MICROSOFT ".FastGelu", .inputs = "x"},
    {"y", "Mul", .inputs = "x sigmoid"},
    {"sigmoid", "Sigmoid", .inputs = "x"},
    {"sigmoid", "Sigmoid", .inputs = "steeper"},
    {"steeper", "Mul", .inputs = "x ~#slope"},
    /* A GELU is the product of x, a half and 1 + curve, in any order. */
    {"y", "Mul", .inputs = "doubled ~5e-1"},
    {"doubled", "Mul", .inputs = "x shifted"},
    {"y", "Mul", .inputs = "halved shifted"},
    {"halved", "Mul", .inputs = "x ~5e-1"},
    {"y", "Mul", .inputs = "x probability"},
    {"probability", "Mul", .inputs = "shifted ~5e-1"},
    {"shifted", "Add", .inputs = "curve ~1"},
    {"curve", "Erf", .inputs = "scaled"},
    {"scaled", "Div", .inputs = "x ~#root"},
    {"scaled", "Mul", .inputs = "x ~#inverse_root"},
    {"curve", "Tanh", .inputs = "stretched"},
    {"stretched", "Mul", .inputs = "cubic ~#stretch"},
    {"cubic", "Add", .inputs = "x bend"},
    {"bend", "Mul", .inputs = "cube ~#cube_factor"},
    {"cube", "Pow", .inputs = "x ~3"},
    {"cube", "Mul", .inputs = "x square"},
    {"square", "Mul", .inputs = "x x"},
    {"x", PRODUCT, "input weights bias? down? up?", PRODUCT_FORMAT},
    {0},
};

/* A float16 model has them only as closely as its type allows. */
static bool constants_fit(const onnx_match *match) {
    static const struct {
        const char *name;
        double number;
    } constants[] = {{"slope", 1.702},
                     {"root", M_SQRT2},
                     {"inverse_root", M_SQRT1_2},
                     {"stretch", M_2_SQRTPI * M_SQRT1_2},
                     {"cube_factor", 0.044715}};
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        const onnx_value *value = onnx_bound(match, constants[i].name);
        double number;
        if (value && (!onnx_read_scalar(value, &number) || value->shape.rank > 1 ||
                      !(fabs(number / constants[i].number - 1) < (onnx_dtype(value) == RABBET_FLOAT16 ? 5e-4 : 1e-6))))
            return false;
    }
    return true;
}

product_activation activation_of(const onnx_node *node) {
    if (onnx_is(node, ONNX_MICROSOFT, "FastGelu") || onnx_text_is(node, "approximate", "tanh") ||
        onnx_is(node, "", "Tanh"))
        return PRODUCT_TANH_GELU;
    if (onnx_is(node, "", "Erf Gelu") || onnx_is(node, ONNX_MICROSOFT, "Gelu"))
        return PRODUCT_GELU;
    return onnx_is(node, "", "Relu") ? PRODUCT_RELU : PRODUCT_SILU;
}

static const char *replace(onnx_model *model, const onnx_match *match) {
    const onnx_node *product = onnx_bound_node(match, "x");
    onnx_value *y = onnx_bound(match, "y");
    if (!y || onnx_int(product, "is_gated", 0) || !constants_fit(match))
        return "";
    product_activation function =
        onnx_bound(match, "slope") ? PRODUCT_QUICK_GELU
                                   : activation_of(onnx_bound_node(match, onnx_bound(match, "curve") ? "curve" : "y"));
    onnx_node *node = remake_product(model, match, product, y);
    onnx_set_int(model, node, "activation", function);
    onnx_set_int(model, node, "is_activated", true);
    return NULL;
}

const onnx_pattern activation_pattern = {"an activation after a product", steps, "y", replace};
