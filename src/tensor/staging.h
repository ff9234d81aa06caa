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

#endif
