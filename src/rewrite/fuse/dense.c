/* Handing products with constant weights to rabbet's kernel: floats, and ONNX Runtime's dynamic quantisation. */
#include "base/checked.h"
#include "onnx/emit.h"
#include "onnx/operators/operators.h"
#include "onnx/rules.h"
#include "onnx/symbols.h"
#include "rewrite/fuse/packer.h"
#include "tensor/tensor.h"

enum {
    MOST_WRAPPERS = 4
};

const onnx_value *stored_matrix(const onnx_value *weights, bool *is_transposed) {
    for (int step = 0; weights && !weights->constant && step < MOST_WRAPPERS; step++) {
        const onnx_node *node = weights->producer;
        bool transposes = onnx_is(node, "", "Transpose") &&
                          (!onnx_has_attribute(node, "perm") || onnx_attributes_fit(node, "perm=1,0", NULL, 0));
        bool widens = onnx_is(node, "", "Cast") && onnx_dtype(weights) == RABBET_FLOAT32 &&
                      DTYPE_BIT(onnx_dtype(onnx_input(node, 0))) & FLOAT_TYPES;
        *is_transposed ^= transposes;
        weights = transposes || widens || onnx_is(node, "", "Identity") ? onnx_input(node, 0) : NULL;
    }
    return onnx_constant(weights) && weights->shape.rank == 2 ? weights : NULL;
}

bool is_worth_packing(const onnx_value *weights) {
    return weights->shape.rank == 2 && !own_check_count("", size_of(weights, 0), NULL) &&
           !own_check_count("", size_of(weights, 1), NULL) && size_of(weights, 0) >= PANEL_COLUMNS / 2 &&
           size_of(weights, 1) >= PANEL_COLUMNS / 2;
}

static bool pack(packer *work, onnx_model *model, const onnx_value *stored, packing *plan) {
    const packing *earlier = work->done[stored->id];
    packing again = *plan;
    again.format.kind = earlier && plan->format.kind == PACKED_FLOAT32 ? earlier->format.kind : plan->format.kind;
    if (packer_recall(work, stored, &again)) {
        *plan = again;
        return true;
    }
    rabbet_tensor *weights = packer_load(work, stored);
    rabbet_tensor *scales = packer_load(work, plan->scales);
    rabbet_tensor *zero_points = packer_load(work, plan->zero_points);
    uint8_t *bytes = packer_allocate(work, &plan->format);
    if (bytes && weights)
        matmul_pack_dense(&plan->format,
                          &(dense_matrix){weights->data, plan->is_transposed, weights->dtype == RABBET_INT8,
                                          scales ? scales->data : NULL, scales ? tensor_element_count(scales) : 0,
                                          zero_points ? zero_points->data : NULL,
                                          zero_points ? zero_points->byte_size : 0},
                          bytes);
    if (bytes && work->narrows)
        matmul_narrow(&plan->format, bytes);
    rabbet_tensor_release(weights);
    rabbet_tensor_release(scales);
    rabbet_tensor_release(zero_points);
    bool is_stored = packer_store(work, model, bytes, plan);
    packer_remember(work, model, stored, plan);
    return is_stored;
}

/* Gemm takes only matrices, so exporters flatten its input and restore the axes afterwards. A packed product needs
 * neither, and what follows it can then be fused. */
static void skip_flattening(onnx_value **x, onnx_value **y) {
    const onnx_use *use = onnx_sole_use(*y);
    onnx_value *before = onnx_is((*x)->producer, "", "Reshape") ? onnx_input((*x)->producer, 0) : NULL;
    onnx_value *after = use && use->index == 0 && onnx_is(use->node, "", "Reshape") ? onnx_output(use->node, 0) : NULL;
    if (!before || !after || (*x)->shape.rank != 2 || use->node->graph != (*y)->producer->graph)
        return;
    onnx_shape expected = before->shape;
    bool keeps_rows = onnx_sizes_equal(onnx_shape_at(&expected, expected.rank - 1), onnx_shape_at(&(*x)->shape, 1));
    onnx_shape_set(&expected, expected.rank - 1, onnx_shape_at(&(*y)->shape, 1));
    if (keeps_rows && onnx_shape_equal(&expected, &after->shape)) {
        *x = before;
        *y = after;
    }
}

static bool is_per_column(const onnx_value *value, rabbet_dtype dtype, int64_t columns) {
    int64_t count = onnx_shape_count(&value->shape);
    return value->constant && onnx_dtype(value) == dtype && value->shape.rank <= 1 && (count == 1 || count == columns);
}

/* `plan` has any scales and zero points, and whether the node itself transposes. */
static const char *take(onnx_model *model, const onnx_match *match, onnx_value *x, packing plan) {
    packer *work = onnx_match_user(match);
    onnx_value *y = onnx_bound(match, "y");
    onnx_value *bias = onnx_bound(match, "bias");
    const onnx_value *stored = stored_matrix(onnx_bound(match, "weights"), &plan.is_transposed);
    /* The vendor folds a product of constants. */
    if (!y || !x || !stored || !x->depends_on_data)
        return "";
    rabbet_dtype dtype = onnx_dtype(stored);
    if (onnx_dtype(x) != RABBET_FLOAT32 || !(DTYPE_BIT(dtype) & (plan.scales ? BYTE_TYPES : FLOAT_TYPES)))
        return "it is not known to be in float32";
    if (!is_worth_packing(stored))
        return "its matrix is too small to gain from packing";
    int64_t columns = size_of(stored, !plan.is_transposed);
    plan.format = (packed_format){(size_t)columns, (size_t)size_of(stored, plan.is_transposed),
                                  .kind = plan.scales               ? PACKED_BYTES
                                          : dtype == RABBET_FLOAT16 ? PACKED_FLOAT16
                                                                    : PACKED_FLOAT32};
    if (bias && !onnx_shape_equal(&bias->shape, &ONNX_SHAPE(columns)))
        return "its bias is not a vector of its columns";
    if (plan.scales &&
        (!is_per_column(plan.scales, RABBET_FLOAT32, columns) || plan.format.depth > DEEPEST_BYTE_PRODUCT ||
         (plan.zero_points && !is_per_column(plan.zero_points, dtype, columns))))
        return "it is too deep, or its scales and zero points are not constants for its columns";
    if (!pack(work, model, stored, &plan))
        return "";
    skip_flattening(&x, &y);
    onnx_node *own = emit_packed(model, "PackedMatMul", x, &plan, bias, y);
    if (plan.scales)
        onnx_set_int(model, own, "rounds_input", true);
    return NULL;
}

static const onnx_step float_steps[] = {
    {"y", "MatMul", .inputs = "x weights"},
    {"y", "Gemm", "x weights bias?", "transB=0|1"},
    {0},
};

static const char *take_floats(onnx_model *model, const onnx_match *match) {
    return take(model, match, onnx_bound(match, "x"),
                (packing){.is_transposed = onnx_int(onnx_bound_node(match, "y"), "transB", 0)});
}

/* The quantiser of the input is not a step, since several products may share it. */
static const onnx_step byte_steps[] = {
    {"y", "Mul", .inputs = "real scale"},
    {"y", ONNX_MICROSOFT ".DynamicQuantizeMatMul", .inputs = "x weights scales zero_points? bias?"},
    {"y", ONNX_MICROSOFT ".MatMulIntegerToFloat", .inputs = "codes weights step scales zero zero_points? bias?"},
    {"real", "Cast", "sums", "to=1"},
    {"sums", "MatMulInteger", .inputs = "codes weights zero zero_points?"},
    {"scale", "Mul", .inputs = "step #scales"},
    {0},
};

static const char *take_bytes(onnx_model *model, const onnx_match *match) {
    const onnx_node *quantizer = onnx_bound_node(match, "codes");
    onnx_value *x = onnx_bound(match, "x");
    if (!x &&
        (!onnx_is(quantizer, "", "DynamicQuantizeLinear") || onnx_output(quantizer, 0) != onnx_bound(match, "codes") ||
         onnx_output(quantizer, 1) != onnx_bound(match, "step") ||
         onnx_output(quantizer, 2) != onnx_bound(match, "zero")))
        return "its input does not come from DynamicQuantizeLinear";
    return take(model, match, x ? x : onnx_input(quantizer, 0),
                (packing){.scales = onnx_bound(match, "scales"), .zero_points = onnx_bound(match, "zero_points")});
}

static const onnx_step lookup_steps[] = {
    {"y", "Gather", "table indices", "axis=*"},
    {0},
};

static const char *take_tied_lookup(onnx_model *model, const onnx_match *match) {
    const packer *work = onnx_match_user(match);
    const onnx_value *table = onnx_bound(match, "table");
    const packing *plan = table->constant ? work->done[table->id] : NULL;
    if (!plan || onnx_dtype(table) != RABBET_FLOAT32 || !plan->is_transposed || !onnx_bound(match, "y") ||
        onnx_int(onnx_bound_node(match, "y"), "axis", 0) != 0)
        return "";
    emit_packed(model, "PackedGather", onnx_bound(match, "indices"), plan, NULL, onnx_bound(match, "y"));
    return NULL;
}

void pack_dense_products(packer *work, onnx_model *model) {
    static const onnx_pattern patterns[] = {{"a product of floats", float_steps, "y", take_floats},
                                            {"a dynamically quantised product", byte_steps, "y", take_bytes},
                                            {"a tied embedding", lookup_steps, "y", take_tied_lookup}};
    bool has_gemm = false;
    ONNX_EACH_NODE (node, model) {
        node->mark = 0;
        has_gemm |= onnx_is(node, "", "Gemm");
        /* A decoder waits for memory, and its checkpoint often was in 16 bits. Others would only pay to widen. */
        work->narrows |= onnx_is(node, OWN_DOMAIN, "AppendToCache CachedAttention");
    }
    if (has_gemm)
        onnx_infer_symbols(model);
    for (size_t i = 0; i < COUNT_OF(patterns) && work->status == RABBET_OK; i++)
        onnx_replace_all(model, &patterns[i], work->settings->sink, work);
    onnx_remove_unused(model);
    if (has_gemm)
        onnx_infer(model);
}
