/* Converting between float32 and the type that a model holds. */
#include "tensor/staging.h"

#include "base/error.h"
#include "kernels/convert/convert.h"
#include "tensor/dtype.h"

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
