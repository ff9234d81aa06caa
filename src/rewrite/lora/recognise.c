/* Recognising linear, convolution and embedding layers, as exporters and quantisers write them. */
#include "adapter/input_names.h"
#include "base/checked.h"
#include "rewrite/lora/sites.h"
#include "tensor/dtype.h"
#include "tensor/tensor.h"

#include <string.h>

#define MICROSOFT "com.microsoft"

enum {
    LONGEST_CHAIN = 8,
    NO_SLOT = 99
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
    size_t weight_slot;
    /** The input whose type the floats have, if it is not the weight. */
    size_t scale_slot;
    size_t bias_slot;
} layer_types[] = {
    {"", "MatMul", LORA_LINEAR, FORM_PLAIN, 1, NO_SLOT, NO_SLOT},
    {"", "Gemm", LORA_LINEAR, FORM_PLAIN, 1, NO_SLOT, 2},
    {"", "Conv", LORA_CONVOLUTION, FORM_PLAIN, 1, NO_SLOT, 2},
    {"", "Gather", LORA_EMBEDDING, FORM_PLAIN, 0, NO_SLOT, NO_SLOT},
    {"", "MatMulInteger", LORA_LINEAR, FORM_INTEGER, 1, NO_SLOT, NO_SLOT},
    {"", "ConvInteger", LORA_CONVOLUTION, FORM_INTEGER, 1, NO_SLOT, NO_SLOT},
    {MICROSOFT, "MatMulNBits", LORA_LINEAR, FORM_QUANTISED_WEIGHT, 1, 2, 5},
    {MICROSOFT, "GatherBlockQuantized", LORA_EMBEDDING, FORM_QUANTISED_WEIGHT, 0, 2, NO_SLOT},
    {MICROSOFT, "DynamicQuantizeMatMul", LORA_LINEAR, FORM_QUANTISED_WEIGHT, 1, 2, 4},
    {MICROSOFT, "MatMulIntegerToFloat", LORA_LINEAR, FORM_QUANTISED_INPUT, 1, 3, 6},
};

static const Onnx__Tensor *find_constant(const lora_scope *scope, const char *name) {
    const Onnx__Tensor *found = NULL;
    for (; scope && !found; scope = scope->outer)
        found = onnx_constant(&scope->edit->index, name);
    return found;
}

static const Onnx__Node *find_producer(const lora_scope *scope, const char *name) {
    const onnx_link *found = NULL;
    for (; scope && !found; scope = scope->outer)
        found = onnx_producer(&scope->edit->index, name);
    return found ? found->node : NULL;
}

static const Onnx__Tensor *find_through_copies(const lora_scope *scope, const char *name) {
    for (size_t i = 0; i < LONGEST_CHAIN && !find_constant(scope, name); i++) {
        const Onnx__Node *maker = find_producer(scope, name);
        if (!onnx_node_is(maker, "", "Identity") && !onnx_node_is(maker, "", "Reshape"))
            return NULL;
        name = onnx_input(maker, 0);
    }
    return find_constant(scope, name);
}

static rabbet_dtype dtype_of(const lora_scope *scope, const char *name) {
    const Onnx__Tensor *constant = find_through_copies(scope, name);
    return constant ? dtype_from_onnx(constant->data_type) : RABBET_DTYPE_UNKNOWN;
}

static bool swaps_two_axes(const Onnx__Node *node) {
    const Onnx__Attribute *order = onnx_attribute(node, "perm");
    return onnx_node_is(node, "", "Transpose") && (!order || (order->n_ints == 2 && order->ints[0] == 1));
}

/* Follows what an export leaves between a weight and its reader. The step nearest the reader settles the type. */
static bool find_weight(lora_site *site, const char *name, bool *out_swapped) {
    for (size_t i = 0; i < LONGEST_CHAIN && !(site->weight = find_constant(site->scope, name)); i++) {
        const Onnx__Node *maker = find_producer(site->scope, name);
        rabbet_dtype dtype = RABBET_DTYPE_UNKNOWN;
        if (onnx_node_is(maker, "", "Cast"))
            dtype = dtype_from_onnx(onnx_int_attribute(maker, "to", 0));
        else if (onnx_node_is(maker, "", "DequantizeLinear") || onnx_node_is(maker, MICROSOFT, "DequantizeLinear"))
            dtype = dtype_of(site->scope, onnx_input(maker, 1));
        else if (swaps_two_axes(maker))
            *out_swapped = !*out_swapped;
        else if (!onnx_node_is(maker, "", "Identity"))
            return false;
        site->dtype = site->dtype ? site->dtype : dtype;
        name = onnx_input(maker, 0);
    }
    site->weight_name = name;
    return site->weight && input_name_side(name) == LORA_NEITHER;
}

static Onnx__Node *sole_reader(const lora_site *site, const Onnx__Node *node, const char *op_type) {
    const onnx_link *use = onnx_sole_use(&site->scope->edit->index, onnx_output(node, 0));
    return use && onnx_node_is(use->node, "", op_type) && editor_position(site->scope->edit, use->node) != SIZE_MAX
               ? use->node
               : NULL;
}

/* A layer that follows a quantised embedding reads its integers, of which an earlier node may make floats. */
static const char *find_float_input(const lora_site *site) {
    const Onnx__Node *quantiser = find_producer(site->scope, site->input);
    if (onnx_node_is(quantiser, "", "DynamicQuantizeLinear"))
        return onnx_input(quantiser, 0);
    editor *edit = site->scope->edit;
    size_t count = 0;
    const onnx_link *uses = onnx_uses(&edit->index, site->input, &count);
    for (size_t i = 0; uses && i < count; i++)
        if (onnx_node_is(uses[i].node, "", "DequantizeLinear") && uses[i].slot == 0 &&
            dtype_of(site->scope, onnx_input(uses[i].node, 1)) == RABBET_FLOAT32 &&
            editor_position(edit, uses[i].node) < editor_position(edit, site->last))
            return onnx_output(uses[i].node, 0);
    return NULL;
}

/* A side branch goes from before the quantising to after the scaling. */
static bool find_float_ends(lora_site *site, const struct layer_type *type) {
    if (type->form >= FORM_QUANTISED_INPUT) {
        site->input = find_float_input(site);
        if (!site->input)
            return false;
        site->dtype = RABBET_FLOAT32;
    }
    if (type->form == FORM_INTEGER) {
        const Onnx__Node *cast = sole_reader(site, site->node, "Cast");
        site->last = cast ? sole_reader(site, cast, "Mul") : NULL;
    } else if (type->scale_slot != NO_SLOT) {
        site->dtype = dtype_of(site->scope, onnx_input(site->node, type->scale_slot));
    } else if (!site->dtype && site->module.is_quantised && type->kind == LORA_EMBEDDING) {
        site->last = sole_reader(site, site->node, "DequantizeLinear");
        site->dtype = site->last ? dtype_of(site->scope, onnx_input(site->last, 1)) : RABBET_DTYPE_UNKNOWN;
    } else if (!site->dtype) {
        site->dtype = dtype_from_onnx(site->weight->data_type);
    }
    return site->last && values_are_floats(site->dtype);
}

static bool find_shape(lora_site *site, bool swapped) {
    const Onnx__Tensor *weight = site->weight;
    const Onnx__Node *node = site->node;
    lora_module *module = &site->module;
    module->rank = size_min(weight->n_dims, LORA_MOST_AXES);
    for (size_t axis = 0; axis < module->rank; axis++)
        module->shape[axis] = weight->dims[axis];
    site->read_transposed = module->kind == LORA_LINEAR && !onnx_int_attribute(node, "transB", 0);
    site->stored_transposed = site->read_transposed != swapped;
    if (onnx_node_is(node, MICROSOFT, "MatMulNBits")) {
        module->rank = 2;
        module->shape[0] = onnx_int_attribute(node, "N", 0);
        module->shape[1] = onnx_int_attribute(node, "K", 0);
    } else if (site->stored_transposed && module->rank == 2) {
        module->shape[0] = weight->dims[1];
        module->shape[1] = weight->dims[0];
    }
    size_t size;
    if (module->rank < 2 || !shape_byte_size(RABBET_FLOAT64, module->rank, module->shape, &size) || !size)
        return false;
    /* Bytes hold several elements. */
    if (onnx_node_is(node, MICROSOFT, "GatherBlockQuantized") && weight->data_type == RABBET_UINT8 &&
        onnx_int_attribute(node, "bits", 4) < 8)
        module->shape[1] *= onnx_int_attribute(node, "bits", 4) == 2 ? 4 : 2;
    return module->kind == LORA_CONVOLUTION ? weight->n_dims == module->rank && module->rank > 2 && !swapped
                                            : module->rank == 2;
}

static bool is_bias(const lora_site *site, const char *name) {
    const Onnx__Tensor *constant = find_through_copies(site->scope, name);
    return constant && constant->n_dims == 1 && (size_t)constant->dims[0] == module_outputs(&site->module);
}

static void find_bias(lora_site *site, const struct layer_type *type) {
    site->bias_name = onnx_input(site->node, type->bias_slot);
    const onnx_link *use = onnx_sole_use(&site->scope->edit->index, onnx_output(site->last, 0));
    Onnx__Node *adder = sole_reader(site, site->last, "Add");
    bool takes_bias = !site->bias_name[0] && type->kind != LORA_EMBEDDING && use && use->node;
    if (takes_bias && adder && use->slot < 2 && is_bias(site, onnx_input(adder, 1 - use->slot))) {
        site->adder = adder;
        site->bias_name = onnx_input(adder, 1 - use->slot);
    }
    site->module.has_bias = site->bias_name[0];
    site->module.has_fused_bias = takes_bias && use->node->domain && strcmp(use->node->domain, MICROSOFT) == 0;
}

static const char *find_obstacle(const Onnx__Node *node) {
    const Onnx__Attribute *dilations = onnx_attribute(node, "dilations");
    for (size_t i = 0; dilations && i < dilations->n_ints; i++)
        if (dilations->ints[i] != 1)
            return "adapting a dilated convolution is not implemented";
    if (onnx_int_attribute(node, "group", 1) != 1)
        return "adapting a grouped convolution is not implemented";
    if (onnx_int_attribute(node, "transA", 0) || onnx_float_attribute(node, "alpha", 1) != 1 ||
        onnx_float_attribute(node, "beta", 1) != 1)
        return "the export folded a scale or a transpose into it";
    return NULL;
}

bool lora_recognise(const lora_scope *scope, Onnx__Node *node, lora_site *site) {
    const struct layer_type *type = layer_types;
    while (!onnx_node_is(node, type->domain, type->op_type))
        if (++type == layer_types + COUNT_OF(layer_types))
            return false;
    *site = (lora_site){.scope = scope,
                        .node = node,
                        .last = node,
                        .input = onnx_input(node, 1 - type->weight_slot),
                        .weight_slot = type->weight_slot,
                        .module = {.kind = type->kind, .obstacle = find_obstacle(node)}};
    bool swapped = false;
    if (!node->n_output || onnx_int_attribute(node, "axis", 0) || onnx_int_attribute(node, "gather_axis", 0) ||
        !find_weight(site, onnx_input(node, type->weight_slot), &swapped))
        return false;
    site->module.is_quantised = !values_are_floats(dtype_from_onnx(site->weight->data_type));
    if (!find_float_ends(site, type) || !site->last->n_output || !find_shape(site, swapped))
        return false;
    find_bias(site, type);
    return true;
}
