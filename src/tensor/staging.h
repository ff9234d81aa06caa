/* Converting between float32 and the type that a model holds. */
#ifndef RABBET_TENSOR_STAGING_H
#define RABBET_TENSOR_STAGING_H

#include "tensor/tensor.h"

/** Whether float32 can stand in for the port's type: a 16-bit float, or 8-bit integers whose scales are known. */
bool staging_supports(const rabbet_port *info);

/** Fails if the shape does not have as many channels as the port has scales. */
rabbet_status staging_check(const rabbet_port *info, const rabbet_tensor *tensor, rabbet_error *error);

/** Both tensors have one shape, which staging_check has passed. One is float32, and the other is of the port's type. */
void staging_convert(const rabbet_port *info, const rabbet_tensor *source, const rabbet_tensor *target);

/** Fails if the floats of an image lie mostly far above the range of its port's integers, as raw pixels would. */
rabbet_status staging_check_range(const rabbet_port *info, const rabbet_tensor *floats, rabbet_error *error);

/** Whether the tensor is uint8 [images, height, width, channels] for a port that says how to normalise that. It then
 * gives the shape of the port's own tensor. `out_shape` may be NULL. */
bool staging_takes_pixels(const rabbet_port *info, const rabbet_tensor *tensor, int64_t out_shape[4]);

/** `target` has that shape, and is float32 or of the port's type. */
void staging_normalize(const rabbet_port *info, const rabbet_tensor *pixels, const rabbet_tensor *target);

#endif
