/* Tensors, and the descriptions of a model's inputs and outputs. */
#ifndef RABBET_TENSOR_H
#define RABBET_TENSOR_H

#include "rabbet/version.h"

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RABBET_MAX_RANK 32

/** The values are ONNX's. Types narrower than a byte are packed, lowest bits first. A bool is one byte, 0 or 1. */
typedef enum rabbet_dtype {
    RABBET_DTYPE_UNKNOWN = 0,
    RABBET_FLOAT32 = 1,
    RABBET_UINT8 = 2,
    RABBET_INT8 = 3,
    RABBET_UINT16 = 4,
    RABBET_INT16 = 5,
    RABBET_INT32 = 6,
    RABBET_INT64 = 7,
    RABBET_BOOL = 9,
    RABBET_FLOAT16 = 10,
    RABBET_FLOAT64 = 11,
    RABBET_UINT32 = 12,
    RABBET_UINT64 = 13,
    RABBET_COMPLEX64 = 14,
    RABBET_COMPLEX128 = 15,
    RABBET_BFLOAT16 = 16,
    RABBET_FLOAT8_E4M3FN = 17,
    RABBET_FLOAT8_E4M3FNUZ = 18,
    RABBET_FLOAT8_E5M2 = 19,
    RABBET_FLOAT8_E5M2FNUZ = 20,
    RABBET_UINT4 = 21,
    RABBET_INT4 = 22,
    RABBET_FLOAT4_E2M1 = 23,
    RABBET_FLOAT8_E8M0 = 24,
    RABBET_UINT2 = 25,
    RABBET_INT2 = 26,
    RABBET_FLOAT6_E2M3 = 27,
    RABBET_FLOAT6_E3M2 = 28,
} rabbet_dtype;

/** A view of dense, row-major elements in the machine's byte order. A scalar has rank 0. */
typedef struct rabbet_tensor {
    uint32_t struct_size;
    rabbet_dtype dtype;
    /** Aligned to the element type. May be NULL when there are no elements. */
    void *data;
    /** At least what the type and shape need; for a graph's constant, exactly that. */
    size_t byte_size;
    size_t rank;
    const int64_t *shape;
} rabbet_tensor;

typedef struct rabbet_named_tensor {
    const char *name;
    const rabbet_tensor *tensor;
} rabbet_named_tensor;

#define RABBET_DYNAMIC (-1)
#define RABBET_UNKNOWN_RANK SIZE_MAX

/** One input or output, as the model declares it. */
typedef struct rabbet_port {
    uint32_t struct_size;
    /** RABBET_DTYPE_UNKNOWN for an output whose type the model leaves out. */
    rabbet_dtype dtype;
    const char *name;
    /** RABBET_UNKNOWN_RANK when the model declares no shape. */
    size_t rank;
    /** A size, or RABBET_DYNAMIC, for each dimension. */
    const int64_t *shape;
    /** A symbol such as "batch", or NULL, for each dimension. Two with a placeholder such as "?" may differ. */
    const char *const *symbols;
    /**
     * For 8-bit or 16-bit integers that the model takes to mean `(value - zero_point) * scale`: 1 for one scale, the
     * size of `channel_axis` for one scale a channel, and 0 when there are none.
     */
    size_t channel_count;
    size_t channel_axis;
    const float *scales;
    const int32_t *zero_points;
    /**
     * For an image whose file says that the model takes `(pixel - mean) / std` of pixels from 0 to 255: how many values
     * each of those has, which is one for each channel. Otherwise 0. Such an input also takes the pixels themselves.
     */
    size_t mean_count;
    const float *mean;
    const float *std;
    /** "rgb" or "bgr" where the file says which the model takes, which is also the order of `mean`; otherwise NULL. */
    const char *channel_order;
} rabbet_port;

/** One way into a model: a signature, a method or a function. Most models have one, named "". */
typedef struct rabbet_entry {
    uint32_t struct_size;
    const char *name;
    const rabbet_port *const *inputs;
    size_t input_count;
    const rabbet_port *const *outputs;
    size_t output_count;
} rabbet_entry;

/** A fixed name such as "float32", as NumPy spells it; "unknown" for a value that is not a type. */
RABBET_API const char *rabbet_dtype_name(rabbet_dtype dtype);

/** The width of one element; 0 for a value that is not a type. */
RABBET_API size_t rabbet_dtype_bits(rabbet_dtype dtype);

/** Frees a tensor that the library gave away, such as one from rabbet_session_take_output. */
RABBET_API void rabbet_tensor_release(rabbet_tensor *tensor);

#ifdef __cplusplus
}
#endif

#endif
