/* Quantised state: it starts at the zero point, and its output may have another scale than its input. */
#include "runtime/state/slot.h"

#include "base/error.h"
#include "kernels/convert/convert.h"

#include <string.h>

enum {
    CODES = 256
};

static bool same_scales(const rabbet_port *from, const rabbet_port *to) {
    bool same =
        from->channel_count == to->channel_count && (to->channel_count < 2 || from->channel_axis == to->channel_axis);
    for (size_t i = 0; same && i < to->channel_count; i++)
        same = from->scales[i] == to->scales[i] && from->zero_points[i] == to->zero_points[i];
    return same;
}

rabbet_status slot_plan_rescaling(state_slot *slot, const signature *ports, arena *memory, rabbet_error *error) {
    const rabbet_port *from = ports->outputs.ports[slot->output];
    const rabbet_port *to = ports->inputs.ports[slot->input];
    if (!from->channel_count || !to->channel_count || same_scales(from, to))
        return RABBET_OK;
    if (from->channel_count > 1 || to->channel_count > 1 || rabbet_dtype_bits(to->dtype) != 8)
        return fail(error, RABBET_UNSUPPORTED,
                    "output '%s' and input '%s' have different scales; only 8-bit state with one scale can be rescaled",
                    from->name, to->name);
    uint8_t *table = arena_array(memory, CODES, 1);
    if (!table)
        return fail_memory(error);
    float values[CODES];
    for (size_t code = 0; code < CODES; code++)
        table[code] = (uint8_t)code;
    convert_to_f32(to->dtype, &(affine){1, 1, from->scales, from->zero_points}, table, values, CODES);
    convert_from_f32(to->dtype, &(affine){1, 1, to->scales, to->zero_points}, values, table, CODES);
    slot->rescaling = table;
    slot->method = METHOD_COPY;
    return RABBET_OK;
}

void slot_copy_result(const state_slot *slot, const rabbet_tensor *result, void *target) {
    const uint8_t *codes = result->data;
    if (!slot->rescaling && result->byte_size)
        memcpy(target, codes, result->byte_size);
    for (size_t i = 0; slot->rescaling && i < result->byte_size; i++)
        ((uint8_t *)target)[i] = slot->rescaling[codes[i]];
}

void slot_fill_with_zeros(const rabbet_port *info, const rabbet_tensor *target) {
    memset(target->data, 0, target->byte_size);
    size_t width = rabbet_dtype_bits(target->dtype) / 8;
    if (!info->channel_count || !width || width > sizeof *info->zero_points)
        return;
    size_t run_length = 1;
    for (size_t axis = info->channel_axis + 1; axis < target->rank; axis++)
        run_length *= (size_t)target->shape[axis];
    for (size_t i = 0; run_length && i < target->byte_size / width; i++)
        memcpy((char *)target->data + i * width, &info->zero_points[i / run_length % info->channel_count], width);
}
