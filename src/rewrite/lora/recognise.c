/* Recognising linear, convolution and embedding layers, as exporters and quantisers write them. */
#include "adapter/input_names.h"
#include "base/checked.h"
#include "rewrite/lora/sites.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <string.h>

enum {
    LONGEST_CHAIN = 8,
    NO_INPUT = 99
};

typedef enum layer_form {
    /** The node does it all. */
    FORM_PLAIN,
    /** It takes floats and gives floats, but its weight is quantised. */
    FORM_QUANTISED_WEIGHT,
    /** Its input comes from DynamicQuantizeLinear. */
    FORM_QUANTISED_INPUT,
    /** And its output goes on through Cast and Mul. */
    FORM_INTEGER,
} layer_form;

static const struct layer_type {
    const char *domain;
    const char *op_type;
    lora_kind kind;
    layer_form form;
    size_t weight_index;
    size_t bias_index;
} layer_types[] = {
    {"", "MatMul", LORA_LINEAR, FORM_PLAIN, 1, NO_INPUT},
    {"", "Gemm", LORA_LINEAR, FORM_PLAIN, 1, 2},
    {"", "Conv", LORA_CONVOLUTION, FORM_PLAIN, 1, 2},
    {"", "Gather", LORA_EMBEDDING, FORM_PLAIN, 0, NO_INPUT},
    {"", "MatMulInteger", LORA_LINEAR, FORM_INTEGER, 1, NO_INPUT},
    {"", "ConvInteger", LORA_CONVOLUTION, FORM_INTEGER, 1, NO_INPUT},
    {ONNX_MICROSOFT, "MatMulNBits", LORA_LINEAR, FORM_QUANTISED_WEIGHT, 1, 5},
    {ONNX_MICROSOFT, "GatherBlockQuantized", LORA_EMBEDDING, FORM_QUANTISED_WEIGHT, 0, NO_INPUT},
    {ONNX_MICROSOFT, "DynamicQuantizeMatMul", LORA_LINEAR, FORM_QUANTISED_WEIGHT, 1, 4},
    {ONNX_MICROSOFT, "MatMulIntegerToFloat", LORA_LINEAR, FORM_QUANTISED_INPUT, 1, 6},
};

static const onnx_tensor *find_through_copies(const onnx_value *value) {
    for (size_t i = 0; i < LONGEST_CHAIN && onnx_is(onnx_producer(value), "", "Identity Reshape"); i++)
        value = onnx_input(value->producer, 0);
    return onnx_constant(value);
}

static bool swaps_two_axes(const onnx_node *node) {
    size_t count;
    const int64_t *order = onnx_ints(node, "perm", &count);
    return onnx_is(node, "", "Transpose") && (!count || (count == 2 && order[0] == 1));
}

/* Follows what an export leaves between a weight and its reader. */
static bool find_weight(lora_site *site, bool *out_swapped) {
    const onnx_value *value = onnx_input(site->node, site->weight_index);
    for (size_t i = 0; i < LONGEST_CHAIN && value && !value->constant; i++) {
        const onnx_node *maker = value->producer;
        if (swaps_two_axes(maker))
            *out_swapped = !*out_swapped;
        else if (!onnx_is(maker, "", "Cast DequantizeLinear Identity") &&
                 !onnx_is(maker, ONNX_MICROSOFT, "DequantizeLinear"))
            return false;
        value = onnx_input(maker, 0);
    }
    site->weight = value;
    return onnx_constant(value) && input_name_side(onnx_name(value)) == LORA_NEITHER;
}

static onnx_node *sole_reader(const onnx_node *node, const char *op_type) {
    const onnx_use *use = onnx_sole_use(onnx_output(node, 0));
    return use && onnx_is(use->node, "", op_type) && use->node->graph == node->graph ? use->node : NULL;
}

/* A layer that follows a quantised embedding reads its integers, of which an earlier node may make floats. */
static onnx_value *find_float_input(const lora_site *site) {
    if (onnx_is(site->input->producer, "", "DynamicQuantizeLinear"))
        return onnx_input(site->input->producer, 0);
    ONNX_EACH_USE (use, site->input)
        if (onnx_is(use->node, "", "DequantizeLinear") && use->index == 0 &&
            onnx_dtype(onnx_output(use->node, 0)) == RABBET_FLOAT32 && use->node->graph == site->node->graph &&
            use->node->order < site->node->order)
            return use->node->outputs[0];
    return NULL;
}

/* A side branch goes from before the quantising to after the scaling. */
static bool find_float_ends(lora_site *site, const struct layer_type *type) {
    if (type->form >= FORM_QUANTISED_INPUT)
        site->input = find_float_input(site);
    if (type->form == FORM_INTEGER)
        site->last = sole_reader(sole_reader(site->node, "Cast"), "Mul");
    else if (type->kind == LORA_EMBEDDING && !values_are_floats(onnx_dtype(onnx_output(site->node, 0))))
        site->last = sole_reader(site->node, "DequantizeLinear");
    site->dtype = onnx_dtype(onnx_output(site->last, 0));
    /* The input may come from an operator that rabbet does not know, and the weight has the same type. */
    if (!site->dtype && onnx_output(site->last, 0))
        site->dtype = onnx_dtype(onnx_input(site->node, type->form == FORM_PLAIN ? site->weight_index : 2));
    return site->input && values_are_floats(site->dtype);
}

static bool find_shape(lora_site *site, bool swapped) {
    const onnx_tensor *weight = site->weight->constant;
    const onnx_node *node = site->node;
    lora_module *module = &site->module;
    module->rank = size_min(weight->rank, LORA_MOST_AXES);
    for (size_t axis = 0; axis < module->rank; axis++)
        module->shape[axis] = weight->shape[axis];
    site->read_transposed = module->kind == LORA_LINEAR && !onnx_int(node, "transB", 0);
    site->stored_transposed = site->read_transposed != swapped;
    if (onnx_is(node, ONNX_MICROSOFT, "MatMulNBits")) {
        module->rank = 2;
        module->shape[0] = onnx_int(node, "N", 0);
        module->shape[1] = onnx_int(node, "K", 0);
    } else if (site->stored_transposed && module->rank == 2) {
        module->shape[0] = weight->shape[1];
        module->shape[1] = weight->shape[0];
    }
    size_t size;
    if (module->rank < 2 || !shape_byte_size(RABBET_FLOAT64, module->rank, module->shape, &size) || !size)
        return false;
    /* Bytes hold several elements. */
    if (onnx_is(node, ONNX_MICROSOFT, "GatherBlockQuantized") && weight->dtype == RABBET_UINT8 &&
        onnx_int(node, "bits", 4) < 8)
        module->shape[1] *= onnx_int(node, "bits", 4) == 2 ? 4 : 2;
    return module->kind == LORA_CONVOLUTION ? weight->rank == module->rank && module->rank > 2 && !swapped
                                            : module->rank == 2;
}

static bool is_bias(const lora_site *site, const onnx_value *value) {
    const onnx_tensor *constant = find_through_copies(value);
    return constant && constant->rank == 1 && (size_t)constant->shape[0] == module_outputs(&site->module);
}

static void find_bias(lora_site *site, const struct layer_type *type) {
    site->bias = onnx_input(site->node, type->bias_index);
    const onnx_use *use = onnx_sole_use(site->last->outputs[0]);
    onnx_node *adder = sole_reader(site->last, "Add");
    bool takes_bias = !site->bias && type->kind != LORA_EMBEDDING && use;
    if (takes_bias && onnx_output(adder, 0) && use->index < 2 && is_bias(site, onnx_input(adder, 1 - use->index))) {
        site->adder = adder;
        site->bias = onnx_input(adder, 1 - use->index);
    }
    site->module.has_bias = site->bias;
    site->module.has_fused_bias = takes_bias && strcmp(use->node->domain, ONNX_MICROSOFT) == 0;
}

static const char *find_obstacle(const onnx_node *node) {
    size_t count;
    const int64_t *dilations = onnx_ints(node, "dilations", &count);
    for (size_t i = 0; i < count; i++)
        if (dilations[i] != 1)
            return "adapting a dilated convolution is not implemented";
    if (onnx_int(node, "group", 1) != 1)
        return "adapting a grouped convolution is not implemented";
    if (onnx_int(node, "transA", 0) || onnx_float(node, "alpha", 1) != 1 || onnx_float(node, "beta", 1) != 1)
        return "the export folded a scale or a transpose into it";
    return NULL;
}

bool lora_recognise(onnx_node *node, lora_site *site) {
    const struct layer_type *type = layer_types;
    while (!onnx_is(node, type->domain, type->op_type))
        if (++type == layer_types + COUNT_OF(layer_types))
            return false;
    *site = (lora_site){.node = node,
                        .last = node,
                        .input = onnx_input(node, 1 - type->weight_index),
                        .weight_index = type->weight_index,
                        .module = {.kind = type->kind, .obstacle = find_obstacle(node)}};
    bool swapped = false;
    if (!site->input || onnx_int(node, "axis", 0) || onnx_int(node, "gather_axis", 0) || !find_weight(site, &swapped))
        return false;
    site->module.is_quantised = !values_are_floats(onnx_dtype(site->weight));
    if (!find_float_ends(site, type) || !find_shape(site, swapped))
        return false;
    find_bias(site, type);
    return true;
}
