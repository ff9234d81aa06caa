/* The nodes that OpenVINO gets wrong with no error, and that have no exact way round. */
#include "backends/openvino/openvino.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/tflite/tflite.h"
#include "onnx/rules.h"
#include "rewrite/workarounds/workarounds.h"

#define SEEN "2026.5.1"
#define CONDITION(name) static bool name(__attribute__((unused)) const onnx_model *model, const onnx_node *node)

/* Exporters also work out sizes in doubles, and a float holds those. */
CONDITION(has_doubles) {
    bool found = false;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const onnx_value *value = i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        found |= onnx_dtype(value) == RABBET_FLOAT64 && value->depends_on_data;
    }
    return found && !onnx_is(node, "", "Identity Shape Size");
}

CONDITION(has_window) {
    return onnx_int(node, "left_window_size", -1) >= 0 || onnx_int(node, "right_window_size", -1) >= 0;
}

CONDITION(is_causal_after_past) {
    onnx_shape queries = onnx_input_shape(node, 0);
    onnx_shape keys = onnx_input_shape(node, 1);
    return onnx_int(node, "is_causal", 0) && onnx_input(node, 4) &&
           !onnx_sizes_equal(onnx_shape_at(&queries, onnx_shape_axis(&queries, -2)),
                             onnx_shape_at(&keys, onnx_shape_axis(&keys, -2)));
}

/* A node with one output is widened instead. */
CONDITION(may_hide_all_keys_in_bfloat16) {
    return node->output_count > 1 && onnx_dtype(onnx_input(node, 0)) == RABBET_BFLOAT16 &&
           (onnx_dtype(onnx_input(node, 3)) == RABBET_BOOL || onnx_input(node, 6));
}

CONDITION(gives_powers_of_two) {
    return onnx_dtype(onnx_output(node, 0)) == RABBET_FLOAT8_E8M0 &&
           onnx_dtype(onnx_input(node, 0)) != RABBET_FLOAT8_E8M0 && !onnx_text_is(node, "round_mode", "nearest");
}

CONDITION(is_one_sided_or_along_a_given_axis) {
    return onnx_int(node, "onesided", 0) || (onnx_input(node, 2) && !node->inputs[2]->constant);
}

/* Inside a model the scale only multiplies the zeros that it was made for. */
CONDITION(shows_its_scale) {
    const onnx_value *scale = onnx_output(node, 1);
    for (const onnx_use *use = scale ? scale->uses : NULL; use; use = use->next)
        if (onnx_is_exit(use->node))
            return true;
    return false;
}

static bool is_of_opset_29(const onnx_model *model, const onnx_node *node) {
    (void)node;
    return model->opset >= 29;
}

CONDITION(has_peepholes) {
    return onnx_input(node, 7);
}

CONDITION(shares_its_input_backwards) {
    if (!onnx_input(node, 0) || !onnx_has_attribute(node, "direction") || onnx_text_is(node, "direction", "forward"))
        return false;
    ONNX_EACH_USE (use, node->inputs[0])
        if (use->node != node && use->index == 0 && onnx_is(use->node, "", "GRU LSTM RNN"))
            return true;
    return false;
}

CONDITION(has_its_own_epsilon) {
    return onnx_float(node, "epsilon", 1e-9F) != 1e-9F;
}

CONDITION(widens_a_norm) {
    for (size_t i = 0; i < 2 && onnx_input(node, 0) && onnx_input(node, 1); i++) {
        const onnx_value *normed = node->inputs[i];
        const onnx_value *scale = node->inputs[1 - i];
        if (onnx_is(normed->producer, "", "Div Mul") && scale->constant && onnx_shape_count(&scale->shape) > 1 &&
            onnx_shape_at(&normed->shape, onnx_shape_axis(&normed->shape, -1)).size == 1 &&
            onnx_shape_at(&scale->shape, onnx_shape_axis(&scale->shape, -1)).size > 1)
            for (size_t j = 0; j < normed->producer->input_count; j++)
                if (onnx_is(onnx_producer(normed->producer->inputs[j]), "", "Div Pow Reciprocal Sqrt"))
                    return true;
    }
    return false;
}

static bool only_enlarges(const onnx_node *node) {
    onnx_shape before = onnx_input_shape(node, 0);
    const onnx_value *result = onnx_output(node, 0);
    bool enlarges = result && onnx_shape_has_rank(&before) && result->shape.rank == before.rank;
    for (size_t axis = 0; enlarges && axis < before.rank; axis++)
        enlarges = before.sizes[axis] >= 0 && result->shape.sizes[axis] >= before.sizes[axis];
    return enlarges && onnx_text_is(node, "mode", "linear");
}

CONDITION(filters_or_keeps_its_aspect) {
    return (onnx_int(node, "antialias", 0) && !only_enlarges(node)) ||
           (onnx_int(node, "exclude_outside", 0) && onnx_text_is(node, "mode", "cubic")) ||
           onnx_text_is(node, "keep_aspect_ratio_policy", "not_larger") ||
           onnx_text_is(node, "keep_aspect_ratio_policy", "not_smaller");
}

CONDITION(takes_the_maximum) {
    return onnx_text_is(node, "mode", "max");
}

CONDITION(puts_columns_first) {
    return onnx_text_is(node, "mode", "CRD");
}

CONDITION(is_unsorted) {
    return !onnx_int(node, "sorted", 1);
}

const fault_row vino_faults[] = {
    {NULL, has_doubles, "computes float64 as float32", SEEN},
    {"Attention", has_window, "ignores a window", SEEN},
    {"Attention", is_causal_after_past, "misplaces a causal mask after a past", SEEN},
    {"Attention", may_hide_all_keys_in_bfloat16, "does not give zeros for a query that may see no key", SEEN},
    {"AveragePool", counts_dilated_overhang, "miscounts the padding of a dilated window", SEEN},
    {"BitShift", NULL, "shifts by multiplying or dividing in floats", SEEN},
    {"Cast CastLike", gives_powers_of_two, "rounds to the nearest power of two whatever the mode", SEEN},
    {"DFT", is_one_sided_or_along_a_given_axis, "mistakes the axis or the shape", SEEN},
    {"DynamicQuantizeLinear", shows_its_scale, "gives zeros a scale of 0", SEEN},
    {"GRU LSTM RNN", shares_its_input_backwards, "reverses an input that another recurrent layer reads", SEEN},
    {"HammingWindow", is_of_opset_29, "has the coefficients of earlier opsets", SEEN},
    {"LSTM", has_peepholes, "ignores peepholes", SEEN},
    {"MeanVarianceNormalization", has_its_own_epsilon, "ignores the epsilon", SEEN},
    {"Mul", widens_a_norm, "does not broadcast an RMS norm to its scale", SEEN},
    {"Resize", filters_or_keeps_its_aspect, "ignores antialias, exclude_outside and the aspect ratio's policy", SEEN},
    {"RoiAlign", takes_the_maximum, "takes the maximum after interpolating and not before", SEEN},
    {"SpaceToDepth", puts_columns_first, "ignores the mode", SEEN},
    {"Unique", is_unsorted, "loses the values unless it sorts them", SEEN},
    {0},
};

/* A TFLite file gets no rewrites and no guards, so whatever would need one in ONNX is refused. Sizes are int32 there,
 * so arithmetic in 64 bits is the model's own. */
static const char *find_tflite_fault(const char *name, rabbet_dtype from, flat_table result) {
    static const char arithmetic[] = "ADD ADD_N CUMSUM DIV FLOOR_DIV FLOOR_MOD MUL POW REDUCE_PROD SQUARE SUB SUM";
    rabbet_dtype dtype = tflite_tensor_dtype(result);
    if (dtype == RABBET_FLOAT64)
        return "computes float64 as float32";
    if (text_equal(name, "CAST") && DTYPE_BIT(dtype) & LONG_TYPES && DTYPE_BIT(from) & FLOAT_TYPES)
        return "computes 64-bit integers in 32 bits";
    if (!text_find_word(arithmetic, name))
        return NULL;
    if (DTYPE_BIT(dtype) & LONG_TYPES)
        return "computes 64-bit integers in 32 bits";
    bool has_scales =
        flat_numbers(flat_child(result, TFLITE_TENSOR_QUANTIZATION), TFLITE_QUANTIZATION_SCALES, sizeof(float)).count;
    return DTYPE_BIT(dtype) & BYTE_TYPES && !has_scales ? "saturates bytes that should wrap" : NULL;
}

rabbet_status vino_refuse_tflite_faults(const rabbet_backend_request *request, rabbet_error *error) {
    flatbuffer buffer;
    flat_table root = flat_root(&buffer, (mapping){request->source, request->source_size});
    flat_vector codes = flat_offsets(root, TFLITE_MODEL_CODES);
    flat_vector graphs = flat_offsets(root, TFLITE_MODEL_SUBGRAPHS);
    for (size_t i = 0; i < graphs.count; i++) {
        flat_vector tensors = flat_offsets(flat_table_at(graphs, i), TFLITE_GRAPH_TENSORS);
        flat_vector nodes = flat_offsets(flat_table_at(graphs, i), TFLITE_GRAPH_OPERATORS);
        for (size_t j = 0; j < nodes.count; j++) {
            flat_table node = flat_table_at(nodes, j);
            flat_vector outputs = flat_numbers(node, TFLITE_OPERATOR_OUTPUTS, 4);
            const char *name =
                tflite_operator_name(tflite_builtin(flat_table_at(codes, flat_scalar(node, TFLITE_OPERATOR_CODE, 4))));
            if (!name || !outputs.count)
                continue;
            flat_table result = flat_table_at(tensors, (size_t)flat_integer_at(outputs, 0));
            flat_vector inputs = flat_numbers(node, TFLITE_OPERATOR_INPUTS, 4);
            rabbet_dtype from = inputs.count && flat_integer_at(inputs, 0) >= 0
                                    ? tflite_tensor_dtype(flat_table_at(tensors, (size_t)flat_integer_at(inputs, 0)))
                                    : RABBET_DTYPE_UNKNOWN;
            const char *reason = find_tflite_fault(name, from, result);
            if (reason)
                return fail(error, RABBET_UNSUPPORTED,
                            "it would get the %s node '%.200s' wrong, since it %s (seen on " SEEN ")", name,
                            flat_string(result, TFLITE_TENSOR_NAME), reason);
        }
    }
    return RABBET_OK;
}
