/* Converting between element types, with no value changed but by rounding. */
#include "formats/delegate_cast.h"

#include "base/error.h"
#include "kernels/convert/convert.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <string.h>

static rabbet_status cast_each(const rabbet_tensor *source, const rabbet_tensor *target, size_t count,
                               rabbet_error *error) {
    if (dtype_traits_of(source->dtype)->kind == DTYPE_COMPLEX || dtype_traits_of(target->dtype)->kind == DTYPE_COMPLEX)
        return fail(error, RABBET_TENSOR_MISMATCH, "%s cannot be converted to %s", rabbet_dtype_name(source->dtype),
                    rabbet_dtype_name(target->dtype));
    for (size_t i = 0; i < count; i++) {
        number value = element_load(source->dtype, source->data, i);
        if (!element_store(target->dtype, target->data, i, value))
            return fail(error, RABBET_TENSOR_MISMATCH, "element %zu is %s, which %s cannot hold", i,
                        number_format(value, 9).text, rabbet_dtype_name(target->dtype));
    }
    return RABBET_OK;
}

rabbet_status delegate_cast(const rabbet_tensor *source, const rabbet_tensor *target, rabbet_error *error) {
    size_t count = tensor_element_count(source);
    if (!count)
        return RABBET_OK;
    if (source->dtype == target->dtype)
        memcpy(target->data, source->data, source->byte_size);
    else if (source->dtype == RABBET_FLOAT32 && target->dtype == RABBET_FLOAT16)
        convert_from_f32(RABBET_FLOAT16, NULL, source->data, target->data, count);
    else if (source->dtype == RABBET_FLOAT16 && target->dtype == RABBET_FLOAT32)
        convert_to_f32(RABBET_FLOAT16, NULL, source->data, target->data, count);
    else
        return cast_each(source, target, count, error);
    return RABBET_OK;
}
