/* What the nodes next to an ONNX model's inputs and outputs say about them. */
#include "formats/onnx/ports.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "kernels/matmul/matmul.h"
#include "onnx/decoder.h"
#include "onnx/definition.h"
#include "onnx/pattern.h"
#include "tensor/dtype.h"
#include "tensor/element.h"

#include <math.h>
#include <string.h>

/* Any other reader of the past might see it already overwritten, or take the buffer's length for the cache's. */
static bool is_private_pair(const onnx_node *node, const onnx_state_pair *pair) {
    const onnx_value *past = onnx_input(node, pair->past);
    const onnx_use *present_use = onnx_sole_use(onnx_output(node, pair->present));
    return onnx_sole_use(past) && !past->producer && !past->constant && present_use &&
           onnx_is_exit(present_use->node) && !present_use->node->graph->owner;
}

/* An operator shares all of its pairs or none. */
static bool shares_state(const onnx_node *node) {
    const onnx_decoder_role *role = onnx_role(node);
    bool shares = !role->state_attributes || onnx_attributes_fit(node, role->state_attributes, NULL, 0);
    for (size_t i = 0; i < ONNX_MOST_STATE_PAIRS && role->state[i].kind; i++)
        shares = shares && is_private_pair(node, &role->state[i]);
    return shares;
}

static rabbet_status note_state(const onnx_value *value, port *input, arena *memory, rabbet_error *error) {
    ONNX_EACH_USE (use, value) {
        const onnx_decoder_role *role = onnx_role(use->node);
        for (size_t i = 0; role && i < ONNX_MOST_STATE_PAIRS; i++) {
            const onnx_state_pair *pair = &role->state[i];
            if (!pair->kind || pair->past != use->index)
                continue;
            if (onnx_int(use->node, "sliding_window_cache", 0))
                input->window = onnx_int(use->node, "local_window_size", 0);
            /* The pass that makes such a node has seen to it that nothing else reads the cache. */
            const onnx_value *present = onnx_output(use->node, pair->present);
            if (pair->kind == SHARING_GROWS && present && onnx_output_for(present))
                TRY(port_set_sharing(input, memory, pair->kind, onnx_name(onnx_output_for(present)), error));
            else if (shares_state(use->node))
                TRY(port_set_sharing(input, memory, input->window ? SHARING_OVERWRITES : pair->kind,
                                     onnx_name(use->node->outputs[pair->present]), error));
        }
    }
    return RABBET_OK;
}

static rabbet_status copy_scales(port *target, int64_t axis, const rabbet_tensor *scales,
                                 const rabbet_tensor *zero_points, arena *memory, rabbet_error *error) {
    size_t count = tensor_element_count(scales);
    bool axis_known = target->info.rank != RABBET_UNKNOWN_RANK && axis < (int64_t)target->info.rank &&
                      axis >= -(int64_t)target->info.rank;
    if (scales->dtype != RABBET_FLOAT32 || scales->rank > 1 || count == 0 || (count > 1 && !axis_known) ||
        (zero_points && (zero_points->dtype != target->info.dtype || tensor_element_count(zero_points) != count)))
        return RABBET_OK;
    for (size_t i = 0; i < count; i++)
        if (!isnormal(((const float *)scales->data)[i]))
            return RABBET_OK;
    TRY(port_set_channels(target, memory, count,
                          count == 1 ? 0 : (size_t)(axis < 0 ? axis + (int64_t)target->info.rank : axis), error));
    memcpy(target->scales, scales->data, scales->byte_size);
    for (size_t i = 0; zero_points && i < count; i++)
        target->zero_points[i] = (int32_t)element_load(zero_points->dtype, zero_points->data, i).real;
    return RABBET_OK;
}

/* `node` is the QuantizeLinear or DequantizeLinear at the port. Scales that cannot be read are left unknown.
 * `total` counts those of all ports. */
static rabbet_status note_scales(const onnx_node *node, port *target, size_t *total, arena *memory,
                                 rabbet_error *error) {
    const onnx_tensor *scale = onnx_constant(onnx_input(node, 1));
    const onnx_tensor *zero_point = onnx_constant(onnx_input(node, 2));
    if ((target->info.dtype != RABBET_INT8 && target->info.dtype != RABBET_UINT8) || !scale ||
        (!zero_point && onnx_input(node, 2)) || onnx_int(node, "block_size", 0))
        return RABBET_OK;
    rabbet_tensor *scales = NULL;
    rabbet_tensor *zero_points = NULL;
    rabbet_status status = onnx_tensor_load(scale, NULL, &scales, error);
    if (status == RABBET_OK && zero_point)
        status = onnx_tensor_load(zero_point, NULL, &zero_points, error);
    if (status == RABBET_OK)
        status = copy_scales(target, onnx_int(node, "axis", 1), scales, zero_points, memory, error);
    *total += size_max(scales ? tensor_element_count(scales) : 0, zero_points ? tensor_element_count(zero_points) : 0);
    rabbet_tensor_release(scales);
    rabbet_tensor_release(zero_points);
    if (*total > LIMIT_SCALES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the inputs and outputs have more scales than the limit of %d",
                    LIMIT_SCALES);
    return status == RABBET_OUT_OF_MEMORY ? status : RABBET_OK;
}

/* An input has a scale only if every reader dequantises it, and all in the same way. */
static const onnx_node *dequantizer_of(const onnx_value *input) {
    const onnx_node *first = input->uses ? input->uses->node : NULL;
    ONNX_EACH_USE (use, input)
        if (use->index != 0 || !onnx_is(use->node, "", "DequantizeLinear") ||
            onnx_input(use->node, 1) != onnx_input(first, 1) || onnx_input(use->node, 2) != onnx_input(first, 2) ||
            onnx_int(use->node, "axis", 1) != onnx_int(first, "axis", 1))
            return NULL;
    return first;
}

static unsigned rounding_to(rabbet_dtype dtype) {
    if (rabbet_dtype_bits(dtype) && rabbet_dtype_bits(dtype) < 8)
        return ROUNDS_WEIGHTS | ROUNDS_WEIGHTS_BELOW_BYTES;
    return dtype == RABBET_FLOAT16 ? ROUNDS_TO_FLOAT16 : dtype == RABBET_BFLOAT16 ? ROUNDS_TO_BFLOAT16 : 0;
}

static bool is_packed_in_floats(const onnx_node *node) {
    return onnx_int(node, "kind", 0) != PACKED_BLOCKS && onnx_int(node, "kind", 0) != PACKED_BYTES;
}

static unsigned find_rounding(const onnx_model *model) {
    enum {
        INT8_ACCURACY_LEVEL = 4
    };
    unsigned found = 0;
    ONNX_EACH_NODE (node, model) {
        const char *op_type = node->op_type;
        bool quantises = strstr(op_type, "uantize") && !strstr(op_type, "Block") && !onnx_constant(onnx_input(node, 0));
        if (quantises || strstr(op_type, "QLinear") || strstr(op_type, "Integer") ||
            onnx_is(node, ONNX_MICROSOFT, "QAttention QGemm") ||
            onnx_int(node, "accuracy_level", 0) == INT8_ACCURACY_LEVEL || onnx_int(node, "rounds_input", 0))
            found |= ROUNDS_ACTIVATIONS;
        if (strstr(op_type, "uantize") || (strstr(op_type, "Packed") && !is_packed_in_floats(node)) ||
            onnx_is(node, ONNX_MICROSOFT, "MatMulBnb4 MatMulNBits"))
            found |= ROUNDS_WEIGHTS;
        if (onnx_is(node, ONNX_MICROSOFT, "GatherBlockQuantized MatMulBnb4 MatMulNBits") &&
            onnx_int(node, "bits", 4) < 8)
            found |= ROUNDS_WEIGHTS_BELOW_BYTES;
        if (onnx_is(node, "", "Cast"))
            found |= rounding_to(dtype_from_onnx((int32_t)onnx_int(node, "to", 0)));
        for (size_t i = 0; i < node->input_count; i++)
            found |= onnx_constant(node->inputs[i]) ? rounding_to(node->inputs[i]->constant->dtype) : 0;
    }
    return found;
}

rabbet_status onnx_annotate_ports(const onnx_model *model, signature *ports, arena *memory, rabbet_error *error) {
    onnx_value *mask;
    onnx_rotary_switch rotary = onnx_find_rotary_switch(model);
    ports->sums_mask = onnx_sums_mask(model, &mask);
    ports->rounding = find_rounding(model);
    ports->rotary_switch = rotary.length;
    ports->switch_counts_positions = rotary.counts_positions;
    size_t scales = 0;
    for (size_t i = 0, index = 0; i < model->graph->inputs.count; i++) {
        const onnx_value *value = model->graph->inputs.items[i];
        if (value->constant)
            continue;
        port *input = port_at(&ports->inputs, index++);
        const onnx_node *dequantizer = dequantizer_of(value);
        input->is_summed_mask = value == mask;
        TRY(dequantizer ? note_scales(dequantizer, input, &scales, memory, error)
                        : note_state(value, input, memory, error));
    }
    for (size_t i = 0; i < ports->outputs.count; i++) {
        const onnx_node *maker = onnx_producer(onnx_input(model->graph->exit, i));
        if (onnx_is(maker, "", "QuantizeLinear"))
            TRY(note_scales(maker, port_at(&ports->outputs, i), &scales, memory, error));
    }
    return RABBET_OK;
}
