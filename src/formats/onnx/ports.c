/* What the nodes next to an ONNX model's inputs and outputs say about them. */
#include "formats/onnx/ports.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/limits.h"
#include "formats/own_operators.h"
#include "tensor/element.h"

#include <math.h>
#include <string.h>

static const char *const attention_attributes[] = {"num_heads",
                                                   "kv_num_heads",
                                                   "scale",
                                                   "softcap",
                                                   "do_rotary",
                                                   "rotary_interleaved",
                                                   "local_window_size",
                                                   "smooth_softmax",
                                                   "qk_norm_epsilon",
                                                   "sliding_window_cache",
                                                   NULL};
static const char *const recurrence_attributes[] = {"q_num_heads", "kv_num_heads", "scale",
                                                    "update_rule", "chunk_size",   NULL};
static const char *const convolution_attributes[] = {"ndim", "activation", NULL};

/* Operators whose past and present may be one buffer. */
static const struct {
    const char *domain;
    const char *op_type;
    size_t past_slot;
    size_t present_slot;
    sharing kind;
    /** Those that do not matter to sharing; NULL for all. */
    const char *const *attributes;
} sharing_operators[] = {
    {"com.microsoft", "GroupQueryAttention", 3, 1, SHARING_APPENDS, attention_attributes},
    {"com.microsoft", "GroupQueryAttention", 4, 2, SHARING_APPENDS, attention_attributes},
    {"com.microsoft", "LinearAttention", 3, 1, SHARING_OVERWRITES, recurrence_attributes},
    {"com.microsoft", "CausalConvWithState", 3, 1, SHARING_OVERWRITES, convolution_attributes},
    {OWN_DOMAIN, OWN_LINEAR_ATTENTION, LINEAR_PAST, 1, SHARING_OVERWRITES, NULL},
    {OWN_DOMAIN, OWN_DELTA_NET, NET_PAST, 1, SHARING_OVERWRITES, NULL},
    {OWN_DOMAIN, OWN_DELTA_LAYER, LAYER_PAST_CONV, LAYER_PRESENT_CONV, SHARING_OVERWRITES, NULL},
    {OWN_DOMAIN, OWN_DELTA_LAYER, LAYER_PAST_STATE, LAYER_PRESENT_STATE, SHARING_OVERWRITES, NULL},
};

/* Any other reader of the past might see it already overwritten, or take the buffer's length for the cache's. */
static bool is_private_pair(const onnx_index *index, const Onnx__Node *node, size_t past_slot, size_t present_slot) {
    const char *past = onnx_input(node, past_slot);
    const onnx_link *present_use = onnx_sole_use(index, onnx_output(node, present_slot));
    return onnx_sole_use(index, past) && !onnx_producer(index, past) && !onnx_constant(index, past) && present_use &&
           !present_use->node;
}

static int64_t window_of(const onnx_index *index, const char *input) {
    size_t count;
    const onnx_link *uses = onnx_uses(index, input, &count);
    for (size_t i = 0; i < count; i++)
        if (onnx_node_is(uses[i].node, "com.microsoft", "GroupQueryAttention") &&
            (uses[i].slot == 3 || uses[i].slot == 4) && onnx_int_attribute(uses[i].node, "sliding_window_cache", 0))
            return onnx_int_attribute(uses[i].node, "local_window_size", 0);
    return 0;
}

static rabbet_status note_sharing(const onnx_index *index, port *input, arena *memory, rabbet_error *error) {
    const onnx_link *use = onnx_sole_use(index, input->info.name);
    sharing kind = SHARING_NONE;
    const char *output = NULL;
    input->window = window_of(index, input->info.name);
    for (size_t i = 0; use && i < COUNT_OF(sharing_operators); i++) {
        if (!onnx_node_is(use->node, sharing_operators[i].domain, sharing_operators[i].op_type))
            continue;
        /* An operator shares all of its pairs or none. */
        const char *const *attributes = sharing_operators[i].attributes;
        if ((attributes && !onnx_attributes_are_known(use->node, attributes)) ||
            !is_private_pair(index, use->node, sharing_operators[i].past_slot, sharing_operators[i].present_slot))
            return RABBET_OK;
        if (use->slot == sharing_operators[i].past_slot) {
            kind = input->window ? SHARING_OVERWRITES : sharing_operators[i].kind;
            output = onnx_output(use->node, sharing_operators[i].present_slot);
        }
    }
    return output ? port_set_sharing(input, memory, kind, output, error) : RABBET_OK;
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
static rabbet_status note_scales(const onnx_index *index, const Onnx__Node *node, port *target, size_t *total,
                                 arena *memory, rabbet_error *error) {
    const Onnx__Tensor *scale = onnx_constant(index, onnx_input(node, 1));
    const Onnx__Tensor *zero_point = onnx_constant(index, onnx_input(node, 2));
    if ((target->info.dtype != RABBET_INT8 && target->info.dtype != RABBET_UINT8) || !scale ||
        (!zero_point && onnx_input(node, 2)[0]) || onnx_int_attribute(node, "block_size", 0))
        return RABBET_OK;
    rabbet_tensor *scales = NULL;
    rabbet_tensor *zero_points = NULL;
    rabbet_status status = onnx_tensor_load(scale, &scales, error);
    if (status == RABBET_OK && zero_point)
        status = onnx_tensor_load(zero_point, &zero_points, error);
    if (status == RABBET_OK)
        status = copy_scales(target, onnx_int_attribute(node, "axis", 1), scales, zero_points, memory, error);
    *total += size_max(scales ? tensor_element_count(scales) : 0, zero_points ? tensor_element_count(zero_points) : 0);
    rabbet_tensor_release(scales);
    rabbet_tensor_release(zero_points);
    if (*total > LIMIT_SCALES)
        return fail(error, RABBET_LIMIT_EXCEEDED, "the inputs and outputs have more scales than the limit of %d",
                    LIMIT_SCALES);
    return status == RABBET_OUT_OF_MEMORY ? status : RABBET_OK;
}

static bool same_quantization(const Onnx__Node *a, const Onnx__Node *b) {
    return strcmp(onnx_input(a, 1), onnx_input(b, 1)) == 0 && strcmp(onnx_input(a, 2), onnx_input(b, 2)) == 0 &&
           onnx_int_attribute(a, "axis", 1) == onnx_int_attribute(b, "axis", 1);
}

/* An input has a scale only if every reader dequantises it, and all in the same way. */
static const Onnx__Node *dequantizer_of(const onnx_index *index, const char *name) {
    size_t count;
    const onnx_link *uses = onnx_uses(index, name, &count);
    for (size_t i = 0; i < count; i++)
        if (uses[i].slot != 0 || !onnx_node_is(uses[i].node, "", "DequantizeLinear") ||
            !same_quantization(uses[i].node, uses[0].node))
            return NULL;
    return count ? uses[0].node : NULL;
}

rabbet_status onnx_annotate_ports(const onnx_index *index, signature *ports, arena *memory, rabbet_error *error) {
    size_t scales = 0;
    onnx_annotate_decoder(index, ports);
    for (size_t i = 0; i < ports->inputs.count; i++) {
        port *input = port_at(&ports->inputs, i);
        const Onnx__Node *dequantizer = dequantizer_of(index, input->info.name);
        TRY(dequantizer ? note_scales(index, dequantizer, input, &scales, memory, error)
                        : note_sharing(index, input, memory, error));
    }
    for (size_t i = 0; i < ports->outputs.count; i++) {
        port *output = port_at(&ports->outputs, i);
        const onnx_link *maker = onnx_producer(index, output->info.name);
        if (maker && onnx_node_is(maker->node, "", "QuantizeLinear"))
            TRY(note_scales(index, maker->node, output, &scales, memory, error));
    }
    return RABBET_OK;
}
