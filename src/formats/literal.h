/* Tensors typed on a command line, such as [[101, 7592, 102]]. */
#ifndef RABBET_FORMATS_LITERAL_H
#define RABBET_FORMATS_LITERAL_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

#include <stdbool.h>

/** Whether the text starts like a list or is a single value. */
bool literal_matches(const char *text);

/** Reads lists as JSON and Python print them, of numbers, nan, inf, true and false, into a tensor of `dtype`. */
rabbet_status literal_read(const char *text, rabbet_dtype dtype, rabbet_tensor **out_tensor, rabbet_error *error);

#endif
