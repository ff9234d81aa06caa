/* Converting between float32 and the type that a model holds. */
#include "tensor/staging.h"

#include "base/error.h"
#include "kernels/convert/convert.h"
#include "tensor/dtype.h"
#include "tensor/signature.h"

#include <string.h>

enum {
    /** A range is judged by about this many values, and only if there are at least the fewest. */
    MOST_SAMPLES = 1021,
    FEWEST_SAMPLES = 16
};

bool staging_supports(const rabbet_port *info) {
    return convert_supports(info->dtype) && (!dtype_is_exact(info->dtype) || info->channel_count);
}

rabbet_status staging_check(const rabbet_port *info, const rabbet_tensor *tensor, rabbet_error *error) {
    if (info->channel_count > 1 &&
        (info->channel_axis >= tensor->rank || tensor->shape[info->channel_axis] != (int64_t)info->channel_count))
        return fail(error, RABBET_TENSOR_MISMATCH, "'%s' is %s, but has %zu scales for axis %zu", info->name,
                    tensor_format(tensor).text, info->channel_count, info->channel_axis);
    return RABBET_OK;
}

void staging_convert(const rabbet_port *info, const rabbet_tensor *source, const rabbet_tensor *target) {
    size_t count = tensor_element_count(source);
    affine quantization = {info->channel_count, 1, info->scales, info->zero_points};
    for (size_t axis = info->channel_axis + 1; axis < source->rank; axis++)
        quantization.run_length *= (size_t)source->shape[axis];
    if (count && source->dtype == RABBET_FLOAT32)
        convert_from_f32(target->dtype, &quantization, source->data, target->data, count);
    else if (count)
        convert_to_f32(source->dtype, &quantization, source->data, target->data, count);
}

rabbet_status staging_check_range(const rabbet_port *info, const rabbet_tensor *floats, rabbet_error *error) {
    size_t count = tensor_element_count(floats);
    if (info->channel_count != 1 || !dtype_is_exact(info->dtype) || floats->rank < 3 || count < FEWEST_SAMPLES)
        return RABBET_OK;
    double lowest = ((info->dtype == RABBET_INT8 ? INT8_MIN : 0) - (double)info->zero_points[0]) * info->scales[0];
    double highest = lowest + UINT8_MAX * (double)info->scales[0];
    size_t step = count / MOST_SAMPLES + 1;
    size_t above = 0;
    /* Values that are far below are left alone: masks saturate that way on purpose. */
    for (size_t i = 0; i < count; i += step)
        above += ((const float *)floats->data)[i] > highest + (highest - lowest) / 2;
    if (2 * above * step <= count)
        return RABBET_OK;
    return fail(error, RABBET_TENSOR_MISMATCH,
                "input '%s' holds normalised values from %.3g to %.3g, but most of these floats are far above that, as "
                "raw pixels would be; normalise them%s",
                info->name, lowest, highest, info->mean_count ? ", or give the pixels as uint8 in NHWC" : "");
}

bool staging_takes_pixels(const rabbet_port *info, const rabbet_tensor *tensor, int64_t out_shape[4]) {
    if (!info->mean_count || tensor->dtype != RABBET_UINT8 || tensor->rank != 4 || info->dtype == RABBET_UINT8 ||
        (info->dtype != RABBET_FLOAT32 && !staging_supports(info)))
        return false;
    const int64_t *given = tensor->shape;
    const int64_t planar[] = {given[0], given[3], given[1], given[2]};
    const int64_t *shape = port_has_channels_last(info) ? given : planar;
    if (out_shape)
        memcpy(out_shape, shape, sizeof planar);
    return port_accepts_shape(info, 4, shape);
}

/* A channel has only 256 values, so each is converted once. */
void staging_normalize(const rabbet_port *info, const rabbet_tensor *pixels, const rabbet_tensor *target) {
    size_t channels = info->mean_count;
    size_t size = rabbet_dtype_bits(target->dtype) / 8;
    size_t area = (size_t)(pixels->shape[1] * pixels->shape[2]);
    bool is_packed = port_has_channels_last(info);
    for (size_t channel = 0; channel < channels; channel++) {
        float values[UINT8_MAX + 1];
        float table[UINT8_MAX + 1];
        for (size_t i = 0; i <= UINT8_MAX; i++)
            table[i] = values[i] = ((float)i - info->mean[channel]) / info->std[channel];
        if (target->dtype != RABBET_FLOAT32)
            convert_from_f32(target->dtype, &(affine){1, 1, info->scales, info->zero_points}, values, table,
                             UINT8_MAX + 1);
        for (size_t image = 0; image < (size_t)pixels->shape[0]; image++) {
            const uint8_t *from = (const uint8_t *)pixels->data + image * area * channels + channel;
            uint8_t *to = (uint8_t *)target->data + (image * area * channels + channel * (is_packed ? 1 : area)) * size;
            for (size_t i = 0, step = is_packed ? channels * size : size; i < area; i++, from += channels, to += step)
                if (size == 1)
                    *to = ((const uint8_t *)table)[*from];
                else if (size == 2)
                    memcpy(to, (const uint8_t *)table + *from * size, 2);
                else
                    memcpy(to, &table[*from], sizeof *table);
        }
    }
}
