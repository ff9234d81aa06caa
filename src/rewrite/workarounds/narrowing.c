/* Refusing the WebNN nodes that a vendor without 64-bit and unsigned integers would get wrong. */
#include "base/error.h"
#include "rewrite/workarounds/workarounds.h"
#include "tensor/element.h"
#include "tensor/tensor.h"
#include "webnn/operator.h"

/** What is known of each value, by its id. */
enum {
    /** Its elements are sure to fit in an int32. */
    FITS = 1,
    VARIES = 2
};

static bool is_long(const onnx_value *x) {
    return DTYPE_BIT(onnx_dtype(x)) & LONG_TYPES;
}

static bool is_exact(rabbet_dtype dtype) {
    return dtype && dtype_is_exact(dtype);
}

/* A constant in an external file counts as too large, since it is not read. */
static rabbet_status note_constant(const onnx_value *x, uint8_t *facts, rabbet_error *error) {
    rabbet_tensor *values;
    rabbet_status status = onnx_tensor_load(x->constant, NULL, &values, error);
    if (status != RABBET_OK)
        return status == RABBET_OUT_OF_MEMORY ? status : RABBET_OK;
    int64_t lowest = values->dtype == RABBET_INT64 ? INT32_MIN : 0;
    bool fits = true;
    for (size_t i = tensor_element_count(values); fits && i-- > 0;) {
        int64_t value = (int64_t)element_load_bits(values->dtype, values->data, i);
        fits = value >= lowest && value <= INT32_MAX;
    }
    rabbet_tensor_release(values);
    facts[x->id] = fits ? FITS : 0;
    return RABBET_OK;
}

/* Whether its results are among its inputs' values, or depend only on their order. */
static bool only_selects(const onnx_node *node) {
    return onnx_is(node, "",
                   "ArgMax ArgMin Clip Concat Equal Expand Gather GatherElements GatherND Greater GreaterOrEqual "
                   "Identity Less LessOrEqual Max Min Pad Reshape ScatterElements ScatterND Slice Split Squeeze Tile "
                   "Transpose Trilu Where");
}

/* Whether its results are right when it is given only the low 32 bits, and whether those of 64 bits then fit. */
static bool survives_narrowing(const onnx_node *node, const uint8_t *facts) {
    rabbet_dtype from = onnx_dtype(onnx_input(node, 0));
    rabbet_dtype to = onnx_dtype(onnx_output(node, 0));
    bool gives_long = is_long(onnx_output(node, 0));
    bool inputs_fit = true;
    for (size_t i = 0; i < node->input_count; i++) {
        const onnx_value *x = node->inputs[i];
        inputs_fit &= !is_long(x) || (x->producer && !x->constant) || facts[x->id] & FITS;
    }
    /* An index that does not fit is out of range, and is still kept inside the tensor. A size always fits. */
    if (is_from_webnn(node, ORIGIN_INDICES) || onnx_is(node, "", "Shape"))
        return true;
    if (!onnx_is(node, "", "Cast"))
        return inputs_fit && (only_selects(node) || !gives_long);
    if (!gives_long)
        return inputs_fit || is_exact(to);
    return inputs_fit && is_exact(from) && from != RABBET_UINT32 &&
           (to == RABBET_INT64 || dtype_traits_of(from)->kind != DTYPE_SIGNED);
}

/* The vendor works a uint32 output that depends on no input out ahead, and stores it as an int32 that saturates. */
static rabbet_status check_constant_outputs(const onnx_node *node, uint8_t *facts, rabbet_error *error) {
    bool varies = node->subgraphs;
    bool fits = only_selects(node);
    for (size_t i = 0; i < node->input_count; i++) {
        const onnx_value *x = node->inputs[i];
        varies |= x && facts[x->id] & VARIES;
        fits &= onnx_dtype(x) != RABBET_UINT32 || facts[x->id] & FITS;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        const onnx_value *y = node->outputs[i];
        if (!y || y->constant)
            continue;
        facts[y->id] = (varies ? VARIES : 0) | (fits ? FITS : 0);
        if (facts[y->id] || onnx_dtype(y) != RABBET_UINT32 || !is_from_webnn(node, "output"))
            continue;
        return refuse_node(node, RABBET_UINT32, "it has no unsigned constants, and this depends on no input", error);
    }
    return RABBET_OK;
}

rabbet_status check_narrowed_integers(onnx_model *model, rabbet_error *error) {
    bool has_webnn_nodes = false;
    ONNX_EACH_NODE (node, model)
        has_webnn_nodes |= node->mark & FROM_WEBNN;
    uint8_t *facts = has_webnn_nodes ? onnx_array(model, model->values.count, sizeof *facts) : NULL;
    if (!facts)
        return RABBET_OK;
    for (size_t i = 0; i < model->values.count; i++) {
        const onnx_value *x = model->values.items[i];
        facts[i] = x->is_input && !x->constant ? VARIES : 0;
        if (x->constant && (is_long(x) || onnx_dtype(x) == RABBET_UINT32))
            TRY(note_constant(x, facts, error));
    }
    ONNX_EACH_NODE (node, model) {
        const onnx_value *result = onnx_output(node, 0);
        if (node->mark & FROM_WEBNN && !survives_narrowing(node, facts))
            return refuse_node(node, onnx_dtype(is_long(result) ? result : node_data(node)),
                               "it has no 64-bit integers", error);
        TRY(check_constant_outputs(node, facts, error));
    }
    return RABBET_OK;
}
