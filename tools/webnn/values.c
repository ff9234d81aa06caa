/* Reading a case's numbers and tensors, and comparing results with them. */
#include "base/error.h"
#include "base/json.h"
#include "onnx/emit.h"
#include "tensor/element.h"
#include "tensor/tensor.h"
#include "webnn/case.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A string is NaN, an infinity or a 64-bit integer. */
rabbet_status case_number(const json_t *json, rabbet_number *out_number, rabbet_error *error) {
    const char *text = json_is_string(json) ? json_string_value(json) : "";
    char *end;
    double real = strtod(text, &end);
    if (json_is_number(json))
        *out_number = rabbet_real(json_number_value(json));
    else if (end == text || *end)
        return fail(error, RABBET_CORRUPT_DATA, "'%.40s' is not a number", text);
    else if (text[strspn(text, "-0123456789")])
        *out_number = rabbet_real(real);
    else
        *out_number =
            text[0] == '-' ? rabbet_integer(strtoll(text, NULL, 10)) : rabbet_unsigned(strtoull(text, NULL, 10));
    return RABBET_OK;
}

static rabbet_status read_elements(const json_t *data, overflow rule, const rabbet_tensor *tensor,
                                   rabbet_error *error) {
    size_t count = tensor_element_count(tensor);
    uint64_t bits = 0;
    if (json_is_array(data) && json_array_size(data) != count)
        return fail(error, RABBET_CORRUPT_DATA, "%s has %zu values", tensor_format(tensor).text, json_array_size(data));
    for (size_t i = 0; i < count; i++) {
        rabbet_number value;
        if (json_is_array(data) || i == 0) {
            TRY(case_number(json_is_array(data) ? json_array_get(data, i) : data, &value, error));
            bool wraps =
                rule == OVERFLOW_WRAPS && dtype_is_exact(tensor->dtype) && rabbet_dtype_bits(tensor->dtype) < 64;
            bits = nearest_bits(wraps ? RABBET_INT64 : tensor->dtype, value);
        }
        element_store_bits(tensor->dtype, tensor->data, i, bits);
    }
    return RABBET_OK;
}

rabbet_status case_tensor(const json_t *json, overflow rule, arena *memory, rabbet_tensor *out_tensor,
                          rabbet_error *error) {
    const json_t *descriptor = json_object_get(json, "descriptor");
    const json_t *sizes = json_object_get(descriptor, "shape");

    rabbet_tensor tensor = {sizeof tensor, dtype_from_name(json_text_at(descriptor, "dataType")),
                            .rank = json_array_size(sizes)};
    int64_t *shape = arena_array(memory, tensor.rank, sizeof *shape);
    if (!shape)
        return fail_memory(error);
    tensor.shape = shape;
    for (size_t axis = 0; axis < tensor.rank; axis++)
        shape[axis] = (int64_t)fmin(fmax(json_number_value(json_array_get(sizes, axis)), -1), 0x1p62);
    if (!tensor.dtype || rabbet_dtype_bits(tensor.dtype) > 64 || !json_is_array(sizes) ||
        !shape_byte_size(tensor.dtype, tensor.rank, shape, &tensor.byte_size))
        return fail(error, RABBET_CORRUPT_DATA, "a tensor has no valid descriptor");
    tensor.data = arena_array(memory, tensor.byte_size, 1);
    *out_tensor = tensor;
    return tensor.data ? read_elements(json_object_get(json, "data"), rule, &tensor, error) : fail_memory(error);
}

/* The element's place in the order of all values of its type. The zeros of a float share one. */
static uint64_t rank_of(const rabbet_tensor *tensor, size_t index) {
    const dtype_traits *traits = dtype_traits_of(tensor->dtype);
    uint64_t bits = element_load_bits(tensor->dtype, tensor->data, index);
    uint64_t sign = UINT64_C(1) << (traits->bits - 1);
    if (traits->kind == DTYPE_FLOAT)
        return bits & sign ? sign - (bits ^ sign) : sign + bits;
    return traits->kind == DTYPE_SIGNED ? bits ^ sign : bits;
}

static double distance(const rabbet_tensor *actual, const rabbet_tensor *expected, size_t index, bool in_steps) {
    double mine = element_load(actual->dtype, actual->data, index).real;
    double theirs = element_load(expected->dtype, expected->data, index).real;
    uint64_t a = rank_of(actual, index);
    uint64_t b = rank_of(expected, index);
    if (isnan(mine) || isnan(theirs))
        return isnan(mine) && isnan(theirs) ? 0 : INFINITY;
    return in_steps || a == b || dtype_is_exact(actual->dtype) ? (double)(a > b ? a - b : b - a) : fabs(mine - theirs);
}

rabbet_status case_compare(const rabbet_tensor *actual, const rabbet_tensor *expected, const json_t *tolerance,
                           rabbet_error *error) {
    const char *metric = json_text_at(tolerance, "metric");
    const json_t *allowed = json_object_get(tolerance, "value");
    if (!json_is_number(allowed) || (strcmp(metric, "ULP") != 0 && strcmp(metric, "ATOL") != 0))
        return fail(error, RABBET_CORRUPT_DATA, "the case has no tolerance");
    if (!tensors_alike(actual, expected))
        return fail(error, RABBET_TENSOR_MISMATCH, "it is %s, not %s", tensor_format(actual).text,
                    tensor_format(expected).text);
    if (memcmp(actual->data, expected->data, expected->byte_size) == 0)
        return RABBET_OK;
    for (size_t i = 0, count = tensor_element_count(expected); i < count; i++) {
        double apart = distance(actual, expected, i, metric[0] == 'U');
        if (apart > json_number_value(allowed))
            return fail(error, RABBET_TENSOR_MISMATCH, "element %zu is %s, not %s: %s %g, of %g allowed", i,
                        number_format(element_load(actual->dtype, actual->data, i), 9).text,
                        number_format(element_load(expected->dtype, expected->data, i), 9).text, metric, apart,
                        json_number_value(allowed));
    }
    return RABBET_OK;
}
