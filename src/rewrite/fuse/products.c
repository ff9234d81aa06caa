/* Handing MatMulNBits to rabbet's kernel, with its weights packed once and for all. */
#include "base/checked.h"
#include "onnx/emit.h"
#include "rewrite/fuse/around_products.h"
#include "rewrite/fuse/packer.h"
#include "rewrite/passes.h"
#include "tensor/tensor.h"

#define MATMUL ONNX_MICROSOFT ".MatMulNBits"
#define MATMUL_ATTRIBUTES "K=* N=* block_size=* bits=4|8 accuracy_level=*"

/* The inputs of MatMulNBits. */
enum {
    INPUT,
    WEIGHTS,
    SCALES,
    ZERO_POINTS,
    GROUP_INDICES,
    BIAS
};

enum {
    /** The accuracy level at which a model lets its activations be rounded to int8. */
    INT8_LEVEL = 4
};

/* Exporters reshape the head's weights for an embedding that is tied to them, which moves no element. */
static const onnx_value *before_reshape(const onnx_value *value) {
    return onnx_is(onnx_producer(value), "", "Reshape") && onnx_input(value->producer, 0) ? value->producer->inputs[0]
                                                                                          : value;
}

static bool is_constant_of(const onnx_value *value, rabbet_dtype dtype, size_t count) {
    return value->constant && onnx_dtype(value) == dtype && onnx_shape_count(&value->shape) == (int64_t)count;
}

/* Returns why the node cannot be taken, or NULL. */
static const char *read_format(const onnx_node *node, packing *out) {
    int64_t block_size = onnx_int(node, "block_size", 0);
    if (own_check_count("", onnx_int(node, "N", 0), NULL) || own_check_count("", onnx_int(node, "K", 0), NULL) ||
        own_check_count("", block_size, NULL) || block_size < LONGEST_RUN / 2 || block_size & (block_size - 1))
        return "its sizes are not valid";
    *out = (packing){.scales = onnx_input(node, SCALES),
                     .zero_points = onnx_input(node, ZERO_POINTS),
                     .block_size = (size_t)block_size,
                     .format = {.columns = (size_t)onnx_int(node, "N", 0),
                                .depth = (size_t)onnx_int(node, "K", 0),
                                .bits = (size_t)onnx_int(node, "bits", 4),
                                .run_depth = size_min((size_t)block_size, LONGEST_RUN),
                                .has_zero_points = onnx_input(node, ZERO_POINTS)}};
    const packed_format *format = &out->format;
    size_t blocks = (format->depth + out->block_size - 1) / out->block_size;
    if (onnx_dtype(out->scales) != RABBET_FLOAT32)
        return "it is not in float32";
    if (onnx_input(node, GROUP_INDICES))
        return "its depths are in an order of their own";
    if (!is_constant_of(node->inputs[WEIGHTS], RABBET_UINT8,
                        format->columns * blocks * out->block_size * format->bits / 8) ||
        !is_constant_of(out->scales, RABBET_FLOAT32, format->columns * blocks) ||
        (out->zero_points &&
         !is_constant_of(out->zero_points, RABBET_UINT8, format->columns * ((blocks * format->bits + 7) / 8))))
        return "its weights, scales and zero points are not constants of the usual types and sizes";
    return NULL;
}

/* Packs the weights of one node, or of a gate and its partner. */
static bool pack(packer *work, onnx_model *model, const onnx_node *const *nodes, packing *plan) {
    rabbet_tensor *tensors[2][GROUP_INDICES] = {0};
    block_matrix matrices[2] = {0};
    packed_format *format = &plan->format;
    format->has_narrow_scales = true;
    for (size_t i = 0; i <= format->is_gated; i++) {
        rabbet_tensor **loaded = tensors[i];
        for (size_t j = WEIGHTS; j < GROUP_INDICES; j++)
            loaded[j] = packer_load(work, onnx_input(nodes[i], j));
        if (work->status != RABBET_OK || !loaded[WEIGHTS] || !loaded[SCALES])
            break;
        matrices[i] = (block_matrix){plan->block_size, loaded[WEIGHTS]->data, loaded[SCALES]->data,
                                     loaded[ZERO_POINTS] ? loaded[ZERO_POINTS]->data : NULL};
        format->has_narrow_scales &= scales_fit_narrow(matrices[i].scales, tensor_element_count(loaded[SCALES]));
    }
    uint8_t *bytes = packer_allocate(work, format);
    if (bytes)
        matmul_pack(format, matrices, bytes);
    for (size_t i = 0; i < 2 * (size_t)GROUP_INDICES; i++)
        rabbet_tensor_release(tensors[i / GROUP_INDICES][i % GROUP_INDICES]);
    return packer_store(work, model, bytes, plan);
}

static bool rounds_input(const packer *work, const onnx_node *node) {
    return work->settings->allows_int8 || onnx_int(node, "accuracy_level", 0) == INT8_LEVEL;
}

static const onnx_step gated_steps[] = {
    {"y", "Mul", .inputs = "activated up"},
    {"activated", "Mul", .inputs = "gate sigmoid"},
    {"activated", "Swish", .inputs = "gate"},
    {"activated", ONNX_MICROSOFT ".QuickGelu", "gate", "alpha=1"},
    {"activated", "Gelu", "gate", "approximate=none|tanh"},
    {"activated", ONNX_MICROSOFT ".Gelu", .inputs = "gate"},
    {"activated", ONNX_MICROSOFT ".FastGelu", .inputs = "gate"},
    {"sigmoid", "Sigmoid", .inputs = "gate"},
    {"gate", MATMUL, "x gate_weights gate_scales gate_zero_points?", MATMUL_ATTRIBUTES},
    {"up", MATMUL, "x up_weights up_scales up_zero_points?", MATMUL_ATTRIBUTES},
    {0},
};

static const char *replace_gated(onnx_model *model, const onnx_match *match) {
    packer *work = onnx_match_user(match);
    const onnx_node *nodes[] = {onnx_bound_node(match, "gate"), onnx_bound_node(match, "up")};
    packing plan;
    packing other;
    /* Each product is tried alone next, and says then what is wrong with it. */
    if (!onnx_bound(match, "y") || read_format(nodes[0], &plan) || read_format(nodes[1], &other))
        return "";
    if (!have_one_layout(&plan, &other) || rounds_input(work, nodes[0]) != rounds_input(work, nodes[1]))
        return "its two products are quantised differently";
    if (!onnx_sole_use(nodes[0]->inputs[WEIGHTS]) || !onnx_sole_use(nodes[1]->inputs[WEIGHTS]))
        return "other nodes read its weights, which would then be stored twice";
    plan.format.is_gated = true;
    if (!pack(work, model, nodes, &plan))
        return "";
    onnx_node *own = emit_packed(model, "PackedMatMul", onnx_bound(match, "x"), &plan, NULL, onnx_bound(match, "y"));
    onnx_set_int(model, own, "rounds_input", rounds_input(work, nodes[0]));
    onnx_set_int(model, own, "activation", activation_of(onnx_bound_node(match, "activated")));
    return NULL;
}

static const onnx_step product_steps[] = {
    {"y", MATMUL, "x weights scales zero_points? group_indices? bias?", MATMUL_ATTRIBUTES},
    {0},
};

static const char *replace_product(onnx_model *model, const onnx_match *match) {
    packer *work = onnx_match_user(match);
    const onnx_node *node = onnx_bound_node(match, "y");
    packing plan;
    const char *refusal = node ? read_format(node, &plan) : "it has no output";
    if (refusal)
        return refusal;
    if (!packer_recall(work, node->inputs[WEIGHTS], &plan) && !pack(work, model, &node, &plan))
        return "";
    packer_remember(work, model, node->inputs[WEIGHTS], &plan);
    onnx_node *own =
        emit_packed(model, "PackedMatMul", node->inputs[INPUT], &plan, onnx_input(node, BIAS), node->outputs[0]);
    onnx_set_int(model, own, "rounds_input", rounds_input(work, node));
    return NULL;
}

static const onnx_step lookup_steps[] = {
    {"y", ONNX_MICROSOFT ".GatherBlockQuantized", "table indices scales zero_points?",
     "bits=4|8 block_size=* quantize_axis=1|-1"},
    {0},
};

/* An embedding that is not tied stays with the vendor, which reads it from the mapped file as well. */
static const char *replace_lookup(onnx_model *model, const onnx_match *match) {
    const packer *work = onnx_match_user(match);
    const onnx_node *node = onnx_bound_node(match, "y");
    const onnx_value *table = onnx_bound(match, "table");
    const packing *plan = before_reshape(table)->constant ? work->done[before_reshape(table)->id] : NULL;
    if (!plan || !node || plan->format.kind != PACKED_BLOCKS)
        return "";
    const packed_format *format = &plan->format;
    if (before_reshape(onnx_bound(match, "scales")) != plan->scales ||
        before_reshape(onnx_bound(match, "zero_points")) != plan->zero_points ||
        onnx_int(node, "bits", 4) != (int64_t)format->bits ||
        onnx_int(node, "block_size", 128) != (int64_t)plan->block_size || format->depth % plan->block_size ||
        !onnx_shape_equal(&table->shape,
                          &ONNX_SHAPE((int64_t)format->columns, (int64_t)(format->depth * format->bits / 8))))
        return "it reads a product's weights in another way than the product does";
    emit_packed(model, "PackedGather", onnx_bound(match, "indices"), plan, NULL, node->outputs[0]);
    return NULL;
}

rabbet_status pack_products(onnx_model *model, const rewrite_settings *settings, rabbet_error *error) {
    static const onnx_pattern patterns[] = {{"a gated pair of MatMulNBits", gated_steps, "y", replace_gated},
                                            {"MatMulNBits", product_steps, "y", replace_product},
                                            {"a tied embedding", lookup_steps, "y", replace_lookup}};
    packer work = {settings, onnx_array(model, model->values.count, sizeof(packing *)), .error = error};
    for (size_t i = 0; i < COUNT_OF(patterns) && work.done && work.status == RABBET_OK; i++)
        onnx_replace_all(model, &patterns[i], settings->sink, &work);
    if (work.done && work.status == RABBET_OK)
        pack_dense_products(&work, model);
    return work.status;
}
