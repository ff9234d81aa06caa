/* Tensors as text, such as [[101, 7592, 102]]. */
#ifndef RABBET_TOOLS_FILES_LITERAL_H
#define RABBET_TOOLS_FILES_LITERAL_H

#include "rabbet/error.h"
#include "rabbet/tensor.h"

#include <stdbool.h>

/** Whether the text starts with a list or a value. */
bool literal_matches(const char *text);

/**
 * Reads numbers, nan, inf, true and false into the port's type: lists as JSON, Python and NumPy print them, or rows
 * as numpy.savetxt writes them. Floats for a port with scales are real values, and stay float32.
 */
rabbet_status literal_read(const char *text, const rabbet_port *target, rabbet_tensor **out_tensor,
                           rabbet_error *error);

#endif
