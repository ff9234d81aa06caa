/* Converting between element types, with no value changed but by rounding. */
#include "base/error.h"
#include "kernels/convert/convert.h"
#include "tensor/dtype.h"
#include "tensor/element.h"
#include "tensor/tensor.h"

#include <float.h>
#include <string.h>

static rabbet_status cast_each(const rabbet_tensor *source, const rabbet_tensor *target, rabbet_error *error) {
    const char *name = rabbet_dtype_name(target->dtype);
    if ((dtype_traits_of(source->dtype)->kind == DTYPE_COMPLEX) !=
        (dtype_traits_of(target->dtype)->kind == DTYPE_COMPLEX))
        return fail(error, RABBET_TENSOR_MISMATCH, "%s cannot be converted to %s", rabbet_dtype_name(source->dtype),
                    name);
    rabbet_dtype from;
    rabbet_dtype to;
    size_t count = element_view(source, &from);
    element_view(target, &to);
    for (size_t i = 0; i < count; i++) {
        number value = element_load(from, source->data, i);
        if (!element_store(to, target->data, i, value))
            return fail(error, RABBET_TENSOR_MISMATCH, "element %zu is %s, which does not fit %s", i,
                        number_format(value, DBL_DIG).text, name);
    }
    return RABBET_OK;
}

rabbet_status tensor_convert(const rabbet_tensor *source, rabbet_dtype dtype, rabbet_tensor **out_tensor,
                             rabbet_error *error) {
    TRY(tensor_create(dtype, source->rank, source->shape, out_tensor, error));
    rabbet_status status = cast_each(source, *out_tensor, error);
    if (status != RABBET_OK) {
        rabbet_tensor_release(*out_tensor);
        *out_tensor = NULL;
    }
    return status;
}

rabbet_status tensor_cast(const rabbet_tensor *source, const rabbet_tensor *target, rabbet_error *error) {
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
        return cast_each(source, target, error);
    return RABBET_OK;
}
