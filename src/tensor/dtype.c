/* The table of element types. */
#include "tensor/dtype.h"

#include <string.h>

static const dtype_traits dtypes[DTYPE_END] = {
    [RABBET_BOOL] = {.name = "bool", 8, DTYPE_BOOL},
    [RABBET_INT2] = {.name = "int2", 2, DTYPE_SIGNED},
    [RABBET_INT4] = {.name = "int4", 4, DTYPE_SIGNED},
    [RABBET_INT8] = {.name = "int8", 8, DTYPE_SIGNED},
    [RABBET_INT16] = {.name = "int16", 16, DTYPE_SIGNED},
    [RABBET_INT32] = {.name = "int32", 32, DTYPE_SIGNED},
    [RABBET_INT64] = {.name = "int64", 64, DTYPE_SIGNED},
    [RABBET_UINT2] = {.name = "uint2", 2, DTYPE_UNSIGNED},
    [RABBET_UINT4] = {.name = "uint4", 4, DTYPE_UNSIGNED},
    [RABBET_UINT8] = {.name = "uint8", 8, DTYPE_UNSIGNED},
    [RABBET_UINT16] = {.name = "uint16", 16, DTYPE_UNSIGNED},
    [RABBET_UINT32] = {.name = "uint32", 32, DTYPE_UNSIGNED},
    [RABBET_UINT64] = {.name = "uint64", 64, DTYPE_UNSIGNED},
    [RABBET_FLOAT4_E2M1] = {"float4_e2m1fn", 4, DTYPE_FLOAT, 1, 1, SPECIALS_NONE},
    [RABBET_FLOAT6_E2M3] = {"float6_e2m3fn", 6, DTYPE_FLOAT, 3, 1, SPECIALS_NONE},
    [RABBET_FLOAT6_E3M2] = {"float6_e3m2fn", 6, DTYPE_FLOAT, 2, 3, SPECIALS_NONE},
    [RABBET_FLOAT8_E4M3FN] = {"float8_e4m3fn", 8, DTYPE_FLOAT, 3, 7, SPECIALS_NAN},
    [RABBET_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 8, DTYPE_FLOAT, 3, 8, SPECIALS_NAN_AT_MINUS_ZERO},
    [RABBET_FLOAT8_E5M2] = {"float8_e5m2", 8, DTYPE_FLOAT, 2, 15, SPECIALS_IEEE},
    [RABBET_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 8, DTYPE_FLOAT, 2, 16, SPECIALS_NAN_AT_MINUS_ZERO},
    [RABBET_FLOAT8_E8M0] = {"float8_e8m0fnu", 8, DTYPE_FLOAT, 0, 127, SPECIALS_NAN},
    [RABBET_BFLOAT16] = {"bfloat16", 16, DTYPE_FLOAT, 7, 127, SPECIALS_IEEE},
    [RABBET_FLOAT16] = {"float16", 16, DTYPE_FLOAT, 10, 15, SPECIALS_IEEE},
    [RABBET_FLOAT32] = {"float32", 32, DTYPE_FLOAT, 23, 127, SPECIALS_IEEE},
    [RABBET_FLOAT64] = {"float64", 64, DTYPE_FLOAT, 52, 1023, SPECIALS_IEEE},
    [RABBET_COMPLEX64] = {.name = "complex64", 64, DTYPE_COMPLEX},
    [RABBET_COMPLEX128] = {.name = "complex128", 128, DTYPE_COMPLEX},
};

const dtype_traits *dtype_traits_of(rabbet_dtype dtype) {
    return (size_t)dtype < DTYPE_END && dtypes[dtype].name ? &dtypes[dtype] : NULL;
}

const char *rabbet_dtype_name(rabbet_dtype dtype) {
    return dtype_traits_of(dtype) ? dtypes[dtype].name : "unknown";
}

size_t rabbet_dtype_bits(rabbet_dtype dtype) {
    return dtype_traits_of(dtype) ? dtypes[dtype].bits : 0;
}

rabbet_dtype dtype_from_name(const char *name) {
    for (size_t i = 0; i < DTYPE_END; i++)
        if (dtypes[i].name && strcmp(dtypes[i].name, name) == 0)
            return (rabbet_dtype)i;
    return RABBET_DTYPE_UNKNOWN;
}

rabbet_dtype dtype_from_onnx(int64_t number) {
    return number > 0 && number < DTYPE_END && dtypes[number].name ? (rabbet_dtype)number : RABBET_DTYPE_UNKNOWN;
}

size_t dtype_alignment(rabbet_dtype dtype) {
    const dtype_traits *traits = dtype_traits_of(dtype);
    return traits->bits <= 8 ? 1 : traits->bits / (traits->kind == DTYPE_COMPLEX ? 16U : 8U);
}
