/* Converting f32 to and from narrower types. docs/c-api.md defines the results. */
#ifndef RABBET_KERNELS_CONVERT_CONVERT_H
#define RABBET_KERNELS_CONVERT_CONVERT_H

#include "rabbet/tensor.h"

#include <stdbool.h>

/**
 * Elements come in runs of `run_length` that share a channel; the channels repeat in order. One channel is per tensor.
 * Each channel has a scale, and a zero point within the range of the integer type.
 */
typedef struct affine {
    size_t channels;
    size_t run_length;
    const float *scales;
    const int32_t *zero_points;
} affine;

/** Whether `dtype` is one that these convert: RABBET_FLOAT16, RABBET_BFLOAT16, RABBET_INT8, RABBET_UINT8. */
bool convert_supports(rabbet_dtype dtype);

/**
 * `quantization` is used by the integer types only. With one channel, `run_length` is ignored. The buffers must not
 * overlap, and need no alignment or padding. Neither function allocates; both are callable from any thread.
 */
void convert_from_f32(rabbet_dtype dtype, const affine *quantization, const float *source, void *target, size_t count);
void convert_to_f32(rabbet_dtype dtype, const affine *quantization, const void *source, float *target, size_t count);

#endif
