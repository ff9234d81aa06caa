/* Moving biases, sums, norms and adapters' branches into the packed products beside them. In a step of a small decoder,
 * the vendor takes longer to start such a node than the node takes to run. */
#include "rewrite/fuse/around_products.h"

#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/infer.h"
#include "rewrite/passes.h"

onnx_node *remake_product(onnx_model *model, const onnx_match *match, const onnx_node *old, onnx_value *result) {
    const own_input *described = own_operator_find(old->op_type)->inputs;
    onnx_value *inputs[OWN_MOST_INPUTS];
    size_t count = 0;
    for (; described[count].name; count++)
        inputs[count] = onnx_bound(match, described[count].name);
    onnx_seek(model, model->cursor, old->origin);
    onnx_node *node = onnx_add_node(model, OWN_DOMAIN, old->op_type, inputs, count);
    onnx_copy_attributes(model, node, old);
    onnx_detach(model, result);
    onnx_add_output(model, node, result);
    return node;
}

static const onnx_step sum_steps[] = {
    {"y sum", OWN_DOMAIN ".ResidualRmsNorm", "addend next_norm product", "epsilon=*"},
    {"y sum", OWN_DOMAIN ".ResidualRmsNorm", "product next_norm addend", "epsilon=*"},
    {"y", "Add", .inputs = "product addend"},
    {"product", PRODUCT, "input weights bias? down? up?", PRODUCT_FORMAT " is_activated=*"},
    {0},
};

/* The operator can broadcast the two, but slowly. Sizes that are both unknown are nearly always equal. */
static bool may_have_one_shape(const onnx_shape *a, const onnx_shape *b) {
    bool may = onnx_shape_has_rank(a) && a->rank == b->rank;
    for (size_t axis = 0; may && axis < a->rank; axis++)
        may = a->sizes[axis] == b->sizes[axis] || (a->sizes[axis] != 1 && b->sizes[axis] != 1);
    return may;
}

static const char *take_sum(onnx_model *model, const onnx_match *match) {
    const onnx_value *product = onnx_bound(match, "product");
    const onnx_value *addend = onnx_bound(match, "addend");
    onnx_value *next_norm = onnx_bound(match, "next_norm");
    onnx_value *y = onnx_bound(match, "y");
    onnx_value *sum = next_norm ? onnx_bound(match, "sum") : y;
    if (!y || !sum || onnx_dtype(addend) != RABBET_FLOAT32 || !may_have_one_shape(&addend->shape, &product->shape))
        return "";
    remake_product(model, match, product->producer, sum);
    if (next_norm) {
        onnx_seek(model, model->cursor, y->producer->origin);
        onnx_node *norm = onnx_add_node(model, OWN_DOMAIN, "RmsNorm", ONNX_VALUES(sum, next_norm));
        onnx_copy_attributes(model, norm, y->producer);
        onnx_detach(model, y);
        onnx_add_output(model, norm, y);
    }
    return NULL;
}

static const onnx_step branch_steps[] = {
    {"y", "Add", .inputs = "product branch"},
    {"product", PRODUCT, "input weights bias?", PRODUCT_FORMAT},
    {"branch", "MatMul", .inputs = "reduced up"},
    {"reduced", "MatMul", .inputs = "input down"},
    {0},
};

/* An adapter's first factor is an input of the model. Any other pair of products may have a high rank, at which the
 * vendor is the faster. */
static const char *take_branch(onnx_model *model, const onnx_match *match) {
    const onnx_node *product = onnx_bound_node(match, "product");
    const onnx_value *down = onnx_bound(match, "down");
    const onnx_value *up = onnx_bound(match, "up");
    if (!onnx_bound(match, "y") || !down->is_input || down->constant || down->shape.rank != 2 || up->shape.rank != 2 ||
        size_of(up, 1) != onnx_int(product, "columns", 0))
        return "";
    remake_product(model, match, product, onnx_bound(match, "y"));
    return NULL;
}

static const onnx_step bias_steps[] = {
    {"y", "Add", .inputs = "product bias"},
    {"product", PRODUCT, "input weights first_bias? down? up?", PRODUCT_FORMAT},
    {0},
};

static const char *take_bias(onnx_model *model, const onnx_match *match) {
    const onnx_node *product = onnx_bound_node(match, "product");
    if (!onnx_bound(match, "y") || onnx_bound(match, "first_bias") ||
        (onnx_int(product, "is_gated", 0) && !onnx_is(onnx_bound_node(match, "y"), "", "Add")) ||
        !onnx_shape_equal(&onnx_bound(match, "bias")->shape, &ONNX_SHAPE(onnx_int(product, "columns", 0))))
        return "";
    remake_product(model, match, product, onnx_bound(match, "y"));
    return NULL;
}

static const onnx_step biased_gelu_steps[] = {
    {"y", ONNX_MICROSOFT ".BiasGelu", .inputs = "product bias"},
    {"y", ONNX_MICROSOFT ".FastGelu", .inputs = "product bias"},
    {"product", PRODUCT, "input weights", PRODUCT_FORMAT},
    {0},
};

static const char *take_biased_gelu(onnx_model *model, const onnx_match *match) {
    bool is_exact = onnx_is(onnx_bound_node(match, "y"), ONNX_MICROSOFT, "BiasGelu");
    const char *refusal = take_bias(model, match);
    if (refusal || model->exhausted)
        return refusal;
    onnx_set_int(model, onnx_bound(match, "y")->producer, "activation", is_exact ? PRODUCT_GELU : PRODUCT_TANH_GELU);
    onnx_set_int(model, onnx_bound(match, "y")->producer, "is_activated", true);
    return NULL;
}

static const onnx_step norm_steps[] = {
    {"y", PRODUCT, "normed weights bias? down? up? addend?", PRODUCT_FORMAT " is_activated=*"},
    {"normed", OWN_DOMAIN ".RmsNorm", "input norm", "epsilon=*"},
    {0},
};

static const char *take_norm(onnx_model *model, const onnx_match *match) {
    onnx_value *y = onnx_bound(match, "y");
    if (!y)
        return "";
    onnx_copy_attributes(model, remake_product(model, match, y->producer, y), onnx_bound_node(match, "normed"));
    return NULL;
}

/* The patterns go from the product outwards. What stays a node is no news for the log. */
rabbet_status fuse_around_products(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    const onnx_pattern patterns[] = {{"a product with a branch", branch_steps, "y", take_branch},
                                     {"a bias after a product", bias_steps, "y", take_bias},
                                     {"a GELU with a bias", biased_gelu_steps, "y", take_biased_gelu},
                                     activation_pattern,
                                     {"a sum after a product", sum_steps, "y sum", take_sum},
                                     {"a norm before a product", norm_steps, "y", take_norm}};
    (void)settings;
    (void)error;
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        onnx_replace_all(model, &patterns[i], NULL, NULL);
        /* A match is judged by the order of nodes, in which new ones have no place of their own yet. */
        if (model->changed)
            onnx_infer(model);
    }
    join_projections(model);
    return RABBET_OK;
}
